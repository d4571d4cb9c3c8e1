"""Finding flat, noisy and mains-ridden channels in a few seconds of unfiltered EEG.

This needs no model. It shows an operator which electrode to fix, whereas the pipeline's
own screening decides which channels it decodes from.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import signal

from bttadg_sk._utils.array_types import FloatArray

type ChannelStatus = Literal["good", "flat", "noisy", "mains"]

# The band lies above blinks and drift, and below the mains.
_BAND_HZ = (8, 40)
_MAINS_HZ = (50, 60)
_MAINS_HALF_WIDTH_HZ = 2
# The limits of a good channel's amplitude in the band: in volts, and relative to the
# median channel. The absolute ones apply where most channels are bad.
_AMPLITUDE_RANGE = (0.3e-6, 100e-6)
_RELATIVE_AMPLITUDE_RANGE = (0.1, 4.0)
# The limit of the mains amplitude, relative to the median channel's in the band.
_MAX_RELATIVE_MAINS = 4.0


@dataclass(frozen=True)
class SignalCheck:
    """One entry for each channel. Amplitudes are root mean squares, in volts."""

    statuses: list[ChannelStatus]
    amplitudes: FloatArray
    mains_amplitudes: FloatArray


def check_signal(samples: FloatArray, sfreq: float) -> SignalCheck:
    """Check samples in volts, of shape (n_channels, n_times) and of at least 1 s."""
    samples = np.where(np.isfinite(samples).all(axis=1, keepdims=True), samples, 0)
    freqs, densities = signal.welch(
        samples, sfreq, nperseg=min(round(sfreq), samples.shape[1]), detrend="linear"
    )

    def compute_amplitudes(low: float, high: float) -> FloatArray:
        in_band = (freqs >= low) & (freqs <= high)
        return np.sqrt(densities[:, in_band].sum(axis=1) * freqs[1])

    amplitudes = compute_amplitudes(*_BAND_HZ)
    mains_amplitudes = np.array(
        [
            compute_amplitudes(hz - _MAINS_HALF_WIDTH_HZ, hz + _MAINS_HALF_WIDTH_HZ)
            for hz in _MAINS_HZ
        ]
    ).max(axis=0)
    plausible = amplitudes[amplitudes == amplitudes.clip(*_AMPLITUDE_RANGE)]
    median = np.median(plausible) if len(plausible) else np.mean(_AMPLITUDE_RANGE)
    low, high = np.clip(median * np.array(_RELATIVE_AMPLITUDE_RANGE), *_AMPLITUDE_RANGE)
    statuses = np.select(
        [
            mains_amplitudes > np.maximum(_MAX_RELATIVE_MAINS * median, amplitudes),
            amplitudes < low,
            amplitudes > high,
        ],
        ["mains", "flat", "noisy"],
        "good",
    )
    return SignalCheck(statuses.tolist(), amplitudes, mains_amplitudes)
