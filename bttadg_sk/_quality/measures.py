"""The measures of a trial that depend on no other trial, and so are batched."""

from dataclasses import dataclass

import numpy as np

from bttadg_sk._quality.source import SourceStatistics, compute_pair_distances
from bttadg_sk._quality.spectrum import (
    compute_band_powers,
    compute_log_band_power,
    compute_relative_powers,
    find_noisy_channels,
    remove_interference,
)
from bttadg_sk._utils.array_types import BoolArray, FloatArray
from bttadg_sk._utils.linalg import TINY
from bttadg_sk._utils.signals import compute_covariances


@dataclass(frozen=True)
class MeasuredTrial:
    """A centered trial without interference, and its measures."""

    #: (n_channels, n_times): a view of the batch, through which the trial is repaired.
    signals: FloatArray
    covariance: FloatArray
    #: (n_channels,): in the rhythms' bands, or the log variance if spectra are not used.
    log_band_power: FloatArray
    #: (n_channels, n_bands): the relative band powers, or None if spectra are not used.
    spectra: FloatArray | None
    #: (n_channels,): the channels that are noisy, or flat as those marked as bad are.
    is_unusable: BoolArray
    #: (n_channels, n_channels): the pairs of channels that record the same signal.
    is_bridged: BoolArray
    is_filtered: bool


def measure_trials(
    signals: FloatArray, sfreq: float | None, source: SourceStatistics
) -> list[MeasuredTrial]:
    """Remove interference from centered trials in place, and measure them."""
    log_band_powers, spectra, is_filtered = None, None, np.zeros(len(signals), bool)
    is_noisy = np.zeros(signals.shape[:2], bool)
    if source.spectrum is not None and sfreq is not None:
        band_powers = compute_band_powers(signals, sfreq)
        log_band_powers = compute_log_band_power(band_powers)
        spectra = compute_relative_powers(band_powers)
        is_noisy = find_noisy_channels(spectra)
        is_filtered = remove_interference(signals, spectra, source.spectrum, sfreq)

    covariances = compute_covariances(signals)
    variances = covariances.diagonal(axis1=1, axis2=2)
    if log_band_powers is None:
        log_band_powers = np.log(variances + TINY)
    is_unusable = is_noisy | (variances == 0)
    is_bridged = compute_pair_distances(covariances) < source.bridge_threshold
    return [
        MeasuredTrial(
            signals[index],
            covariances[index],
            log_band_powers[index],
            None if spectra is None else spectra[index],
            is_unusable[index],
            is_bridged[index],
            bool(is_filtered[index]),
        )
        for index in range(len(signals))
    ]
