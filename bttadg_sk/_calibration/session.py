"""The session part of the default calibration: the offset and the class proportions.

The mean logit of a session can lean towards a class for two reasons: the session has an
offset, or that class is frequent. A few hypotheses about the proportions compete, and
under each the running mean of the measurements is Gaussian.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np

from bttadg_sk._calibration.source import SourceModel
from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.linalg import TINY, compute_softmax

# Under the hypothesis that a class is dominant, this fraction of the trials is of that
# class, and the others are balanced.
_DOMINANT_FRACTION = 0.9
# With this prior probability, a measurement's offset is an outlier: its variance is
# larger by this factor, which is in effect a flat prior.
_OUTLIER_PROBABILITY, _OUTLIER_VARIANCE = 0.01, 1e4


@dataclass(frozen=True)
class SessionState:
    """The sufficient statistics of the current session."""

    #: The effective number of trials in the two running means.
    n_trials: float
    #: (n_measurements, n_classes)
    measurement_mean: FloatArray
    #: (n_subject_features,)
    feature_mean: FloatArray
    #: (n_classes,): the labels that were given in this session.
    label_counts: FloatArray


@dataclass(frozen=True)
class _Hypotheses:
    """Balanced classes or a dominant class, each with any set of outlying offsets."""

    log_prior: FloatArray
    #: (n_hypotheses, n_classes)
    proportions: FloatArray
    #: (n_hypotheses, n_measurements, n_measurements): the factors on the elements of
    #: the covariance of the offsets.
    covariance_factors: FloatArray


def make_session_state(source: SourceModel, n_classes: int) -> SessionState:
    """Return the state before the first trial of a session."""
    return SessionState(
        n_trials=0.0,
        measurement_mean=np.zeros((len(source.proportion_effects), n_classes)),
        feature_mean=np.zeros(source.n_subject_features),
        label_counts=np.zeros(n_classes),
    )


def infer_session(
    state: SessionState, source: SourceModel, imbalance: float, prior_scale: float
) -> tuple[FloatArray, FloatArray]:
    """Return the posterior means of the logits' offset and of the class proportions.

    Parameters
    ----------
    state : SessionState
    source : SourceModel
    imbalance : float
        The prior standard deviation of a class's proportion, if there are two classes.
        With more, it shrinks as the mean proportion does.
    prior_scale : float
        The factor on the prior covariance of the offset.

    Returns
    -------
    offset, proportions : ndarray of shape (n_classes,)
    """
    n_measurements, n_classes = state.measurement_mean.shape
    hypotheses = _make_hypotheses(n_measurements, n_classes, imbalance)
    excess = hypotheses.proportions - 1 / n_classes

    # (n_hypotheses, n_measurements, n_classes)
    residuals = (
        state.measurement_mean - source.proportion_effects[:, None] * excess[:, None]
    )
    between = prior_scale * hypotheses.covariance_factors * source.between_covariance
    covariances = between + source.within_covariance / (state.n_trials + TINY)
    solved = np.linalg.solve(covariances, residuals)
    log_posterior = (
        hypotheses.log_prior
        + np.log(hypotheses.proportions) @ state.label_counts
        - (residuals * solved).sum(axis=(1, 2)) / 2
        - (n_classes - 1) / 2 * np.log(np.linalg.det(covariances))
    )
    posterior = compute_softmax(log_posterior)

    # What alignment removes of a frequent class's effect acts as an offset too.
    removed = (source.separation - source.proportion_effects[0]) * excess
    offsets = np.vecmat(between[:, 0], solved) - removed
    return posterior @ offsets, posterior @ hypotheses.proportions


def update_session(
    state: SessionState,
    measurements: FloatArray,
    features: FloatArray,
    label: int | None,
    weight: float,
) -> SessionState:
    """Return the state with one more trial, of this weight."""
    n_trials = state.n_trials + weight
    rate, label_counts = weight / n_trials, state.label_counts
    if label is not None:
        label_counts = label_counts + (np.arange(len(label_counts)) == label)
    return SessionState(
        n_trials,
        state.measurement_mean + rate * (measurements - state.measurement_mean),
        state.feature_mean + rate * (features - state.feature_mean),
        label_counts,
    )


@lru_cache
def _make_hypotheses(
    n_measurements: int, n_classes: int, imbalance: float
) -> _Hypotheses:
    excess = _DOMINANT_FRACTION * (np.eye(n_classes) - 1 / n_classes)
    # This prior probability gives the proportions their standard deviation.
    p_dominant = min((2 * imbalance / n_classes) ** 2 / np.square(excess).mean(), 1)
    all_proportions = 1 / n_classes + np.vstack([np.zeros(n_classes), excess])
    proportion_priors = [1 - p_dominant] + [p_dominant / n_classes] * n_classes

    log_priors, proportions, factors = [], [], []
    for is_outlier in product([False, True], repeat=n_measurements):
        p_offsets = np.where(is_outlier, _OUTLIER_PROBABILITY, 1 - _OUTLIER_PROBABILITY)
        for prior, class_proportions in zip(proportion_priors, all_proportions):
            log_priors.append(np.log(prior * p_offsets.prod()) if prior else -np.inf)
            proportions.append(class_proportions)
            factors.append(1 + _OUTLIER_VARIANCE * np.diag(is_outlier))
    return _Hypotheses(np.array(log_priors), np.array(proportions), np.array(factors))
