"""Plain Euclidean alignment: the running reference covariance, and its whitener."""

from dataclasses import dataclass

from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.linalg import compute_inverse_sqrt, compute_nonzero_median


@dataclass(frozen=True)
class Reference:
    """The weighted mean covariance of the trials of a recording so far."""

    #: (n_channels, n_channels). It is arbitrary while ``weight`` is 0.
    covariance: FloatArray
    #: The effective number of trials in the mean.
    weight: float = 0.0
    #: The number of trials that the source counts as, which decays with the others.
    source_weight: float = 1.0
    #: A cached whitener, and the fraction of the mean that was added after it.
    whitener: FloatArray | None = None
    staleness: float = 0.0


def update_reference(
    reference: Reference,
    covariance: FloatArray,
    weight: float = 1.0,
    decay: float = 1.0,
    normalize: bool = False,
) -> Reference:
    """Return the reference with one more trial.

    Parameters
    ----------
    reference : Reference
    covariance : ndarray of shape (n_channels, n_channels)
    weight : float
        The weight of the trial.
    decay : float
        The factor on the weight of the earlier trials.
    normalize : bool
        Average the covariances at equal trace, and take the geometric mean of the
        traces, so that no high-power trial dominates.
    """
    if not decay * reference.weight:
        return Reference(covariance, weight)
    total_weight = decay * reference.weight + weight
    rate = weight / total_weight
    power = covariance.trace() / reference.covariance.trace() if normalize else 1.0
    mean = (1 - rate) * reference.covariance + rate / power * covariance
    return Reference(
        power**rate * mean,
        total_weight,
        decay * reference.source_weight,
        reference.whitener,
        reference.staleness + rate,
    )


def compute_whitener(
    reference: Reference, source_covariance: FloatArray, reg: float
) -> FloatArray:
    """Return the inverse square root of the reference, shrunk towards the source's."""
    gains = reference.covariance.diagonal() / source_covariance.diagonal()
    prior = compute_nonzero_median(gains) * source_covariance
    shrinkage = reference.source_weight / (reference.weight + reference.source_weight)
    shrunk = (1 - shrinkage) * reference.covariance + shrinkage * prior
    return compute_inverse_sqrt(shrunk, reg)
