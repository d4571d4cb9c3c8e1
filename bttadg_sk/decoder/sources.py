"""Choosing an amplifier and a cue program, and following each across restarts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bttadg_sk._io.runs import Cue
from bttadg_sk._io.streams import MarkerParser, StreamDescription, find_eeg_streams
from bttadg_sk.decoder.inlets import (
    FORGET_SECONDS,
    Inlet,
    Outlet,
    Resolver,
    lsl,
    open_inlets,
)
from bttadg_sk.decoder.receiver import Chunk

#: The seconds to wait for a stream that the user has named.
SEARCH_TIMEOUT = 10.0

# All in seconds.
_CONNECT_TIMEOUT = 10.0
# An amplifier that sends no sample for this long counts as disconnected.
_IDLE_TIMEOUT = 2.0
_SEARCH_INTERVAL = 0.1
# An outlet that was opened this long before the last sample belongs to another device.
_MAX_RESTART_OVERLAP = 1.0


def select_eeg_outlets(outlets: Sequence[Outlet], source_id: str | None) -> list[Outlet]:
    """Keep those among the outlets of one name that could be the amplifier."""
    name = outlets[0].name
    matching = [outlet for outlet in outlets if source_id in (None, outlet.source_id)]
    if not matching:
        raise ValueError(
            f"No stream named {name!r} has the source ID {source_id!r}. Those found "
            f"have: {_describe_sources(outlets)}."
        )
    if regular := [outlet for outlet in matching if outlet.can_hold_eeg]:
        return regular
    raise ValueError(
        f"{name} is not an EEG stream: it must be numeric, with a regular rate."
    )


def _describe_sources(outlets: Sequence[Outlet]) -> str:
    return "; ".join(sorted(outlet.describe_source() for outlet in outlets))


class EEGSource:
    """The samples of one amplifier, which is the one among ``outlets`` that has EEG.

    After a restart, it accepts only an outlet with the same source ID, computer and
    channels, and that did not already exist beside the first.
    """

    def __init__(
        self,
        resolver: Resolver,
        outlets: Sequence[Outlet],
        on_message: Callable[[str], None],
    ) -> None:
        self._resolver = resolver
        self._on_message = on_message
        inlets = open_inlets(outlets, _CONNECT_TIMEOUT, on_message)
        descriptions = [inlet.description for inlet in inlets if inlet.description]
        indices = find_eeg_streams(descriptions) or range(len(inlets))
        if len(indices) > 1:
            raise ValueError(
                f"{len(indices)} EEG streams are named {outlets[0].name!r}: "
                f"{_describe_sources([inlets[index].outlet for index in indices])}. "
                "Choose one with --source-id, or give each a name of its own."
            )
        self._inlet = inlets[indices[0]]
        self.description: StreamDescription = descriptions[indices[0]]
        self.is_connected = True
        self._last_arrival = lsl.local_clock()
        self._follows_restart = False
        self._next_search = 0.0
        self._candidates: dict[str, Inlet] = {}
        self._rejected_uids = {
            outlet.uid for outlet in resolver.list_outlets(self.description.name)
        } - {self._inlet.outlet.uid}

    @property
    def idle_seconds(self) -> float:
        return lsl.local_clock() - self._last_arrival

    @property
    def is_single_precision(self) -> bool:
        """Whether float32 holds every value that the stream can send."""
        return bool(np.can_cast(self._inlet.outlet.stream_info.dtype, np.float32))

    def pull_chunks(self) -> list[Chunk]:
        chunks = []
        for item in self._inlet.pull_samples():
            chunks.append(
                Chunk(
                    item.samples.T, item.timestamps, item.arrival, self._follows_restart
                )
            )
            self._follows_restart = False
            self._last_arrival = item.arrival
        name = self.description.name
        if chunks:
            if not self.is_connected:
                self._on_message(f"{name} has resumed.")
            self.is_connected = True
            self._candidates = {}
        elif self._inlet.is_lost or self.idle_seconds > _IDLE_TIMEOUT:
            if self.is_connected:
                if self._inlet.is_lost:
                    self._resolver.forget_outlet(self._inlet.outlet)
                self._on_message(
                    f"The connection to {name} is lost. No command is issued until it "
                    "resumes."
                )
            self.is_connected = False
            self._find_restarted_outlet()
        return chunks

    def _find_restarted_outlet(self) -> None:
        if lsl.local_clock() < self._next_search:
            return
        self._next_search = lsl.local_clock() + _SEARCH_INTERVAL
        current = self._inlet.outlet
        outlets = self._resolver.list_outlets(current.name)
        if not self._inlet.is_lost and any(item.uid == current.uid for item in outlets):
            return
        self._candidates = {
            outlet.uid: self._candidates.get(outlet.uid)
            or Inlet(outlet, self._on_message)
            for outlet in outlets
            if outlet.can_hold_eeg and outlet.uid not in self._rejected_uids
        }
        for uid, inlet in list(self._candidates.items()):
            inlet.poll_outlet()
            if inlet.is_lost:
                del self._candidates[uid]
            elif inlet.description and (difference := self._compare_source(inlet)):
                self._rejected_uids.add(uid)
                self._on_message(
                    f"Another stream is named {current.name}, with "
                    f"{inlet.outlet.describe_source()}. It is not used, because "
                    f"{difference}."
                )
            elif inlet.description:
                self._inlet = inlet
                self._follows_restart = True
                self._candidates = {}
                return

    def _compare_source(self, inlet: Inlet) -> str | None:
        """Say why ``inlet`` may be another amplifier, or return None if it is this."""
        current, outlet = self._inlet.outlet, inlet.outlet
        if outlet.uid == current.uid:
            return None
        if (outlet.source_id, outlet.hostname) != (current.source_id, current.hostname):
            return f"the amplifier has {current.describe_source()}"
        if inlet.description != self.description:
            return "its channels or its sampling rate differ"
        creation_time = outlet.stream_info.created_at + inlet.time_correction
        if creation_time < self._last_arrival - _MAX_RESTART_OVERLAP:
            return "it was already open while the amplifier was sending"
        return None


@dataclass
class _MarkerInlet:
    inlet: Inlet
    #: None until the inlet has a description.
    parser: MarkerParser | None = None


class MarkerSource:
    """The markers of one cue program, from each outlet that it opens under its name.

    Some programs leave their old outlet open when they restart, so a new one is read
    even while the old one answers.
    """

    def __init__(
        self,
        resolver: Resolver,
        outlets: Sequence[Outlet],
        on_message: Callable[[str], None],
    ) -> None:
        self._resolver = resolver
        self._on_message = on_message
        inlets = open_inlets(outlets, _CONNECT_TIMEOUT, on_message)
        inlets = [
            inlet
            for inlet in inlets
            if inlet.description and inlet.description.is_marker_stream
        ] or inlets
        selected = [inlet.outlet for inlet in inlets]
        self._outlet = selected[0]
        if len({outlet.describe_source() for outlet in selected}) > 1:
            raise ValueError(
                f"Several marker streams are named {self._outlet.name!r}: "
                f"{_describe_sources(selected)}. Give each a name of its own."
            )
        self._inlets = {inlet.outlet.uid: _MarkerInlet(inlet) for inlet in inlets}
        self._rejected_uids = {outlet.uid for outlet in outlets} - set(self._inlets)
        self._accepted_uids = set(self._inlets)
        self._first_seen: dict[str, float] = {}
        self._is_connected = True
        self._next_search = -math.inf
        self._has_reported_channels = False

    def pull_markers(self) -> list[tuple[list[Cue], float]]:
        """Return the new markers in batches, each with its time of arrival."""
        batches = []
        for uid, item in list(self._inlets.items()):
            received = item.inlet.pull_samples()
            if description := item.inlet.description:
                item.parser = item.parser or MarkerParser(
                    description, item.inlet.open_time
                )
                for chunk in received:
                    markers = item.parser.push(chunk.samples, chunk.timestamps)
                    batches.append((markers, chunk.arrival))
                    if not description.is_text and len(description.labels) > 1:
                        self._report_simultaneous_codes(markers)
            if item.inlet.is_lost:
                self._resolver.forget_outlet(item.inlet.outlet)
                del self._inlets[uid]
        if lsl.local_clock() >= self._next_search:
            self._next_search = lsl.local_clock() + _SEARCH_INTERVAL
            outlets = self._resolver.list_outlets(self._outlet.name)
            self._update_connection(outlets)
            self._open_new_outlets(outlets)
        return batches

    def _update_connection(self, outlets: list[Outlet]) -> None:
        # An outlet can vanish without closing its connections.
        is_connected = any(
            outlet.uid in self._inlets and self._inlets[outlet.uid].parser
            for outlet in outlets
        )
        if is_connected != self._is_connected:
            self._is_connected = is_connected
            name = self._outlet.name
            self._on_message(
                f"{name} has resumed."
                if is_connected
                else f"The connection to {name} is lost. Its cues resume when it returns."
            )

    def _report_simultaneous_codes(self, markers: list[Cue]) -> None:
        names = [marker.name for marker in markers if marker.time == markers[0].time]
        if len(names) > 1 and not self._has_reported_channels:
            self._has_reported_channels = True
            self._on_message(
                f"{self._outlet.name} sent the values {', '.join(names)} in one sample, "
                "and each is read as a marker. If only one channel holds the cues, label "
                "that channel 'code'."
            )

    def _open_new_outlets(self, outlets: list[Outlet]) -> None:
        current = self._outlet
        for outlet in outlets:
            is_known = outlet.uid in self._inlets or outlet.uid in self._rejected_uids
            if is_known or outlet.declared_type != current.declared_type:
                continue
            first_seen = self._first_seen.setdefault(outlet.uid, lsl.local_clock())
            # Some programs draw a new source ID at each start.
            has_source_id = outlet.source_id == current.source_id
            if outlet.uid in self._accepted_uids:
                self._inlets[outlet.uid] = _MarkerInlet(Inlet(outlet, self._on_message))
            elif outlet.hostname == current.hostname and (
                has_source_id or not self._is_connected
            ):
                self._outlet = outlet
                self._accepted_uids.add(outlet.uid)
                self._inlets[outlet.uid] = _MarkerInlet(Inlet(outlet, self._on_message))
            elif lsl.local_clock() > first_seen + 2 * FORGET_SECONDS:
                # By now, a program that it replaces would no longer be listed.
                self._rejected_uids.add(outlet.uid)
                self._on_message(
                    f"Another stream is named {current.name}, with "
                    f"{outlet.describe_source()}. Its markers are not used."
                )
