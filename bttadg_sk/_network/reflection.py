"""Channel reflection: the left-right symmetry of a task, for data augmentation."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.channel_names import find_contralateral_channels

# The correlation of the class contrasts with their reflections is near 1 in a symmetric
# task. One hand against the feet reaches 0.5 with its labels kept, but not 0 with them
# swapped. A swap of two classes therefore needs only half of this value.
_MIN_SYMMETRY = 0.7
# A small source can reach that by chance, and a wrong reflection cancels the contrasts.
# So the symmetric part of the contrasts must be this many standard errors above zero.
_MIN_Z_SCORE = 3.5


@dataclass(frozen=True)
class Reflection:
    """The permutations of the channels and of the classes that swap left and right."""

    channels: IntArray
    classes: IntArray

    def symmetrize_covariances(self, class_covariances: FloatArray) -> FloatArray:
        """Average (..., n_classes, n_channels, n_channels) with its reflection."""
        index = np.ix_(self.classes, self.channels, self.channels)
        return (class_covariances + class_covariances[..., *index]) / 2


def find_reflection(
    covariances: FloatArray, labels: IntArray, folds: IntArray, ch_names: list[str]
) -> Reflection | None:
    """Return the symmetry of the task, or None if the source does not support one.

    Only products of different folds are used, because their noise is independent.

    Parameters
    ----------
    covariances : ndarray of shape (n_trials, n_channels, n_channels)
    labels, folds : ndarray of shape (n_trials,)
    ch_names : list of str
    """
    channels = find_contralateral_channels(ch_names)
    groups: list[list[IntArray]] = [
        [np.flatnonzero((folds == fold) & (labels == k)) for k in np.unique(labels)]
        for fold in np.unique(folds)
    ]
    min_group_size = min(len(indices) for fold in groups for indices in fold)
    if channels is None or len(groups) < 2 or min_group_size == 0:
        return None

    means = np.array([[covariances[i].mean(axis=0) for i in fold] for fold in groups])
    contrasts = means - means.mean(axis=1, keepdims=True)
    other_folds = contrasts.sum(axis=0) - contrasts
    reflected = other_folds[..., channels, :][..., channels]
    agreement = np.vdot(contrasts, other_folds)
    reflected_agreement = np.einsum("fkij,flij->kl", contrasts, reflected)
    rows, classes = linear_sum_assignment(reflected_agreement, maximize=True)
    reflection = Reflection(channels, classes)

    is_swap = classes.tolist() == [1, 0]
    threshold = _MIN_SYMMETRY / 2 if is_swap else _MIN_SYMMETRY
    if (
        agreement <= 0
        or reflected_agreement[rows, classes].sum() <= threshold * agreement
    ):
        return None
    # A swap of two classes is the usual task, where the test lost as much as it gained.
    if is_swap or _is_symmetry_significant(reflection, covariances, groups):
        return reflection
    return None


def _is_symmetry_significant(
    reflection: Reflection, covariances: FloatArray, groups: list[list[IntArray]]
) -> bool:
    """Tell whether the classes still differ when averaged with their reflections."""
    classes, n_blocks = np.arange(len(reflection.classes)), len(groups) + 1
    is_involution = (reflection.classes[reflection.classes] == classes).all()
    if not is_involution or min(len(i) for fold in groups for i in fold) < n_blocks:
        return False
    # Blocks of consecutive trials estimate the noise, also if windows overlap.
    block_means = [
        [[covariances[b].mean(axis=0) for b in np.array_split(i, n_blocks)] for i in fold]
        for fold in groups
    ]
    symmetrized = reflection.symmetrize_covariances(np.swapaxes(block_means, 1, 2))
    # Beside a strong third class, two that should be swapped hardly affect the total.
    pairs = combinations(classes[reflection.classes == classes].tolist(), 2)
    subsets = [classes.tolist(), *map(list, pairs)]
    return all(_is_contrast_significant(symmetrized[:, :, s]) for s in subsets)


def _is_contrast_significant(means: FloatArray) -> bool:
    """Test (n_folds, n_blocks, n_classes, ...) for a contrast common to the folds."""
    n_folds, n_blocks = means.shape[:2]
    contrasts = (means - means.mean(axis=2, keepdims=True)).reshape(n_folds, n_blocks, -1)
    estimates = contrasts.mean(axis=1)
    errors = (contrasts - estimates[:, None]) / np.sqrt(n_blocks - 1)
    pairs = list(combinations(range(n_folds), 2))
    agreement = sum(estimates[a] @ estimates[b] for a, b in pairs)
    variance = sum(np.square(errors[a] @ errors[b].T).mean() for a, b in pairs)
    return bool(agreement > _MIN_Z_SCORE * np.sqrt(variance))
