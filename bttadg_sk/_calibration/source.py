"""The parameters of the default calibration, fitted on the source's held-out outputs."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import digamma, log_softmax, stdtrit

from bttadg_sk._calibration.concentration import (
    ConcentrationWeighting,
    fit_concentration_weighting,
)
from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.batch import TrialBatch
from bttadg_sk._utils.linalg import TINY, center_by_recording, compute_balanced_weights

# The inverse temperature of a source without a significant margin.
_MIN_GAIN = 1e-3
# Before the source is seen, session offsets have this fraction of the variance between
# trials. That prior counts as one recording.
_PRIOR_OFFSET_VARIANCE = 0.3
# The fraction of a frequent class's effect on the mean logit that survives alignment.
_ALIGNMENT_RETENTION = 0.5


@dataclass(frozen=True)
class SourceModel:
    """The model of a trial's measurements, which all subjects start from.

    A trial has one or two measurements, each with one value for each class: its
    standardized logits, and its class-prior evidence if the backbone gives that.
    """

    weighting: ConcentrationWeighting
    #: The factor that standardizes the mean logits to unit noise variance.
    scale: float
    #: By how much a class raises its standardized logit above the others.
    separation: float
    #: (n_measurements,): the change of a session's mean for a unit of class proportion.
    proportion_effects: FloatArray
    #: (n_measurements, n_measurements): the covariances of a session's offset, and of a
    #: trial around that offset.
    between_covariance: FloatArray
    within_covariance: FloatArray
    #: What the earlier steps supplied in ``fit``, and must therefore supply in use.
    is_aligned: bool
    n_subject_features: int
    has_several_subjects: bool = False

    @property
    def has_signal(self) -> bool:
        return self.separation > 2 * _MIN_GAIN


def compute_mean_logits(projections: FloatArray) -> FloatArray:
    """Return the mean logits of the trajectories, which are digamma(α) less its mean."""
    n_classes = projections.shape[1] // 2
    logits = digamma(projections[:, :n_classes])
    return logits - logits.sum(axis=1, keepdims=True) / n_classes


def stack_measurements(
    batch: TrialBatch,
    weighting: ConcentrationWeighting,
    scale: float,
    n_measurements: int,
) -> FloatArray:
    """Return an array of shape (n_trials, n_measurements, n_classes)."""
    logits = scale * compute_mean_logits(batch.data)[:, None]
    # The concentration of a short window is not comparable with the source's.
    if weighting.exponent and batch.is_whole_trial:
        logits *= weighting.compute_weights(batch.data)[:, None]
    if n_measurements == 1 or batch.class_prior_evidence is None:
        return logits
    return np.concatenate([logits, batch.class_prior_evidence[:, None]], axis=1)


def fit_source_model(
    batch: TrialBatch, labels: IntArray, is_aligned: bool
) -> SourceModel:
    """Fit on trials that were not rejected. Each class must be among them."""
    n_trials, n_classes = len(labels), batch.data.shape[1] // 2
    # In use the offset of each session is estimated, so here it is removed.
    recording_ids = batch.get_recording_ids()
    logits, _ = center_by_recording(
        compute_mean_logits(batch.data), labels, recording_ids
    )
    weighting = fit_concentration_weighting(batch.data, logits, labels)
    measurements = stack_measurements(batch, weighting, scale=1, n_measurements=2)
    deviations, offsets = center_by_recording(
        measurements.reshape(n_trials, -1), labels, recording_ids
    )
    deviations = deviations.reshape(measurements.shape)
    offsets = offsets.reshape(-1, *measurements.shape[1:])
    scale, separation = _fit_temperature(deviations[:, 0], labels)
    deviations[:, 0] *= scale
    offsets[:, 0] *= scale

    weights = compute_balanced_weights(labels)
    true_class_values = deviations[np.arange(n_trials), :, labels]
    effects = np.maximum(weights @ true_class_values / (1 - 1 / n_classes), 0)
    effects[0] = separation * (_ALIGNMENT_RETENTION if is_aligned else 1)

    # The values of a measurement sum to 0, so they have n_classes - 1 degrees of freedom.
    within = np.einsum("t,tik,tjk->ij", weights, deviations, deviations) / (n_classes - 1)
    within += np.finfo(np.float32).eps * np.eye(len(within))
    between = np.einsum("rik,rjk->ij", offsets, offsets) / (n_classes - 1)
    between += _PRIOR_OFFSET_VARIANCE * np.diag(within.diagonal())
    between /= len(offsets) + 1

    features = batch.subject_features
    return SourceModel(
        weighting=weighting,
        scale=scale,
        separation=separation,
        proportion_effects=effects,
        between_covariance=between,
        within_covariance=within,
        is_aligned=is_aligned,
        n_subject_features=0 if features is None else features.shape[1],
        has_several_subjects=batch.subjects is not None and bool(np.ptp(batch.subjects)),
    )


def _fit_temperature(logits: FloatArray, labels: IntArray) -> tuple[float, float]:
    """Return the ``scale`` and the ``separation`` that calibrate the logits.

    Only a temperature is fitted. A bias or a matrix would fit peculiarities of the
    ensemble members that gave the held-out outputs, and cost accuracy.
    """
    n_classes, weights = logits.shape[1], compute_balanced_weights(labels)
    std = math.sqrt(weights @ np.square(logits).sum(axis=1) / (n_classes - 1) + TINY)
    standardized, n_effective = logits / std, 1 / (weights @ weights)

    # Platt's soft targets keep the gain finite if the source has no errors.
    smoothing = n_classes / (n_effective + n_classes)
    targets = (1 - smoothing) * np.eye(n_classes)[labels] + smoothing / n_classes

    def compute_loss(gain: float) -> float:
        return -weights @ np.vecdot(targets, log_softmax(gain * standardized, axis=1))

    gain = minimize_scalar(compute_loss, bounds=(_MIN_GAIN, 100)).x

    # Shrink the gain by the part of the margin that chance could explain, at the 95%
    # quantile of Student's t for the smallest class.
    threshold = stdtrit(max(np.bincount(labels).min() - 1, 1), 0.95)
    margins = weights * standardized[np.arange(len(labels)), labels]
    null_variance = max(margins @ margins, (1 - 1 / n_classes) / n_effective)
    z_squared = max(float(margins.sum()), 0) ** 2 / null_variance
    gain = max(gain * (1 - threshold**2 / (z_squared + TINY)), _MIN_GAIN)

    # Calibrated Gaussian logits with a separation of d have variance d² + d⁴ / n_classes.
    separation = math.sqrt((math.sqrt(1 + 4 * gain**2 / n_classes) - 1) * n_classes / 2)
    return float(gain / (std * separation)), separation
