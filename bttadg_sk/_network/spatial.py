"""Spatial filters in closed form, from the class covariances of the source."""

import numpy as np
from scipy import linalg

from bttadg_sk._network.reflection import Reflection
from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.linalg import TINY

# The shrinkage of CSP, as a fraction of the mean channel variance.
_CSP_SHRINKAGE = 0.05
# Symmetry makes eigenvalues tie, and rounding errors would then choose the filters. A
# perturbation of this size, far below a class contrast, chooses them reproducibly.
_TIE_BREAKER = 1e-3


def compute_csp_filters(
    class_covariances: FloatArray, reflection: Reflection | None
) -> FloatArray:
    """Return common spatial patterns filters in rows, the most discriminative first."""
    if reflection is not None:
        class_covariances = reflection.symmetrize_covariances(class_covariances)
    pooled = class_covariances.mean(axis=0)
    n_channels = len(pooled)
    mean_variance = np.trace(pooled) / n_channels + TINY
    shrinkage = _CSP_SHRINKAGE * mean_variance

    # Each class against the mean. The second of two classes would repeat the first.
    contrasts = (class_covariances - pooled)[: 1 if len(class_covariances) == 2 else None]
    ramp = np.sqrt(np.arange(1, n_channels + 1) / n_channels)
    contrasts += _TIE_BREAKER * (pooled * ramp) @ pooled / mean_variance
    regularized = pooled + shrinkage * np.eye(n_channels)
    eigenvalues, eigenvectors = zip(*(linalg.eigh(c, regularized) for c in contrasts))

    filters = np.hstack(eigenvectors).T[np.argsort(-np.abs(np.concatenate(eigenvalues)))]
    filters /= np.linalg.norm(filters, axis=1, keepdims=True)
    filters *= np.copysign(1, filters @ ramp)[:, None]
    # The null space of rank-deficient data holds only rounding errors.
    return filters[np.vecdot(filters @ pooled, filters) > shrinkage]


def compute_contrast_filters(
    class_covariances: FloatArray, reflection: Reflection | None, n_filters: int
) -> tuple[FloatArray, IntArray]:
    """Return orthonormal filters along which the class covariances differ most.

    Returns
    -------
    filters : ndarray of shape (n_filters, n_channels)
        The strongest come first. There are at most ``n_channels``.
    permutation : ndarray of shape (n_filters,)
        The filter that each becomes under the reflection.
    """
    if reflection is not None:
        class_covariances = reflection.symmetrize_covariances(class_covariances)
    pooled = class_covariances.mean(axis=0)
    contrasts = class_covariances - pooled
    relevance = (contrasts @ contrasts).sum(axis=0) + _TIE_BREAKER**2 * pooled @ pooled

    def sort_directions(basis: FloatArray) -> FloatArray:
        return (basis @ np.linalg.eigh(basis.T @ relevance @ basis)[1]).T[::-1]

    identity = np.eye(len(pooled))
    if reflection is None:
        filters = sort_directions(identity)[:n_filters]
        return filters, np.arange(len(filters))

    # The sum and the difference of an even and an odd filter reflect into each other.
    parities, basis = np.linalg.eigh(identity[reflection.channels])
    even = sort_directions(basis[:, parities > 0])
    odd = sort_directions(basis[:, parities < 0])
    n_pairs = min(len(odd), n_filters // 2)
    pairs = (even[:n_pairs, None] + odd[:n_pairs, None] * [[1], [-1]]) / np.sqrt(2)
    filters = np.vstack([*pairs, even[n_pairs:]])[:n_filters]
    permutation = np.arange(len(filters))
    permutation[: 2 * n_pairs] ^= 1
    return filters, permutation
