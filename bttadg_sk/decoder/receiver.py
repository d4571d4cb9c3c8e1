"""Converting timestamped samples and markers to one timeline with a regular rate."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from bttadg_sk._io.breaks import (
    CATCH_UP_SECONDS,
    JITTER_SECONDS,
    MAX_STEP_BACK_SECONDS,
    MIN_GAP_SECONDS,
    find_gaps,
)
from bttadg_sk._io.runs import Cue
from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk.decoder.clocks import LatencyTracker, MarkerAligner, SampleClock

#: The annotations of lost samples, and of those at a wrong sampling rate.
BAD_GAP = "BAD_gap"
BAD_RATE = "BAD_rate"

# A longer gap is shortened to this, since a clock may jump by years.
_MAX_FILL_SECONDS = 30.0
# This many gaps, each within the interval of the last, are reported as one fault.
_MAX_REPORTED_GAPS = 3
_GAP_SERIES_SECONDS = 2.0


@dataclass(frozen=True)
class Chunk:
    """Samples of shape (n_channels, n_times), as they came from an inlet."""

    samples: FloatArray
    timestamps: FloatArray
    #: On this computer's clock.
    arrival: float
    #: Whether these are the first samples after the sender has restarted.
    follows_restart: bool = False


@dataclass(frozen=True)
class Block:
    """The next samples of the timeline. Times are seconds from its first sample."""

    start: float
    stop: float
    samples: FloatArray
    #: The markers that have become known, none of them after ``stop``.
    markers: list[Cue]
    #: The annotation of samples that must not be decoded; otherwise empty.
    bad_annotation: str = ""


class Receiver:
    """Fills lost samples with NaN, and times the markers by the samples.

    Samples that follow a step in the timestamps are held until it is known whether they
    are only late, which takes at most `CATCH_UP_SECONDS`.
    """

    def __init__(self, sfreq: float, on_message: Callable[[str], None]) -> None:
        self._sfreq = sfreq
        self._on_message = on_message
        self._n_samples = 0
        self._clock = SampleClock(sfreq)
        self._latency = LatencyTracker()
        self._aligner = MarkerAligner(on_message)
        self._held: Chunk | None = None
        # The timestamps of the latest released samples, since the last gap or reset.
        self._recent_timestamps: FloatArray = np.empty(0)
        self._last_arrival = math.nan
        # No marker is placed before this, the start of a gap that was shortened.
        self._min_marker_time = 0.0
        self._last_gap_stop = -math.inf
        self._n_recent_gaps = 0

    @property
    def time(self) -> float:
        return self._n_samples / self._sfreq

    def convert_to_timestamp(self, time: float) -> float:
        """Convert a recent stream time to this computer's LSL clock."""
        offset = 0.0 if self._latency.is_ahead else self._latency.clock_offset
        return self._clock.convert_to_timestamp(time) + offset

    def compute_age(self, time: float, now: float) -> float:
        """Return how long ago the sample at ``time`` was due to arrive."""
        latency = 0.0 if self._latency.is_ahead else self._latency.latency
        return now - latency - self._clock.convert_to_timestamp(time)

    def add_markers(self, markers: Iterable[Cue], arrival: float) -> None:
        """Add the markers of another program, whose clock may differ from the EEG's."""
        self._aligner.add_markers(markers, arrival, self._clock.last_timestamp)

    def add_local_marker(self, marker: Cue) -> None:
        """Add a marker that was stamped on this computer's LSL clock."""
        timestamp = marker.time - self._latency.clock_offset
        self._aligner.add_aligned_marker(replace(marker, time=timestamp))

    def push(self, chunk: Chunk) -> list[Block]:
        """Return the blocks that ``chunk`` completes."""
        is_stamped = np.isfinite(chunk.timestamps)
        samples, timestamps = chunk.samples[:, is_stamped], chunk.timestamps[is_stamped]
        if not len(timestamps):
            return []
        blocks = []
        if chunk.follows_restart and self._n_samples:
            blocks += self.flush_samples()
            # The new sender may have a new clock, so only the arrivals time the gap.
            seconds = chunk.arrival - self._last_arrival - len(timestamps) / self._sfreq
            blocks.append(self._fill_gap(max(seconds, MIN_GAP_SECONDS), len(samples)))
            self._reset_latency(timestamps[-1], chunk.arrival)
        self._last_arrival = chunk.arrival
        edges = 1 + np.flatnonzero(np.diff(timestamps) < -MAX_STEP_BACK_SECONDS)
        for indices in np.split(np.arange(len(timestamps)), edges):
            part = Chunk(samples[:, indices], timestamps[indices], chunk.arrival)
            blocks += self._handle_step_back(part)
            self._latency.add_arrival(part.timestamps[-1], part.arrival)
            self._held = _join_chunks(self._held, part) if self._held else part
            blocks += self._release_samples(is_final=False)
        return blocks

    def flush_samples(self) -> list[Block]:
        """Release the held samples, when no more are expected."""
        return self._release_samples(is_final=True)

    def _handle_step_back(self, chunk: Chunk) -> list[Block]:
        if not len(self._recent_timestamps):
            return []
        step = self._recent_timestamps[-1] - chunk.timestamps[0]
        if step <= MAX_STEP_BACK_SECONDS:
            return []
        self._on_message(
            f"The EEG's clock jumped back by {step:.1f} s. Its samples are taken to be "
            "continuous."
        )
        blocks = self.flush_samples()
        self._restart_clock()
        self._reset_latency(chunk.timestamps[-1], chunk.arrival)
        return blocks

    def _reset_latency(self, timestamp: float, arrival: float) -> None:
        previous_offset = self._latency.clock_offset
        self._latency = LatencyTracker()
        self._latency.add_arrival(timestamp, arrival)
        self._aligner.shift_markers(previous_offset - self._latency.clock_offset)

    def _restart_clock(self) -> None:
        self._clock = SampleClock(self._sfreq)
        self._recent_timestamps = np.empty(0)

    def _release_samples(self, is_final: bool) -> list[Block]:
        blocks = []
        while held := self._held:
            previous = self._recent_timestamps
            timestamps = np.concatenate([previous, held.timestamps])
            gaps = find_gaps(timestamps, self._sfreq)
            index = min((i for i in gaps if i >= len(previous)), default=len(timestamps))
            if n_clean := index - len(previous):
                blocks.append(self._make_block(held, n_clean))
            elif is_final or timestamps[-1] > timestamps[index] + CATCH_UP_SECONDS:
                blocks.append(self._fill_gap(gaps[index], len(held.samples)))
            else:
                break
        return blocks

    def _make_block(self, held: Chunk, n_samples: int) -> Block:
        """Release the first ``n_samples`` of the held samples."""
        timestamps, remaining = np.split(held.timestamps, [n_samples])
        self._held = None
        if len(remaining):
            self._held = Chunk(held.samples[:, n_samples:], remaining, held.arrival)
        clock = self._clock
        had_deviation = clock.deviating_sfreq
        clock.add_timestamps(timestamps, self._n_samples)
        if clock.deviating_sfreq and not had_deviation:
            self._on_message(
                f"The stream's nominal rate is {self._sfreq:g} Hz, but its samples "
                f"arrive at {clock.deviating_sfreq:.0f} Hz. Nothing is decoded until "
                "they agree."
            )
        start = self.time
        self._n_samples += n_samples
        n_recent = math.ceil(JITTER_SECONDS * self._sfreq)
        all_timestamps = np.append(self._recent_timestamps, timestamps)
        self._recent_timestamps = all_timestamps[-n_recent:]
        markers = []
        for marker in self._aligner.pop_markers(
            clock.convert_to_timestamp(start),
            clock.last_timestamp,
            held.arrival,
            self._latency.clock_offset,
        ):
            time = clock.convert_to_time(marker.time)
            if time > -0.5 / self._sfreq or self._min_marker_time:
                # A recording stores its annotations to the microsecond.
                time = round(max(time, self._min_marker_time), 6)
                markers.append(replace(marker, time=time))
        annotation = BAD_RATE if clock.deviating_sfreq else ""
        return Block(start, self.time, held.samples[:, :n_samples], markers, annotation)

    def _fill_gap(self, seconds: float, n_channels: int) -> Block:
        start = self.time
        is_in_series = start < self._last_gap_stop + _GAP_SERIES_SECONDS
        self._n_recent_gaps = self._n_recent_gaps + 1 if is_in_series else 1
        if self._n_recent_gaps < _MAX_REPORTED_GAPS:
            self._on_message(
                f"The stream has a gap of {seconds:.2f} s at {start:.1f} s. Windows that "
                "contain it are not decoded."
            )
        elif self._n_recent_gaps == _MAX_REPORTED_GAPS:
            self._on_message(
                "The stream keeps losing samples, or its nominal rate of "
                f"{self._sfreq:g} Hz is too high. The next gaps are not listed."
            )
        if seconds > _MAX_FILL_SECONDS:
            self._min_marker_time = start
        n_lost = round(min(seconds, _MAX_FILL_SECONDS) * self._sfreq)
        self._n_samples += n_lost
        self._last_gap_stop = self.time
        self._restart_clock()
        return Block(start, self.time, np.full((n_channels, n_lost), np.nan), [], BAD_GAP)


def _join_chunks(first: Chunk, second: Chunk) -> Chunk:
    return Chunk(
        np.concatenate([first.samples, second.samples], axis=1),
        np.concatenate([first.timestamps, second.timestamps]),
        second.arrival,
    )
