"""Pauses, joins and bad segments: the times that a trial must not span."""

import bisect
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bttadg_sk._io.runs import Cue, Interval
from bttadg_sk._utils.array_types import FloatArray

#: The marker that MNE puts between two concatenated recordings.
BOUNDARY = "BAD boundary"
GAP_PROBLEM = "it has pauses or lost samples, and trials across them are not used"
#: A shorter loss is indistinguishable from timestamp jitter.
MIN_GAP_SECONDS = 0.1
#: Samples that are late, as in a burst, catch up within this time. Lost ones never do.
CATCH_UP_SECONDS = 1.0
#: A larger step back in timestamps is not an overlap of two chunks, but a clock reset.
MAX_STEP_BACK_SECONDS = 1.0
#: The jitter of bursts is judged over this time before a possible gap.
JITTER_SECONDS = 5.0

# EEGLAB's and BrainVision's markers of a discontinuity. EEGLAB's has the duration of
# the samples that were removed, and its numeric form is -99.
_JOIN_NAME = re.compile(
    r"(comment/)?(boundary|-99(\.0)?)|(new segment|dc correction)\b.*"
)
# MNE rejects these spans. Its export to BrainVision adds the prefix.
_BAD_NAME = re.compile(r"(comment/)?(bad|edge)")
# A first marker that is shorter than this fraction of all its namesakes was cropped.
_MIN_DURATION_FRACTION = 0.9


@dataclass(frozen=True)
class Segment:
    """Samples that were recorded without a pause, on the clock of the markers."""

    start_index: int
    n_samples: int
    start_time: float
    #: The rate on that clock, which may differ slightly from the nominal one.
    sfreq: float


def is_break(name: str) -> bool:
    """Test whether a marker denotes a join or a bad segment."""
    text = name.casefold()
    return bool(_JOIN_NAME.fullmatch(text) or _BAD_NAME.match(text))


def find_bad_segments(
    markers: Iterable[Cue], cue_names: Collection[str]
) -> tuple[Interval, ...]:
    """Return the intervals of the break markers, except for those in ``cue_names``."""
    return tuple(
        (marker.time, marker.time)
        if _JOIN_NAME.fullmatch(marker.name.casefold())
        else (marker.time, marker.time + marker.duration)
        for marker in markers
        if is_break(marker.name) and marker.name not in cue_names
    )


def flag_cropped_markers(markers: list[Cue], sfreq: float, duration: float) -> list[Cue]:
    """Flag the markers whose onsets cropping has moved to the start of the recording."""

    def is_cropped(marker: Cue) -> bool:
        durations = [
            other.duration
            for other in markers
            if other.name == marker.name
            and other is not marker
            and other.time + other.duration < duration - 1 / sfreq
        ]
        return 0 < marker.duration < _MIN_DURATION_FRACTION * min(durations, default=0)

    return [
        replace(marker, is_truncated=True)
        if abs(marker.time) < 1 / sfreq and is_cropped(marker)
        else marker
        for marker in markers
    ]


def find_gaps(timestamps: FloatArray, sfreq: float) -> dict[int, float]:
    """Return the index of each sample that follows lost ones, with the lost seconds.

    The timestamps may be those of arrival. A sample's delay then varies, but its
    minimum over the following `CATCH_UP_SECONDS` rises only where samples are missing.
    """
    delays = timestamps - np.arange(len(timestamps)) / sfreq
    latest = np.maximum.accumulate(timestamps)
    steps = 1 + np.flatnonzero(np.diff(delays) > MIN_GAP_SECONDS)
    firsts = np.searchsorted(steps, steps - JITTER_SECONDS * sfreq)
    gaps = {}
    for number, index in enumerate(steps.tolist()):
        stop = np.searchsorted(latest, latest[index] + CATCH_UP_SECONDS, side="right")
        delay = delays[index:stop].min()
        # One burst that was unusually prompt must not make the next ones look late.
        burst_delays = delays[steps[firsts[number] : number + 1] - 1]
        if delay > max(np.median(burst_delays), delays[index - 1]) + MIN_GAP_SECONDS:
            gaps[index] = float(delay - delays[index - 1])
    return gaps


def convert_marker_times(
    markers: Iterable[Cue], segments: Sequence[Segment], sfreq: float
) -> list[Cue]:
    """Convert marker times to the joined segments, and add a boundary at each join."""
    start_times = [segment.start_time for segment in segments]
    placed = [Cue(segment.start_index / sfreq, BOUNDARY) for segment in segments[1:]]
    for marker in markers:
        index = max(bisect.bisect(start_times, marker.time + 0.5 / sfreq) - 1, 0)
        segment = segments[index]
        offset = (marker.time - segment.start_time) * segment.sfreq
        is_in_pause = offset > segment.n_samples and segment is not segments[-1]
        sample = segment.start_index + (segment.n_samples if is_in_pause else offset)
        placed.append(replace(marker, time=sample / sfreq, is_truncated=is_in_pause))
    return sorted(placed)
