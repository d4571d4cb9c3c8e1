"""The streams that a session reads, and the live runs that it starts on them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from bttadg_sk._io.channels import ChannelInfo, ChannelOptions
from bttadg_sk._io.protocol import Protocol, format_protocol
from bttadg_sk.decoder.decoder import Decoder
from bttadg_sk.decoder.inlets import Outlet, Resolver
from bttadg_sk.decoder.live import LiveRun, LiveUpdate
from bttadg_sk.decoder.outlets import Publisher
from bttadg_sk.decoder.recorder import Recorder
from bttadg_sk.decoder.sources import EEGSource, MarkerSource
from bttadg_sk.decoder.stream import Stream
from bttadg_sk.session.monitor import Message, SignalMonitor

# Another program's markers get this prefix, so that none can pass for a cue.
_EXTERNAL_PREFIX = "external/"


class Acquisition:
    """An amplifier that suits the decoder, and optionally a stream of other markers."""

    def __init__(
        self,
        resolver: Resolver,
        eeg_outlets: Sequence[Outlet],
        marker_outlets: Sequence[Outlet],
        *,
        decoder: Decoder | None,
        channel_options: ChannelOptions,
        on_message: Callable[[str], None],
    ) -> None:
        self.source = EEGSource(resolver, eeg_outlets, on_message)
        self._decoder = decoder
        self._on_message = on_message
        description = self.source.description
        self._channel_info = ChannelInfo.from_info(
            description.make_info(description.sfreq), channel_options
        )
        if not self._channel_info.data_channels:
            raise ValueError(f"{description.name} has no EEG channel.")
        # This raises now if the model can't decode these channels at this rate.
        self.open_stream(is_free=False)
        if not (decoder or self._channel_info.has_names):
            on_message(
                f"{description.name} does not name its channels, so the head map is "
                "empty. Give their names with --ch-names."
            )
        self.monitor = SignalMonitor(self._channel_info)
        self._marker_source = None
        if marker_outlets:
            self._marker_source = MarkerSource(resolver, marker_outlets, on_message)

    def open_stream(self, is_free: bool) -> Stream | None:
        if self._decoder is None:
            return None
        events = {name: name for name in self._decoder.classes_.tolist()}
        # Each cue is sent once, and a broken trial's successor may follow it closely.
        config = replace(self._decoder._make_config(events), min_cue_interval=0)
        # A trigger code must not be taken for a class that is named by a number.
        channel_info = replace(self._channel_info, stim_channels=[])
        return self._decoder._make_stream(channel_info, config, is_free, learn=True)

    def start_run(
        self,
        path: Path,
        protocol: Protocol,
        stream: Stream | None,
        publisher: Publisher | None,
    ) -> LiveRun:
        recorder = Recorder(
            path,
            self._channel_info,
            is_single_precision=self.source.is_single_precision,
            description=format_protocol(protocol),
        )
        return LiveRun(
            self.source,
            stream=stream,
            publisher=publisher,
            recorder=recorder,
            on_message=self._on_message,
        )

    def process_run(self, live: LiveRun) -> LiveUpdate:
        batches = self._marker_source.pull_markers() if self._marker_source else []
        for markers, arrival in batches:
            live.receiver.add_markers(
                [replace(item, name=_EXTERNAL_PREFIX + item.name) for item in markers],
                arrival,
            )
        return live.process_samples()

    def monitor_signal(self) -> list[Message]:
        """Read the streams between two runs, for the signal check only."""
        if self._marker_source:
            self._marker_source.pull_markers()
        return self.monitor.push(self.source.pull_chunks())
