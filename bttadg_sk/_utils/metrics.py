"""Metrics that the report, the figures and the benchmarks share."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from bttadg_sk._utils.array_types import FloatArray, IntArray

_N_CONFIDENCE_BINS = 10


@dataclass(frozen=True)
class CalibrationCurve:
    """Mean confidence, accuracy and trial count of each non-empty confidence bin."""

    confidence: FloatArray
    accuracy: FloatArray
    counts: IntArray
    expected_calibration_error: float


def compute_calibration_curve(y: IntArray, proba: FloatArray) -> CalibrationCurve:
    """Bin trials by confidence; ``y`` holds column indices of ``proba``."""
    confidence = proba.max(axis=1)
    is_correct = proba.argmax(axis=1) == y
    bins = np.minimum(confidence * _N_CONFIDENCE_BINS, _N_CONFIDENCE_BINS - 1).astype(int)
    _, bins, counts = np.unique(bins, return_inverse=True, return_counts=True)
    n_expected = np.bincount(bins, confidence)
    n_correct = np.bincount(bins, is_correct)
    error = float(np.abs(n_correct - n_expected).sum() / len(y))
    return CalibrationCurve(n_expected / counts, n_correct / counts, counts, error)


def compute_chance_bound(n_trials: int, chance: float, alpha: float) -> float:
    """Return the accuracy that guessing exceeds with probability at most ``alpha``."""
    return float(stats.binom.isf(alpha, n_trials, chance) / n_trials)


def compute_paired_difference(first: ArrayLike, second: ArrayLike) -> dict[str, float]:
    """Run a two-sided paired t-test of ``first - second``.

    Returns the mean ``difference``, its 95% interval from ``low`` to ``high``, and ``p``.
    """
    differences = np.asarray(first) - np.asarray(second)
    mean = float(differences.mean())
    if np.ptp(differences) < 1e-12:
        return {"difference": mean, "low": mean, "high": mean, "p": np.nan}
    test = stats.ttest_1samp(differences, 0)
    low, high = test.confidence_interval()
    return {"difference": mean, "low": low, "high": high, "p": test.pvalue}
