"""The subject's own decoder, which is fitted in closed form on their labelled trials.

It is a ridge regression on band covariance features, like the source's linear head, but
its spatial filters and its weights over the bands come from the subject alone.
"""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import ridge_regression

from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.features import (
    N_FILTERS,
    compute_tangent_features,
    count_sources,
    design_pair_projection,
    design_temporal_basis,
    unpack_covariances,
)
from bttadg_sk._utils.linalg import TINY, compute_balanced_weights, compute_inverse_sqrt

# The bank holds at most this many trials for each class, which bounds memory and time.
_MAX_TRIALS_PER_CLASS = 100
# The head is refitted once this fraction of the bank is new.
_REFIT_FRACTION = 0.1
# With fewer trials of a class, the head would be noise.
_MIN_TRIALS_PER_CLASS = 4
# The floor of the eigenvalues of the pooled covariance, relative to the median variance.
_EIGENVALUE_FLOOR = 0.05


@dataclass(frozen=True)
class SubjectHead:
    """A bank of the latest labelled trials, and the decoder that was fitted on it."""

    #: Each entry has shape (n_bands, n_windows, n_pairs). The oldest comes first.
    covariances: list[FloatArray]
    labels: list[int]
    #: The entries that were added after the last fit.
    n_unfitted: int = 0
    #: (n_pairs, n_filtered_pairs): applies the subject's spatial filters. It is None
    #: until the first fit.
    projection: FloatArray | None = None
    #: (n_bands, n_windows, n_filtered_pairs), and the same with an axis of classes.
    mean_features: FloatArray | None = None
    coef: FloatArray | None = None

    def compute_logits(self, covariances: FloatArray) -> FloatArray:
        """Return one trial's logits. A single window stands for all windows."""
        assert self.projection is not None
        assert self.mean_features is not None
        assert self.coef is not None
        features = compute_tangent_features(covariances @ self.projection)
        deviations = features - self.mean_features
        return deviations.ravel() @ self.coef.reshape(deviations.size, -1)


def insert_trial(
    head: SubjectHead, covariances: FloatArray, label: int, n_classes: int, capacity: int
) -> SubjectHead:
    """Return the head with one more trial, and at most ``capacity`` of its class."""
    # The copy releases the batch that ``covariances`` is a view of.
    entries, labels = [*head.covariances, covariances.copy()], [*head.labels, label]
    if labels.count(label) > min(capacity, _MAX_TRIALS_PER_CLASS):
        oldest = labels.index(label)
        del entries[oldest], labels[oldest]
    n_unfitted = head.n_unfitted + 1
    head = replace(head, covariances=entries, labels=labels, n_unfitted=n_unfitted)
    is_due = n_unfitted >= _REFIT_FRACTION * len(labels)
    return refit_head(head, n_classes) if is_due else head


def refit_head(head: SubjectHead, n_classes: int) -> SubjectHead:
    """Return the head fitted on its whole bank, unless that has too few of a class."""
    min_count = min(head.labels.count(label) for label in range(n_classes))
    if not head.n_unfitted or min_count < _MIN_TRIALS_PER_CLASS:
        return head
    covariances, labels = np.array(head.covariances), np.array(head.labels)
    projection = design_pair_projection(_compute_filters(covariances, labels))
    features = compute_tangent_features(covariances @ projection)
    weights = compute_balanced_weights(labels).astype(np.float32)
    mean_features = np.tensordot(weights, features, axes=1)

    basis = design_temporal_basis(features.shape[2])
    design = basis @ (features - mean_features)
    scales = np.sqrt(weights)[:, None]
    rows = scales * design.reshape(len(labels), -1)
    targets = scales * (n_classes * np.eye(n_classes, dtype=np.float32)[labels] - 1)
    # The penalty is the squared length of an average row.
    alpha = np.vdot(rows, rows) / len(rows) + np.finfo(np.float32).eps
    coef = ridge_regression(rows, targets, alpha, solver="cholesky")
    coef = np.einsum("sw,kbsp->bwpk", basis, coef.reshape(n_classes, *design.shape[1:]))
    return SubjectHead(
        head.covariances, head.labels, 0, projection, mean_features, coef.copy()
    )


def _compute_filters(covariances: FloatArray, labels: IntArray) -> FloatArray:
    """Return the spatial filters along which the classes differ most, over all bands."""
    n_sources = count_sources(covariances.shape[-1])
    # (n_trials, n_bands, n_pairs): the mean over the imagery, at unit total power.
    imagery = design_temporal_basis(covariances.shape[2])[0] @ covariances
    imagery /= imagery[..., :n_sources].sum(axis=(1, 2), keepdims=True)
    means = [imagery[labels == k].mean(axis=0, dtype=float) for k in np.unique(labels)]
    class_means = unpack_covariances(np.array(means))
    pooled = class_means.mean(axis=0)
    whitener = compute_inverse_sqrt(pooled.sum(axis=0), _EIGENVALUE_FLOOR)
    contrasts = whitener @ (class_means - pooled) @ whitener
    band_powers = np.trace(whitener @ pooled @ whitener, axis1=1, axis2=2) + TINY
    relevance = (contrasts @ contrasts / band_powers[:, None, None]).sum(axis=(0, 1))
    return np.linalg.eigh(relevance)[1].T[::-1][:N_FILTERS] @ whitener
