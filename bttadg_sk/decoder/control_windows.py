"""The labeled windows of continuous runs, from which asynchronous control is learned."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bttadg_sk._io.runs import Cue
from bttadg_sk._utils.array_types import FloatArray, StrArray
from bttadg_sk._utils.batch import attach_metadata
from bttadg_sk.decoder.asynchronous import get_detector_n_times
from bttadg_sk.decoder.commands import RESPONSE_DELAY_SECONDS, compute_periods
from bttadg_sk.decoder.epoching import LabeledRun, stack_trials
from bttadg_sk.decoder.preprocessing import FilteredRun

# Each attempt gives two training windows, shifted earlier by two of these in rotation.
_ATTEMPT_SHIFTS_SECONDS = (1.0, 0.5, 0.0)
# Each segment of rest gives one training window, at one of these offsets in rotation.
_REST_SEGMENT_SECONDS = 4.0
_REST_OFFSETS_SECONDS = (0.5, 1.8, 3.2)


@dataclass(frozen=True)
class WindowSet:
    """The arguments of a pipeline's ``fit``, with one row for each window."""

    X: FloatArray
    #: The index of each window's class.
    y: list[int]
    subjects: StrArray
    sessions: StrArray
    trial_ids: list[str]


@dataclass(frozen=True)
class _TrainingWindow:
    """A range of samples, and the cue that labels it."""

    start: int
    stop: int
    cue: Cue


def compute_run_periods(run: FilteredRun, rest: str) -> list[Cue]:
    """Return the run's periods of rest and of each class."""
    config = run.preprocessor.config
    end_time = run.samples.shape[1] / config.sfreq
    return compute_periods(run.cues, end_time, rest, task_seconds=config.window[1])


def extract_cued_windows(runs: Sequence[LabeledRun], classes: list[str]) -> WindowSet:
    """Return the trials of ``classes``."""
    return _extract_window_set(runs, classes, _iter_cued_windows)


def extract_detector_windows(
    runs: Sequence[LabeledRun], classes: list[str], rest: str
) -> WindowSet:
    """Return windows around the onsets of ``classes``, and of rest as a last class."""
    iter_windows = partial(_iter_detector_windows, rest=rest)
    return _extract_window_set(runs, [*classes, rest], iter_windows)


def _extract_window_set(
    runs: Sequence[LabeledRun],
    classes: list[str],
    iter_windows: Callable[[FilteredRun], Iterator[_TrainingWindow]],
) -> WindowSet:
    """Copy each run's clean windows, and label them with their indices in ``classes``."""
    selections = [_select_windows(labeled.run, classes, iter_windows) for labeled in runs]
    labels = [classes.index(w.cue.name) for windows in selections for w in windows]
    if len(set(labels)) < len(classes):
        raise ValueError(
            f"Asynchronous control needs continuous recordings with each of {classes}, "
            "from at least two subjects or two runs."
        )
    counts = [len(windows) for windows in selections]
    parts = (
        labeled.run.preprocessor.make_trials(
            np.array([labeled.run.samples[:, w.start : w.stop] for w in windows])
        )
        for labeled, windows in zip(runs, selections)
        if windows
    )
    return WindowSet(
        X=attach_metadata(stack_trials(parts, len(labels))),
        y=labels,
        subjects=np.repeat([labeled.subject for labeled in runs], counts),
        sessions=np.repeat([labeled.session for labeled in runs], counts),
        trial_ids=[
            f"{i} {w.cue.time}" for i, windows in enumerate(selections) for w in windows
        ],
    )


def _select_windows(
    run: FilteredRun,
    classes: list[str],
    iter_windows: Callable[[FilteredRun], Iterator[_TrainingWindow]],
) -> list[_TrainingWindow]:
    return [
        window
        for window in iter_windows(run)
        if window.cue.name in classes
        and window.start >= 0
        and window.stop <= run.samples.shape[1]
        and not run.preprocessor.has_bad_segment(window.start, window.stop)
    ]


def _iter_cued_windows(run: FilteredRun) -> Iterator[_TrainingWindow]:
    for cue in run.cues:
        start = run.preprocessor.get_trial_start(cue)
        yield _TrainingWindow(start, start + run.preprocessor.config.n_times, cue)


def _iter_detector_windows(run: FilteredRun, rest: str) -> Iterator[_TrainingWindow]:
    config = run.preprocessor.config
    n_times = get_detector_n_times(config)
    unshifted_end = max(config.window[0], 0) + n_times / config.sfreq
    n_attempts = 0
    n_rest_windows = 0
    for period in compute_run_periods(run, rest):
        # The windows' ends, in seconds from the period's start.
        if period.name == rest:
            # A period has at least one segment, and its last may be half as long.
            last_start = max(period.duration - _REST_SEGMENT_SECONDS / 2, 1e-9)
            starts = np.arange(0, last_start, _REST_SEGMENT_SECONDS)
            indices = n_rest_windows + np.arange(len(starts))
            times = starts + np.take(_REST_OFFSETS_SECONDS, indices, mode="wrap")
            ends = np.minimum(times, period.duration) + RESPONSE_DELAY_SECONDS
            n_rest_windows += len(ends)
        else:
            n_attempts += 1
            indices = n_attempts + np.arange(2)
            shifts = np.take(_ATTEMPT_SHIFTS_SECONDS, indices, mode="wrap")
            ends = np.sort(unshifted_end - shifts)
        for end in ends:
            stop = run.preprocessor.convert_to_index(period.time + end)
            yield _TrainingWindow(stop - n_times, stop, period)
