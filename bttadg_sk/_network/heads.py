"""Linear heads beside the default network, which are fitted in closed form.

They add logits to those of the network. They also give the calibrator what a trajectory
cannot: features from which to learn a subject, and evidence of the class proportions.
"""

from dataclasses import dataclass

import numpy as np

from bttadg_sk._network.ensemble import NOT_HELD_OUT
from bttadg_sk._network.reflection import Reflection
from bttadg_sk._network.ridge import LinearMap, Symmetry, fit_classifier, fit_quantifier
from bttadg_sk._network.spatial import compute_contrast_filters
from bttadg_sk._network.training_set import TrainingSet
from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.features import (
    N_FILTERS,
    TrialTiming,
    compute_band_covariances,
    compute_slow_potentials,
    compute_tangent_features,
    design_temporal_basis,
    list_source_pairs,
    permute_source_pairs,
)
from bttadg_sk._utils.linalg import TINY, center_by_recording, compute_balanced_weights
from bttadg_sk._utils.signals import split_into_chunks

# A subject's own filters are sought among this many of the source's, to bound the size
# of their covariances.
_MAX_SOURCES = 24
# Slow potentials are clipped at this multiple of their median magnitude, against blinks.
_SLOW_POTENTIAL_LIMIT = 4.5
# Where the classes swap under reflection, a subject's deviation from the source is mostly
# antisymmetric. The symmetric part of the subject features gets this weight.
_SYMMETRIC_WEIGHT = 1 / 3


@dataclass(frozen=True)
class HeadOutput:
    """The output of the linear heads. Each array has one row for each trial."""

    #: (n_trials, n_heads, n_classes): of the band covariances and any slow potentials.
    logits: FloatArray
    subject_features: FloatArray
    class_prior_evidence: FloatArray

    def select_trials(self, indices: IntArray) -> HeadOutput:
        """Return the output for some of the trials."""
        return HeadOutput(*(column[indices] for column in vars(self).values()))


@dataclass(frozen=True)
class LinearHeads:
    """The weights of the linear heads."""

    #: (n_sources, n_channels). The heads read the first ``N_FILTERS`` sources.
    spatial_filters: FloatArray
    #: (n_bands, n_windows, n_pairs): the band covariance features of an average trial.
    mean_features: FloatArray
    classifier: LinearMap
    quantifier: LinearMap
    #: The subject features are ``temporal_basis @ centered features @ pair_basis``.
    temporal_basis: FloatArray
    pair_basis: FloatArray
    slow_classifier: LinearMap | None
    slow_limit: float

    def predict(self, signals: FloatArray, timing: TrialTiming) -> HeadOutput:
        """Apply the heads to float32 trials, or to windows if ``timing`` is undivided."""
        sources = self.spatial_filters[:N_FILTERS] @ signals
        features = compute_tangent_features(compute_band_covariances(sources, timing))
        if not timing.is_divided:
            # A window is assumed to lie within the imagery, which the first period of a
            # trial precedes.
            features = features.repeat(self.mean_features.shape[1], axis=2)
            features[:, :, 0] = self.mean_features[:, 0]
        logits = [self.classifier.predict(features)]
        if self.slow_classifier is not None and timing.is_divided:
            potentials = compute_slow_potentials(signals, timing)
            clipped = potentials.clip(-self.slow_limit, self.slow_limit)
            logits.append(self.slow_classifier.predict(clipped))
        projected = (
            self.temporal_basis @ (features - self.mean_features) @ self.pair_basis
        )
        return HeadOutput(
            logits=np.array(logits).swapaxes(0, 1),
            subject_features=projected.reshape(len(signals), -1),
            # The evidence lies in the time course, which a window lacks.
            class_prior_evidence=self.quantifier.predict(features) * timing.is_divided,
        )


def cross_fit_heads(
    source: TrainingSet, slow_waves: bool
) -> tuple[LinearHeads, HeadOutput]:
    """Return heads fitted on all trials, and each trial's out-of-fold output."""
    heads = _fit_heads(source, None, slow_waves)
    indices, outputs = [], []
    for fold in np.unique(source.folds).tolist():
        fold_heads = (
            heads if fold == NOT_HELD_OUT else _fit_heads(source, fold, slow_waves)
        )
        for chunk in split_into_chunks(source.signals):
            if (rows := chunk.start + np.flatnonzero(source.folds[chunk] == fold)).size:
                indices.append(rows)
                outputs.append(fold_heads.predict(source.signals[rows], source.timing))
    columns = zip(*(vars(output).values() for output in outputs))
    joined = HeadOutput(*map(np.concatenate, columns))
    return heads, joined.select_trials(np.concatenate(indices).argsort())


def fit_stacking_weights(logits: FloatArray, source: TrainingSet) -> FloatArray:
    """Return a weight for the held-out logits of each base model.

    ``logits`` has shape (n_trials, n_models, n_classes). As in naive Bayes, a weight is
    the model's margin over its variance. The first model is the network, whose scale
    the weighted sum keeps.
    """
    n_trials = len(logits)
    centered = (logits - logits.mean(axis=2, keepdims=True)).reshape(n_trials, -1)
    deviations, _ = center_by_recording(centered, source.labels, source.recording_ids)
    deviations = deviations.reshape(logits.shape)
    stds = np.sqrt(deviations.var(axis=(0, 2)) + TINY)
    true_class_logits = deviations[np.arange(n_trials), :, source.labels]
    margins = compute_balanced_weights(source.labels) @ true_class_logits / stds
    # Adding the standard error keeps the weights near equal for a small source.
    margins = np.maximum(margins, 0) + 1 / np.sqrt(n_trials)
    return margins / margins.sum() * stds[0] / stds


def _fit_heads(
    source: TrainingSet, held_out_fold: int | None, slow_waves: bool
) -> LinearHeads:
    mask, reflection = source.folds != held_out_fold, source.reflection
    labels, recording_ids = source.labels[mask], source.recording_ids[mask]
    class_covariances = source.compute_class_covariances(held_out_fold)
    filters, permutation = compute_contrast_filters(
        class_covariances, reflection, _MAX_SOURCES
    )
    filters, permutation = filters.astype(np.float32), permutation[:N_FILTERS]
    covariances = [
        compute_band_covariances(
            filters[:N_FILTERS] @ source.signals[chunk][mask[chunk]], source.timing
        )
        for chunk in split_into_chunks(source.signals)
        if mask[chunk].any()
    ]
    features: FloatArray = np.concatenate(
        list(map(compute_tangent_features, covariances))
    )
    symmetry = _make_symmetry(
        reflection, features, permute_source_pairs(permutation), axis=2
    )

    deviations, offsets = center_by_recording(
        features.reshape(len(features), -1), labels, recording_ids
    )
    temporal_basis, pair_basis = _design_subject_bases(
        features.shape[2], permutation, reflection
    )
    projected = temporal_basis @ deviations.reshape(features.shape) @ pair_basis
    pair_basis /= np.sqrt(np.square(projected).sum(dtype=float) / len(projected)) or 1

    slow_classifier, slow_limit = None, 0.0
    if slow_waves:
        potentials = compute_slow_potentials(source.signals, source.timing)[mask]
        slow_limit = _SLOW_POTENTIAL_LIMIT * float(np.median(np.abs(potentials)))
        channels = reflection.channels if reflection else np.arange(potentials.shape[1])
        slow_symmetry = _make_symmetry(reflection, potentials, channels, axis=0)
        clipped = potentials.clip(-slow_limit, slow_limit)
        slow_classifier = fit_classifier(clipped, labels, recording_ids, slow_symmetry)

    return LinearHeads(
        spatial_filters=filters,
        mean_features=offsets.mean(axis=0).reshape(features.shape[1:]),
        classifier=fit_classifier(features, labels, recording_ids, symmetry),
        quantifier=fit_quantifier(features, labels, recording_ids, symmetry),
        temporal_basis=temporal_basis,
        pair_basis=pair_basis,
        slow_classifier=slow_classifier,
        slow_limit=slow_limit,
    )


def _make_symmetry(
    reflection: Reflection | None, features: FloatArray, permutation: IntArray, axis: int
) -> Symmetry | None:
    """Return the symmetry that permutes one axis of each trial's features."""
    if reflection is None:
        return None
    indices = np.arange(features[0].size).reshape(features.shape[1:])
    return indices.take(permutation, axis).ravel(), reflection.classes


def _design_subject_bases(
    n_windows: int, permutation: IntArray, reflection: Reflection | None
) -> tuple[FloatArray, FloatArray]:
    """Return the bases in which the prior of a subject's weights is isotropic.

    In space the weights are confined to the stronger half of the filters.
    """
    _, second = list_source_pairs(len(permutation))
    pair_basis = np.eye(len(second), dtype=np.float32)
    if (
        reflection is not None
        and (reflection.classes != np.arange(len(reflection.classes))).all()
    ):
        symmetric_part = (pair_basis + pair_basis[permute_source_pairs(permutation)]) / 2
        pair_basis -= (1 - _SYMMETRIC_WEIGHT) * symmetric_part
    return design_temporal_basis(n_windows), pair_basis[:, second < N_FILTERS // 2]
