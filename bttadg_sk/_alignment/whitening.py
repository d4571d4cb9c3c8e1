"""Whitening of screened trials: causally, or by the mean of their whole recording."""

from dataclasses import dataclass, replace

import numpy as np

from bttadg_sk._alignment.reference import Reference, compute_whitener, update_reference
from bttadg_sk._quality.change_detection import CUSUM_THRESHOLD
from bttadg_sk._quality.screening import TrialQuality
from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.batch import TrialBatch
from bttadg_sk._utils.linalg import compute_inverse_sqrt


@dataclass(frozen=True)
class WhiteningConfig:
    """The settings that :class:`EuclideanAlignment` derives from its parameters."""

    is_frozen: bool
    #: 1 less ``forgetting``.
    decay: float
    normalize: bool
    #: The whitener is recomputed once this fraction of the reference is new.
    refresh_fraction: float
    reg: float


def whiten_online(
    batch: TrialBatch,
    qualities: list[TrialQuality],
    reference: Reference,
    source_covariance: FloatArray,
    config: WhiteningConfig,
) -> tuple[FloatArray, Reference]:
    """Whiten each trial in place, by the reference up to and including that trial.

    Returns the weight of the reference at each trial, and the final reference.
    """
    reference_weights, update_mask = np.zeros(len(batch)), batch.get_update_mask()
    for index, (signals, quality) in enumerate(zip(batch.data, qualities)):
        if not quality.weight:
            signals[:] = 0
            continue
        if config.is_frozen:
            updated = _rescale_frozen_reference(reference, quality)
        else:
            decay = min(config.decay, quality.n_valid_trials / (reference.weight or 1))
            updated = update_reference(
                reference, quality.covariance, quality.weight, decay, config.normalize
            )
            reference_weights[index] = updated.weight
        if updated.whitener is None or updated.staleness >= config.refresh_fraction:
            whitener = compute_whitener(updated, source_covariance, config.reg)
            updated = replace(updated, whitener=whitener, staleness=0.0)
        signals[:] = np.asarray(updated.whitener, signals.dtype) @ signals
        if update_mask[index]:
            reference = updated
    return reference_weights, reference


def _rescale_frozen_reference(reference: Reference, quality: TrialQuality) -> Reference:
    """Keep the shape of the reference, but take its unit from the data if necessary."""
    if not reference.weight:
        return Reference(quality.covariance)
    if quality.n_valid_trials:
        return reference
    gain = quality.covariance.trace() / reference.covariance.trace()
    return replace(reference, covariance=gain * reference.covariance)


def whiten_offline(
    signals: FloatArray, qualities: list[TrialQuality], config: WhiteningConfig
) -> tuple[FloatArray, list[FloatArray]]:
    """Whiten a recording in place, by the mean covariance between its change points.

    Returns the weight of the reference at each trial, which is 0 for a rejected trial,
    and the reference covariances.
    """
    segments: list[list[int]] = [[]]
    for index, quality in enumerate(qualities):
        if not quality.n_valid_trials:
            segments.append([])
        if quality.weight:
            segments[-1].append(index)
    # A short segment beside a longer one is an artifact, and not a recording.
    min_length = min(max(map(len, segments)), CUSUM_THRESHOLD)

    reference_weights, covariances = np.zeros(len(signals)), []
    for indices in segments:
        if len(indices) < max(min_length, 1):
            continue
        reference = Reference(qualities[indices[0]].covariance)
        for quality in (qualities[index] for index in indices):
            reference = update_reference(
                reference, quality.covariance, quality.weight, normalize=config.normalize
            )
        whitener = compute_inverse_sqrt(reference.covariance, config.reg)
        for index in indices:
            signals[index] = whitener.astype(signals.dtype) @ signals[index]
        reference_weights[indices] = reference.weight
        covariances.append(reference.covariance)
    signals[reference_weights == 0] = 0
    return reference_weights, covariances
