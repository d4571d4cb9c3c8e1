"""Asynchronous control in use: the probabilities of rest and of each class."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bttadg_sk._utils.array_types import BoolArray, FloatArray
from bttadg_sk.decoder.commands import STEP_SECONDS
from bttadg_sk.decoder.preprocessing import CausalPreprocessor, PreprocessingConfig
from bttadg_sk.pipeline import AdaptivePipeline

# The detector's window covers an attempt's onset and some of the rest before it.
_DETECTOR_WINDOW_SECONDS = 3.5
# The exponent of the product of both pipelines' class probabilities. Their errors are
# correlated, so each counts only slightly more than half.
_POOLING_EXPONENT = 0.575


@dataclass(frozen=True)
class OperatingCurve:
    """The performance on held-out subjects, with one entry for each threshold."""

    thresholds: FloatArray
    #: False positives per minute of rest.
    false_rates: FloatArray
    #: The fractions of cued periods whose first command was correct, and incorrect.
    correct_fractions: FloatArray
    incorrect_fractions: FloatArray
    #: The total duration of rest on which ``false_rates`` was measured.
    rest_minutes: float

    def find_operating_point(self, max_false_rate: float) -> int:
        """Return the index of the lowest threshold that meets ``max_false_rate``."""
        # Adding the Poisson standard error avoids a threshold that passed by chance.
        standard_errors = np.sqrt(self.false_rates / self.rest_minutes)
        exceeding = np.flatnonzero(self.false_rates + standard_errors > max_false_rate)
        # The curve is not monotonic: at very low thresholds the trigger is not re-armed.
        index = exceeding[-1] + 1 if len(exceeding) else self.correct_fractions.argmax()
        return min(int(index), len(self.thresholds) - 1)


@dataclass(frozen=True)
class AsynchronousControl:
    """What a decoder adds to its cued pipeline for asynchronous control."""

    #: Its labels are the indices of the decoder's classes, followed by one for rest.
    detector: AdaptivePipeline
    rest: str
    curve: OperatingCurve


@dataclass(frozen=True)
class WindowPair:
    """Each pipeline's windows, of shape (n_windows, n_channels, n_times)."""

    cued: FloatArray
    detector: FloatArray


class WindowSchedule:
    """Schedules sliding windows, and marks a non-overlapping subset for adaptation."""

    def __init__(self, n_times: int, sfreq: float) -> None:
        self.n_times = n_times
        self._step = max(round(STEP_SECONDS * sfreq), 1)
        self._next_stop = n_times
        self._last_adapted_stop = 0

    def iter_windows(self, n_samples: int) -> Iterator[tuple[int, bool]]:
        """Yield each new window's stop index up to ``n_samples``, and if it adapts."""
        while (stop := self._next_stop) <= n_samples:
            self._next_stop += self._step
            should_adapt = stop - self.n_times >= self._last_adapted_stop
            if should_adapt:
                self._last_adapted_stop = stop
            yield stop, should_adapt


def get_detector_n_times(config: PreprocessingConfig) -> int:
    return min(round(_DETECTOR_WINDOW_SECONDS * config.sfreq), config.n_times)


def extract_windows(
    preprocessor: CausalPreprocessor,
    samples: FloatArray,
    stop: int,
) -> WindowPair | None:
    """Return the windows at the end of ``samples``, or None in a bad segment.

    ``stop`` is the index of that end within the recording.
    """
    n_times = preprocessor.config.n_times
    if preprocessor.has_bad_segment(stop - n_times, stop):
        return None
    return make_window_pair(preprocessor, samples[None, :, -n_times:])


def make_window_pair(preprocessor: CausalPreprocessor, windows: FloatArray) -> WindowPair:
    detector_windows = windows[..., -get_detector_n_times(preprocessor.config) :]
    return WindowPair(
        cued=preprocessor.make_trials(windows),
        detector=preprocessor.make_trials(detector_windows),
    )


def estimate_proba(
    pipeline: AdaptivePipeline,
    detector: AdaptivePipeline,
    windows: WindowPair,
    should_adapt: BoolArray,
) -> FloatArray:
    """Return (n_windows, n_classes + 1): the classes' probabilities, and that of rest.

    The windows are decoded in order, and the pipelines learn from those for which
    ``should_adapt`` is True.
    """
    detector_proba = detector._adapt_selectively(
        windows.detector, should_adapt, should_adapt
    )
    rest_proba = detector_proba[:, -1:]
    # Rest carries no class information, so it updates only the alignment.
    is_attempt = should_adapt & (rest_proba[:, 0] < 0.5)
    cued_proba = pipeline._adapt_selectively(windows.cued, should_adapt, is_attempt)
    odds = (detector_proba[:, :-1] * cued_proba + 1e-12) ** _POOLING_EXPONENT
    class_proba = (1 - rest_proba) * odds / odds.sum(axis=1, keepdims=True)
    return np.concatenate([class_proba, rest_proba], axis=1)
