"""Decoding a Lab Streaming Layer (LSL) stream, and publishing the results."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from os import PathLike
from pathlib import Path
from typing import Any

from bttadg_sk._io.tables import write_csv
from bttadg_sk._utils.files import check_writable
from bttadg_sk._utils.names import shorten_name
from bttadg_sk._utils.validation import check_number
from bttadg_sk.decoder.decoder import Decoder
from bttadg_sk.decoder.inlets import POLL_INTERVAL, Resolver
from bttadg_sk.decoder.live import LiveRun, LiveUpdate
from bttadg_sk.decoder.outlets import Publisher
from bttadg_sk.decoder.recorder import Recorder, check_recording_path
from bttadg_sk.decoder.results import count_correct, make_command_table, make_trial_table
from bttadg_sk.decoder.sources import (
    SEARCH_TIMEOUT,
    EEGSource,
    MarkerSource,
    select_eeg_outlets,
)
from bttadg_sk.decoder.stream import DecodedTrial, Estimate, Stream

# In seconds.
_RECONNECT_TIMEOUT = 30.0


def run_live(
    decoder: Decoder,
    name: str,
    *,
    source_id: str | None = None,
    markers: str | None = None,
    cued: bool = False,
    events: Mapping[Any, str] | None = None,
    learn: bool = False,
    publish: str = "bttadg",
    duration: float | None = None,
    record: str | PathLike[str] | None = None,
    output: str | PathLike[str] | None = None,
    say: Callable[[str], None] = print,
    show: Callable[[str], None] | None = None,
) -> None:
    """Decode an LSL stream, and publish probabilities and commands as two LSL streams.

    With cues, each trial's predicted class is a command. Without, the decoder runs
    asynchronous (free) control.

    Parameters
    ----------
    decoder : Decoder
        It keeps its adaptation, however the run ends.
    name : str
        The stream of unfiltered samples. If it has no channel names, set the
        decoder's ``recorded_ch_names``.
    source_id : str, optional
        The amplifier's source ID, if several EEG streams have that name.
    markers : str, optional
        A stream of cues.
    cued : bool, default=False
        Read cues from a stimulus channel, even if the decoder was trained with ``rest``.
    events, learn
        As for :meth:`Decoder.decode`.
    publish : str, default="bttadg"
        The prefix of the output streams, before ``-probabilities`` and ``-commands``.
    duration : float, optional
        The run time in seconds. By default until Ctrl-C.
    record : path-like, optional
        A new FIF file for the unfiltered samples, with cues, gaps and commands as
        annotations. If it can't be written to, the run ends with an OSError.
    output : path-like, optional
        A CSV file for the table of :meth:`Decoder.decode` or :meth:`Decoder.replay`. It
        is written however the run ends.
    say, show : callable
        ``say`` is called with each message, and ``show`` with each status line.
    """
    if duration != math.inf:
        check_number("duration", duration, 0, optional=True)
    config = decoder._make_config(events)
    if record:
        check_recording_path(Path(record))
    if output:
        check_writable(output)
    with ExitStack() as stack:
        resolver = stack.enter_context(closing(Resolver()))
        outlets = resolver.wait_for_outlets(name, SEARCH_TIMEOUT)
        outlets = select_eeg_outlets(outlets, source_id)
        marker_source = None
        if markers:
            marker_outlets = resolver.wait_for_outlets(markers, SEARCH_TIMEOUT)
            marker_source = MarkerSource(resolver, marker_outlets, say)
        source = EEGSource(resolver, outlets, say)

        info = source.description.make_info(source.description.sfreq)
        channel_info = decoder._describe_channels(info)
        has_cues = bool(markers or channel_info.stim_channels)
        if cued and not has_cues:
            raise ValueError(
                f"{name} has no stimulus channel among {channel_info.ch_names}. "
                "Name one with --stim-channel, or a marker stream with --markers."
            )
        is_cued = bool(markers or cued or (has_cues and not decoder.rest))
        stream = decoder._make_stream(channel_info, config, not is_cued, learn)
        publisher = Publisher(publish, stream.classes)
        recorder = None
        if record:
            recorder = Recorder(
                Path(record), channel_info, is_single_precision=source.is_single_precision
            )
        run = LiveRun(
            source, stream=stream, publisher=publisher, recorder=recorder, on_message=say
        )
        cue_names = sorted(config.make_cue_mapper().events)
        display = _Display(decoder, stream, cue_names, say, show)

        def write_table(path: Path) -> None:
            file = str(record or name)
            if is_cued:
                write_csv(make_trial_table([(file, run.trials)], stream.classes), path)
            else:
                write_csv(make_command_table([(file, run.commands)]), path)

        if output:
            stack.callback(write_table, Path(output))
        stack.callback(lambda: display.print_update(run.close()))
        mode = "with cues" if is_cued else "asynchronously"
        say(
            f"Decoding {name} {mode}, at {info['sfreq']:g} Hz, from the channels "
            f"{', '.join(decoder.ch_names_)}."
        )

        deadline = time.monotonic() + (math.inf if duration is None else duration)
        while time.monotonic() < deadline:
            for batch in marker_source.pull_markers() if marker_source else ():
                run.receiver.add_markers(*batch)
            update = run.process_samples()
            display.print_update(update)
            if source.idle_seconds > _RECONNECT_TIMEOUT and not source.is_connected:
                raise ConnectionError(
                    f"The LSL stream {name!r} has sent nothing for "
                    f"{_RECONNECT_TIMEOUT:.0f} s."
                )
            time.sleep(POLL_INTERVAL)


class _Display:
    """Describes each trial, command and ignored marker, and keeps a status line."""

    def __init__(
        self,
        decoder: Decoder,
        stream: Stream,
        cue_names: list[str],
        say: Callable[[str], None],
        show: Callable[[str], None] | None,
    ) -> None:
        self._decoder = decoder
        self._stream = stream
        self._cue_names = cue_names
        self._say = say
        self._show = show
        self._trials: list[DecodedTrial] = []
        self._n_ignored_markers = 0

    def print_update(self, update: LiveUpdate) -> None:
        ignored = self._stream.ignored_markers
        for name in ignored[self._n_ignored_markers :]:
            if name != self._decoder.rest:
                self._say(
                    f"The marker {shorten_name(name)!r} is ignored, because the model's "
                    f"cues are {', '.join(self._cue_names)}. If it is a cue, give its "
                    "class with --events."
                )
        self._n_ignored_markers = len(ignored)
        command_times = {command.time for command in update.commands}
        for trial in update.trials:
            self._print_trial(trial, command_times)
        for command in () if update.trials else update.commands:
            self._say(f"{command.time:.1f} s: {command.name}")
        if self._show and update.feedback:
            self._show(self._format_status(update.feedback[-1]))

    def _print_trial(self, trial: DecodedTrial, command_times: set[float]) -> None:
        self._trials.append(trial)
        end_time = trial.onset + self._stream.trial_end
        details = [f"cue {trial.label or 'without a label'}"]
        n_correct, n_scored = count_correct(self._trials)
        if n_scored:
            details.append(
                f"accuracy {n_correct / n_scored:.0%}, {n_correct} of {n_scored}"
            )
        if trial.predicted and end_time not in command_times:
            details.append("too late for a command")
        result = trial.predicted or "no usable signal"
        self._say(f"{end_time:.1f} s: {result} ({'; '.join(details)})")

    def _format_status(self, estimate: Estimate) -> str:
        probabilities = "  ".join(
            f"{name} {proba:4.0%}"
            for name, proba in zip(self._stream.classes, estimate.proba)
        )
        bad_channels = ", ".join(self._decoder._list_bad_channels()) or "none"
        return f"{estimate.time:6.0f} s  {probabilities} | bad channels: {bad_channels}"
