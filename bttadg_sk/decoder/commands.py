"""Triggering one command for each attempt, and scoring commands against cues."""

import bisect
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bttadg_sk._io.runs import Cue
from bttadg_sk._utils.array_types import FloatArray

#: The interval between two probability estimates.
STEP_SECONDS = 0.25
#: A command is attributed to the period that was active this long before it.
RESPONSE_DELAY_SECONDS = 1.0

# The update weight of the evidence's exponential moving average, which spans about 1 s.
_SMOOTHING_FACTOR = 0.33
# The weight of the log odds against the next most probable class, relative to those
# against rest. It delays a command until the class is unambiguous.
_RUNNER_UP_WEIGHT = 0.6
# The trigger is re-armed after this time, once the evidence is this far below threshold.
_REFRACTORY_SECONDS = 3.0
_HYSTERESIS = 0.3
# A shorter annotation is treated as instantaneous.
_MIN_PERIOD_SECONDS = 0.5

#: The time of each estimate with its evidence, which is None in a bad segment.
type EvidenceTrace = Sequence[tuple[float, Sequence[float] | None]]


class Command(NamedTuple):
    """A class name that was issued at ``time`` seconds."""

    time: float
    name: str


class CommandMetrics(NamedTuple):
    """The score of asynchronous commands against a recording's cues."""

    #: Cued periods whose first command was correct, was incorrect, or that had none.
    right: int = 0
    wrong: int = 0
    missed: int = 0
    #: Commands during rest.
    false: int = 0
    rest_minutes: float = 0.0
    #: Seconds from the cue to each correct command.
    delays: tuple[float, ...] = ()

    @property
    def n_cued(self) -> int:
        return self.right + self.wrong + self.missed

    @property
    def false_rate(self) -> float:
        """False positives per minute of rest."""
        return self.false / self.rest_minutes if self.rest_minutes else math.nan


def compute_evidence(proba: FloatArray) -> list[float]:
    """Return each class's log odds against its strongest alternative.

    The last entry of ``proba`` is rest, which gets no evidence.
    """
    *log_probas, log_rest = np.log(proba + 1e-9).tolist()
    second, best = sorted(log_probas)[-2:]
    evidence = []
    for log_proba in log_probas:
        log_other = second if log_proba == best else best
        evidence.append(
            min(log_proba - log_rest, _RUNNER_UP_WEIGHT * (log_proba - log_other))
        )
    return evidence


class Trigger:
    """Smooths the evidence, and fires once when a class exceeds ``threshold``."""

    def __init__(self, threshold: float) -> None:
        self.threshold = threshold
        self._is_armed = True
        self._last_command_time = -math.inf
        self._smoothed: list[float] = []

    def push(self, time: float, evidence: Sequence[float] | None) -> int | None:
        """Return the index of the class that fires, if any. None resets the average."""
        if evidence is None:
            self._smoothed = []
            return None
        previous = self._smoothed or [min(self.threshold, 0) - 1] * len(evidence)
        self._smoothed = [
            old + _SMOOTHING_FACTOR * (new - old) for old, new in zip(previous, evidence)
        ]
        peak = max(self._smoothed)
        if self._is_armed and peak > self.threshold:
            self._is_armed = False
            self._last_command_time = time
            return self._smoothed.index(peak)
        is_refractory = time - self._last_command_time <= _REFRACTORY_SECONDS
        if peak < self.threshold - _HYSTERESIS and not is_refractory:
            self._is_armed = True
        return None


def detect_commands(
    trace: EvidenceTrace, threshold: float, classes: Sequence[str]
) -> list[Command]:
    """Run a new `Trigger` over a recording's evidence."""
    trigger = Trigger(threshold)
    commands = []
    for time, evidence in trace:
        class_index = trigger.push(time, evidence)
        if class_index is not None:
            commands.append(Command(time, classes[class_index]))
    return commands


def compute_periods(
    cues: Sequence[Cue], end_time: float, rest: str, task_seconds: float
) -> list[Cue]:
    """Set each cue's duration, truncated at the next cue and at ``end_time``.

    Without an annotated duration, a task lasts ``task_seconds`` and rest is unbounded.
    """
    next_times = [cue.time for cue in cues[1:]] + [end_time]
    periods = []
    for cue, next_time in zip(cues, next_times):
        duration = cue.duration
        if duration < _MIN_PERIOD_SECONDS:
            duration = math.inf if cue.name == rest else task_seconds
        max_duration = min(next_time, end_time) - cue.time
        periods.append(replace(cue, duration=min(duration, max_duration)))
    return periods


def score_commands(
    commands: Sequence[Command], periods: Sequence[Cue], rest: str
) -> CommandMetrics:
    """Score each cued period by its first command, and count those in rest as false."""
    times = [command.time - RESPONSE_DELAY_SECONDS for command in commands]
    scores = []
    for period in periods:
        start = bisect.bisect_left(times, period.time)
        stop = bisect.bisect_left(times, period.time + period.duration)
        if period.name == rest:
            score = CommandMetrics(false=stop - start, rest_minutes=period.duration / 60)
        elif start == stop:
            score = CommandMetrics(missed=1)
        elif commands[start].name == period.name:
            score = CommandMetrics(right=1, delays=(commands[start].time - period.time,))
        else:
            score = CommandMetrics(wrong=1)
        scores.append(score)
    return combine_metrics(scores)


def combine_metrics(metrics: Iterable[CommandMetrics]) -> CommandMetrics:
    """Sum the counts and the rest time, and concatenate the delays."""
    parts = list(metrics)
    return CommandMetrics(
        right=sum(part.right for part in parts),
        wrong=sum(part.wrong for part in parts),
        missed=sum(part.missed for part in parts),
        false=sum(part.false for part in parts),
        rest_minutes=sum((part.rest_minutes for part in parts), 0.0),
        delays=tuple(delay for part in parts for delay in part.delays),
    )
