"""The ``gmm`` step: from α and the prior to a posterior that adapts online."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from bttadg_sk._calibration.gates import Gates
from bttadg_sk._calibration.memory_bank import MemoryBankGMM
from bttadg_sk._calibration.online_bayes import DEFAULT_ANCHOR, OnlineBayesModel
from bttadg_sk._calibration.source import fit_source_model, stack_measurements
from bttadg_sk._utils.array_types import BoolArray, FloatArray, IntArray, LabelArray
from bttadg_sk._utils.base import Step
from bttadg_sk._utils.batch import DEFAULT_IMBALANCE, TrialBatch, get_batch
from bttadg_sk._utils.concurrency import open_transaction
from bttadg_sk._utils.linalg import TINY
from bttadg_sk._utils.user_warnings import emit_warning
from bttadg_sk._utils.validation import (
    check_fitted,
    check_number,
    encode_labels,
    find_classes,
)


@dataclass(frozen=True)
class CalibratorState:
    """All that the step has learned since its last reset."""

    model: OnlineBayesModel | MemoryBankGMM
    n_seen: int = 0


class GMMBayesCalibrator(ClassifierMixin, Step):
    """Turn α and the prior into a posterior, with a model that adapts online.

    Each trial is decoded first. If it then passes both gates, or has a label, the model
    learns from it. So the result for a trial depends on the trials before it.
    ``predict`` and ``predict_proba`` discard the new state, and ``adapt`` and
    ``partial_fit`` keep it.

    The default model is fitted on the labelled source, so its probabilities are
    calibrated from the first trial. It infers the offset and the class proportions of
    the session without labels. If the source had several subjects, it also self-trains
    on its pseudo-labels. From labels it learns the subject's effect size, weights and
    spatial filters. ``anchor=0`` selects the published method, which fits a Gaussian
    mixture to a first-in-first-out memory bank of each class.

    The input must be the output of the earlier steps as it is, or a copy or a selection
    of its rows, because that array carries metadata such as each trial's reliability.

    Parameters
    ----------
    n_components : int, default=3
        Gaussians for each class. In the default model they stand for effect sizes.
    tau_conf : float, optional
        The minimum confidence of an unlabelled trial to learn from. By default the gate
        is open, and 1 closes it.
    tau_ent : float, optional
        The maximum entropy of such a trial, in nats. By default the gate is open. With
        two classes the entropy follows from the confidence, so the stricter gate acts.
    memory_size : int, default=1000
        About how many trials of each class are remembered, at most 100,000.
    anchor : float, default=10.0
        The strength of the source as a prior; the prior variances are inversely
        proportional to it. With 0 the source is ignored: mixtures on α are fitted by EM
        to banks of at least 32 entries, and multiply the prior once every class has one.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    scale_, separation_ : float
        The factor that standardizes the mean logits to unit noise variance, and by how
        much a class raises its standardized logit above the others, on the source.
    concentration_exponent_ : float
        A trial's mean logits are weighted by this power of the sum of its α. It is 0
        unless that sum told reliable source trials from unreliable ones.
    person_variance_ : float
        The prior variance that a subject's weights add to a logit.
    weights_ : ndarray of shape (n_classes, n_components)
        The mixture weights, which are zero for a class that has no mixture yet.
    means_ : ndarray of shape (n_classes, n_components, n_classes)
    covariances_ : ndarray of shape (n_classes, n_components, n_classes, n_classes)
        The mixture components, in the space of :meth:`embed`.
    n_seen_, n_accepted_ : int
        The target trials since the last reset, and how many of them were learned from.
    bank_sizes_ : ndarray of shape (n_classes,)

    References
    ----------
    Luo, Lu, Wang and Niu, "Bayesian test-time adaptation via Dirichlet feature
    projection and GMM-driven inference for motor imagery EEG decoding", ICLR, 2026.
    """

    def __init__(
        self,
        n_components: int = 3,
        tau_conf: float | None = None,
        tau_ent: float | None = None,
        memory_size: int = 1000,
        *,
        anchor: float = DEFAULT_ANCHOR,
    ) -> None:
        self.n_components = n_components
        self.tau_conf = tau_conf
        self.tau_ent = tau_ent
        self.memory_size = memory_size
        self.anchor = anchor

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Calibrate on the source, and reset the online state.

        Parameters
        ----------
        X : array of shape (n_trials, 2 * n_classes)
            α followed by the prior, preferably from models that held these trials out.
        y : array of shape (n_trials,)
        """
        with open_transaction(self):
            batch = _validate_shape(X)
            self.classes_, labels = find_classes(y, len(batch))
            self.n_features_in_ = 2 * len(self.classes_)
            _check_projections(batch.data, self.n_features_in_)
            is_used = _has_signal(batch.data)
            if set(labels[is_used]) != set(labels):
                is_used[:] = True
            is_aligned = batch.reliability is not None
            self._source = fit_source_model(
                batch.select_trials(is_used), labels[is_used], is_aligned
            )
            if self.anchor and not self._source.has_signal:
                emit_warning(
                    "The source shows no decodable signal: on held-out trials, the "
                    "network was not significantly better than chance. Probabilities "
                    "will be nearly uniform until labels are given. Add trials or "
                    "subjects, and check the labels, the band and the window.",
                    RuntimeWarning,
                )
            return self.reset()

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Return the posteriors of the trials in order, without changing the state."""
        return self._decode_batch(self._validate_target(X), None, self._state)[0]

    def predict(self, X: ArrayLike) -> LabelArray:
        """Return the most probable classes, without changing the state."""
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]

    def adapt(self, X: ArrayLike, y: ArrayLike | None = None) -> FloatArray:
        """Return the posteriors of the trials in order, and keep the new state.

        The label of a trial is learned only after that trial has been decoded.
        """
        with open_transaction(self):
            return self._decode_and_update(self._validate_target(X), y, self._state)

    def partial_fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from target trials, and from their labels if given."""
        self.adapt(X, y)
        return self

    def label_last(self, y: ArrayLike) -> Self:
        """Redo the latest ``adapt`` or ``partial_fit`` with the labels of its trials."""
        check_fitted(self)
        with open_transaction(self):
            if self._last_batch is None:
                raise ValueError("There is no trial to label; call adapt first.")
            self._decode_and_update(self._last_batch, y, self._previous_state)
        return self

    def reset(self) -> Self:
        """Forget all target trials."""
        check_fitted(self)
        self._check_parameters()
        sizes = len(self.classes_), self.n_components, self.memory_size
        model = (
            OnlineBayesModel.make_initial(self._source, self.anchor, *sizes)
            if self.anchor
            else MemoryBankGMM.make_initial(*sizes)
        )
        self._set_state(CalibratorState(model))
        return self

    def new_session(self) -> Self:
        """Forget the session's offset, proportions and pseudo-labels, not the subject."""
        check_fitted(self)
        with open_transaction(self):
            self._set_state(replace(self._state, model=self._state.model.start_session()))
        return self

    def embed(self, X: ArrayLike) -> FloatArray:
        """Return the points that the mixtures model, of shape (n_trials, n_classes).

        They are α if ``anchor`` is 0, and else the standardized mean logits.
        """
        check_fitted(self)
        batch = _validate_shape(X)
        _check_projections(batch.data, self.n_features_in_)
        if self.anchor:
            return stack_measurements(batch, self._source.weighting, self.scale_, 1)[:, 0]
        return batch.data[:, : len(self.classes_)].copy()

    def status(self) -> dict[str, Any]:
        """Return the fraction of trials that were learned from, and the bank sizes."""
        check_fitted(self)
        return {
            "share_accepted": self.n_accepted_ / max(self.n_seen_, 1),
            "bank_sizes": dict(zip(self.classes_.tolist(), self.bank_sizes_.tolist())),
        }

    @property
    def scale_(self) -> float:
        return self._source.scale

    @property
    def separation_(self) -> float:
        return self._source.separation

    @property
    def concentration_exponent_(self) -> float:
        return self._source.weighting.exponent

    @property
    def person_variance_(self) -> float:
        is_learned = self.anchor and self._source.n_subject_features
        return DEFAULT_ANCHOR / self.anchor if is_learned else 0.0

    @property
    def n_seen_(self) -> int:
        return self._state.n_seen

    @property
    def n_accepted_(self) -> int:
        return int(self._state.model.n_accepted.sum())

    @property
    def bank_sizes_(self) -> IntArray:
        return np.minimum(self._state.model.n_accepted, self._state.model.memory_size)

    @property
    def weights_(self) -> FloatArray:
        return self._state.model.get_mixtures()[0]

    @property
    def means_(self) -> FloatArray:
        return self._state.model.get_mixtures()[1]

    @property
    def covariances_(self) -> FloatArray:
        return self._state.model.get_mixtures()[2]

    def _get_bank_entries(self, class_index: int) -> FloatArray:
        assert isinstance(self._state.model, MemoryBankGMM)
        return self._state.model.banks[class_index].entries

    def _check_parameters(self) -> None:
        check_number("n_components", self.n_components, 1, 100, integer=True)
        check_number("tau_conf", self.tau_conf, 0, 1, optional=True)
        check_number("tau_ent", self.tau_ent, 0, optional=True)
        check_number("anchor", self.anchor, 0)
        min_size = 1 if self.anchor else self.n_components
        check_number("memory_size", self.memory_size, min_size, 100_000, integer=True)

    def _validate_target(self, X: Any) -> TrialBatch:
        """Return a batch with the metadata of ``fit``, and defaults for the rest."""
        check_fitted(self)
        batch, source = X, self._source
        if not isinstance(X, TrialBatch):
            batch = _validate_shape(X)
            _check_projections(batch.data, self.n_features_in_)
        n_features = (
            0 if batch.subject_features is None else batch.subject_features.shape[1]
        )
        if (
            source.is_aligned and batch.reliability is None
        ) or source.n_subject_features not in (0, n_features):
            raise ValueError(
                "X lacks the metadata that the earlier steps supplied in fit (the "
                "trials' reliability and subject features), or comes from other steps. "
                "Pass their output as it is, or as X.copy() or X[rows]; np.array(X) and "
                "arithmetic drop the metadata. To calibrate plain arrays, fit on them."
            )
        if not source.is_aligned:
            batch = replace(
                batch,
                reliability=_has_signal(batch.data).astype(float),
                reference_weight=np.full(len(batch), np.inf),
                imbalance=DEFAULT_IMBALANCE,
            )
        if not source.n_subject_features:
            batch = replace(
                batch,
                subject_features=np.empty((len(batch), 0)),
                window_scale=1.0,
                sources=None,
            )
        return batch

    def _set_state(self, state: CalibratorState) -> None:
        self._state = self._previous_state = state
        self._last_batch: TrialBatch | None = None

    @property
    def _saved_last_batch(self) -> TrialBatch | None:
        """The trials for ``label_last`` without their samples, which are never saved."""
        return self._last_batch and self._last_batch.summarize_sources()

    @_saved_last_batch.setter
    def _saved_last_batch(self, batch: TrialBatch | None) -> None:
        self._last_batch = batch

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_last_batch" in state:
            return state | {"_last_batch": self._saved_last_batch}
        return state

    def _decode_and_update(
        self, batch: TrialBatch, y: ArrayLike | None, state: CalibratorState
    ) -> FloatArray:
        """Decode from ``state``, and remember enough for ``label_last`` to redo it."""
        posteriors, self._state = self._decode_batch(batch, y, state)
        self._previous_state, self._last_batch = state, batch
        return posteriors

    def _decode_batch(
        self, batch: TrialBatch, y: ArrayLike | None, state: CalibratorState
    ) -> tuple[FloatArray, CalibratorState]:
        self._check_parameters()
        model = state.model
        layout = (
            model.n_components,
            model.memory_size,
            isinstance(model, OnlineBayesModel),
        )
        if layout != (self.n_components, self.memory_size, self.anchor > 0):
            raise ValueError(
                "n_components, memory_size or the method (anchor=0) changed after fit, "
                "so the online state no longer matches. Call reset() to continue."
            )
        if isinstance(model, OnlineBayesModel) and model.anchor != self.anchor:
            model = replace(model, anchor=self.anchor)
        labels = None if y is None else encode_labels(y, self.classes_, len(batch))
        posteriors, model = model.process_trials(
            batch, labels, Gates(self.tau_conf, self.tau_ent)
        )
        n_seen = state.n_seen + int(np.count_nonzero(batch.get_update_mask()))
        return posteriors, CalibratorState(model, n_seen)


def _validate_shape(X: ArrayLike) -> TrialBatch:
    batch = get_batch(X)
    if batch.data.ndim != 2 or not batch.data.size:
        raise ValueError(
            "X must have shape (trials, 2 * classes), as DirichletProjector gives, with "
            f"at least one trial; got {batch.data.shape}. Reshape your data."
        )
    # The copy protects label_last against later edits of X.
    return replace(batch, data=batch.data.astype(float))


def _check_projections(projections: FloatArray, n_features: int) -> None:
    if projections.shape[1] != n_features:
        raise ValueError(
            f"X has {projections.shape[1]} features, but GMMBayesCalibrator is expecting "
            f"{n_features} features as input: α and prior of {n_features // 2} classes."
        )
    alpha, prior = np.hsplit(projections, 2)
    is_valid = ((alpha > TINY) & (alpha < 1 / TINY) & (prior >= 0)).all(axis=1)
    is_valid &= np.isclose(prior.sum(axis=1), 1, atol=0.01)
    if not is_valid[trial := is_valid.argmin()]:
        raise ValueError(
            f"Trial {trial} is not a positive α followed by a prior that sums to 1; it "
            f"may hold NaN or infinity: {projections[trial]}. "
            "Put DirichletProjector first."
        )


def _has_signal(projections: FloatArray) -> BoolArray:
    """Return False for trials with equal α, for which the backbone had no signal."""
    alpha = projections[:, : projections.shape[1] // 2]
    return (alpha != alpha[:, :1]).any(axis=1)
