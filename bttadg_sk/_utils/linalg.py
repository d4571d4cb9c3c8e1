"""Operations on covariance matrices, and statistics of grouped trials."""

import numpy as np
from scipy import sparse

from bttadg_sk._utils.array_types import FloatArray, IntArray

#: Keeps logarithms and quotients finite. It is far below the power of any signal.
TINY = 1e-100


def compute_median(values: FloatArray) -> float:
    """Return the median of a short vector, ten times as fast as ``numpy.median``."""
    ordered = sorted(values.tolist())
    middle = len(ordered) // 2
    return (ordered[middle] + ordered[~middle]) / 2


def compute_nonzero_median(values: FloatArray) -> float:
    """Return the median of the positive values, or 1 if there are none."""
    positive = values[values > 0]
    return compute_median(positive) if len(positive) else 1.0


def compute_inverse_sqrt(covariance: FloatArray, reg: float) -> FloatArray:
    """Return the symmetric inverse square root of a covariance matrix.

    The eigenvalues have a floor of ``reg`` times the median channel variance.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    floor = reg * compute_nonzero_median(covariance.diagonal())
    return eigenvectors / np.sqrt(np.maximum(eigenvalues, floor)) @ eigenvectors.T


def compute_correlations(covariances: FloatArray) -> FloatArray:
    """Return correlation matrices. The row and column of a flat channel are zero."""
    scales = np.sqrt(covariances.diagonal(axis1=-2, axis2=-1) + TINY)
    return covariances / (scales[..., :, None] * scales[..., None, :])


def compute_robust_mean(covariances: FloatArray, min_variance: float) -> FloatArray:
    """Average covariance matrices so that no gain and no bad channel dominates.

    The result has their mean correlations and their median variances, each relative to
    the median channel and at least ``min_variance``.
    """
    variances = covariances.diagonal(axis1=1, axis2=2)
    relative = [row / compute_nonzero_median(row) for row in variances]
    scales = np.sqrt(np.maximum(np.median(relative, axis=0), min_variance))
    correlation = compute_correlations(covariances).mean(axis=0)
    np.fill_diagonal(correlation, 1)
    return correlation * np.outer(scales, scales)


def compute_balanced_weights(labels: IntArray) -> FloatArray:
    """Return trial weights that sum to 1, with equal totals for the classes present."""
    counts = np.bincount(labels)
    return 1 / (counts[labels] * np.count_nonzero(counts))


def center_by_recording(
    values: FloatArray, labels: IntArray, recording_ids: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Split values into the offsets of their recordings and the deviations from those.

    An offset is the mean of the class means, so it does not depend on the class
    proportions. A recording that lacks a class gets the offset of all trials.

    Returns
    -------
    deviations : ndarray of shape (n_trials, n_features)
    offsets : ndarray of shape (n_recordings, n_features)
    """
    _, recordings = np.unique(recording_ids, return_inverse=True)
    _, classes = np.unique(labels, return_inverse=True)
    counts = sparse.coo_array((np.ones(len(labels)), (recordings, classes))).toarray()
    weights = (1 / (counts.shape[1] * counts[recordings, classes])).astype(values.dtype)
    offsets = sparse.csr_array((weights, (recordings, np.arange(len(labels))))) @ values
    pooled = compute_balanced_weights(labels).astype(values.dtype) @ values
    offsets[~counts.all(axis=1)] = pooled
    return values - offsets[recordings], offsets


def compute_softmax(logits: FloatArray, axis: int | None = None) -> FloatArray:
    """Return the softmax, without the array-API dispatch that triples SciPy's time."""
    odds = np.exp(logits - logits.max(axis=axis, keepdims=True))
    return odds / odds.sum(axis=axis, keepdims=True)
