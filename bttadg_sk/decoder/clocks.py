"""Relating three clocks: the EEG's timestamps, the markers', and this computer's.

liblsl's clock synchronization is applied before. Its dejittering is not used, because it
fits one line through all timestamps, which hides lost samples and then misplaces cues.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from bttadg_sk._io.breaks import MIN_GAP_SECONDS
from bttadg_sk._io.runs import Cue
from bttadg_sk._utils.array_types import FloatArray

#: The fraction by which the true sampling rate may differ from the nominal one.
RATE_TOLERANCE = 0.05

# All in seconds.
_HISTORY_SECONDS = 20.0
_MIN_RATE_WINDOW = 3.0
_MAX_RATE_WINDOW = 6.0
# The transport latency is the minimum over this much time of receiving samples.
_LATENCY_WINDOW = 5.0
# A pause between two chunks counts as at most this much of that time.
_MAX_CHUNK_INTERVAL = 0.5
# Timestamps with a latency in this range are on this computer's clock.
_LOCAL_LATENCY_RANGE = (-1.0, 2.0)
# A replay may stamp its samples this far ahead, and a sender may schedule markers so.
_MAX_LEAD = 3600.0
# A marker's timestamp may differ from its arrival by this much, on the same clock.
_MARKER_TOLERANCE = 1.0
# A cue program may send a marker this long after the time that it stamps.
_MAX_BACKDATING = 15.0
# The offset of a marker clock may grow by this much from one marker to the next.
_MAX_MARKER_DRIFT = 0.002


@dataclass(frozen=True)
class _Knot:
    """The end of a chunk. Times are seconds from the stream's first sample."""

    time: float
    #: The timestamp minus ``time``, as received and without the jitter.
    raw_delay: float
    delay: float


class SampleClock:
    """Converts between timestamps and stream time, within one stretch without gaps.

    A sample can be stamped late but not early, so the true times follow the lower
    envelope of the timestamps.
    """

    def __init__(self, sfreq: float) -> None:
        self._sfreq = sfreq
        self._knots: deque[_Knot] = deque()
        #: The measured rate if it contradicts the nominal one, and otherwise None.
        self.deviating_sfreq: float | None = None
        self._next_rate_check = 0.0

    @property
    def last_timestamp(self) -> float:
        return self._knots[-1].time + self._knots[-1].delay if self._knots else -math.inf

    def add_timestamps(self, timestamps: FloatArray, first_index: int) -> None:
        times = (first_index + np.arange(len(timestamps))) / self._sfreq
        delays = timestamps - times
        time = float(times[-1])
        delay = float(np.min(delays + RATE_TOLERANCE * (time - times)))
        knots = self._knots
        if knots and not self.deviating_sfreq:
            delay = min(delay, knots[-1].delay + RATE_TOLERANCE * (time - knots[-1].time))
        knots.append(_Knot(time, float(delays[-1]), delay))
        while len(knots) > 2 and knots[1].time < time - _HISTORY_SECONDS:
            knots.popleft()
        if time >= self._next_rate_check:
            self._next_rate_check = time + _MAX_CHUNK_INTERVAL
            self._check_rate()

    def convert_to_time(self, timestamp: float) -> float:
        times = np.array([knot.time for knot in self._knots])
        delays = np.array([knot.delay for knot in self._knots])
        # The end of a burst also bounds the delay of the chunks before it.
        ramp = RATE_TOLERANCE * times
        delays = np.minimum.accumulate((delays + ramp)[::-1])[::-1] - ramp
        timestamps = np.maximum.accumulate(times + delays)
        return timestamp - float(np.interp(timestamp, timestamps, delays))

    def convert_to_timestamp(self, time: float) -> float:
        """Convert a recent stream time."""
        return time + self._knots[-1].delay

    def _check_rate(self) -> None:
        """Compare the least delayed chunks of the window's first and last third."""
        stop = self._knots[-1].time
        knots = [knot for knot in self._knots if knot.time >= stop - _MAX_RATE_WINDOW]
        duration = stop - knots[0].time
        if duration < _MIN_RATE_WINDOW:
            return
        first, last = (
            min(
                (knot for knot in knots if abs(knot.time - edge) <= duration / 3),
                key=lambda knot: knot.raw_delay,
            )
            for edge in (knots[0].time, stop)
        )
        nominal_seconds = last.time - first.time
        excess = last.raw_delay - first.raw_delay
        self.deviating_sfreq = None
        if abs(excess) > max(RATE_TOLERANCE * nominal_seconds, 2 * MIN_GAP_SECONDS):
            true_seconds = max(nominal_seconds + excess, 1 / self._sfreq)
            self.deviating_sfreq = self._sfreq * nominal_seconds / true_seconds


class LatencyTracker:
    """The minimum recent delay from the EEG's timestamps to their arrival."""

    def __init__(self) -> None:
        # The candidates for the minimum, as (receiving time, latency), both increasing.
        self._minima: deque[tuple[float, float]] = deque()
        self._receiving_time = 0.0
        self._last_arrival = -math.inf

    @property
    def latency(self) -> float:
        return self._minima[0][1] if self._minima else 0.0

    @property
    def clock_offset(self) -> float:
        """This computer's clock minus the EEG's, or 0 if they are the same clock."""
        low, high = _LOCAL_LATENCY_RANGE
        return 0.0 if low < self.latency < high else self.latency

    @property
    def is_ahead(self) -> bool:
        """Whether samples come before their time, as in a fast replay."""
        return -_MAX_LEAD < self.latency < 0

    def add_arrival(self, timestamp: float, arrival: float) -> None:
        self._receiving_time += min(arrival - self._last_arrival, _MAX_CHUNK_INTERVAL)
        self._last_arrival = arrival
        minima = self._minima
        while minima and minima[-1][1] >= arrival - timestamp:
            minima.pop()
        minima.append((self._receiving_time, arrival - timestamp))
        while minima[0][0] < self._receiving_time - _LATENCY_WINDOW:
            minima.popleft()


@dataclass(frozen=True)
class _ReceivedMarker:
    marker: Cue
    arrival: float
    #: The EEG's latest timestamp before the marker arrived.
    eeg_timestamp: float


class MarkerAligner:
    """Puts markers on the EEG's clock: by their timestamps, or else by their arrival."""

    def __init__(self, on_message: Callable[[str], None]) -> None:
        self._on_message = on_message
        self._undecided: list[_ReceivedMarker] = []
        self._aligned: list[Cue] = []
        # What is added to the timestamps; None while the two clocks agree.
        self._offset: float | None = None
        self._has_been_on_time = False
        self._last_lateness = 0.0
        self._reported: set[str] = set()

    def add_markers(
        self, markers: Iterable[Cue], arrival: float, eeg_timestamp: float
    ) -> None:
        self._undecided += [
            _ReceivedMarker(marker, arrival, eeg_timestamp)
            for marker in markers
            if math.isfinite(marker.time)
        ]

    def add_aligned_marker(self, marker: Cue) -> None:
        """Add a marker that is already on the EEG's clock."""
        self._aligned.append(marker)

    def shift_markers(self, seconds: float) -> None:
        """Move the aligned markers that still await their samples to a new EEG clock."""
        self._aligned = [
            replace(item, time=item.time + seconds) for item in self._aligned
        ]

    def pop_markers(
        self, first_timestamp: float, last_timestamp: float, now: float, eeg_offset: float
    ) -> list[Cue]:
        """Return the markers up to the end of the EEG samples with these timestamps.

        ``eeg_offset`` is this computer's clock minus the EEG's.
        """
        undecided = []
        for item in self._undecided:
            if math.isinf(item.eeg_timestamp):
                item = replace(item, eeg_timestamp=first_timestamp)
            earliest = item.eeg_timestamp - _MARKER_TOLERANCE
            if earliest <= item.marker.time <= last_timestamp:
                self._accept_timestamp(item.marker)
            else:
                undecided.append(item)
        self._undecided = undecided
        # The samples that confirm a timestamp may still be under way.
        while self._undecided and self._undecided[0].arrival < now - _MARKER_TOLERANCE:
            self._align_by_arrival(eeg_offset)
        due = [marker for marker in self._aligned if marker.time <= last_timestamp]
        self._aligned = [item for item in self._aligned if item.time > last_timestamp]
        return sorted(due)

    def _accept_timestamp(self, marker: Cue) -> None:
        self._aligned.append(marker)
        self._offset = None
        self._has_been_on_time = True
        self._last_lateness = 0.0

    def _align_by_arrival(self, eeg_offset: float) -> None:
        """Align the oldest undecided marker, with those that arrived together with it."""
        arrival = self._undecided[0].arrival
        cutoff = arrival + _MARKER_TOLERANCE / 2
        markers = [item.marker for item in self._undecided if item.arrival <= cutoff]
        lateness = min(
            item.arrival - eeg_offset - item.marker.time
            for item in self._undecided[: len(markers)]
        )
        self._undecided = self._undecided[len(markers) :]
        # Markers that arrive at once for different times were not stamped on sending.
        is_scheduled = (
            np.ptp([marker.time for marker in markers]) > 2 * _MARKER_TOLERANCE
            and self._offset is None
            and abs(lateness) < _MAX_LEAD
        )
        if is_scheduled or abs(lateness) <= _MARKER_TOLERANCE:
            for marker in markers:
                self._accept_timestamp(marker)
            return
        # A step of the marker clock shows as the same lateness twice in a row.
        is_repeated = abs(lateness - self._last_lateness) < MIN_GAP_SECONDS
        self._last_lateness = lateness
        has_stepped = self._offset is not None or (is_repeated and self._has_been_on_time)
        if 0 < lateness < _MAX_BACKDATING and not (eeg_offset or has_stepped):
            self._aligned += markers
            self._report_once(
                "backdated",
                f"A marker arrived {lateness:.1f} s after its timestamp, which is used. "
                "If it was sent on time, the clocks of the markers and the EEG differ, "
                "and its trial is misplaced.",
            )
            return
        # A marker can be delayed on its way, so the least lateness is the truest.
        if self._offset is not None:
            excess = lateness - self._offset
            is_step = is_repeated and excess > 2 * MIN_GAP_SECONDS
            if excess < _MAX_BACKDATING and not is_step:
                lateness = min(lateness, self._offset + _MAX_MARKER_DRIFT)
        self._offset = lateness
        self._aligned += [replace(item, time=item.time + lateness) for item in markers]
        self._report_once(
            "offset",
            f"The clocks of the markers and the EEG differ by {abs(lateness):.1f} s, so "
            "cues are timed by their arrival, which is less exact.",
        )

    def _report_once(self, key: str, message: str) -> None:
        if key not in self._reported:
            self._reported.add(key)
            self._on_message(message)
