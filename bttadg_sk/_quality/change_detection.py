"""The change detector: a CUSUM test on the distance of trials from their recording."""

import math
from dataclasses import dataclass

import numpy as np

from bttadg_sk._quality.channels import HISTORY_LENGTH
from bttadg_sk._utils.array_types import FloatArray

#: The recording has changed once the statistic exceeds this. A trial adds at most 1.
CUSUM_THRESHOLD = 5
# A trial is an outlier if its distance exceeds the mean distance by this factor.
_CUSUM_DRIFT = math.log(3)
# Smaller distances count as this one. Strong imagery reaches three times as far on few
# channels, and must not make a trial an outlier.
_MIN_DISTANCE = 0.3


@dataclass(frozen=True)
class ChangeDetector:
    """The state of the test, since the start of the recording or its last change."""

    n_trials: int = 0
    mean_log_distance: float = 0.0
    statistic: float = 0.0

    def compute_excess(self, log_distance: float) -> float:
        """Return by how much a trial's log distance exceeds that of an outlier."""
        mean = self.mean_log_distance if self.n_trials else log_distance
        return log_distance - mean - _CUSUM_DRIFT

    def add_distance(self, log_distance: float) -> ChangeDetector:
        """Return the state after a trial. An infinite distance is a rejected trial."""
        if math.isinf(log_distance):
            return ChangeDetector(
                self.n_trials, self.mean_log_distance, self.statistic + 1
            )
        excess = self.compute_excess(log_distance)
        statistic = max(self.statistic + min(excess, 1), 0)
        # An outlier moves the mean only as far as a trial at the limit would.
        innovation = log_distance - max(excess, 0) - self.mean_log_distance
        rate = 1 / min(self.n_trials + 1, HISTORY_LENGTH)
        return ChangeDetector(
            self.n_trials + 1, self.mean_log_distance + rate * innovation, statistic
        )

    def has_changed(self) -> bool:
        """Tell whether the outliers outweigh the trials before them, or the threshold."""
        return self.statistic > min(self.n_trials, CUSUM_THRESHOLD)


def compute_log_distance(relative: FloatArray, log_power_ratio: float) -> float:
    """Return the log squared distance of a trial's covariance from the expected one.

    Parameters
    ----------
    relative : ndarray of shape (n_channels, n_channels)
        The expected precision times the covariance of the trial.
    log_power_ratio : float
        The log power of the trial, less that of the recording.
    """
    # The mean of (λ - 1)² over the eigenvalues λ, which traces give directly.
    traces = np.vdot(relative, relative.T) - 2 * relative.trace()
    dispersion = traces / len(relative) + 1
    return math.log(max(dispersion + (log_power_ratio / 2) ** 2, _MIN_DISTANCE))
