"""The default calibration: the source's model, adapted to a session and a subject."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bttadg_sk._calibration.gates import Gates, temper_posterior
from bttadg_sk._calibration.self_training import (
    MAX_BANK_SIZE,
    PseudoLabelBank,
    insert_pseudo_label,
)
from bttadg_sk._calibration.session import (
    SessionState,
    infer_session,
    make_session_state,
    update_session,
)
from bttadg_sk._calibration.source import SourceModel, stack_measurements
from bttadg_sk._calibration.subject import (
    SubjectState,
    make_effect_grid,
    make_subject_state,
    update_subject,
)
from bttadg_sk._calibration.subject_head import SubjectHead, insert_trial, refit_head
from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.batch import TrialBatch

#: At this ``anchor``, the priors have their fitted or stated variances.
DEFAULT_ANCHOR = 10.0
# The prior variance of a subject's intercepts and weights on the standardized logits.
# That of the weights on the subject features, which have unit mean square length, is 1.
_LOGIT_WEIGHT_VARIANCE = 0.05
# A trial is an outlier this many standard deviations of the noise beyond its class.
_OUTLIER_DISTANCE = 6.0
# The weight of self-training. With 1, the log loss was higher on 2b and on PhysioNet.
_SELF_TRAINING_WEIGHT = 0.75
# True labels supersede pseudo-labels. This many labelled trials halve that weight.
_HALF_WEIGHT_LABEL_COUNT = 10


@dataclass(slots=True)
class _Trial:
    """What the earlier steps give for one trial that was not rejected."""

    #: (n_measurements, n_classes) and (n_subject_features,), in the unit of whole trials.
    measurements: FloatArray
    features: FloatArray
    #: (n_bands, n_windows, n_pairs), if the subject's head needs them.
    covariances: FloatArray | None
    reliability: float
    reference_weight: float
    window_scale: float


@dataclass(slots=True)
class _Decoding:
    """A trial's posterior, and the terms that learning its label needs again."""

    inputs: FloatArray
    logits: FloatArray
    head_logits: FloatArray
    #: The tempered log likelihoods before self-training.
    pseudo_logits: FloatArray
    weight: float
    posterior: FloatArray


@dataclass(frozen=True)
class OnlineBayesModel:
    """A posterior over the session's offset and class proportions, and the subject."""

    source: SourceModel
    anchor: float
    memory_size: int
    session: SessionState
    subject: SubjectState
    head: SubjectHead
    #: (n_classes,): the trials that were learned from, by their given or predicted class.
    n_accepted: IntArray
    #: None before the first unlabelled trial of a session.
    pseudo_labels: PseudoLabelBank | None = None

    @classmethod
    def make_initial(
        cls,
        source: SourceModel,
        anchor: float,
        n_classes: int,
        n_components: int,
        memory_size: int,
    ) -> OnlineBayesModel:
        """Return the model for a new subject."""
        n_inputs = n_classes + source.n_subject_features + 1
        session = make_session_state(source, n_classes)
        subject = make_subject_state(n_classes, n_inputs, n_components)
        head, n_accepted = SubjectHead([], []), np.zeros(n_classes, int)
        return cls(source, anchor, memory_size, session, subject, head, n_accepted)

    def start_session(self) -> OnlineBayesModel:
        """Return the model for the same subject's next session."""
        n_classes = len(self.n_accepted)
        session = make_session_state(self.source, n_classes)
        head = refit_head(self.head, n_classes)
        return replace(self, session=session, head=head, pseudo_labels=None)

    def process_trials(
        self, batch: TrialBatch, labels: IntArray | None, gates: Gates
    ) -> tuple[FloatArray, OnlineBayesModel]:
        """Return the posterior of each trial, and the model after the trials."""
        if labels is not None or self.head.coef is not None:
            batch = batch.summarize_sources()
        model, session, n_accepted = self, self.session, self.n_accepted.copy()
        posteriors = np.full((len(batch), len(n_accepted)), 1 / len(n_accepted))
        update_mask = batch.get_update_mask()
        # The session is inferred again only when its state has changed.
        inferred = None
        for index, trial in _iter_trials(batch, self.source):
            recent = _clip_trial_count(session, trial.reference_weight, self._horizon)
            if recent is not inferred:
                inferred = recent
                offset, proportions = infer_session(
                    recent, self.source, batch.imbalance, self.prior_scale
                )
            decoding = model._decode_trial(trial, recent, offset, proportions)
            posteriors[index] = posterior = decoding.posterior

            label = None if labels is None else int(labels[index])
            is_accepted = label is not None or gates.accept_posterior(posterior)
            if not (update_mask[index] and is_accepted):
                continue
            n_accepted[posterior.argmax() if label is None else label] += 1
            if trial.reference_weight:
                session = update_session(
                    recent, trial.measurements, trial.features, label, decoding.weight
                )
            if label is not None:
                covariances = trial.covariances if batch.is_whole_trial else None
                model = model._update_with_label(label, decoding, covariances)
            elif trial.reference_weight and batch.is_whole_trial:
                model = model._update_without_label(trial, decoding)
        return posteriors, replace(model, session=session, n_accepted=n_accepted)

    def _decode_trial(
        self,
        trial: _Trial,
        session: SessionState,
        offset: FloatArray,
        proportions: FloatArray,
    ) -> _Decoding:
        scale = trial.window_scale
        standardized = scale * (trial.measurements[0] - offset)
        shrinkage = session.n_trials / (session.n_trials + self.anchor / 2)
        centered = scale * (trial.features - shrinkage * session.feature_mean)
        inputs = np.concatenate([standardized, centered, [scale]])
        logits = self.source.separation * standardized + self.subject.weights @ inputs
        head_logits = np.zeros(len(logits))
        if trial.covariances is not None and self.head.coef is not None:
            head_logits += scale * self.head.compute_logits(trial.covariances)

        evidence = self.subject.combine_logits(logits, head_logits)
        evidence *= _compute_warm_up(trial.reference_weight)
        weight = trial.reliability * _compute_inlier_weight(standardized, self.source)
        refined = evidence
        if self.pseudo_labels and (regression := self.pseudo_labels.regression):
            discount = 1 + len(self.head.labels) / _HALF_WEIGHT_LABEL_COUNT
            refined = regression.refine_logits(
                evidence, trial.features, _SELF_TRAINING_WEIGHT / discount, scale
            )
        posterior = temper_posterior(np.log(proportions) + refined, weight)
        return _Decoding(
            inputs, logits, head_logits, weight * evidence, weight, posterior
        )

    def _update_without_label(
        self, trial: _Trial, decoding: _Decoding
    ) -> OnlineBayesModel:
        """Add the trial to the pseudo-labels, unless the source is a single subject.

        Such a source is usually the subject's own, and then has their filters already.
        """
        if not (self.source.has_several_subjects and self.source.n_subject_features):
            return self
        # The features of earlier trials hold only while the reference does.
        capacity = math.ceil(min(trial.reference_weight, self._horizon, MAX_BANK_SIZE))
        bank = insert_pseudo_label(
            self.pseudo_labels,
            trial.features,
            decoding.pseudo_logits,
            capacity,
            penalty=1 / self.prior_scale,
        )
        return replace(self, pseudo_labels=bank)

    def _update_with_label(
        self, label: int, decoding: _Decoding, covariances: FloatArray | None
    ) -> OnlineBayesModel:
        """Update the subject, and with ``covariances`` also the subject's head."""
        subject = update_subject(
            self.subject,
            decoding.inputs,
            decoding.logits,
            decoding.head_logits,
            label,
            decoding.weight,
            self._get_prior_variances(),
            forgetting=1 / self._horizon,
        )
        head, n_classes = self.head, len(self.n_accepted)
        if covariances is not None:
            head = insert_trial(head, covariances, label, n_classes, self.memory_size)
        return replace(self, subject=subject, head=head)

    @property
    def _horizon(self) -> int:
        """The number of trials that are remembered, of all classes."""
        return len(self.n_accepted) * self.memory_size

    @property
    def prior_scale(self) -> float:
        return DEFAULT_ANCHOR / self.anchor

    @property
    def n_components(self) -> int:
        return len(self.subject.factor_probabilities) - 1

    def get_mixtures(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the weights, means and covariances of each class's standardized logits.

        Each positive effect size has one Gaussian, at a balanced session's offset.
        """
        n_classes = len(self.n_accepted)
        offset, _ = infer_session(self.session, self.source, 0.0, self.prior_scale)
        effect_sizes, _ = make_effect_grid(self.n_components)
        directions = self.source.separation * (np.eye(n_classes) - 1 / n_classes)
        means = offset + effect_sizes[1:, None] * directions[:, None]
        weights = np.tile(self.subject.get_responder_probabilities(), (n_classes, 1))
        return weights, means, np.tile(np.eye(n_classes), (*weights.shape, 1, 1))

    def _get_prior_variances(self) -> FloatArray:
        variances = [_LOGIT_WEIGHT_VARIANCE, 1.0, _LOGIT_WEIGHT_VARIANCE]
        sizes = len(self.n_accepted), self.source.n_subject_features, 1
        return self.prior_scale * np.repeat(variances, sizes)


def _iter_trials(batch: TrialBatch, source: SourceModel) -> Iterator[tuple[int, _Trial]]:
    """Yield the index and the values of each trial that was not rejected."""
    assert batch.reliability is not None
    assert batch.reference_weight is not None
    assert batch.subject_features is not None
    scale, covariances = batch.window_scale, batch.band_covariances
    measurements = stack_measurements(
        batch, source.weighting, source.scale / scale, len(source.proportion_effects)
    )
    features = batch.subject_features / scale
    for index in batch.reliability.nonzero()[0].tolist():
        trial = _Trial(
            measurements[index],
            features[index],
            None if covariances is None else covariances[index],
            batch.reliability[index],
            batch.reference_weight[index],
            scale,
        )
        yield index, trial


def _clip_trial_count(
    session: SessionState, reference_weight: float, horizon: int
) -> SessionState:
    """Shorten the session's means, since its offset holds only for this reference."""
    max_trials = max(min(reference_weight, horizon) - 1, 0)
    if reference_weight and session.n_trials > max_trials:
        return replace(session, n_trials=max_trials)
    return session


def _compute_warm_up(reference_weight: float) -> float:
    """Return the factor on the logits, which is below 1 at the start of a session.

    The source and the trial itself each distort the reference in proportion to
    ``1 / reference_weight``, which adds the square of that to the noise variance.
    """
    return 1 / (1 + 2 / reference_weight**2) if reference_weight else 1.0


def _compute_inlier_weight(standardized: FloatArray, source: SourceModel) -> float:
    """Return 1, or less if the logits are too large for any class to explain."""
    limit = source.separation + _OUTLIER_DISTANCE
    return (limit / max(math.sqrt(standardized @ standardized), limit)) ** 2
