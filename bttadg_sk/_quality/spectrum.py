"""Band powers of trials, and the removal of interference outside the rhythms' band."""

from functools import lru_cache

import numpy as np
from scipy import fft

from bttadg_sk._utils.array_types import BoolArray, FloatArray, IntArray
from bttadg_sk._utils.linalg import TINY

#: The lower edge of each band. The last band ends at the Nyquist frequency.
BAND_EDGES_HZ = np.r_[0, 1, 2, 4, 6, np.linspace(8, 30, 7), 34, 40, 45, 55, 65, 80, 120]
#: The six bands from 8 to 30 Hz, which hold the mu and beta rhythms.
RHYTHM_BANDS = slice(5, 11)
# The bands from 30 to 40 Hz, which show broadband noise but neither rhythms nor mains.
_NOISE_BANDS = slice(11, 13)
#: Between people, the relative power of a band differs by up to this factor.
MAX_POWER_RATIO = 10.0
# Interference is removed once it adds this fraction to the power of a channel.
_MAX_INTERFERENCE = 0.25


def compute_band_powers(signals: FloatArray, sfreq: float) -> FloatArray:
    """Return the power in each band, of shape (n_trials, n_channels, n_bands)."""
    # A few samples are dropped, because a prime length takes five times as long.
    n_times = fft.prev_fast_len(signals.shape[2], real=True)
    coefficients = fft.dct(signals[..., :n_times], norm="ortho")
    starts, widths = _locate_bands(n_times, sfreq)
    energies = np.add.reduceat(np.square(coefficients, out=coefficients), starts, axis=2)
    return energies * ((widths > 0) / n_times) + TINY


def compute_log_band_power(band_powers: FloatArray) -> FloatArray:
    """Return the mean log power of the rhythms' bands, as (n_trials, n_channels).

    Imagery changes a narrow peak and a fault changes the whole spectrum, so this
    measure is sensitive to faults and hardly to the class.
    """
    logs = np.log(band_powers[..., RHYTHM_BANDS])
    return logs.sum(axis=-1) / logs.shape[-1]


def compute_relative_powers(band_powers: FloatArray) -> FloatArray:
    """Divide band powers by the total power of the rhythms' bands."""
    return band_powers / band_powers[..., RHYTHM_BANDS].sum(axis=-1, keepdims=True)


def find_noisy_channels(spectra: FloatArray) -> BoolArray:
    """Return the channels with far more high-frequency power than the median channel.

    ``spectra`` are relative band powers, so a change of gain has no effect. The limit is
    the square of the factor by which people differ, and no healthy channel reaches it.
    """
    noise = spectra[..., _NOISE_BANDS].sum(axis=2)
    medians = np.sort(noise)[:, [noise.shape[1] // 2]]
    return noise > MAX_POWER_RATIO**2 * medians


def remove_interference(
    signals: FloatArray, spectra: FloatArray, source_spectrum: FloatArray, sfreq: float
) -> BoolArray:
    """Attenuate, in place, the bands that have far more power than in the source.

    Those hold mains, drift, or whatever an omitted band-pass would have removed. The
    rhythms' bands are never changed.

    Parameters
    ----------
    signals : ndarray of shape (n_trials, n_channels, n_times)
    spectra : ndarray of shape (n_trials, n_channels, n_bands)
        Their relative band powers.
    source_spectrum : ndarray of shape (n_bands,)
    sfreq : float

    Returns
    -------
    ndarray of shape (n_trials,)
        True for the trials that were filtered.
    """
    excess = np.maximum(spectra - MAX_POWER_RATIO * source_spectrum, 0)
    excess[..., RHYTHM_BANDS] = 0
    source_power = np.maximum(source_spectrum.sum(), 1)
    is_affected = excess.sum(axis=2) > _MAX_INTERFERENCE * source_power
    is_filtered = is_affected.any(axis=1)
    _, widths = _locate_bands(signals.shape[2], sfreq)
    for trial in is_filtered.nonzero()[0]:
        # The affected channels share one filter, which preserves their correlations.
        channels = is_affected[trial]
        gains = np.minimum(source_spectrum / spectra[trial, channels].mean(axis=0), 1)
        gains[RHYTHM_BANDS] = 1
        coefficients = fft.dct(signals[trial, channels])
        coefficients *= np.sqrt(gains).repeat(widths)
        signals[trial, channels] = fft.idct(coefficients)
    return is_filtered


def is_in_passband(source_spectrum: FloatArray, frequencies: FloatArray) -> BoolArray:
    """Tell which frequencies the band-pass of the source has left in."""
    # The last band has no upper edge, so its density is undefined and is left out.
    centers = (BAND_EDGES_HZ[:-1] + BAND_EDGES_HZ[1:]) / 2
    log_densities = np.log(source_spectrum[:-1] / np.diff(BAND_EDGES_HZ) + TINY)
    # The spectrum of EEG falls slowly, and that in the stop band of a filter steeply.
    limit = log_densities[RHYTHM_BANDS][-2] - np.log(4)
    return np.interp(frequencies, centers, log_densities) > limit


@lru_cache(maxsize=32)
def _locate_bands(n_times: int, sfreq: float) -> tuple[IntArray, IntArray]:
    """Return the first cosine coefficient of each band, and how many it has."""
    starts = (np.arange(n_times) * sfreq / (2 * n_times)).searchsorted(BAND_EDGES_HZ)
    return starts.clip(max=n_times - 1), np.diff(starts, append=n_times)
