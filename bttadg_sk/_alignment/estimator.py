"""The ``ea`` step: whitening by a reference that follows the incoming trials."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from bttadg_sk._alignment.reference import Reference
from bttadg_sk._alignment.whitening import WhiteningConfig, whiten_offline, whiten_online
from bttadg_sk._quality.screening import (
    REFRESH_FRACTION,
    RecordingState,
    ScreeningResult,
    make_recording_state,
    screen_trials,
    skip_screening,
)
from bttadg_sk._quality.source import fit_source_statistics
from bttadg_sk._utils.array_types import BoolArray, FloatArray, TrialsLike
from bttadg_sk._utils.base import ArrayTransformerMixin, SignalStep
from bttadg_sk._utils.batch import DEFAULT_IMBALANCE, TrialBatch, attach_metadata
from bttadg_sk._utils.concurrency import limit_blas_threads, open_transaction
from bttadg_sk._utils.linalg import compute_inverse_sqrt, compute_robust_mean
from bttadg_sk._utils.signals import center_signals, get_float_dtype
from bttadg_sk._utils.user_warnings import emit_warning
from bttadg_sk._utils.validation import check_fitted, check_number, check_option


class BadChannelWarning(RuntimeWarning):
    """Screening has found channels that it rescales or interpolates."""


@dataclass(frozen=True)
class AlignmentState:
    """All that the step has learned since its last reset."""

    reference: Reference
    recording: RecordingState
    #: The channels that are bad now, and those that the user has been warned of.
    bad_channel_mask: BoolArray
    warned_channel_mask: BoolArray
    n_seen: int = 0
    n_rejected: int = 0
    n_filtered: int = 0


class EuclideanAlignment(ArrayTransformerMixin, SignalStep):
    """Whiten the trials of each recording by the mean covariance of that recording.

    ``fit_transform`` whitens each subject and session by its own reference covariance.
    For a new subject, the reference starts from the source's, which counts as one trial,
    and is updated with each trial. So ``fit_transform`` differs from ``fit`` followed by
    ``transform``, and the result for a trial depends on the trials before it. Unlike
    MOABB's class of the same name, this one adapts to the test data.

    Channel offsets are removed, and trials are screened first. A channel that is flat,
    bridged, noisy, changed in gain or marked as bad is rescaled or interpolated until it
    recovers, and :meth:`status` names it. A trial that is flat, or 20 times larger or
    smaller in amplitude than its recording, is rejected: it comes out as zeros and does
    not enter the reference.

    Parameters
    ----------
    mode : {"online", "batch", "frozen"}, default="online"
        ``"online"`` uses the trials up to the current one. ``"batch"`` uses all trials
        of one call, and so is not causal. ``"frozen"`` uses the reference as it is: the
        source's, or that of a warm-up. It can be changed after ``fit``.
    sfreq : float, optional
        Sampling rate in Hz. It is read from Epochs. Without it, spectra are not screened.
    ch_names : list of str, optional
        Names of an array's channels, or the channels to take from Epochs. By default
        all data channels are taken.
    forgetting : float, default=0.0
        The fraction of its weight that the past loses with each trial. The reference
        spans about ``1 / forgetting`` trials; 0 keeps them all.
    imbalance : float, default=0.15
        The prior standard deviation of a class's proportion in a session. Whitening
        removes part of the evidence for a frequent class, and :class:`GMMBayesCalibrator`
        uses this value to restore it. 0 means that the classes are known to be balanced.
        The whitener is then recomputed at every trial, as in the paper, and otherwise
        whenever a tenth of the reference is new.
    reg : float, default=0.01
        Floor of the reference's eigenvalues, relative to the median channel variance.
        It keeps rank-deficient data (average reference, ICA, a flat channel) finite.
    screening : bool, default=True
        With False, no channel is repaired, no interference is removed, only flat trials
        are rejected, and the reference is the plain mean of the covariances. That is
        the published method, for exact comparisons with other code.

    Attributes
    ----------
    source_reference_ : ndarray of shape (n_channels, n_channels)
        The mean covariance of the source, scaled to a median channel variance near 1.
    reference_ : ndarray of shape (n_channels, n_channels)
        The mean covariance of the target trials so far, or the source's before any.
    n_seen_, n_rejected_ : int
        The target trials since the last reset, and how many of them were rejected.
    bad_channels_ : list
        The names of the channels that are bad now, or else their indices.
    drift_ : float
        The distance of ``reference_`` from the source's, regardless of scale: the
        standard deviation of the log generalized eigenvalues.
    sfreq_, ch_names_, n_features_in_, tmin_, n_times_
        The rate and channels that later data must have, and the window of the training.

    References
    ----------
    He and Wu, "Transfer learning for brain-computer interfaces: a Euclidean space
    data alignment approach", IEEE TBME, 2020.

    Examples
    --------
    >>> import numpy as np
    >>> X = 50 * np.random.default_rng(0).normal(size=(40, 3, 200))
    >>> round(float(EuclideanAlignment().fit_transform(X).std()), 1)
    1.0
    """

    __metadata_request__fit = {  # noqa: RUF012
        "subjects": True,
        "sessions": True,
        "X_target_unlabeled": True,
        "X_target_labeled": True,
    }

    def __init__(
        self,
        mode: Literal["online", "batch", "frozen"] = "online",
        sfreq: float | None = None,
        ch_names: Sequence[str] | None = None,
        *,
        forgetting: float = 0.0,
        imbalance: float = DEFAULT_IMBALANCE,
        reg: float = 0.01,
        screening: bool = True,
    ) -> None:
        self.mode = mode
        self.sfreq = sfreq
        self.ch_names = ch_names
        self.forgetting = forgetting
        self.imbalance = imbalance
        self.reg = reg
        self.screening = screening

    def fit(
        self,
        X: TrialsLike,
        y: ArrayLike | None = None,
        subjects: ArrayLike | None = None,
        sessions: ArrayLike | None = None,
        X_target_unlabeled: TrialsLike = None,
        X_target_labeled: TrialsLike = None,
    ) -> Self:
        """Learn the reference and the signal statistics of the source, and reset.

        Parameters
        ----------
        X : Epochs, list of Epochs or array of shape (n_trials, n_channels, n_times)
            Source trials, in any unit.
        y : ignored
        subjects, sessions : array of shape (n_trials,), optional
            The subject and the session of each trial. By default the ``subject`` and
            ``session`` columns of the Epochs' metadata, or else one recording.
        X_target_unlabeled, X_target_labeled : like X, optional
            Target trials to warm up on, as MOABB passes them.
        """
        self.fit_transform(X, y, subjects, sessions, X_target_unlabeled, X_target_labeled)
        return self

    def fit_transform(
        self,
        X: TrialsLike,
        y: ArrayLike | None = None,
        subjects: ArrayLike | None = None,
        sessions: ArrayLike | None = None,
        X_target_unlabeled: TrialsLike = None,
        X_target_labeled: TrialsLike = None,
    ) -> FloatArray:
        """Fit, and return each source recording whitened by its own reference."""
        with open_transaction(self), limit_blas_threads():
            self._check_parameters()
            batch = self._align_source(self._validate_source(X, subjects, sessions))
            self.reset()
            for target in (X_target_unlabeled, X_target_labeled):
                if target is not None:
                    self.partial_fit(target)
        return attach_metadata(batch)

    def transform(self, X: TrialsLike) -> FloatArray:
        """Whiten the trials in order, without changing the state."""
        with limit_blas_threads():
            return attach_metadata(self._process_batch(X, preserve_dtype=True))

    def adapt(self, X: TrialsLike, y: ArrayLike | None = None) -> FloatArray:
        """Whiten the trials in order, and keep the new state. ``y`` is ignored."""
        with open_transaction(self), limit_blas_threads():
            return attach_metadata(
                self._process_batch(X, update=True, preserve_dtype=True)
            )

    def partial_fit(self, X: TrialsLike, y: ArrayLike | None = None) -> Self:
        """Add target trials to the reference, unless ``mode`` is ``"frozen"``."""
        self.adapt(X)
        return self

    def reset(self) -> Self:
        """Forget all target trials."""
        check_fitted(self)
        no_channels = np.zeros(self.n_features_in_, bool)
        self._state = AlignmentState(
            reference=Reference(self.source_reference_),
            recording=make_recording_state(self._source),
            bad_channel_mask=no_channels,
            warned_channel_mask=no_channels,
        )
        return self

    def new_session(self) -> Self:
        """Forget all target trials, since this step keeps nothing between sessions."""
        return self.reset()

    def status(self) -> dict[str, Any]:
        """Return the trial counts, the bad channels and the drift of the reference."""
        check_fitted(self)
        return {
            "trials_seen": self.n_seen_,
            "trials_rejected": self.n_rejected_,
            "trials_filtered": self._state.n_filtered,
            "bad_channels": self.bad_channels_,
            "reference_drift": self.drift_,
        }

    @property
    def bad_channels_(self) -> list[str | int]:
        return self._list_channels(self._state.bad_channel_mask)

    @property
    def n_seen_(self) -> int:
        return self._state.n_seen

    @property
    def n_rejected_(self) -> int:
        return self._state.n_rejected

    @property
    def reference_(self) -> FloatArray:
        reference = self._state.reference
        return reference.covariance if reference.weight else self.source_reference_

    @property
    def drift_(self) -> float:
        source = compute_inverse_sqrt(self.source_reference_, self.reg)
        target = compute_inverse_sqrt(self.reference_, self.reg)
        return float(2 * np.log(np.linalg.svdvals(np.linalg.solve(source, target))).std())

    def _process_batch(
        self, X: TrialsLike, update: bool = False, preserve_dtype: bool = False
    ) -> TrialBatch:
        """Screen and whiten trials. The network reads float32, which is the default."""
        batch = self._validate_target(X)
        self._check_parameters()
        state, config = self._state, self._get_config()
        dtype = get_float_dtype(batch.data) if preserve_dtype else np.float32
        batch = replace(batch, data=center_signals(batch.data, dtype))
        screened = self._screen_batch(batch, state.recording)

        if self.mode == "batch":
            weights, covariances = whiten_offline(batch.data, screened.trials, config)
            reference = (
                Reference(covariances[-1], float(weights.max()))
                if covariances
                else state.reference
            )
            screened.reliability[weights == 0] = 0
        else:
            weights, reference = whiten_online(
                batch, screened.trials, state.reference, self.source_reference_, config
            )

        detected = screened.bad_channel_mask.any(axis=0)
        self._warn_of_bad_channels(
            detected & ~state.warned_channel_mask, batch, "Channels"
        )
        bad_channel_mask = screened.bad_channel_mask | batch.get_bad_channel_mask()
        if update and (indices := batch.get_update_mask().nonzero()[0]).size:
            n_rejected = int(np.count_nonzero(screened.reliability[indices] == 0))
            self._state = AlignmentState(
                reference=reference,
                recording=screened.state,
                bad_channel_mask=bad_channel_mask[indices[-1]],
                warned_channel_mask=state.warned_channel_mask | detected,
                n_seen=state.n_seen + len(indices),
                n_rejected=state.n_rejected + n_rejected,
                n_filtered=state.n_filtered + screened.n_filtered,
            )
        return replace(
            batch,
            bad_channel_mask=bad_channel_mask,
            reliability=screened.reliability,
            reference_weight=weights,
            imbalance=self.imbalance,
        )

    def _align_source(self, batch: TrialBatch) -> TrialBatch:
        """Fit the source statistics, and whiten each recording by its own reference."""
        self._source = fit_source_statistics(batch)
        aligned = np.empty(batch.data.shape, get_float_dtype(batch.data))
        reliability, weights = np.empty((2, len(batch)))
        detected: BoolArray = np.empty(batch.data.shape[:2], bool)
        recording_ids, references = batch.get_recording_ids(), []
        for recording_id in np.unique(recording_ids):
            mask = recording_ids == recording_id
            recording = batch.select_trials(mask)
            signals = center_signals(recording.data, get_float_dtype(batch.data))
            screened = self._screen_batch(
                replace(recording, data=signals), make_recording_state(self._source)
            )
            weights[mask], covariances = whiten_offline(
                signals, screened.trials, self._get_config()
            )
            aligned[mask], reliability[mask] = signals, screened.reliability
            detected[mask] = screened.bad_channel_mask
            references += covariances
        self.source_reference_ = compute_robust_mean(np.array(references), self.reg)
        self._warn_of_bad_channels(
            detected.any(axis=0), batch, "In part of the source, channels"
        )
        return replace(
            batch,
            data=aligned,
            bad_channel_mask=detected | batch.get_bad_channel_mask(),
            reliability=reliability * (weights > 0),
            reference_weight=weights,
            imbalance=self.imbalance,
        )

    def _screen_batch(self, batch: TrialBatch, state: RecordingState) -> ScreeningResult:
        if self.screening:
            return screen_trials(batch, state, self._source)
        return skip_screening(batch, state)

    def _get_config(self) -> WhiteningConfig:
        is_exact = self.mode == "frozen" or not (self.screening and self.imbalance)
        return WhiteningConfig(
            is_frozen=self.mode == "frozen",
            decay=1 - self.forgetting,
            normalize=self.screening,
            refresh_fraction=0.0 if is_exact else REFRESH_FRACTION,
            reg=self.reg,
        )

    def _check_parameters(self) -> None:
        check_option("mode", self.mode, ("online", "batch", "frozen"))
        check_number("forgetting", self.forgetting, 0, 0.99)
        check_number("imbalance", self.imbalance, 0, 0.5)
        check_number("reg", self.reg, 1e-12, 1)
        check_option("screening", self.screening, (True, False))

    def _list_channels(self, mask: BoolArray) -> list[str | int]:
        names: Sequence[str | int] = self.ch_names_ or range(self.n_features_in_)
        return [names[index] for index in np.flatnonzero(mask).tolist()]

    def _warn_of_bad_channels(
        self, mask: BoolArray, batch: TrialBatch, prefix: str
    ) -> None:
        """Warn of detected channels, except for those that the user has marked as bad."""
        if not mask.any():
            return
        if names := self._list_channels(mask & ~batch.get_bad_channel_mask().any(axis=0)):
            emit_warning(
                f"{prefix} {names} have failed: they are flat, bridged, noisy or changed "
                "in gain. They are rescaled or interpolated until they recover.",
                BadChannelWarning,
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def suppress_bad_channel_warnings() -> warnings.catch_warnings[None]:
    """Silence the warnings of bad channels, for a caller that reports them itself."""
    return warnings.catch_warnings(action="ignore", category=BadChannelWarning)
