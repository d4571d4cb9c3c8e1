"""Array operations on trials of shape (n_trials, n_channels, n_times)."""

import numpy as np

from bttadg_sk._utils.array_types import FloatArray

# Long blocks are processed in chunks of this many values, which fit in the CPU cache.
_CHUNK_SIZE = 2**19


def split_into_chunks(signals: FloatArray) -> list[slice]:
    """Return slices of the trials that bound the size of temporary arrays."""
    n_trials = max(_CHUNK_SIZE // (signals.shape[1] * signals.shape[2]), 1)
    return [slice(start, start + n_trials) for start in range(0, len(signals), n_trials)]


def get_float_dtype(signals: FloatArray) -> type[np.floating]:
    """Return float32 if it holds the values of ``signals`` exactly, or else float64."""
    return np.float32 if np.can_cast(signals.dtype, np.float32) else np.float64


def center_signals(
    signals: FloatArray, dtype: type[np.floating] = np.float32
) -> FloatArray:
    """Return a copy of the trials in which each channel has zero mean.

    A constant channel becomes exactly zero. So does a trial whose power overflows
    float32, which is an artifact in any unit.
    """
    centered, n_times = np.empty(signals.shape, dtype), signals.shape[2]
    averager = np.full((n_times, 1), 1 / n_times, dtype)
    for chunk in split_into_chunks(signals):
        source, out = signals[chunk], centered[chunk]
        with np.errstate(over="ignore", invalid="ignore"):
            # Subtracting the first sample, before the cast, preserves the precision of a
            # small signal on a large offset.
            np.subtract(source, source[..., :1], out, dtype=get_float_dtype(signals))
            out -= out @ averager
            energies = np.vecdot(out.reshape(len(out), -1), out.reshape(len(out), -1))
        out[~(energies < np.finfo(np.float32).max)] = 0
    return centered


def compute_covariances(signals: FloatArray) -> FloatArray:
    """Return the float64 covariance matrix of each centered trial."""
    return np.divide(signals @ signals.mT, signals.shape[-1], dtype=float)
