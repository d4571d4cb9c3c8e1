"""The base class of the backbones, which give a trajectory for each trial."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from bttadg_sk._utils.array_types import FloatArray, IntArray, LabelArray, TrialsLike
from bttadg_sk._utils.base import ArrayTransformerMixin, SignalStep
from bttadg_sk._utils.batch import TrialBatch, attach_metadata
from bttadg_sk._utils.concurrency import limit_blas_threads, open_transaction
from bttadg_sk._utils.user_warnings import emit_warning
from bttadg_sk._utils.validation import find_classes

# This many shuffled trials of two classes are sorted by chance once in 6,000 times.
_MIN_SORTED_TRIALS = 16
# With fewer sorted recordings than this fraction, the others separate drift from class.
_MAX_SORTED_FRACTION = 0.75


class TrajectoryClassifier(ClassifierMixin, ArrayTransformerMixin, SignalStep, ABC):
    """A classifier that also gives its class probabilities at each time step."""

    n_members: int
    __metadata_request__fit = {"subjects": True, "sessions": True, "trial_ids": True}  # noqa: RUF012

    def fit(
        self,
        X: TrialsLike,
        y: ArrayLike,
        subjects: ArrayLike | None = None,
        sessions: ArrayLike | None = None,
        trial_ids: ArrayLike | None = None,
    ) -> Self:
        """Train on labelled source trials.

        Parameters
        ----------
        X : Epochs, list of Epochs or array of shape (n_trials, n_channels, n_times)
            Source trials, usually aligned.
        y : array of shape (n_trials,)
            Their classes, as strings or integers.
        subjects, sessions : array of shape (n_trials,), optional
            The subject and the session of each trial. By default those that
            :class:`EuclideanAlignment` was given, or those of the Epochs' metadata.
        trial_ids : array of shape (n_trials,), optional
            If the rows are windows of longer trials, the trial of each window.
        """
        self.fit_transform(X, y, subjects, sessions, trial_ids)
        return self

    def fit_transform(
        self,
        X: TrialsLike,
        y: ArrayLike | None = None,
        subjects: ArrayLike | None = None,
        sessions: ArrayLike | None = None,
        trial_ids: ArrayLike | None = None,
    ) -> FloatArray:
        """Fit, and return each trial's trajectory from the member that held it out."""
        with open_transaction(self), limit_blas_threads():
            self._check_parameters()
            batch = self._validate_source(X, subjects, sessions, trial_ids)
            if self.sfreq_ is None:
                raise ValueError(
                    "An array has no sampling rate. Give sfreq in Hz, or pass Epochs."
                )
            self.classes_, labels = find_classes(y, len(batch))
            self._check_class_sizes(batch, labels)
            _warn_if_sorted(batch, labels)
            return attach_metadata(self._fit_batch(batch, labels, self.sfreq_))

    def transform(self, X: TrialsLike) -> FloatArray:
        """Return the trajectories, of shape (n_trials, n_classes, n_steps)."""
        with limit_blas_threads():
            return attach_metadata(self._process_batch(X))

    def predict_proba(self, X: TrialsLike) -> FloatArray:
        """Return the mean of each trajectory over time, which is not calibrated."""
        return np.asarray(self.transform(X)).mean(axis=2)

    def predict(self, X: TrialsLike) -> LabelArray:
        """Return the most probable class of each trial."""
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]

    @abstractmethod
    def _fit_batch(self, batch: TrialBatch, labels: IntArray, sfreq: float) -> TrialBatch:
        """Train, and return the held-out trajectories of the source."""

    def _check_class_sizes(self, batch: TrialBatch, labels: IntArray) -> None:
        """Refuse a class that cannot be both held out and trained on."""
        assert batch.trial_ids is not None
        for index, name in enumerate(self.classes_.tolist()):
            n_trials = len(np.unique(batch.trial_ids[labels == index]))
            if self.n_members > 1 and n_trials < 2:
                raise ValueError(
                    f"The class {name!r} has only 1 sample trial. fit needs at least "
                    "two of each class, to calibrate on held-out trials."
                )


def _warn_if_sorted(batch: TrialBatch, labels: IntArray) -> None:
    """Warn if each class has a block of its own, which confounds it with drift."""
    assert batch.trial_ids is not None
    recording_ids, is_sorted = batch.get_recording_ids(), []
    for recording_id in np.unique(recording_ids):
        mask = recording_ids == recording_id
        n_blocks = np.count_nonzero(np.diff(labels[mask])) + 1
        is_long = len(np.unique(batch.trial_ids[mask])) >= _MIN_SORTED_TRIALS
        is_sorted.append(is_long and 1 < n_blocks == len(np.unique(labels[mask])))
    if sum(is_sorted) > _MAX_SORTED_FRACTION * len(is_sorted):
        emit_warning(
            "In the source, all trials of one class come before those of the next. If "
            "they were sorted afterwards, pass them in recording order. If each class "
            "had a run of its own, drift between the runs is learned as if it were "
            "imagery, and the confidence on new runs will be too high.",
            RuntimeWarning,
        )
