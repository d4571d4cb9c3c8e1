"""Checks that a trial has the frequency bands and the channel order of the source."""

import numpy as np

from bttadg_sk._quality.source import (
    MIN_PATTERN_SIMILARITY,
    SourceStatistics,
    compute_patterns,
)
from bttadg_sk._quality.spectrum import BAND_EDGES_HZ, MAX_POWER_RATIO, RHYTHM_BANDS
from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.linalg import TINY
from bttadg_sk._utils.user_warnings import emit_warning


def compute_compatibility(
    covariance: FloatArray,
    spectra: FloatArray | None,
    source: SourceStatistics,
    warn: bool,
) -> float:
    """Return a factor for the reliability, which is above 0 and at most 1.

    Parameters
    ----------
    covariance : ndarray of shape (n_channels, n_channels)
    spectra : ndarray of shape (n_channels, n_bands), or None
        The relative band powers, if spectra are screened.
    source : SourceStatistics
    warn : bool
        Whether to warn of a mismatch.
    """
    match = 1.0
    if source.spectrum is not None and spectra is not None:
        match *= _compare_bands(spectra.mean(axis=0), source.spectrum, warn)
    if source.pattern is not None:
        match *= _compare_patterns(covariance, source.pattern, warn)
    return max(match**2, TINY)


def _compare_bands(
    spectrum: FloatArray, source_spectrum: FloatArray, warn: bool
) -> float:
    """Return the fraction of the source's rhythm power in the bands that a trial has."""
    is_missing = (MAX_POWER_RATIO * spectrum < source_spectrum)[RHYTHM_BANDS]
    if warn and is_missing.any():
        bands = RHYTHM_BANDS.start + np.flatnonzero(is_missing)
        edges = BAND_EDGES_HZ.round().astype(int)
        ranges = ", ".join(f"{edges[band]}-{edges[band + 1]} Hz" for band in bands)
        emit_warning(
            f"The trials have almost no power at {ranges}, unlike the source, so their "
            "confidence is lowered. Band-pass them as the source was.",
            RuntimeWarning,
        )
    return float(1 - is_missing @ source_spectrum[RHYTHM_BANDS])


def _compare_patterns(
    covariance: FloatArray, source_pattern: FloatArray, warn: bool
) -> float:
    """Return 1 for a plausible correlation pattern, down to 0 for an unrelated one."""
    ratio = float(compute_patterns(covariance) @ source_pattern) / MIN_PATTERN_SIMILARITY
    if warn and ratio < 0.5:
        emit_warning(
            "The correlations between the channels do not resemble the source's, so the "
            "confidence is lowered. Check the order and the names of the channels.",
            RuntimeWarning,
        )
    return min(max(ratio, 0), 1)
