"""Finding LSL streams, and reading them without blocking."""

import ctypes
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np

from bttadg_sk._io.streams import StreamDescription
from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.extras import require_extra

with require_extra("live"):
    from mne_lsl import lsl
    from mne_lsl.lsl.load_liblsl import lib
    from mne_lsl.lsl.stream_info import _BaseStreamInfo

#: The seconds between two reads of an inlet that has no samples.
POLL_INTERVAL = 0.008
#: An outlet that doesn't answer for this long is no longer listed.
FORGET_SECONDS = 3.0

# All outlets answer within this time, those of liblsl's KnownPeers too.
_RESOLVE_SECONDS = 1.2
_MAX_OUTLETS = 1024
_MAX_CHUNK_SAMPLES = 1024


@dataclass(frozen=True)
class Outlet:
    """A stream on the network. ``uid`` changes when its program restarts."""

    uid: str
    name: str
    declared_type: str
    source_id: str
    hostname: str
    stream_info: _BaseStreamInfo

    def describe_source(self) -> str:
        return f"source ID {self.source_id!r} on {self.hostname}"

    @property
    def can_hold_eeg(self) -> bool:
        return bool(self.stream_info.sfreq) and self.stream_info.dtype != "string"


class Resolver:
    """Keeps a list of the outlets on the network, through liblsl's continuous resolver.

    mne-lsl's ``resolve_streams`` blocks, and merges outlets that have the same metadata.
    """

    def __init__(self) -> None:
        handle = lib.lsl_create_continuous_resolver(ctypes.c_double(FORGET_SECONDS))
        if not handle:
            raise OSError("liblsl can't search the network for streams.")
        self._handle = ctypes.c_void_p(handle)
        self._start_time = time.monotonic()
        self._loss_times: dict[str, float] = {}

    def close(self) -> None:
        lib.lsl_destroy_continuous_resolver(self._handle)

    def forget_outlet(self, outlet: Outlet) -> None:
        """Stop listing an outlet whose connection broke, unless it keeps answering."""
        self._loss_times[outlet.uid] = time.monotonic()

    def list_outlets(self, name: str | None = None) -> list[Outlet]:
        handles = (ctypes.c_void_p * _MAX_OUTLETS)()
        n_found = lib.lsl_resolver_results(self._handle, handles, _MAX_OUTLETS)
        outlets = []
        for info in map(_BaseStreamInfo, handles[: max(n_found, 0)]):
            try:
                outlet = Outlet(
                    info.uid, info.name, info.stype, info.source_id, info.hostname, info
                )
            except UnicodeDecodeError:
                continue
            loss_time = self._loss_times.get(outlet.uid, -math.inf)
            is_forgotten = time.monotonic() < loss_time + FORGET_SECONDS
            if name in (None, outlet.name) and not is_forgotten:
                outlets.append(outlet)
        return outlets

    def wait_for_outlets(self, name: str, timeout: float) -> list[Outlet]:
        """Return all outlets with this name, or raise ConnectionError if none appears."""
        deadline = time.monotonic() + timeout
        time.sleep(max(self._start_time + _RESOLVE_SECONDS - time.monotonic(), 0))
        if outlets := self.list_outlets(name):
            return outlets
        while time.monotonic() < deadline:
            time.sleep(_RESOLVE_SECONDS / 10)
            if self.list_outlets(name):
                # A program that has just started may be opening more of them.
                time.sleep(_RESOLVE_SECONDS)
                if outlets := self.list_outlets(name):
                    return outlets
        names = sorted({outlet.name for outlet in self.list_outlets()})
        raise ConnectionError(
            f"No LSL stream named {name!r} was found in {timeout:.0f} s. The streams on "
            f"the network are: {', '.join(map(repr, names)) or 'none'}."
        )


@dataclass(frozen=True)
class Received:
    """Samples of shape (n_samples, n_channels), with times on this computer's clock."""

    samples: np.ndarray
    timestamps: FloatArray
    arrival: float


class Inlet:
    """A connection to one outlet, which never moves on to another."""

    def __init__(self, outlet: Outlet, on_message: Callable[[str], None]) -> None:
        self.outlet = outlet
        self.open_time = lsl.local_clock()
        #: None until the outlet has answered, and its clock is synchronized.
        self.description: StreamDescription | None = None
        self.is_lost = False
        #: This computer's clock minus the sender's.
        self.time_correction = 0.0
        self._on_message = on_message
        # liblsl's recovery would accept any computer's outlet with the same source ID.
        self._inlet = lsl.StreamInlet(outlet.stream_info, recover=False)
        self._buffered: list[tuple[np.ndarray, FloatArray, float]] = []

    def poll_outlet(self) -> None:
        """Buffer the samples that have arrived, and continue the handshake."""
        if self.is_lost:
            return
        try:
            self._buffer_samples()
            # The inlet's clocksync flag would update this only after every 50 markers.
            self.time_correction = self._inlet.time_correction(0)
            if self.description is None:
                stream_info = self._inlet.get_sinfo(0)
                # Another outlet may have taken the port of one that has closed.
                self.is_lost = stream_info.uid != self.outlet.uid
                if not self.is_lost:
                    self.description = _parse_description(stream_info)
        except TimeoutError:
            pass
        except RuntimeError:
            self.is_lost = True

    def pull_samples(self) -> list[Received]:
        self.poll_outlet()
        if self.description is None:
            return []
        buffered, self._buffered = self._buffered, []
        return [
            Received(samples, timestamps + self.time_correction, arrival)
            for samples, timestamps, arrival in buffered
        ]

    def _buffer_samples(self) -> None:
        dtype = object if self._inlet.dtype == "string" else float
        n_pulled = _MAX_CHUNK_SAMPLES
        while n_pulled == _MAX_CHUNK_SAMPLES:
            try:
                samples, timestamps = self._inlet.pull_chunk(0, _MAX_CHUNK_SAMPLES)
            except UnicodeDecodeError as error:
                self._on_message(
                    f"{self.outlet.name} sent {error.object!r}, which is not UTF-8. It "
                    "is ignored, with any markers that arrived together with it."
                )
                return
            if n_pulled := len(timestamps):
                self._buffered.append(
                    (np.array(samples, dtype), timestamps.copy(), lsl.local_clock())
                )


def open_inlets(
    outlets: Iterable[Outlet], timeout: float, on_message: Callable[[str], None]
) -> list[Inlet]:
    """Connect to the outlets, and return the inlets whose handshake succeeds."""
    inlets = [Inlet(outlet, on_message) for outlet in outlets]
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline and not all(
        inlet.description or inlet.is_lost for inlet in inlets
    ):
        time.sleep(POLL_INTERVAL)
        for inlet in inlets:
            inlet.poll_outlet()
    if connected := [inlet for inlet in inlets if inlet.description]:
        return connected
    raise ConnectionError(
        f"The LSL stream {inlets[0].outlet.name!r} was found, but it does not answer. "
        "Check that its program is running, and that no firewall blocks it."
    )


def _parse_description(stream_info: _BaseStreamInfo) -> StreamDescription:
    try:
        root = ElementTree.fromstring(stream_info.as_xml)
        channels = root.findall("desc/channels/channel")
    except UnicodeDecodeError, ElementTree.ParseError:
        channels = []
    if len(channels) != stream_info.n_channels:
        channels = [ElementTree.Element("channel")] * stream_info.n_channels
    return StreamDescription(
        name=stream_info.name,
        declared_type=stream_info.stype.strip().casefold(),
        source_id=stream_info.source_id,
        sfreq=stream_info.sfreq,
        is_text=stream_info.dtype == "string",
        labels=[
            (item.findtext("label") or item.findtext("name", "")).strip()
            for item in channels
        ],
        ch_types=[item.findtext("type", "").strip() for item in channels],
    )
