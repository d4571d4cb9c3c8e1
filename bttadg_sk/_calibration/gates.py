"""The gates that decide whether the calibrator learns from an unlabelled trial."""

from dataclasses import dataclass

from scipy.special import entr

from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.linalg import compute_softmax


@dataclass(frozen=True)
class Gates:
    """The thresholds ``tau_conf`` and ``tau_ent``. None leaves a gate open."""

    min_confidence: float | None
    max_entropy: float | None

    def accept_posterior(self, posterior: FloatArray) -> bool:
        """Tell whether a posterior passes both gates."""
        # A threshold of 1 closes the gate, even if a posterior is rounded to 1.
        if self.min_confidence == 1:
            return False
        if self.min_confidence is not None and posterior.max() < self.min_confidence:
            return False
        return self.max_entropy is None or entr(posterior).sum() <= self.max_entropy


def temper_posterior(log_posterior: FloatArray, reliability: float) -> FloatArray:
    """Return the normalized posterior, raised to the power ``reliability``."""
    return compute_softmax(reliability * log_posterior)
