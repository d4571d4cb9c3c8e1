import numpy as np
import pytest

from bttadg_sk._io.breaks import find_bad_segments, find_gaps, flag_cropped_markers
from bttadg_sk._io.runs import Cue


def test_find_bad_segments_knows_each_program():
    names = [
        "boundary",
        "New Segment/",
        "-99",
        "EDGE boundary",
        "Bad Interval/",
        "bad",
        "T1",
    ]
    markers = [Cue(10 * index, name, 2) for index, name in enumerate(names)]
    segments = find_bad_segments(markers, cue_names={"bad"})
    assert segments == ((0, 0), (10, 10), (20, 20), (30, 32), (40, 42))


@pytest.mark.parametrize("burst_seconds", [0, 0.125, 0.5])
@pytest.mark.parametrize("drift", [0.99, 1.01])
def test_find_gaps_separates_losses_from_bursts(burst_seconds, drift):
    times = drift * np.arange(10_000) / 250
    times[5000:] += 0.7
    if burst_seconds:
        size = round(250 * burst_seconds)
        edges = [*range(size, 5000, size), *range(5000, 10_000, size)]
        times = np.concatenate([np.full(len(b), b[-1]) for b in np.split(times, edges)])
    # The sender stalls for 0.4 s, and then catches up.
    times[1000:1100] = times[1100]
    assert find_gaps(times, 250) == {5000: pytest.approx(0.7, abs=0.02)}


@pytest.mark.parametrize(
    ("duration", "expected"), [(1.5, True), (4.1, False), (0, False)]
)
def test_flag_cropped_markers_compares_durations(duration, expected):
    markers = [Cue(0, "T1", duration), Cue(10, "T1", 4.2), Cue(19, "T1", 1)]
    flags = [marker.is_truncated for marker in flag_cropped_markers(markers, 128, 20)]
    assert flags == [expected, False, False]
