"""Judging the unit of a recording or a stream from its band-passed amplitude."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import signal

from bttadg_sk._utils.array_types import FloatArray

#: The typical standard deviation of band-passed EEG, in volts.
DEFAULT_AMPLITUDE = 1e-5

# The band in which unfiltered samples are judged.
_RAW_BAND_HZ = (8, 30)
# Short enough that a filter's transient spoils few blocks of a stream's first window.
_BLOCK_SECONDS = 0.25
# Artifacts only raise the amplitude, so it is judged below the median.
_AMPLITUDE_QUANTILE = 1 / 3
# A block below this fraction of the large ones is a filter's decay in flat input.
_FLAT_FRACTION = 1e-4
_LARGE_QUANTILE = 0.9


@dataclass(frozen=True)
class UnitEstimate:
    """The power of 1000 that converts samples, and the evidence for it."""

    gain: float
    #: The typical standard deviation after the conversion.
    amplitude: float
    #: The duration of the signal that is not flat, in seconds.
    duration: float


def estimate_unit(
    samples: FloatArray, sfreq: float, expected_amplitude: float
) -> UnitEstimate | None:
    """Find the gain that brings ``samples`` closest to ``expected_amplitude``.

    ``samples`` are band-passed, with shape (n_channels, n_times). Declared units are
    often missing or wrong, so they are not consulted. Returns None if all are flat.
    """
    size = min(max(round(_BLOCK_SECONDS * sfreq), 2), samples.shape[1])
    if not samples.size:
        return None
    n_blocks = samples.shape[1] // size
    deviations = np.array(
        [
            channel[: n_blocks * size].reshape(n_blocks, size).std(axis=1, dtype=float)
            for channel in samples
        ]
    )
    deviations = deviations[deviations.any(axis=1)]
    if not deviations.size:
        return None
    amplitudes = np.median(deviations, axis=0)
    amplitudes = amplitudes[amplitudes > 0]
    if not amplitudes.size:
        return None
    floor = _FLAT_FRACTION * np.quantile(amplitudes, _LARGE_QUANTILE)
    amplitudes = amplitudes[amplitudes > floor]
    amplitude = float(np.quantile(amplitudes, _AMPLITUDE_QUANTILE))
    gain = 1000.0 ** round(math.log(expected_amplitude / amplitude, 1000))
    return UnitEstimate(gain, gain * amplitude, len(amplitudes) * size / sfreq)


def estimate_raw_gain(samples: FloatArray, sfreq: float) -> float:
    """Return the power of 1000 that converts unfiltered EEG to volts; 1 if it is flat."""
    if not samples.size or sfreq <= 2 * _RAW_BAND_HZ[1]:
        return 1.0
    # Summing the finite steps removes the DC offset, and bridges lost samples.
    steps = np.diff(samples, prepend=samples[:, :1])
    bridged = np.where(np.isfinite(steps), steps, 0).cumsum(axis=1)
    sos = signal.butter(2, _RAW_BAND_HZ, "bandpass", fs=sfreq, output="sos")
    filtered = signal.sosfilt(sos, bridged)
    unit = estimate_unit(filtered, sfreq, DEFAULT_AMPLITUDE)
    return unit.gain if unit else 1.0
