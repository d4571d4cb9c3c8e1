"""Self-training: a ridge regression from the subject features to the model's own output.

The source's filters and bands suit a new subject only in part. Their errors are mostly
independent of the features in which that subject's classes differ, so a regression on
the session's soft pseudo-labels finds those features without labels.
"""

from dataclasses import dataclass

import numpy as np

from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.linalg import TINY, compute_softmax

#: The bank holds at most this many trials, which bounds memory and time.
MAX_BANK_SIZE = 200
# The regression is refitted once this fraction of the bank is new.
_REFIT_FRACTION = 0.15
# With fewer trials, the regression would be noise.
_MIN_BANK_SIZE = 8


@dataclass(frozen=True)
class PseudoLabelRegression:
    """A map from the subject features to logits, fitted on one session's trials."""

    #: (n_features,) and (n_classes,): the means over the bank.
    feature_mean: FloatArray
    logit_mean: FloatArray
    #: (n_features, n_classes)
    coef: FloatArray
    #: The slope of its leave-one-out predictions on the model's logits, from 0 to 1.
    redundancy: float

    def refine_logits(
        self, logits: FloatArray, features: FloatArray, weight: float, window_scale: float
    ) -> FloatArray:
        """Add the regression's prediction with this weight, at the scale of ``logits``.

        Dividing out the part that only repeats ``logits`` keeps them calibrated. Their
        mean over the session, which reflects the class proportions, is unchanged.
        """
        mean = window_scale * self.logit_mean
        prediction = window_scale * (features - self.feature_mean) @ self.coef
        deviation = logits - mean + weight * prediction
        return mean + deviation / (1 + weight * self.redundancy)


@dataclass(frozen=True)
class PseudoLabelBank:
    """The session's latest unlabelled trials, oldest first, and their regression."""

    #: (n_trials, n_features)
    features: FloatArray
    #: (n_trials, n_classes): unrefined, so that the regression never learns its output.
    logits: FloatArray
    #: The number of trials that were added after the last fit.
    n_unfitted: int
    regression: PseudoLabelRegression | None


def insert_pseudo_label(
    bank: PseudoLabelBank | None,
    features: FloatArray,
    logits: FloatArray,
    capacity: int,
    penalty: float,
) -> PseudoLabelBank:
    """Return the bank with one more trial, and at most ``capacity`` in all."""
    if bank is None:
        return PseudoLabelBank(features[None].copy(), logits[None], 1, None)
    features = np.concatenate([bank.features, features[None]])[-capacity:]
    logits = np.concatenate([bank.logits, logits[None]])[-capacity:]
    n_unfitted = bank.n_unfitted + 1
    if len(logits) < _MIN_BANK_SIZE:
        return PseudoLabelBank(features, logits, n_unfitted, None)
    if n_unfitted < _REFIT_FRACTION * len(logits):
        return PseudoLabelBank(features, logits, n_unfitted, bank.regression)
    return PseudoLabelBank(
        features, logits, 0, _fit_regression(features, logits, penalty)
    )


def _fit_regression(
    features: FloatArray, logits: FloatArray, penalty: float
) -> PseudoLabelRegression:
    """Solve the ridge regression in its dual form, since trials are few."""
    n_trials, n_classes = logits.shape
    feature_mean, logit_mean = features.mean(axis=0, dtype=float), logits.mean(axis=0)
    design, deviations = features - feature_mean, logits - logit_mean
    # To first order, these targets equal the logits. They saturate for confident trials.
    targets = n_classes * compute_softmax(logits, axis=1)
    targets -= targets.mean(axis=0)
    inverse = np.linalg.inv(design @ design.T + penalty * np.eye(n_trials))
    dual_coef = inverse @ targets

    # The second term of the divisor accounts for the intercept.
    divisors = inverse.diagonal() - 1 / (n_trials * penalty)
    held_out = targets - dual_coef / divisors[:, None]
    slope = np.vdot(held_out, deviations) / (np.vdot(deviations, deviations) + TINY)
    redundancy = min(max(float(slope), 0.0), 1.0)
    return PseudoLabelRegression(
        feature_mean, logit_mean, design.T @ dual_coef, redundancy
    )
