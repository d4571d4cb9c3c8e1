"""The subject part of the default calibration, which is learned from labels.

A Bayesian logistic regression corrects the source's logits. The output is these logits
times the subject's effect size, plus the logits of the subject's own head times a weight.
The posterior over both factors follows how well each pair of them predicts new labels.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.linalg import TINY, compute_softmax

# The prior probability that a subject cannot modulate their rhythms.
_NON_RESPONDER_PROBABILITY = 0.1
# The possible weights of the subject's own head, and their prior probabilities.
_HEAD_WEIGHTS = np.array([0, 0.75, 1.5, 3])
_HEAD_WEIGHT_PRIOR = np.array([16, 4, 2, 1]) / 23


@dataclass(frozen=True)
class SubjectState:
    """The posterior over the subject's parameters, which outlasts a session."""

    #: (n_classes, n_inputs): the mean of the regression weights.
    weights: FloatArray
    #: (n_inputs, n_inputs): their covariance, which the classes share. It is None while
    #: it equals the prior's.
    covariance: FloatArray | None
    #: (n_components + 1, n_head_weights): the probability of each effect size together
    #: with each weight of the head.
    factor_probabilities: FloatArray

    def combine_logits(self, logits: FloatArray, head_logits: FloatArray) -> FloatArray:
        """Return the sum of the two logits, each times its factor's posterior mean."""
        effect_sizes, _ = make_effect_grid(len(self.factor_probabilities) - 1)
        effect_size = (effect_sizes @ self.factor_probabilities).sum()
        head_weight = (self.factor_probabilities @ _HEAD_WEIGHTS).sum()
        return effect_size * logits + head_weight * head_logits

    def get_responder_probabilities(self) -> FloatArray:
        """Return the probability of each positive effect size, given that it is one."""
        probabilities = self.factor_probabilities[1:].sum(axis=1)
        return probabilities / probabilities.sum()


@lru_cache
def make_effect_grid(n_components: int) -> tuple[FloatArray, FloatArray]:
    """Return 0 and evenly spaced effect sizes, and the prior of both factors."""
    p_responder = 1 - _NON_RESPONDER_PROBABILITY
    # With this spacing, the prior mean of the effect size is 1.
    responders = (2 * np.arange(n_components) + 1) / (n_components * p_responder)
    prior = np.r_[_NON_RESPONDER_PROBABILITY, [p_responder / n_components] * n_components]
    return np.r_[0, responders], np.outer(prior, _HEAD_WEIGHT_PRIOR)


def make_subject_state(n_classes: int, n_inputs: int, n_components: int) -> SubjectState:
    """Return the state before the first label."""
    _, prior = make_effect_grid(n_components)
    return SubjectState(np.zeros((n_classes, n_inputs)), None, prior)


def update_subject(
    state: SubjectState,
    inputs: FloatArray,
    logits: FloatArray,
    head_logits: FloatArray,
    label: int,
    weight: float,
    prior_variances: FloatArray,
    forgetting: float,
) -> SubjectState:
    """Take one step of assumed-density filtering on a labelled trial.

    Parameters
    ----------
    state : SubjectState
    inputs : ndarray of shape (n_inputs,)
        The standardized logits and the subject features, less their session offsets,
        and a constant.
    logits, head_logits : ndarray of shape (n_classes,)
        The corrected logits and those of the subject's head, each for a factor of 1.
    label : int
    weight : float
        The exponent of the trial's likelihood.
    prior_variances : ndarray of shape (n_inputs,)
    forgetting : float
        The fraction of the way by which the posterior returns to the prior.
    """
    n_classes = len(logits)
    effect_sizes, factor_prior = make_effect_grid(len(state.factor_probabilities) - 1)
    combined = effect_sizes[:, None, None] * logits + _HEAD_WEIGHTS[:, None] * head_logits
    likelihoods = compute_softmax(combined, axis=2)[..., label]
    factor_probabilities = state.factor_probabilities * (likelihoods + TINY) ** weight
    factor_probabilities *= (1 - forgetting) / factor_probabilities.sum()

    # The gradient of the log likelihood, and its mean curvature over the classes. The
    # weights matter only for a responder, so the effect size is conditional on that.
    effect_size = state.get_responder_probabilities() @ effect_sizes[1:]
    probabilities = compute_softmax(effect_size * logits)
    gradient = weight * effect_size * ((np.arange(n_classes) == label) - probabilities)
    curvature = (
        weight * effect_size**2 * (1 - probabilities @ probabilities) / (n_classes - 1)
    )

    # A Newton step, with the Sherman-Morrison formula for the new covariance.
    covariance = (
        np.diag(prior_variances) if state.covariance is None else state.covariance
    )
    direction = covariance @ inputs
    gain = direction / (1 + curvature * (direction @ inputs))
    weights = state.weights + gradient[:, None] * gain
    covariance = covariance - np.einsum("i,j->ij", curvature * gain, direction)

    covariance *= 1 - forgetting
    covariance.flat[:: len(covariance) + 1] += forgetting * prior_variances
    return SubjectState(
        weights * np.sqrt(1 - forgetting),
        covariance,
        factor_probabilities + forgetting * factor_prior,
    )
