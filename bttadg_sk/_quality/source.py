"""What the source tells about the signals of a clean recording."""

from dataclasses import dataclass

import numpy as np

from bttadg_sk._quality.spectrum import (
    BAND_EDGES_HZ,
    RHYTHM_BANDS,
    compute_band_powers,
    compute_log_band_power,
    compute_relative_powers,
)
from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.batch import TrialBatch
from bttadg_sk._utils.linalg import TINY, compute_correlations, compute_robust_mean
from bttadg_sk._utils.signals import (
    center_signals,
    compute_covariances,
    split_into_chunks,
)

#: The ridge for predicting a channel from the others, relative to the median variance.
RIDGE = 0.01
# With less than this fraction of its power in the rhythms' bands, a source is not
# band-passed EEG, and spectra are not screened.
_MIN_RHYTHM_FRACTION = 0.05
# The standard deviation of a channel's log power between recordings is at least this.
_MIN_BASELINE_STD = 0.3
# Two channels are bridged if their difference has less than this fraction of the
# relative power that the closest pair of a source trial typically has.
_BRIDGE_FRACTION = 0.01
# The correlation pattern of a trial resembles the source's by over 0.6 on the real
# recordings, also after re-referencing, and by under 0.25 if the channels are shuffled.
MIN_PATTERN_SIMILARITY = 0.5
# With fewer channels, the pattern has too few entries to tell the two cases apart.
_MIN_PATTERN_CHANNELS = 8


@dataclass(frozen=True)
class SourceStatistics:
    """The signal statistics of a typical source recording."""

    #: The mean covariance, with a median variance near 1.
    covariance: FloatArray
    #: The median log variance of a channel, in the unit of the source.
    log_power: float
    #: (n_channels,): the log band power of each channel, relative to the median channel.
    baseline: FloatArray
    #: The standard deviation of a new recording's baseline around that.
    baseline_std: float
    #: The relative power of a pair's difference below which the pair is bridged.
    bridge_threshold: float
    #: (n_bands,): the relative band powers, or None if spectra are not screened.
    spectrum: FloatArray | None
    #: The correlation pattern, or None if it does not identify the channel order.
    pattern: FloatArray | None


def fit_source_statistics(batch: TrialBatch) -> SourceStatistics:
    """Summarize the source with medians, since it has not been screened yet."""
    sfreq = batch.info.sfreq
    has_spectrum = sfreq is not None and sfreq > 2 * BAND_EDGES_HZ[RHYTHM_BANDS.stop]
    covariance_chunks, band_power_chunks = [], []
    for chunk in split_into_chunks(batch.data):
        signals = center_signals(batch.data[chunk])
        covariance_chunks.append(compute_covariances(signals))
        if sfreq is not None and has_spectrum:
            band_power_chunks.append(compute_band_powers(signals, sfreq))
    covariances = np.concatenate(covariance_chunks)
    variances = covariances.diagonal(axis1=1, axis2=2)
    has_signal = variances.any(axis=1)
    if not has_signal.any():
        raise ValueError("Every trial of X is flat; there is no signal to align.")

    log_powers, spectrum = np.log(variances + TINY), None
    if has_spectrum:
        band_powers = np.concatenate(band_power_chunks)
        spectrum = np.median(compute_relative_powers(band_powers[variances > 0]), axis=0)
        if _MIN_RHYTHM_FRACTION * spectrum.sum() < 1:
            log_powers = compute_log_band_power(band_powers)
        else:
            spectrum = None
    recording_ids = batch.get_recording_ids()[has_signal]
    baseline, baseline_std = _fit_baseline(log_powers[has_signal], recording_ids)

    covariances = covariances[has_signal]
    covariance = compute_robust_mean(covariances, RIDGE)
    pattern = compute_patterns(covariance)
    is_identifiable = (
        len(covariance) >= _MIN_PATTERN_CHANNELS
        and np.quantile(compute_patterns(covariances) @ pattern, 0.05)
        > MIN_PATTERN_SIMILARITY
    )
    closest_pairs = compute_pair_distances(covariances).min(axis=(1, 2))
    return SourceStatistics(
        covariance=covariance,
        log_power=float(np.median(np.log(variances[variances > 0]))),
        baseline=baseline,
        baseline_std=baseline_std,
        bridge_threshold=_BRIDGE_FRACTION * float(np.median(closest_pairs)),
        spectrum=spectrum,
        pattern=pattern if is_identifiable else None,
    )


def _fit_baseline(
    log_powers: FloatArray, recording_ids: IntArray
) -> tuple[FloatArray, float]:
    """Return each channel's relative log power, and its predictive standard deviation."""
    relative = log_powers - np.median(log_powers, axis=1, keepdims=True)
    baselines = np.array(
        [
            np.median(relative[recording_ids == i], axis=0)
            for i in np.unique(recording_ids)
        ]
    )
    baseline = np.median(baselines, axis=0)
    # The upper quartile of the magnitudes of a normal variable is 1.15 deviations.
    std = np.quantile(np.abs(baselines - baseline), 0.75) / 1.15
    # Few recordings determine neither the baseline nor the spread around it.
    return baseline, float(max(std, _MIN_BASELINE_STD) * (1 + 3 / len(baselines)))


def compute_pair_distances(covariances: FloatArray) -> FloatArray:
    """Return the power of each pair's difference, relative to the pair's total power."""
    variances = covariances.diagonal(axis1=-2, axis2=-1)
    totals = variances[..., :, None] + variances[..., None, :] + TINY
    # The identity keeps a channel from being a pair with itself.
    return 1 + np.eye(covariances.shape[-1]) - 2 * covariances / totals


def compute_patterns(covariances: FloatArray) -> FloatArray:
    """Return the channel correlations as unit vectors, whose product is a similarity.

    Centering the rows and columns makes a pattern insensitive to the EEG reference.
    """
    n_channels = covariances.shape[-1]
    correlations = compute_correlations(covariances)
    means = correlations.sum(axis=-1, keepdims=True) / n_channels
    off_diagonal = (correlations - means - means.mT)[..., ~np.eye(n_channels, dtype=bool)]
    patterns = off_diagonal - off_diagonal.sum(axis=-1, keepdims=True) / max(
        n_channels**2 - n_channels, 1
    )
    return patterns / np.sqrt(np.vecdot(patterns, patterns) + TINY)[..., None]
