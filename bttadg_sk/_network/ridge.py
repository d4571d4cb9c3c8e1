"""Ridge regressions from features to classes, which discount session offsets."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import ridge_regression

from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.linalg import center_by_recording, compute_balanced_weights

#: The permutations of the flattened features and of the classes under the reflection.
type Symmetry = tuple[IntArray, IntArray]

# The classifier's penalty, in trials for each feature. From 3 to 30, accuracy is equal.
_PENALTY = 6.0
# The quantifier minimizes the error of its mean over this many trials.
_QUANTIFIER_TRIALS = 20


@dataclass(frozen=True)
class LinearMap:
    """An affine map from features to one value for each class."""

    #: (n_features, n_classes)
    coef: FloatArray
    intercept: FloatArray

    def predict(self, features: FloatArray) -> FloatArray:
        """Map (n_trials, ...) to (n_trials, n_classes)."""
        return np.vecmat(features.reshape(len(features), -1), self.coef) + self.intercept


def fit_classifier(
    features: FloatArray,
    labels: IntArray,
    recording_ids: IntArray,
    symmetry: Symmetry | None,
) -> LinearMap:
    """Regress the classes on the features."""
    design, targets, mean = _build_regression(features, labels, recording_ids, symmetry)
    coef = _solve_ridge(design, targets, _PENALTY / len(labels), symmetry)
    return LinearMap(coef, -mean @ coef)


def fit_quantifier(
    features: FloatArray,
    labels: IntArray,
    recording_ids: IntArray,
    symmetry: Symmetry | None,
) -> LinearMap:
    """Fit the map whose mean over a session best estimates the class proportions.

    Alignment removes what the bands and time windows have in common, so only contrasts
    between them are used. Averaging reduces the noise of trials but not the offset of
    the session, which therefore has more weight than in a classifier.
    """
    contrasts = features - features.mean(axis=(1, 2), keepdims=True)
    design, targets, mean = _build_regression(
        contrasts, labels, recording_ids, symmetry, _QUANTIFIER_TRIALS
    )
    coef = _solve_ridge(design, targets, 1 / design.shape[1], symmetry)
    # Undo the shrinkage, so that the mean output for each class is its target.
    n_classes, responses = targets.shape[1], targets.T @ (design @ coef)
    if symmetry is not None:
        responses = (responses + responses[np.ix_(symmetry[1], symmetry[1])]) / 2
    gain = np.linalg.pinv(responses, rtol=1e-4, hermitian=True)
    coef = coef @ gain / n_classes
    return LinearMap(coef, -mean @ coef)


def _build_regression(
    features: FloatArray,
    labels: IntArray,
    recording_ids: IntArray,
    symmetry: Symmetry | None,
    offset_weight: float = 1.0,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the weighted design matrix, its targets, and the mean of the features.

    The rows are the trials, centered within their recordings, with centered one-hot
    targets. The offsets of the recordings follow, with targets of zero.
    """
    n_classes = labels.max() + 1
    flattened = features.reshape(len(features), -1)
    deviations, offsets = center_by_recording(flattened, labels, recording_ids)
    mean = offsets.mean(axis=0)
    center = mean if symmetry is None else (mean + mean[symmetry[0]]) / 2
    scales = np.sqrt(compute_balanced_weights(labels), dtype=np.float32)[:, None]
    offset_scale = np.float32(np.sqrt(offset_weight / len(offsets)))
    design = np.vstack([scales * deviations, offset_scale * (offsets - center)])
    targets = np.zeros((len(design), n_classes), np.float32)
    targets[: len(labels)] = scales * (np.eye(n_classes)[labels] - 1 / n_classes)
    return design, targets, mean


def _solve_ridge(
    design: FloatArray, targets: FloatArray, penalty: float, symmetry: Symmetry | None
) -> FloatArray:
    """Return (n_features, n_classes) weights; ``penalty`` scales the total variance.

    With a symmetry, the loss is the mean over the rows and their reflections. It splits
    into two problems of half the size, for the even and the odd part of the weights.
    """
    alpha = penalty * np.vdot(design, design) + np.finfo(np.float32).eps
    if symmetry is None:
        return ridge_regression(design, targets, alpha, solver="cholesky").T
    partners, class_permutation = symmetry  # A feature's partner is its reflection.
    indices = np.arange(len(partners))
    coef = np.zeros((len(partners), targets.shape[1]), np.float32)
    for sign, is_first in ((1, indices <= partners), (-1, indices < partners)):
        first, second = indices[is_first], partners[is_first]
        part_targets = (targets + sign * targets[:, class_permutation]) / 2
        if not (len(first) and part_targets.any()):
            continue
        # These scales make the sums, or the differences, of the partners orthonormal.
        scales = np.where(first == second, 0.5, np.sqrt(0.5)).astype(np.float32)
        part = scales * (design.take(first, axis=1) + sign * design.take(second, axis=1))
        weights = scales * ridge_regression(part, part_targets, alpha, solver="cholesky")
        coef[first] += weights.T
        coef[second] += sign * weights.T
    return coef
