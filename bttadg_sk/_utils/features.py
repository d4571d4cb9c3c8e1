"""The fixed features of the linear heads: band covariances and slow potentials."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from bttadg_sk._utils.array_types import FloatArray, IntArray

#: The spatial filters of a head. Twelve were no more accurate, and four were less so.
N_FILTERS = 8
# The bands are narrow where mu rhythms differ between people, and wider for beta.
_BAND_EDGES_HZ = np.array([7, 9, 11, 13, 16, 20, 25, 31])
# Adjacent bands cross over within this width.
_TRANSITION_HZ = 2.0
# Seconds after the cue at which a time window starts. The first has almost no imagery.
_WINDOW_STARTS = np.array([0.4, 1.0, 1.6, 2.6])
_MIN_WINDOW_SECONDS = 0.3
# Added to the power of each source, as a fraction of the mean, to damp weak sources.
_POWER_SHRINKAGE = 0.03
# Slow potentials are the means over this many intervals of this length, from the cue.
_N_SLOW_INTERVALS, _SLOW_INTERVAL_SECONDS = 15, 0.1


@dataclass(frozen=True)
class TrialTiming:
    """The length of a trial, its rate, and the seconds from its start to the cue."""

    n_times: int
    sfreq: float
    cue: float = 0.0
    #: Whether the trial is divided into time windows, or pooled as a whole.
    is_divided: bool = True


def compute_band_covariances(sources: FloatArray, timing: TrialTiming) -> FloatArray:
    """Return the covariance of the sources in each band and time window.

    Parameters
    ----------
    sources : ndarray of shape (n_trials, n_sources, n_times)
        Spatially filtered trials, which are cropped or padded to ``timing.n_times``.
    timing : TrialTiming

    Returns
    -------
    ndarray of shape (n_trials, n_bands, n_windows, n_pairs)
        The matrices are packed in the order of :func:`list_source_pairs`.
    """
    n_fft, bins, gains, pooling = _design_filter_bank(timing)
    spectra = fft.rfft(sources[..., : timing.n_times], n_fft)
    # Shifting a band to 0 Hz gives its complex envelope at a low rate. Real and
    # imaginary parts alternate: (n_trials, n_bands, n_sources, 2 * n_samples)
    envelopes = fft.ifft(spectra.take(bins, axis=2) * gains).view(np.float32)
    envelopes = envelopes.swapaxes(1, 2)
    n_trials, n_bands, n_sources, n_values = envelopes.shape
    weighted = envelopes[:, :, None] * pooling[:, None]
    covariances = weighted.reshape(n_trials, n_bands, -1, n_values) @ envelopes.mT

    first, second = list_source_pairs(n_sources)
    flattened = covariances.reshape(n_trials, n_bands, len(pooling), -1)
    return flattened.take(first * n_sources + second, axis=3)


def compute_tangent_features(covariances: FloatArray) -> FloatArray:
    """Return features of packed covariances, in an array of the same shape.

    They are each source's log power, followed by each pair's correlation times the
    square root of 2. To first order, that is the Riemannian tangent vector.
    """
    n_sources = count_sources(covariances.shape[-1])
    first, second = list_source_pairs(n_sources)
    powers = covariances[..., :n_sources]
    mean_powers = powers.sum(axis=-1, keepdims=True) / n_sources
    powers = powers + (_POWER_SHRINKAGE * mean_powers + 1e-12)
    scales = np.sqrt(powers.take(first, axis=-1) * powers.take(second, axis=-1) / 2)
    features = covariances / scales
    features[..., :n_sources] = np.log(powers)
    return features


def design_temporal_basis(n_windows: int) -> FloatArray:
    """Return step functions over the time windows, in rows.

    Isotropic weights in this basis are a random walk that starts after the first window.
    """
    step_functions = np.triu(np.ones((n_windows, n_windows), np.float32))
    return step_functions[1:] if n_windows > 1 else step_functions


def count_sources(n_pairs: int) -> int:
    """Return the size of the matrices that are packed into ``n_pairs`` values."""
    return math.isqrt(2 * n_pairs)


def unpack_covariances(packed: FloatArray) -> FloatArray:
    """Return the symmetric matrices that are packed along the last axis."""
    return packed.take(_locate_pairs(count_sources(packed.shape[-1])), axis=-1)


def design_pair_projection(filters: FloatArray) -> FloatArray:
    """Return the matrix that applies spatial filters, in rows, to packed covariances."""
    first, second = list_source_pairs(filters.shape[1])
    left, right = (filters[index].T for index in list_source_pairs(len(filters)))
    is_off_diagonal = (first != second)[:, None]
    products = left[first] * right[second] + is_off_diagonal * left[second] * right[first]
    return products.astype(np.float32)


@lru_cache
def list_source_pairs(n_sources: int) -> tuple[IntArray, IntArray]:
    """Return the two sources of each feature: each with itself, and then each pair."""
    diagonal = np.arange(n_sources)
    first, second = np.triu_indices(n_sources, 1)
    return np.r_[diagonal, first], np.r_[diagonal, second]


def permute_source_pairs(permutation: IntArray) -> IntArray:
    """Return the permutation of the features that a permutation of the sources causes."""
    first, second = list_source_pairs(len(permutation))
    return _locate_pairs(len(permutation))[permutation[first], permutation[second]]


def _locate_pairs(n_sources: int) -> IntArray:
    """Return the index in a packed matrix of each element of the full matrix."""
    first, second = list_source_pairs(n_sources)
    indices = np.empty((n_sources, n_sources), int)
    indices[first, second] = indices[second, first] = np.arange(len(first))
    return indices


def compute_slow_potentials(signals: FloatArray, timing: TrialTiming) -> FloatArray:
    """Return interval means after the cue, as (n_trials, n_channels, n_intervals)."""
    start = round(timing.cue * timing.sfreq)
    length = round(_SLOW_INTERVAL_SECONDS * timing.sfreq)
    n_intervals = min(_N_SLOW_INTERVALS, (timing.n_times - start) // length)
    segment = np.zeros((*signals.shape[:2], n_intervals * length), signals.dtype)
    available = signals[..., start : start + n_intervals * length]
    segment[..., : available.shape[2]] = available
    return segment.reshape(*signals.shape[:2], n_intervals, length).mean(axis=3)


@lru_cache(maxsize=32)
def _design_filter_bank(
    timing: TrialTiming,
) -> tuple[int, IntArray, FloatArray, FloatArray]:
    """Return what depends on the timing alone.

    Returns
    -------
    n_fft : int
    bins, gains : ndarray of shape (n_bands, n_samples)
        The frequency bins of each band, and their gains.
    pooling : ndarray of shape (n_windows, 2 * n_samples)
        The weights that average an envelope over each time window.
    """
    sfreq, duration = timing.sfreq, timing.n_times / timing.sfreq
    # The padding covers the impulse response, so the end does not wrap to the start.
    n_fft = fft.next_fast_len(timing.n_times + round(sfreq / _TRANSITION_HZ), real=True)
    envelope_sfreq = np.diff(_BAND_EDGES_HZ).max() + 2 * _TRANSITION_HZ
    n_samples = fft.next_fast_len(int(np.ceil(envelope_sfreq * n_fft / sfreq)))

    edges = _BAND_EDGES_HZ[sfreq / 2 > _BAND_EDGES_HZ, None]
    low, high = edges[:-1], edges[1:]
    first_bins = np.ceil((low - _TRANSITION_HZ / 2) * n_fft / sfreq).astype(int)
    bins = first_bins + np.arange(n_samples)
    frequencies = bins * sfreq / n_fft
    rising = np.clip((frequencies - low) / _TRANSITION_HZ + 0.5, 0, 1)
    falling = np.clip((high - frequencies) / _TRANSITION_HZ + 0.5, 0, 1)
    # With this scale, the power of a band does not depend on the length of the trial.
    gains = np.sqrt(rising * falling * (bins <= n_fft // 2)) * 2 * n_samples / n_fft

    starts = _WINDOW_STARTS + timing.cue
    starts = starts[timing.is_divided & (starts + _MIN_WINDOW_SECONDS <= duration)]
    bounds = np.r_[0, starts, duration][:, None]
    spacing = n_fft / sfreq / n_samples
    sample_bounds = (np.arange(n_samples + 1) - 0.5) * spacing
    overlaps = np.diff(sample_bounds.clip(bounds[:-1], bounds[1:]))
    pooling = (overlaps / np.diff(bounds, axis=0)).repeat(2, axis=1)
    bins = bins.clip(max=n_fft // 2)
    return n_fft, bins, np.asarray(gains, np.float32), np.asarray(pooling, np.float32)
