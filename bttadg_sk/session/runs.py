"""The phases of a run. Each is timed from the moment at which the page has drawn it."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from bttadg_sk._io.runs import Cue, Interval
from bttadg_sk.decoder.live import LiveRun, LiveUpdate
from bttadg_sk.decoder.preprocessing import TRANSIENT_SECONDS
from bttadg_sk.decoder.results import count_correct
from bttadg_sk.decoder.stream import DecodedTrial
from bttadg_sk.session.schedule import PlannedTrial, RunSettings

type Phase = Literal["ready", "fixation", "cue", "feedback", "rest", "free", "paused"]

#: The annotations of a pause, and of a trial during which the run ended.
BAD_PAUSED = "BAD_paused"
BAD_STOPPED = "BAD_stopped"
#: The markers at the start of free control, and at the end of any run.
FREE_CONTROL = "free_control"
END_OF_RUN = "end_of_run"

# Before the first trial and after a pause, while the participant and the filters settle.
_READY_SECONDS = 2.0
_DRAW_TIMEOUT = 3.0


class SessionRun(ABC):
    """What cued runs and free control share. Times are on this computer's LSL clock.

    ``on_marker`` is called with each marker, for publishing.
    """

    def __init__(
        self, live: LiveRun, on_marker: Callable[[Cue], None], now: float
    ) -> None:
        self.live = live
        self.is_finished = False
        self.phase: Phase = "ready"
        self._on_marker = on_marker
        self._phase_id = 0
        self._pause_reason = ""
        # None until the page has drawn the phase.
        self._end_time: float | None = None
        self._enter_phase("ready", _READY_SECONDS, now)

    def get_state(self) -> dict[str, object]:
        return {
            "phase": self.phase,
            "phase_id": self._phase_id,
            "pause_reason": self._pause_reason,
        }

    def confirm_phase(self, phase_id: int, timestamp: float, now: float) -> None:
        """Start the phase's timer, and set its marker, at the time that it was drawn."""
        if phase_id != self._phase_id or self._end_time is not None:
            return
        # The page's estimate of this clock can be wrong after the computer has slept.
        timestamp = min(max(self._request_time, timestamp), now)
        self._end_time = timestamp + self._phase_seconds
        if marker := self._start_phase(timestamp):
            self._on_marker(marker)
            self.live.receiver.add_local_marker(marker)

    def update_phase(self, now: float) -> None:
        if self.phase == "paused":
            return
        if self._end_time is None:
            if now > self._request_time + _DRAW_TIMEOUT:
                self.pause_run("The page stopped drawing.", now)
        elif now >= self._end_time:
            self._enter_next_phase(now)

    def pause_run(self, reason: str, now: float) -> None:
        """Keep recording, but mark the samples so that no trial across them is used."""
        if self.phase != "paused":
            self._pause_reason = reason
            self.live.bad_annotation = BAD_PAUSED
            self._on_marker(Cue(now, BAD_PAUSED))
            self._enter_phase("paused", math.inf, now)

    def resume_run(self, now: float) -> None:
        if self.phase == "paused":
            self._pause_reason = self.live.bad_annotation = ""
            self._enter_phase("ready", _READY_SECONDS, now)

    def close(self) -> None:
        self.process_update(self.live.close())

    @abstractmethod
    def process_update(self, update: LiveUpdate) -> None:
        """Take the blocks and the results that the live run has just returned."""

    @abstractmethod
    def _start_phase(self, timestamp: float) -> Cue | None:
        """Return the marker of the phase that has just been drawn, if it has one."""

    @abstractmethod
    def _enter_next_phase(self, now: float) -> None: ...

    def _enter_phase(self, phase: Phase, seconds: float, now: float) -> None:
        self.phase = phase
        self._phase_id += 1
        self._phase_seconds = seconds
        self._request_time = now
        self._end_time = None


class FreeRun(SessionRun):
    """Asynchronous control, until the operator stops it."""

    def __init__(
        self, live: LiveRun, on_marker: Callable[[Cue], None], now: float
    ) -> None:
        super().__init__(live, on_marker, now)
        self._n_commands = 0
        self._last_command = ""

    def get_state(self) -> dict[str, object]:
        return super().get_state() | {
            "n_commands": self._n_commands,
            "last_command": self._last_command,
        }

    def process_update(self, update: LiveUpdate) -> None:
        for command in update.commands:
            self._n_commands += 1
            self._last_command = command.name

    def _start_phase(self, timestamp: float) -> Cue | None:
        return Cue(timestamp, FREE_CONTROL) if self.phase == "free" else None

    def _enter_next_phase(self, now: float) -> None:
        self._enter_phase("free", math.inf, now)


@dataclass
class _OpenTrial:
    """A trial whose cue has been drawn, and whose samples have not all arrived."""

    planned: PlannedTrial
    #: In seconds from the run's first sample; None until that sample has arrived.
    onset: float | None = None


class CuedRun(SessionRun):
    """Fixation, cue, feedback and rest. A broken trial is repeated at the end.

    ``window`` is the interval around a cue that must be free of breaks.
    """

    def __init__(
        self,
        live: LiveRun,
        on_marker: Callable[[Cue], None],
        now: float,
        *,
        trials: Sequence[PlannedTrial],
        settings: RunSettings,
        window: Interval,
    ) -> None:
        super().__init__(live, on_marker, now)
        #: The onsets and the labels of the trials that were recorded whole.
        self.completed: list[Cue] = []
        self.n_broken = 0
        self._settings = settings
        self._window = window
        self._n_trials = len(trials)
        self._classes = {trial.label for trial in trials}
        self._queue = deque(trials)
        self._current = trials[0]
        self._open_trials: deque[_OpenTrial] = deque()
        self._bad_segments: list[Interval] = []
        self._result: DecodedTrial | None = None

    def get_state(self) -> dict[str, object]:
        n_correct, n_scored = count_correct(self.live.trials)
        result = self._result
        return super().get_state() | {
            "label": self._current.label if self.phase in ("cue", "feedback") else "",
            "n_trials": self._n_trials,
            "n_completed": len(self.completed),
            "n_broken": self.n_broken,
            "n_correct": n_correct,
            "n_scored": n_scored,
            "is_correct": result and result.predicted == result.label,
        }

    def process_update(self, update: LiveUpdate) -> None:
        for block in update.blocks:
            if block.bad_annotation:
                start = block.start
                if self._bad_segments and self._bad_segments[-1][1] == start:
                    start = self._bad_segments.pop()[0]
                self._bad_segments.append((start, block.stop))
            unplaced = (trial for trial in self._open_trials if trial.onset is None)
            cues = (marker for marker in block.markers if marker.name in self._classes)
            for cue, trial in zip(cues, unplaced):
                trial.onset = cue.time
            self._close_trials(block.stop)
        for decoded in update.trials:
            self._result = decoded if decoded.predicted else None

    def close(self) -> None:
        for trial in self._open_trials:
            if trial.onset is not None:
                duration = self.live.receiver.time - trial.onset
                self.live.add_bad_segment(Cue(trial.onset, BAD_STOPPED, duration))
        super().close()
        self.n_broken += len(self._open_trials)

    def _close_trials(self, time: float) -> None:
        start, stop = self._window
        while self._open_trials:
            onset = self._open_trials[0].onset
            if onset is None or time < onset + stop:
                return
            planned = self._open_trials.popleft().planned
            if any(
                bad_start < onset + stop and onset + start < bad_stop + TRANSIENT_SECONDS
                for bad_start, bad_stop in self._bad_segments
            ):
                self.n_broken += 1
                self._queue.append(planned)
            else:
                self.completed.append(Cue(onset, planned.label))

    def _start_phase(self, timestamp: float) -> Cue | None:
        if self.phase == "cue":
            self._open_trials.append(_OpenTrial(self._queue.popleft()))
            self._result = None
            return Cue(timestamp, self._current.label, self._settings.task_seconds)
        if self.phase in ("fixation", "rest"):
            # A class may be called rest, and this marker must not be its cue.
            is_taken = self.phase in map(str.casefold, self._classes)
            return Cue(timestamp, f"phase_{self.phase}" if is_taken else self.phase)
        return None

    def _enter_next_phase(self, now: float) -> None:
        settings = self._settings
        if self.phase == "fixation":
            self._enter_phase("cue", settings.cue_seconds, now)
        elif self.phase == "cue":
            self._enter_phase("feedback", settings.feedback_seconds, now)
        elif self.phase == "feedback":
            self._enter_phase("rest", self._current.rest_seconds, now)
        elif self._queue:
            self._current = self._queue[0]
            self._enter_phase("fixation", settings.fixation_seconds, now)
        elif not self._open_trials:
            self.is_finished = True
