"""The ``dirichlet`` step: each trajectory becomes its maximum-likelihood Dirichlet."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma, zeta
from sklearn.utils import Tags

from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.base import ArrayTransformerMixin, Step
from bttadg_sk._utils.batch import TrialBatch, attach_metadata, get_batch

# Replaces a probability of exactly zero, which has no logarithm.
_MIN_PROBABILITY = 1e-12
# A constant trajectory has infinite α. This floor on its dispersion limits the sum of α
# to about 5e7 for each class, where float64 still resolves the likelihood.
_MIN_DISPERSION = 1e-8
# Newton's method converges quadratically, so the error after a relative step of this
# size is about its square.
_TOL, _MAX_ITER = 1e-4, 200


def estimate_dirichlet(mean_logs: FloatArray) -> FloatArray:
    """Return the maximum-likelihood α of each trial, by Newton's method.

    Parameters
    ----------
    mean_logs : ndarray of shape (n_trials, n_classes)
        The mean log probabilities, which are the sufficient statistics.

    References
    ----------
    Minka, "Estimating a Dirichlet distribution", 2000.
    """
    # The geometric means sum to less than 1, by an amount that falls as α grows.
    log_total = np.log(np.exp(mean_logs).sum(axis=1, keepdims=True))
    dispersion = np.maximum(-log_total, _MIN_DISPERSION)
    mean_logs = mean_logs - log_total - dispersion
    concentration = (mean_logs.shape[1] - 1) / (2 * dispersion)
    alpha = _approximate_inverse_digamma(digamma(concentration + 0.5) + mean_logs)

    is_active = np.ones_like(log_total, bool)
    for _ in range(_MAX_ITER):
        concentration = alpha.sum(axis=1, keepdims=True)
        gradient = digamma(concentration) - digamma(alpha) + mean_logs
        # The Hessian is diagonal plus a constant. zeta(2, x) is the trigamma function.
        inverse_diagonal = 1 / zeta(2, alpha)
        coupling = np.vecdot(gradient, inverse_diagonal)[:, None] / (
            inverse_diagonal.sum(axis=1, keepdims=True) - 1 / zeta(2, concentration)
        )
        step = is_active * (gradient - coupling) * inverse_diagonal / alpha
        # Dividing for a negative step keeps α positive, and agrees to first order.
        alpha = alpha * (1 + np.abs(step)) ** np.sign(step)
        # A trial that has converged is left alone, so other trials cannot affect it.
        is_active = np.abs(step).max(axis=1, keepdims=True) > _TOL
        if not is_active.any():
            break
    return alpha


def _approximate_inverse_digamma(values: FloatArray) -> FloatArray:
    """Return a closed form that has both asymptotes of the inverse digamma function."""
    return 1 / np.logaddexp(0, -values)


class DirichletProjector(ArrayTransformerMixin, Step):
    """Summarize each trajectory as a Dirichlet distribution.

    The class probabilities at the time steps of a trial are treated as draws from
    Dir(α). α_k is the evidence for class k, and the sum of α measures how steady the
    trajectory is. The step has no parameters and no state, and treats each trial on its
    own.

    A probability of zero counts as 1e-12. A constant trajectory, whose α would be
    infinite, gets a sum of at most 5e7 for each class.

    Examples
    --------
    >>> trajectory = [[0.6, 0.7, 0.8, 0.7], [0.4, 0.3, 0.2, 0.3]]
    >>> print(DirichletProjector().fit_transform([trajectory]).round(1))
    [[28.6 12.2  0.7  0.3]]
    """

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Validate the trajectories; there is nothing to learn."""
        _validate_trajectories(X)
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Project trajectories.

        Parameters
        ----------
        X : array of shape (n_trials, n_classes, n_steps)
            Probabilities that sum to 1 over the classes.

        Returns
        -------
        ndarray of shape (n_trials, 2 * n_classes)
            The maximum-likelihood α, followed by the prior: the trajectory's mean.
        """
        return attach_metadata(self._process_batch(X))

    def _process_batch(self, X: Any, update: bool = False) -> TrialBatch:
        batch = X if isinstance(X, TrialBatch) else _validate_trajectories(X)
        trajectories, n_steps = batch.data, batch.data.shape[2]
        logs = np.log(np.where(trajectories > 0, trajectories, _MIN_PROBABILITY))
        alpha = estimate_dirichlet(logs.sum(axis=2) / n_steps)
        prior = trajectories.sum(axis=2) / n_steps
        return replace(batch, data=np.concatenate([alpha, prior], axis=1))

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


def _validate_trajectories(X: ArrayLike) -> TrialBatch:
    batch = get_batch(X)
    trajectories = batch.data.astype(float, copy=False)
    if trajectories.ndim != 3 or not trajectories.size or trajectories.shape[1] < 2:
        raise ValueError(
            "X must hold trajectories of shape (trials, classes, steps), with at least "
            f"one trial and two classes; got shape {trajectories.shape}. "
            "Reshape your data."
        )
    totals = trajectories.sum(axis=1, keepdims=True)
    is_valid = ((trajectories >= 0) & np.isclose(totals, 1, atol=0.01)).all(axis=(1, 2))
    if not is_valid.all():
        raise ValueError(
            f"Trial {is_valid.argmin()} holds NaN, infinity, negative values or values "
            "that do not sum to 1 over axis 1. Pass probabilities of shape (trials, "
            "classes, steps); logits need a softmax first."
        )
    return replace(batch, data=trajectories / totals)
