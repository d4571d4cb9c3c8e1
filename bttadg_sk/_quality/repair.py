"""The repair of a trial: undoing changes of gain, and interpolating bad channels."""

import numpy as np

from bttadg_sk._quality.channels import Diagnosis
from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.linalg import TINY


def repair_channels(
    signals: FloatArray, diagnosis: Diagnosis, covariance: FloatArray
) -> FloatArray:
    """Return a repaired copy of a trial.

    A bad channel is replaced by its conditional mean given the others, plus a surrogate
    for the part that they do not predict. Without that part the channel would lose
    power, which is the very sign of motor imagery.

    Parameters
    ----------
    signals : ndarray of shape (n_channels, n_times)
    diagnosis : Diagnosis
    covariance : ndarray of shape (n_channels, n_channels)
        The expected covariance, with a ridge. Its scale does not matter.
    """
    signals = signals * np.exp(-diagnosis.log_gain / 2, dtype=signals.dtype)[:, None]
    (bads,) = diagnosis.is_bad.nonzero()
    if not len(bads):
        return signals
    precision = diagnosis.precision
    weights = covariance[bads] @ precision
    residual_covariance = covariance[bads][:, bads] - weights @ covariance[:, bads]

    # The time-reversed residuals have the right spectrum and carry no class information.
    residuals = precision.astype(signals.dtype) @ signals
    n_times, n_good = signals.shape[1], len(signals) - len(bads)
    power = np.vecdot(residuals, signals).sum(dtype=float) / (n_times * n_good)
    carrier = residuals.sum(axis=0, dtype=float)[::-1]
    carrier *= np.sqrt(power * n_times / (carrier @ carrier + TINY))
    delays = np.arange(len(bads))[:, None] * (n_times // len(bads))
    surrogates = carrier.take(np.arange(n_times) - delays)
    signals[bads] = (
        weights @ signals + np.linalg.cholesky(residual_covariance) @ surrogates
    )
    return signals
