"""The weight of a trial's logits, from the concentration of its Dirichlet distribution.

A steady trajectory has a high concentration, which is the sum of α. For some backbones
that marks a trial whose mean logit is reliable, and for others it says nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, stdtrit

from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.linalg import TINY, compute_balanced_weights

# An exponent of 1 is inverse-variance weighting, if the time steps are independent.
_EXPONENTS = (0.0, -0.5, -0.25, 0.25, 0.5, 1.0)
# An exponent must lower the loss consistently over this many blocks of consecutive
# trials, which are about as independent as subjects, at this level of significance.
_N_BLOCKS, _SIGNIFICANCE = 10, 0.01
# The weight is constant beyond these quantiles of the source's concentrations.
_QUANTILES = (0.05, 0.95)


@dataclass(frozen=True)
class ConcentrationWeighting:
    """A power law from concentration to weight, which is 1 midway between the limits."""

    exponent: float
    min_concentration: float
    max_concentration: float

    def compute_weights(self, projections: FloatArray) -> FloatArray:
        """Return the weights of the trials, as a column."""
        low, high = self.min_concentration, self.max_concentration
        clipped = _compute_concentrations(projections).clip(low, high)
        return (clipped / (low * high) ** 0.5) ** self.exponent


def fit_concentration_weighting(
    projections: FloatArray, logits: FloatArray, labels: IntArray
) -> ConcentrationWeighting:
    """Return the best weighting, or a constant one unless that is significantly worse.

    ``logits`` are the held-out mean logits of the source, less their session offsets.
    """
    low, high = np.quantile(_compute_concentrations(projections), _QUANTILES).tolist()
    candidates = [ConcentrationWeighting(exponent, low, high) for exponent in _EXPONENTS]
    losses = np.array(
        [
            _compute_block_losses(c.compute_weights(projections) * logits, labels)
            for c in candidates
        ]
    )
    best = losses.sum(axis=1).argmin()
    gains = losses[0] - losses[best]
    standard_error = gains.std(ddof=1) / np.sqrt(_N_BLOCKS)
    is_significant = (
        gains.mean() > stdtrit(_N_BLOCKS - 1, 1 - _SIGNIFICANCE) * standard_error
    )
    return candidates[best if is_significant else 0]


def _compute_concentrations(projections: FloatArray) -> FloatArray:
    return projections[:, : projections.shape[1] // 2].sum(axis=1, keepdims=True)


def _compute_block_losses(logits: FloatArray, labels: IntArray) -> list[float]:
    """Return the class-balanced log loss of each block, at the best temperature."""
    standardized = logits / (logits.std() + TINY)
    weights, rows = compute_balanced_weights(labels), np.arange(len(labels))

    def compute_losses(gain: float) -> FloatArray:
        return -weights * log_softmax(gain * standardized, axis=1)[rows, labels]

    gain = minimize_scalar(lambda gain: compute_losses(gain).sum(), bounds=(0, 10)).x
    blocks = np.array_split(compute_losses(gain), _N_BLOCKS)
    return [float(block.sum()) for block in blocks]
