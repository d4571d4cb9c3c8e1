"""The state of a session, which the page displays and the operator's requests change."""

import contextlib
import datetime
import queue
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from bttadg_sk._io.channels import ChannelOptions
from bttadg_sk._io.protocol import Protocol
from bttadg_sk._io.runs import Cue
from bttadg_sk.decoder.decoder import Decoder
from bttadg_sk.decoder.inlets import Outlet, Resolver, lsl
from bttadg_sk.decoder.live import LiveRun
from bttadg_sk.decoder.outlets import Publisher, open_marker_outlet
from bttadg_sk.decoder.receiver import BAD_RATE
from bttadg_sk.decoder.results import count_correct
from bttadg_sk.decoder.sources import SEARCH_TIMEOUT, select_eeg_outlets
from bttadg_sk.session.acquisition import Acquisition
from bttadg_sk.session.outputs import OutputDirectory, RunResult
from bttadg_sk.session.runs import END_OF_RUN, CuedRun, FreeRun, SessionRun
from bttadg_sk.session.schedule import RunSettings, plan_trials
from bttadg_sk.session.server import PageServer
from bttadg_sk.session.simulation import SimulatedAmplifier

_MAX_NOTES = 50
# Both in seconds. Polling adds to the delay of the feedback.
_POLL_INTERVAL = 0.003
_LISTING_INTERVAL = 0.5


class Experiment:
    """Runs on one thread, so that the decoder, the recorder and the phases need no lock.

    The page holds no state of its own, so reloading it loses nothing.
    """

    def __init__(
        self,
        server: PageServer,
        output: OutputDirectory,
        *,
        decoder: Decoder | None,
        classes: Sequence[str],
        channel_options: ChannelOptions,
        publish: str,
        simulator: SimulatedAmplifier | None,
        on_message: Callable[[str], None],
    ) -> None:
        self._server = server
        self._output = output
        self._decoder = decoder
        self._classes = list(classes)
        self._channel_options = channel_options
        self._publish = publish
        self._simulator = simulator
        self._on_message = on_message
        self._date = datetime.date.today().isoformat()
        self._resolver = Resolver()
        self._cue_outlet = open_marker_outlet(f"{publish}-cues")
        self._publisher: Publisher | None = None
        self._settings = RunSettings()
        # The imagery must last as long as the model's trials.
        self._min_task_seconds = decoder.window_[1] if decoder else 0.0
        if self._min_task_seconds > self._settings.task_seconds:
            seconds = self._min_task_seconds - self._settings.cue_seconds
            self._settings = replace(self._settings, feedback_seconds=seconds)

        self._outlets: list[Outlet] = []
        self._next_listing = 0.0
        self._acquisition: Acquisition | None = None
        self._run: SessionRun | None = None
        self._results: list[RunResult] = []
        # Empty until the session is finished.
        self._saved_files: list[str] = []
        self._notes: deque[str] = deque(maxlen=_MAX_NOTES)
        self._error = ""
        self._activity = ""
        self._sent_state: dict[str, object] = {}

    def connect_by_name(self, name: str, source_id: str | None) -> None:
        """Connect to an amplifier, or else leave the choice to the operator."""
        with self._report_errors(), self._show_activity(f"Looking for {name}"):
            outlets = self._resolver.wait_for_outlets(name, SEARCH_TIMEOUT)
            self._connect_streams(select_eeg_outlets(outlets, source_id), [])

    def process_events(self) -> None:
        """Handle a request or wait briefly for one, and process the new samples."""
        with contextlib.suppress(queue.Empty):
            request = self._server.inbox.get(timeout=_POLL_INTERVAL)
            with self._report_errors():
                self._handle_request(request)
        with self._report_errors():
            if self._acquisition and self._run:
                self._process_run(self._acquisition, self._run)
            elif self._acquisition:
                for message in self._acquisition.monitor_signal():
                    self._server.send_message(message)
            elif lsl.local_clock() > self._next_listing:
                self._list_outlets()
        self._send_state()

    def close(self) -> None:
        """End a run in progress, and write what the operator has not yet asked for."""
        try:
            self._end_run()
            if self._results and not self._is_finished:
                self._finish_session()
        finally:
            self._resolver.close()

    def _handle_request(self, request: dict[str, Any]) -> None:
        """Requests that don't fit the state are ignored, as after a double click."""
        now = lsl.local_clock()
        run = self._run
        match request:
            case {"type": "opened" | "closed"}:
                self._sent_state = {}
                if run:
                    run.pause_run("The page was closed or reloaded.", now)
            case {"type": "drawn", "phase_id": int(), "timestamp": float() | int()} if (
                run
            ):
                run.confirm_phase(request["phase_id"], request["timestamp"], now)
            case {"type": "pause", "reason": str(reason)} if run:
                run.pause_run(reason, now)
            case {"type": "resume"} if run and self._is_connected:
                run.resume_run(now)
            case {"type": "stop"}:
                self._end_run()
            case _ if not (run or self._is_finished):
                self._handle_setup_request(request)

    def _handle_setup_request(self, request: dict[str, Any]) -> None:
        acquisition = self._acquisition
        match request:
            case {"type": "connect", "eeg": str(), "markers": str()} if not acquisition:
                with self._show_activity("Connecting"):
                    self._connect_streams(
                        [self._get_outlet(request["eeg"])],
                        [self._get_outlet(uid) for uid in [request["markers"]] if uid],
                    )
            case {"type": "disconnect"}:
                self._acquisition = None
            case {"type": "start_cued", "settings": dict(values)} if acquisition:
                defaults = asdict(self._settings).items()
                settings = RunSettings(**{k: values.get(k, v) for k, v in defaults})
                self._start_cued_run(acquisition, settings)
            case {"type": "start_free"} if acquisition and self._has_free_control:
                live = self._start_live_run(acquisition, is_free=True)
                self._run = FreeRun(live, self._publish_marker, lsl.local_clock())
            case {"type": "finish"} if self._results:
                self._finish_session()
            case _:
                return
        self._error = ""

    @property
    def _is_finished(self) -> bool:
        return bool(self._saved_files)

    @property
    def _is_connected(self) -> bool:
        return bool(self._acquisition and self._acquisition.source.is_connected)

    @property
    def _has_free_control(self) -> bool:
        return bool(self._decoder and self._decoder.rest)

    def _list_outlets(self) -> None:
        self._next_listing = lsl.local_clock() + _LISTING_INTERVAL
        outlets = sorted(self._resolver.list_outlets(), key=lambda o: (o.name, o.uid))
        if self._simulator:
            source_id = self._simulator.source_id
            self._outlets = [item for item in outlets if item.source_id == source_id]
        else:
            kinds = ("cues", "commands", "probabilities")
            published = [f"{self._publish}-{kind}" for kind in kinds]
            self._outlets = [item for item in outlets if item.name not in published]

    def _get_outlet(self, uid: str) -> Outlet:
        for outlet in self._outlets:
            if outlet.uid == uid:
                return outlet
        raise ConnectionError("That stream is no longer on the network.")

    def _connect_streams(self, eeg: list[Outlet], markers: list[Outlet]) -> None:
        self._acquisition = Acquisition(
            self._resolver,
            select_eeg_outlets(eeg, None),
            markers,
            decoder=self._decoder,
            channel_options=self._channel_options,
            on_message=self._add_note,
        )

    def _start_cued_run(self, acquisition: Acquisition, settings: RunSettings) -> None:
        if settings.task_seconds < self._min_task_seconds - 1e-6:
            raise ValueError(
                f"The cue and the feedback must together last at least "
                f"{self._min_task_seconds:g} s, as the model's trials do; got "
                f"{settings.task_seconds:g} s."
            )
        self._settings = settings
        start, stop = (
            self._decoder.window_ if self._decoder else (0, settings.task_seconds)
        )
        self._run = CuedRun(
            self._start_live_run(acquisition, is_free=False),
            self._publish_marker,
            lsl.local_clock(),
            trials=plan_trials(self._classes, settings, len(self._results) + 1),
            settings=settings,
            window=(start, stop),
        )

    def _start_live_run(self, acquisition: Acquisition, is_free: bool) -> LiveRun:
        if not self._is_connected:
            raise ConnectionError("No run can start while the amplifier sends nothing.")
        stream = acquisition.open_stream(is_free)
        if stream and not (self._publisher and self._publisher.classes == stream.classes):
            self._publisher = Publisher(self._publish, stream.classes)
        protocol = Protocol(
            self._classes,
            self._settings.task_seconds,
            self._settings.seed,
            self._date,
            is_simulated=bool(self._simulator),
        )
        path = self._output.get_recording_path(len(self._results) + 1)
        return acquisition.start_run(path, protocol, stream, self._publisher)

    def _process_run(self, acquisition: Acquisition, run: SessionRun) -> None:
        try:
            update = acquisition.process_run(run.live)
        except OSError, ValueError:
            # On a full disk, saving the results may fail too, and this is the cause.
            with contextlib.suppress(OSError):
                self._end_run()
            raise
        run.process_update(update)
        if update.feedback:
            estimate = update.feedback[-1]
            self._server.send_message(
                {
                    "type": "feedback",
                    "proba": estimate.proba.tolist(),
                    "timestamp": run.live.receiver.convert_to_timestamp(estimate.time),
                }
            )
        now = lsl.local_clock()
        if not acquisition.source.is_connected:
            run.pause_run("The amplifier stopped sending.", now)
        if any(block.bad_annotation == BAD_RATE for block in update.blocks):
            run.pause_run("The samples are not arriving at the declared rate.", now)
        run.update_phase(now)
        if run.is_finished:
            self._end_run()

    def _end_run(self) -> None:
        run, self._run = self._run, None
        if run is None or self._acquisition is None:
            return
        self._acquisition.monitor.clear_samples()
        self._publish_marker(Cue(lsl.local_clock(), END_OF_RUN))
        path = self._output.get_recording_path(len(self._results) + 1)
        try:
            run.close()
        finally:
            # A run that got no sample leaves no file.
            if path.exists():
                result = RunResult(path, None, commands=run.live.commands)
                if isinstance(run, CuedRun):
                    result = RunResult(
                        path, self._settings, run.completed, run.n_broken, run.live.trials
                    )
                self._results.append(result)
        if self._results:
            with self._show_activity("Saving"):
                self._output.write_results(self._results, self._decoder)

    def _finish_session(self) -> None:
        with self._show_activity("Writing the report"):
            self._output.write_results(self._results, self._decoder)
            notes = list(dict.fromkeys(self._notes))
            self._output.write_report(self._results, self._decoder, self._classes, notes)
            self._saved_files = self._output.list_files()
            self._acquisition = None
        self._on_message(f"{self._output.path} has {', '.join(self._saved_files)}.")

    def _publish_marker(self, marker: Cue) -> None:
        self._cue_outlet.push_sample([marker.name], marker.time)
        if self._simulator:
            self._simulator.handle_marker(marker)

    def _add_note(self, text: str) -> None:
        # Each run reports the same conversions again.
        if text in self._notes:
            self._notes.remove(text)
        self._notes.append(text)
        self._on_message(text)

    @contextlib.contextmanager
    def _report_errors(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:
            self._error = str(error)
            self._on_message(f"error: {error}")

    @contextlib.contextmanager
    def _show_activity(self, activity: str) -> Iterator[None]:
        """Tell the page why it gets no answer while the block runs."""
        self._activity = activity
        self._send_state()
        try:
            yield
        finally:
            self._activity = ""

    def _send_state(self) -> None:
        state = self._get_state()
        if state != self._sent_state:
            self._sent_state = state
            self._server.send_message(state)

    def _get_state(self) -> dict[str, object]:
        state: dict[str, object] = {
            "type": "state",
            "is_simulated": bool(self._simulator),
            "has_model": bool(self._decoder),
            "has_free_control": self._has_free_control,
            "classes": self._classes,
            "directory": str(self._output.path),
            "is_connected": self._is_connected,
            "activity": self._activity,
            "error": self._error,
        }
        if self._run:
            is_cued = isinstance(self._run, CuedRun)
            state |= {"view": "cued" if is_cued else "free"} | self._run.get_state()
            if self._simulator and not is_cued:
                state["imagery"] = self._simulator.get_imagery(lsl.local_clock())
            return state
        state |= {"runs": list(map(_summarize_run, self._results))}
        if self._is_finished:
            return state | {"view": "report", "files": self._saved_files}
        if self._acquisition is None:
            streams = list(map(_describe_outlet, self._outlets))
            return state | {"view": "streams", "streams": streams}
        description = self._acquisition.source.description
        return state | {
            "view": "signal",
            "stream": {"name": description.name, "sfreq": description.sfreq},
            "layout": self._acquisition.monitor.layout,
            "settings": asdict(self._settings),
            "notes": list(self._notes),
        }


def _describe_outlet(outlet: Outlet) -> dict[str, object]:
    return {
        "uid": outlet.uid,
        "name": outlet.name,
        "source": outlet.describe_source(),
        "declared_type": outlet.declared_type,
        "n_channels": outlet.stream_info.n_channels,
        "sfreq": outlet.stream_info.sfreq,
        "is_eeg": outlet.can_hold_eeg and "marker" not in outlet.declared_type.casefold(),
    }


def _summarize_run(run: RunResult) -> dict[str, object]:
    n_correct, n_scored = count_correct(run.trials)
    return {
        "file": run.path.name,
        "is_cued": run.settings is not None,
        "n_completed": len(run.completed),
        "n_broken": run.n_broken,
        "n_correct": n_correct,
        "n_scored": n_scored,
        "n_commands": len(run.commands),
    }
