"""One live run: timing, recording, decoding and publishing each chunk."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bttadg_sk._io.runs import Cue
from bttadg_sk.decoder.commands import Command
from bttadg_sk.decoder.inlets import lsl
from bttadg_sk.decoder.outlets import Publisher
from bttadg_sk.decoder.receiver import BAD_GAP, Block, Receiver
from bttadg_sk.decoder.recorder import Recorder
from bttadg_sk.decoder.sources import EEGSource
from bttadg_sk.decoder.stream import DecodedTrial, Estimate, Stream, Update

# Later results are not published, since they no longer reflect the user's intent.
_MAX_LATENCY_SECONDS = 1.0
# Late results within this time of one another are reported once.
_LATENESS_MERGE_SECONDS = 30.0


@dataclass(frozen=True)
class LiveUpdate:
    """The new blocks and trials, and the results that were published in time."""

    blocks: list[Block] = field(default_factory=list)
    trials: list[DecodedTrial] = field(default_factory=list)
    feedback: list[Estimate] = field(default_factory=list)
    #: Those of asynchronous control, or the predicted classes of the trials.
    commands: list[Command] = field(default_factory=list)


class LiveRun:
    """Passes an amplifier's samples to a recorder and a decoder, if there are any.

    Both get the same blocks, so decoding the recording repeats the live results.

    Attributes
    ----------
    receiver : Receiver
        It takes the markers.
    trials, commands : list
        All results so far, also those that were too late to be published.
    bad_annotation : str
        While it is set, new samples are recorded with it, and not decoded.
    """

    def __init__(
        self,
        source: EEGSource,
        *,
        stream: Stream | None,
        publisher: Publisher | None,
        recorder: Recorder | None,
        on_message: Callable[[str], None],
    ) -> None:
        self.receiver = Receiver(source.description.sfreq, on_message)
        self.trials: list[DecodedTrial] = []
        self.commands: list[Command] = []
        self.bad_annotation = ""
        self._source = source
        self._stream = stream
        self._publisher = publisher
        self._recorder = recorder
        self._on_message = on_message
        self._last_late_time = self._last_gap_stop = -math.inf

    def process_samples(self) -> LiveUpdate:
        """Process the samples that have arrived since the last call."""
        blocks = [
            block
            for chunk in self._source.pull_chunks()
            for block in self.receiver.push(chunk)
        ]
        if self._source.is_connected:
            return self._process_blocks(blocks)
        update = self._process_blocks(blocks + self.receiver.flush_samples())
        if self._recorder:
            self._recorder.flush_samples()
        return update

    def add_bad_segment(self, annotation: Cue) -> None:
        """Mark samples that have been processed, for trials that have not ended yet."""
        if self._stream:
            stop = annotation.time + annotation.duration
            self._stream.mark_bad_segment(annotation.time, stop)
        if self._recorder:
            self._recorder.add_annotation(annotation)

    def close(self) -> LiveUpdate:
        """Decode the last samples, and close the recording."""
        try:
            update = self._process_blocks(self.receiver.flush_samples())
            if self._stream and self.receiver.time:
                self._publish_results(self._stream, self._stream.finish(), update)
            return update
        finally:
            if self._recorder:
                self._recorder.close()

    def _process_blocks(self, blocks: list[Block]) -> LiveUpdate:
        update = LiveUpdate()
        for block in blocks:
            block = replace(
                block, bad_annotation=block.bad_annotation or self.bad_annotation
            )
            update.blocks.append(block)
            if self._recorder:
                self._recorder.add_block(block)
            if block.bad_annotation == BAD_GAP:
                self._last_gap_stop = block.stop
            if stream := self._stream:
                if block.bad_annotation:
                    stream.mark_bad_segment(block.start, block.stop)
                cues = [(marker.time, marker.name) for marker in block.markers]
                self._publish_results(stream, stream.push(block.samples, cues), update)
        return update

    def _publish_results(
        self, stream: Stream, results: Update, update: LiveUpdate
    ) -> None:
        self.trials += results.trials
        self.commands += results.commands
        update.trials.extend(results.trials)
        # The receiver has reported the gap that the stream sees as NaN.
        is_gap = stream.time <= self._last_gap_stop
        for message in () if is_gap else results.messages:
            # Conversions are phrased to follow the name of a recording.
            name = self._source.description.name
            self._on_message(message if message.endswith(".") else f"{name}: {message}.")
        commands = results.commands + [
            Command(trial.onset + stream.trial_end, trial.predicted)
            for trial in results.trials
            if trial.predicted
        ]
        for command in commands:
            is_on_time = self._is_on_time(command.time)
            if is_on_time:
                update.commands.append(command)
                if self._publisher:
                    timestamp = self.receiver.convert_to_timestamp(command.time)
                    self._publisher.publish_command(command.name, timestamp)
            if self._recorder:
                prefix = "command" if is_on_time else "late_command"
                self._recorder.add_annotation(
                    Cue(command.time, f"{prefix}/{command.name}")
                )
        for estimate in results.feedback:
            if self._is_on_time(estimate.time):
                update.feedback.append(estimate)
                if self._publisher:
                    timestamp = self.receiver.convert_to_timestamp(estimate.time)
                    self._publisher.publish_proba(estimate.proba, timestamp)
            else:
                self._report_lateness(estimate.time)

    def _is_on_time(self, time: float) -> bool:
        return self.receiver.compute_age(time, lsl.local_clock()) <= _MAX_LATENCY_SECONDS

    def _report_lateness(self, time: float) -> None:
        # The samples after a gap were held until it was confirmed.
        if time <= self._last_gap_stop + _MAX_LATENCY_SECONDS:
            return
        is_new = time > self._last_late_time + _LATENESS_MERGE_SECONDS
        self._last_late_time = time
        if is_new:
            age = self.receiver.compute_age(time, lsl.local_clock())
            self._on_message(
                f"The decoder is {age:.1f} s late, because the computer is busy, the "
                "samples are delayed, or the EEG's clock has stopped. Late commands are "
                "dropped."
            )
