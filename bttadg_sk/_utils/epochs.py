"""Conversion of MNE's Epochs to batches, and cropping to a model's time window."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bttadg_sk._utils.array_types import LabelArray, TrialsLike
from bttadg_sk._utils.batch import RecordingInfo, TrialBatch
from bttadg_sk._utils.user_warnings import emit_warning

if TYPE_CHECKING:
    from mne import BaseEpochs


def list_epochs(X: TrialsLike) -> Sequence[BaseEpochs]:
    """Return the Epochs that ``X`` is or lists, or an empty list for other input."""
    items = X if isinstance(X, list | tuple) else [X]
    # Duck typing spares users of arrays the import of MNE.
    return items if all(hasattr(item, "event_id") for item in items) else []


def convert_epochs(epochs: BaseEpochs) -> TrialBatch:
    """Return all channels of ``epochs`` as a batch."""
    data = epochs.get_data(copy=False, verbose="error")
    bad_channel_mask = None
    if bads := epochs.info["bads"]:
        bad_channel_mask = np.tile(np.isin(epochs.ch_names, bads), (len(data), 1))
    info = RecordingInfo(float(epochs.info["sfreq"]), epochs.ch_names, float(epochs.tmin))
    return TrialBatch(data, info, bad_channel_mask=bad_channel_mask)


def list_data_channels(epochs: BaseEpochs) -> list[str]:
    """Return the names of the channels that hold brain signals."""
    data_types = epochs.get_channel_types(only_data_chs=True, unique=True)
    channels = [
        channel
        for channel, channel_type in zip(epochs.info["chs"], epochs.get_channel_types())
        if channel_type in data_types
    ]
    if len({channel["unit"] for channel in channels}) > 1:
        raise ValueError(
            f"The channel types {data_types} have different units. Keep one with "
            "epochs.pick, or scale them alike and pass an array."
        )
    return [channel["ch_name"] for channel in channels]


def get_metadata_column(X: TrialsLike, column: str) -> LabelArray | None:
    """Return a column of the Epochs' metadata, or None if there is no such column."""
    tables = [epochs.metadata for epochs in list_epochs(X)]
    if tables and all(table is not None and column in table for table in tables):
        return np.concatenate([table[column].to_numpy() for table in tables])
    return None


def crop_to_window(batch: TrialBatch, tmin: float | None, n_times: int) -> TrialBatch:
    """Crop trials whose times are known to the window of a model.

    A model that was fitted on an array has no ``tmin``. Its window is taken to start at
    the cue, unless the trials are no longer than that window.
    """
    sfreq, batch_tmin, length = batch.info.sfreq, batch.info.tmin, batch.data.shape[2]
    if batch_tmin is None or sfreq is None:
        return batch
    if tmin is None and (batch_tmin >= 0 or length <= n_times + 1):
        if batch_tmin < -1 / sfreq:
            emit_warning(
                f"These Epochs start {-batch_tmin:g} s before the cue, and the model was "
                "fitted on an array, which has no times. They are assumed to have the "
                "window of that array; if not, crop them."
            )
        return replace(batch, info=replace(batch.info, tmin=None))
    offset = round(((tmin or 0) - batch_tmin) * sfreq)
    if offset == 0 and length <= n_times:
        return batch
    start, stop = max(offset, 0), min(offset + n_times, length)
    if 2 * (stop - start) <= min(length, n_times):
        raise ValueError(
            f"The Epochs span {_format_window(batch_tmin, length, sfreq)}, but the "
            f"window to decode is {_format_window(tmin or 0, n_times, sfreq)}. Cut them "
            "with tmin and tmax, or use epochs.shift_time if the cue is at another time."
        )
    info = replace(batch.info, tmin=batch_tmin + start / sfreq)
    return replace(batch, data=batch.data[..., start:stop], info=info)


def crop_to_common_window(batches: Sequence[TrialBatch]) -> list[TrialBatch]:
    """Crop batches that start at different times to the window that they share."""
    sfreq = batches[0].info.sfreq
    starts = [batch.info.tmin for batch in batches if batch.info.tmin is not None]
    if sfreq is None or not starts or (max(starts) - min(starts)) * sfreq < 0.5:
        return list(batches)
    tmin = max(starts)
    lengths = [batch.data.shape[2] for batch in batches]
    offsets = [
        0 if batch.info.tmin is None else round((tmin - batch.info.tmin) * sfreq)
        for batch in batches
    ]
    n_times = min(length - offset for length, offset in zip(lengths, offsets))
    if 2 * n_times <= min(lengths):
        raise ValueError(
            f"The Epochs start at different times ({sorted(set(starts))} s) and overlap "
            "by less than half. Cut them all with the same tmin and tmax."
        )
    return [crop_to_window(batch, tmin, n_times) for batch in batches]


def _format_window(tmin: float, n_times: int, sfreq: float) -> str:
    return f"{tmin:g} to {tmin + n_times / sfreq:.3g} s"
