"""Input validation: arrays, Epochs and lists of Epochs become one checked batch."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from bttadg_sk._utils.array_types import FloatArray, IntArray, TrialsLike
from bttadg_sk._utils.batch import (
    RecordingInfo,
    TrialBatch,
    concatenate_batches,
    get_batch,
)
from bttadg_sk._utils.channel_names import normalize_channel_names
from bttadg_sk._utils.epochs import (
    convert_epochs,
    crop_to_common_window,
    crop_to_window,
    get_metadata_column,
    list_data_channels,
    list_epochs,
)
from bttadg_sk._utils.validation import check_column, check_number

MAX_CHANNELS = 1024
MAX_SFREQ = 100_000


def validate_source_trials(
    X: TrialsLike,
    sfreq: float | None,
    ch_names: Sequence[str] | None,
    subjects: ArrayLike | None = None,
    sessions: ArrayLike | None = None,
    trial_ids: ArrayLike | None = None,
) -> TrialBatch:
    """Validate the input of ``fit``, and number its subjects, sessions and trials."""
    check_number("sfreq", sfreq, 0.01, MAX_SFREQ, optional=True)
    if isinstance(ch_names, str):
        raise ValueError(f"ch_names must be a list of names; got {ch_names!r}.")
    names = None if ch_names is None else [str(name) for name in ch_names]
    batch = validate_trials(X, RecordingInfo(sfreq and float(sfreq), names))
    n_trials, n_channels, n_times = batch.data.shape
    names = batch.info.ch_names
    if n_channels > 4 * n_times and names is None:
        raise ValueError(
            f"X has {n_channels} channels of {n_times} samples. Are its axes swapped? "
            "Pass (trials, channels, times), or give ch_names if this is right."
        )
    if n_channels > MAX_CHANNELS:
        raise ValueError(f"X has {n_channels} channels; the limit is {MAX_CHANNELS}.")
    if names and len(set(normalize_channel_names(names))) < n_channels:
        raise ValueError(f"Channel names must differ in more than case; got {names}.")

    def encode_groups(
        column: str, values: ArrayLike | None, default: IntArray
    ) -> IntArray:
        """Number the argument, or else the Epochs' metadata, or else the batch's."""
        carried = getattr(batch, f"{column}s")
        for groups in (values, get_metadata_column(X, column), carried):
            if groups is not None:
                return _number_groups(check_column(f"{column}s", groups, n_trials))
        return default

    return replace(
        batch,
        subjects=encode_groups("subject", subjects, np.zeros(n_trials, int)),
        sessions=encode_groups("session", sessions, np.zeros(n_trials, int)),
        trial_ids=encode_groups("trial_id", trial_ids, np.arange(n_trials)),
    )


def validate_trials(
    X: TrialsLike,
    expected: RecordingInfo,
    n_channels: int | None = None,
    n_times: int | None = None,
) -> TrialBatch:
    """Return ``X`` as a batch with the rate, channels and window that a model expects."""
    if epochs_list := list_epochs(X):
        expected = replace(
            expected,
            sfreq=expected.sfreq or float(epochs_list[0].info["sfreq"]),
            ch_names=expected.ch_names or list_data_channels(epochs_list[0]),
        )
        batches = [convert_epochs(epochs) for epochs in epochs_list]
    elif hasattr(X, "annotations"):
        raise TypeError(
            f"X must be Epochs or an array of trials; got {type(X).__name__}. Cut a Raw "
            "into trials with mne.Epochs."
        )
    else:
        batches = [get_batch(X)]

    batches = [_match_recording(batch, expected) for batch in batches]
    for batch in batches:
        _check_shape(batch.data, len(expected.ch_names or ()) or n_channels)
    if n_times is not None:
        batches = [crop_to_window(batch, expected.tmin, n_times) for batch in batches]
    batch = batches[0] if len(batches) == 1 else join_batches(batches)
    # A batch comes directly from the previous step, which has checked the values.
    if not isinstance(X, TrialBatch):
        _check_finite(batch)
    return batch


def join_batches(batches: Sequence[TrialBatch]) -> TrialBatch:
    """Join the trials of several Epochs or files, over the window that they share."""
    batches = crop_to_common_window(batches)
    if len(lengths := {batch.data.shape[2] for batch in batches}) > 1:
        raise ValueError(
            f"The Epochs differ in length ({sorted(lengths)} samples); crop them "
            "to one length, or pass them in separate calls."
        )
    return concatenate_batches(
        [replace(b, bad_channel_mask=b.get_bad_channel_mask()) for b in batches]
    )


@lru_cache(maxsize=64)
def find_channel_indices(
    expected_names: tuple[str, ...], names: tuple[str, ...]
) -> list[int]:
    """Return the index in ``names`` of each of ``expected_names``."""
    by_key = {key: index for index, key in enumerate(normalize_channel_names(names))}
    indices = [
        names.index(name) if name in names else by_key.get(key, -1)
        for name, key in zip(expected_names, normalize_channel_names(expected_names))
    ]
    if missing := [name for name, index in zip(expected_names, indices) if index < 0]:
        raise ValueError(
            f"Channels {missing} are missing: the data have {list(names)}, and the model "
            f"expects {list(expected_names)}. Interpolate them, or fit without them."
        )
    return indices


def _match_recording(batch: TrialBatch, expected: RecordingInfo) -> TrialBatch:
    """Check the sampling rate, and select the expected channels by name."""
    sfreq, names = batch.info.sfreq, batch.info.ch_names
    if (sfreq, names) == (expected.sfreq, expected.ch_names):
        return batch
    if sfreq and expected.sfreq and not math.isclose(sfreq, expected.sfreq, rel_tol=1e-3):
        raise ValueError(
            f"The data are sampled at {sfreq:g} Hz, but the model expects "
            f"{expected.sfreq:g} Hz. Use epochs.resample({expected.sfreq:g})."
        )
    if names and expected.ch_names and names != expected.ch_names:
        indices = find_channel_indices(tuple(expected.ch_names), tuple(names))
        mask = batch.get_bad_channel_mask()[:, indices]
        batch = replace(batch, data=batch.data[:, indices], bad_channel_mask=mask)
    info = RecordingInfo(
        expected.sfreq or sfreq, expected.ch_names or names, batch.info.tmin
    )
    return replace(batch, info=info)


def _check_shape(data: FloatArray, n_channels: int | None) -> None:
    if data.size == 0:
        raise ValueError(f"X has shape {data.shape}, which holds no trials.")
    if data.ndim != 3:
        hint = " Reshape your data: one trial is X[None]." if data.ndim < 3 else ""
        raise ValueError(
            f"X must be 3-D, (trials, channels, times); got shape {data.shape}.{hint}"
        )
    if n_channels not in (None, data.shape[1]):
        hint = "Pass the same channels, or Epochs, which are matched by name."
        if n_channels in data.shape:
            hint = "Are its axes swapped? Pass (trials, channels, times)."
        raise ValueError(
            f"X has {data.shape[1]} channels (shape {data.shape}), but the model "
            f"expects {n_channels}. {hint}"
        )


def _check_finite(batch: TrialBatch) -> None:
    is_finite = np.isfinite(batch.data)
    if not is_finite.all():
        trial, channel, _ = np.unravel_index(is_finite.argmin(), is_finite.shape)
        name = f" ({batch.info.ch_names[channel]})" if batch.info.ch_names else ""
        raise ValueError(
            f"X holds NaN or infinity in trial {trial}, channel {channel}{name}. Drop "
            "that trial or interpolate the channel."
        )


def _number_groups(groups: np.ndarray) -> IntArray:
    """Number groups in order of appearance, so that their names affect no result."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in map(str, groups)])
