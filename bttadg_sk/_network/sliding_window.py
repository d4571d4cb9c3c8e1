"""A replacement for the ``net`` step that slides any classifier along each trial."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import clone

from bttadg_sk._network.base import TrajectoryClassifier
from bttadg_sk._network.ensemble import assign_folds, combine_members
from bttadg_sk._utils.array_types import BoolArray, FloatArray, IntArray, TrialsLike
from bttadg_sk._utils.batch import TrialBatch
from bttadg_sk._utils.nested import Estimator
from bttadg_sk._utils.signals import split_into_chunks
from bttadg_sk._utils.validation import check_number


class SlidingWindowClassifier(TrajectoryClassifier):
    """Get a trajectory from any scikit-learn classifier, through sliding windows.

    It replaces :class:`SincAdaptNetClassifier` in a pipeline. As there,
    ``fit_transform`` gives each source trial the output of the member that held it out,
    predicting changes no state, and a flat window gives uniform probabilities.

    Parameters
    ----------
    estimator : classifier
        Takes arrays of shape (n_windows, n_channels, n_times) and has ``predict_proba``,
        as a pyriemann pipeline does.
    sfreq : float, optional
        Sampling rate in Hz. It is required for arrays, and read from Epochs.
    ch_names : list of str, optional
        Names of an array's channels, or the channels to take from Epochs.
    window : float, default=1.0
        Length of a window in seconds.
    step : float, default=0.5
        Seconds from one window to the next.
    n_members : int, default=3
        Clones of ``estimator``, each of which holds out a fold of the source subjects.
        New trials get their mean probabilities.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimators_ : list of classifiers
        The fitted members.
    """

    def __init__(
        self,
        estimator: Estimator,
        sfreq: float | None = None,
        ch_names: Sequence[str] | None = None,
        *,
        window: float = 1.0,
        step: float = 0.5,
        n_members: int = 3,
    ) -> None:
        self.estimator = estimator
        self.sfreq = sfreq
        self.ch_names = ch_names
        self.window = window
        self.step = step
        self.n_members = n_members

    def _check_parameters(self) -> None:
        check_number("n_members", self.n_members, 1, 32, integer=True)
        if not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"estimator needs predict_proba, which {self.estimator!r} lacks. "
                "Wrap it in sklearn.calibration.CalibratedClassifierCV."
            )

    def _fit_batch(self, batch: TrialBatch, labels: IntArray, sfreq: float) -> TrialBatch:
        check_number("window", self.window, 2 / sfreq)
        check_number("step", self.step, 1 / sfreq)
        self._window_length = round(self.window * sfreq)
        self._stride = round(self.step * sfreq)
        windows = self._split_into_windows(batch.data)
        has_signal = _has_signal(windows)
        folds = assign_folds(batch, labels, self.n_members)
        self.estimators_ = []
        for member in range(self.n_members):
            trials, steps = np.nonzero(has_signal & (folds != member)[:, None])
            X = windows[trials, steps].astype(float, copy=False)
            self.estimators_.append(clone(self.estimator).fit(X, labels[trials]))
        return replace(batch, data=combine_members(self._predict_members(batch), folds))

    def _process_batch(self, X: TrialsLike, update: bool = False) -> TrialBatch:
        batch = self._validate_target(X)
        return replace(batch, data=combine_members(self._predict_members(batch)))

    def _predict_members(self, batch: TrialBatch) -> FloatArray:
        """Return probabilities of shape (n_trials, n_members, n_classes, n_steps)."""
        windows, n_classes = self._split_into_windows(batch.data), len(self.classes_)
        shape = len(self.estimators_), *windows.shape[:2], n_classes
        probabilities = np.full(shape, 1 / n_classes)
        for chunk in split_into_chunks(batch.data):
            has_signal = _has_signal(windows[chunk])
            if has_signal.any():
                X = windows[chunk][has_signal].astype(float, copy=False)
                for member, estimator in enumerate(self.estimators_):
                    probabilities[member, chunk][has_signal] = estimator.predict_proba(X)
        return probabilities.transpose(1, 0, 3, 2)

    def _split_into_windows(self, signals: FloatArray) -> FloatArray:
        """Return a view of shape (n_trials, n_steps, n_channels, window length)."""
        if signals.shape[2] < self._window_length:
            raise ValueError(
                f"Trials of {signals.shape[2]} samples are shorter than the window of "
                f"{self._window_length}. Use longer trials or a shorter window."
            )
        windows = sliding_window_view(signals, self._window_length, axis=2)
        return windows[:, :, :: self._stride].swapaxes(1, 2)


def _has_signal(windows: FloatArray) -> BoolArray:
    return (windows.max(axis=-1) > windows.min(axis=-1)).any(axis=-1)
