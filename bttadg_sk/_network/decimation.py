"""Decimation of high sampling rates, which the default network does not need."""

from functools import lru_cache

import numpy as np

from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.signals import split_into_chunks

#: The default network's bands end here.
MAX_CUTOFF_HZ = 40.0
# At this rate or above, mains at 60 Hz does not alias into those bands.
_MIN_SFREQ = 60 + MAX_CUTOFF_HZ


def choose_decimation_factor(sfreq: float) -> int:
    """Return the largest power of 2 that keeps the rate at 100 Hz or above."""
    return 1 << max(int(sfreq / _MIN_SFREQ).bit_length() - 1, 0)


def decimate_signals(signals: FloatArray, factor: int) -> FloatArray:
    """Low-pass float32 trials without a delay, and keep every ``factor``-th sample."""
    if factor == 1:
        return signals
    chunks = split_into_chunks(signals)
    return np.concatenate([_decimate_chunk(signals[chunk], factor) for chunk in chunks])


def _decimate_chunk(signals: FloatArray, factor: int) -> FloatArray:
    n_trials, n_channels, n_times = signals.shape
    if n_padding := -n_times % factor:
        signals = np.pad(signals, [(0, 0), (0, 0), (0, n_padding)])
    # The polyphase form: each block of samples contributes to four adjacent outputs.
    terms = _design_polyphase_kernel(factor) @ signals.reshape(-1, factor).T
    terms = terms.reshape(4, n_trials, n_channels, -1)
    decimated = terms[2].copy()
    decimated[..., 2:] += terms[0, ..., :-2]
    decimated[..., 1:] += terms[1, ..., :-1]
    decimated[..., :-1] += terms[3, ..., 1:]
    return decimated


@lru_cache
def _design_polyphase_kernel(factor: int) -> FloatArray:
    """Return four cascaded moving averages, as an array of shape (4, factor).

    They attenuate what would alias to 30 Hz by at least 23 dB.
    """
    average = np.full(factor, 1 / factor)
    twice = np.convolve(average, average)
    return np.pad(np.convolve(twice, twice), (2, 1)).reshape(4, factor).astype(np.float32)
