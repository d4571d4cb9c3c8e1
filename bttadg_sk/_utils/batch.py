"""The batch that passes between the steps, and the array that carries it in public."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bttadg_sk._utils.array_types import BoolArray, FloatArray, IntArray
from bttadg_sk._utils.features import TrialTiming, compute_band_covariances
from bttadg_sk._utils.signals import split_into_chunks
from bttadg_sk._utils.validation import check_real_array

#: The default prior standard deviation of a class's proportion in a session.
DEFAULT_IMBALANCE = 0.15


@dataclass(frozen=True)
class RecordingInfo:
    """How trials were recorded. A field is None if it is unknown."""

    sfreq: float | None = None
    ch_names: list[str] | None = None
    #: Seconds from the cue to the first sample of a trial.
    tmin: float | None = None


@dataclass(frozen=True)
class TrialBatch:
    """Trials in recording order, with the metadata that the steps have added so far.

    Every array has one row for each trial. A field is None until a step sets it.
    """

    #: The output of the latest step: signals (n_trials, n_channels, n_times),
    #: trajectories (n_trials, n_classes, n_steps) or projections (n_trials, 2 n_classes).
    data: FloatArray
    info: RecordingInfo = RecordingInfo()
    #: (n_trials,): False for a trial that is decoded without updating the online
    #: state. None means that every trial updates it.
    update_mask: BoolArray | None = None

    # Set in ``fit`` only, and numbered from 0.
    subjects: IntArray | None = None
    sessions: IntArray | None = None
    #: Rows with the same number are windows of one trial, and are held out together.
    trial_ids: IntArray | None = None

    # Set by EuclideanAlignment.
    #: (n_trials, n_channels): True for channels that are marked or detected as bad.
    bad_channel_mask: BoolArray | None = None
    #: The exponent, from 0 to 1, that tempers the posterior. 0 marks a rejected trial.
    reliability: FloatArray | None = None
    #: The effective number of target trials in the reference covariance, the trial
    #: itself included. It is 0 if the reference is frozen.
    reference_weight: FloatArray | None = None
    #: The prior standard deviation of a class's proportion in the session.
    imbalance: float = DEFAULT_IMBALANCE

    # Set by SincAdaptNetClassifier.
    #: (n_trials, n_features): the features from which a subject is learned.
    subject_features: FloatArray | None = None
    #: (n_trials, n_classes): evidence of the class that alignment does not remove.
    class_prior_evidence: FloatArray | None = None
    #: The factor by which the logits of a window shorter than a trial were shrunk.
    window_scale: float = 1.0
    #: False for a window of another length than the trials of ``fit``.
    is_whole_trial: bool = True
    #: (n_trials, n_sources, n_times): spatially filtered target trials, and their timing.
    #: Their band covariances are computed only if labels call for them.
    sources: FloatArray | None = None
    timing: TrialTiming | None = None
    #: (n_trials, n_bands, n_windows, n_pairs): set by :meth:`summarize_sources`.
    band_covariances: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.data)

    def select_trials(self, index: Any) -> Self:
        """Return the trials that a slice, a mask or an integer array selects."""
        columns = self._get_columns().items()
        return replace(self, **{name: column[index] for name, column in columns})

    def summarize_sources(self) -> Self:
        """Return the batch with band covariances in place of any ``sources``."""
        if self.sources is None or self.timing is None:
            return self
        chunks = [self.sources[chunk] for chunk in split_into_chunks(self.sources)]
        covariances = [compute_band_covariances(chunk, self.timing) for chunk in chunks]
        return replace(self, sources=None, band_covariances=np.concatenate(covariances))

    def get_bad_channel_mask(self) -> BoolArray:
        """Return ``bad_channel_mask``, or a mask without bad channels if it is unset."""
        if self.bad_channel_mask is None:
            return np.zeros(self.data.shape[:2], bool)
        return self.bad_channel_mask

    def get_update_mask(self) -> BoolArray:
        """Return ``update_mask``, or a mask of all trials if it is unset."""
        return np.ones(len(self), bool) if self.update_mask is None else self.update_mask

    def get_recording_ids(self) -> IntArray:
        """Return a number for each trial's combination of subject and session."""
        if self.subjects is None or self.sessions is None:
            return np.zeros(len(self), int)
        pairs = np.column_stack([self.subjects, self.sessions])
        return np.unique(pairs, axis=0, return_inverse=True)[1].ravel()

    def _get_columns(self) -> dict[str, Any]:
        fields = vars(self).items()
        return {name: value for name, value in fields if isinstance(value, np.ndarray)}


def concatenate_batches(batches: Sequence[TrialBatch]) -> TrialBatch:
    """Join batches that have the same recording info and the same fields."""
    if len(batches) == 1:
        return batches[0]
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(batch, name) for batch in batches])
        for name in batches[0]._get_columns()
    }
    return replace(batches[0], **columns)


class TrialArray(np.ndarray):
    """The documented output of a step, which carries its batch to the next step.

    It lets a plain scikit-learn pipeline give the results of an adaptive one. Copying,
    pickling and selecting trials keep the batch. Other indexing and arithmetic drop it,
    and a step that needs it then raises an error.
    """

    batch: TrialBatch | None = None

    def __getitem__(self, key: Any) -> Any:
        if self.batch is not None and _is_trial_index(key):
            index = key[0] if isinstance(key, tuple) else key
            return attach_metadata(self.batch.select_trials(index))
        return super().__getitem__(key)

    def copy(self, order: Any = "C") -> Any:
        """Return a copy of the values, with the same metadata."""
        return _restore_array(np.array(self, order=order), self.batch)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return _restore_array(np.array(self), copy.deepcopy(self._strip_data(), memo))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _restore_array, (np.asarray(self), self._strip_data())

    def __array_wrap__(
        self, array: Any, context: Any = None, return_scalar: bool = False, /
    ) -> Any:
        return array[()] if return_scalar else array

    def _strip_data(self) -> TrialBatch | None:
        return None if self.batch is None else replace(self.batch, data=np.empty(0))


def attach_metadata(batch: TrialBatch) -> FloatArray:
    """Return ``batch.data`` as an array that carries the rest of the batch."""
    array = batch.data.view(TrialArray)
    array.batch = batch
    return array


def get_batch(X: Any) -> TrialBatch:
    """Return the batch that ``X`` is or carries, or else a batch without metadata."""
    if isinstance(X, TrialBatch):
        return X
    if isinstance(X, TrialArray) and X.batch is not None:
        return X.batch
    return TrialBatch(check_real_array(X))


def _restore_array(data: FloatArray, batch: TrialBatch | None) -> FloatArray:
    return data if batch is None else attach_metadata(replace(batch, data=data))


def _is_trial_index(key: Any) -> bool:
    """Tell whether ``key`` indexes the first axis only, and keeps that axis."""
    if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis:
        key = key[0]
    if isinstance(key, list | np.ndarray):
        return np.ndim(key) == 1
    return isinstance(key, slice)
