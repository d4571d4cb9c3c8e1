"""The timestamp habits of real senders, on a simulated clock."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bttadg_sk._io.runs import Cue
from bttadg_sk.decoder.receiver import BAD_GAP, BAD_RATE, Chunk, Receiver

SFREQ = 200
# This computer's clock at the first sample.
START = 5000.0
UNIX_OFFSET = 1.8e9
ONSETS = 4 + 7.3 * np.arange(15)
INDICES = np.arange(115 * SFREQ)
TIMES = INDICES / SFREQ


@dataclass
class Timeline:
    samples: np.ndarray
    marker_times: list[float]
    blocks: list
    messages: list[str]
    receiver: Receiver

    @property
    def gaps(self):
        return [(b.start, b.stop) for b in self.blocks if b.bad_annotation == BAD_GAP]


def compute_arrivals(interval, times=TIMES):
    """Send the samples together, each time that ``interval`` seconds' worth are ready."""
    size = round(interval * SFREQ)
    return times[np.minimum(INDICES // size * size + size - 1, len(times) - 1)]


def receive_stream(
    stamps, arrivals, marker_stamps=ONSETS, marker_arrivals=ONSETS, kept=()
):
    """Send samples whose values are their indices, and pull at most 50 at a time."""
    messages = []
    receiver = Receiver(SFREQ, messages.append)
    markers = list(zip(marker_arrivals, marker_stamps))
    indices = INDICES[kept]
    blocks = []
    for burst in np.split(indices, 1 + np.flatnonzero(np.diff(arrivals[indices]))):
        arrival = arrivals[burst[0]]
        while markers and markers[0][0] <= arrival:
            marker_arrival, stamp = markers.pop(0)
            receiver.add_markers([Cue(START + stamp, "T1")], START + marker_arrival)
        for part in np.split(burst, range(50, len(burst), 50)):
            chunk = Chunk(part[None] * 1.0, START + stamps[part], START + arrival)
            blocks += receiver.push(chunk)
    blocks += receiver.flush_samples()
    samples = np.hstack([block.samples for block in blocks])[0]
    times = [marker.time for block in blocks for marker in block.markers]
    return Timeline(samples, times, blocks, messages, receiver)


@pytest.mark.parametrize("interval", [0.04, 0.125, 0.25, 0.5, 1.5])
@pytest.mark.parametrize("rate_error", [0, -0.02, 0.02])
def test_receiver_keeps_bursts_stamped_on_arrival(interval, rate_error):
    scale = 1 + rate_error
    arrivals = compute_arrivals(interval, scale * TIMES)
    timeline = receive_stream(arrivals, arrivals, scale * ONSETS, scale * ONSETS)
    assert timeline.messages == []
    assert_array_equal(timeline.samples, INDICES)
    assert_allclose(timeline.marker_times, ONSETS, atol=0.01 + 0.03 * interval)


def test_receiver_keeps_bursts_of_busy_sender():
    arrivals = compute_arrivals(0.5)
    # Most bursts are sent late, and an occasional one is on time.
    arrivals += np.where(INDICES // (SFREQ // 2) % 9 == 8, 0, 0.15)
    timeline = receive_stream(arrivals, arrivals)
    assert timeline.messages == []
    assert_array_equal(timeline.samples, INDICES)


@pytest.mark.parametrize("stall", [0.15, 0.8, 3])
@pytest.mark.parametrize("is_chunk_stamped", [False, True])
def test_receiver_keeps_samples_of_stalled_sender(stall, is_chunk_stamped):
    due_times = compute_arrivals(0.04)
    phases = (due_times + 5) % 10
    arrivals = np.where(phases < stall, (due_times - phases + stall).round(6), due_times)
    # liblsl stamps a chunk's last sample, and counts back from it.
    stamps = arrivals + is_chunk_stamped * (TIMES - due_times)
    timeline = receive_stream(stamps, arrivals)
    assert timeline.messages == []
    assert_array_equal(timeline.samples, INDICES)
    assert_allclose(timeline.marker_times, ONSETS, atol=0.015)


@pytest.mark.parametrize("interval", [0.04, 0.5])
@pytest.mark.parametrize("lost_seconds", [0.2, 2, 20])
@pytest.mark.parametrize("is_stamped_on_arrival", [False, True])
def test_receiver_fills_lost_samples(interval, lost_seconds, is_stamped_on_arrival):
    arrivals = compute_arrivals(interval)
    kept = (TIMES < 30) | (30 + lost_seconds <= TIMES)
    stamps = arrivals if is_stamped_on_arrival else TIMES
    timeline = receive_stream(stamps, arrivals, kept=kept)
    assert_allclose(timeline.gaps, [(30, 30 + lost_seconds)], atol=0.005)
    assert_array_equal(timeline.samples, np.where(kept, INDICES, np.nan))
    assert_allclose(timeline.marker_times, ONSETS, atol=0.015)
    assert [f"gap of {lost_seconds:.2f} s" in text for text in timeline.messages] == [
        True
    ]


def test_receiver_shortens_long_gap_and_keeps_its_cues_inside():
    kept = (TIMES < 10) | (TIMES >= 90)
    timeline = receive_stream(TIMES, compute_arrivals(0.04), kept=kept)
    assert timeline.gaps == [(10, 40)]
    expected = np.where(ONSETS < 10, ONSETS, np.maximum(ONSETS - 50, 10))
    assert_allclose(timeline.marker_times, expected, atol=1e-3)


STEP = -5.0 * (TIMES > 30)
MARKER_STEP = -5.0 * (ONSETS > 30)
# The errors of the EEG's clock and of the markers', and a part of each message.
CLOCK_FAULTS = {
    "EEG from zero": (-START, 0, ["differ by 5000"]),
    "EEG in Unix time": (UNIX_OFFSET, 0, ["clocks"]),
    "markers from zero": (0, -START, ["differ by 5000"]),
    "markers in Unix time": (0, UNIX_OFFSET, ["clocks"]),
    "both in Unix time": (UNIX_OFFSET, UNIX_OFFSET, []),
    "each from its own zero": (-START, -START - 3, ["differ by 3.0 s"]),
    "markers ahead": (0, 3, ["differ by 3.0 s"]),
    "EEG steps back": (STEP, 0, ["jumped back by 5.0 s", "differ by 5.0 s"]),
    "both step back": (STEP, MARKER_STEP, ["jumped back by 5.0 s"]),
    "EEG drifts away": (-START - 0.03 * TIMES, 0, ["clocks"]),
}


@pytest.mark.parametrize("fault", CLOCK_FAULTS)
def test_receiver_times_markers_despite_clock_fault(fault):
    eeg_error, marker_error, expected_messages = CLOCK_FAULTS[fault]
    timeline = receive_stream(
        TIMES + eeg_error, compute_arrivals(0.04), ONSETS + marker_error
    )
    assert_array_equal(timeline.samples, INDICES)
    tolerance = 0.15 if "drifts" in fault else 0.005
    assert_allclose(timeline.marker_times, ONSETS, atol=tolerance)
    assert len(timeline.messages) == len(expected_messages)
    assert all(map(str.__contains__, timeline.messages, expected_messages))
    # The results are neither taken for late nor published on a foreign clock.
    receiver = timeline.receiver
    assert abs(receiver.compute_age(115, START + 115)) < 0.2
    assert receiver.convert_to_timestamp(115) == pytest.approx(START + 115, abs=0.2)


def test_receiver_follows_step_of_marker_clock_from_second_marker():
    timeline = receive_stream(TIMES, compute_arrivals(0.04), ONSETS + MARKER_STEP)
    errors = np.array(timeline.marker_times) - ONSETS
    assert np.flatnonzero(np.abs(errors) > 0.005).tolist() == [4]
    assert ["clocks" in message for message in timeline.messages] == [True, True]


def test_receiver_corrects_delayed_marker_of_other_clock():
    arrivals = ONSETS + 1.5 * (np.arange(15) == 7)
    timeline = receive_stream(
        TIMES, compute_arrivals(0.04), ONSETS + UNIX_OFFSET, arrivals
    )
    assert_allclose(timeline.marker_times, ONSETS, atol=0.005)


@pytest.mark.parametrize("arrivals", [ONSETS + 4, 0 * ONSETS], ids=["after", "before"])
def test_receiver_keeps_timestamps_of_markers_sent_at_other_time(arrivals):
    timeline = receive_stream(TIMES, compute_arrivals(0.04), ONSETS, arrivals)
    assert_allclose(timeline.marker_times, ONSETS, atol=1e-3)


@pytest.mark.parametrize(("scale", "sfreq"), [(2, 100), (0.5, 400), (1.1, 182)])
def test_receiver_marks_samples_at_wrong_rate_until_it_recovers(scale, sfreq):
    times = TIMES + (scale - 1) * np.minimum(TIMES, 40)
    timeline = receive_stream(times, compute_arrivals(0.02, times), [], [])
    bad_times = [b.start for b in timeline.blocks if b.bad_annotation == BAD_RATE]
    # The rate is measured twice a second, over the last 6 s.
    assert bad_times[0] < 4 < 40 < bad_times[-1] < 40 + 6.5
    assert [f"arrive at {sfreq} Hz" in text for text in timeline.messages] == [True]
    assert_array_equal(timeline.samples, INDICES)


def test_receiver_reports_series_of_gaps_once():
    arrivals = compute_arrivals(0.5, 2 * TIMES)
    timeline = receive_stream(arrivals, arrivals, [], [])
    assert len(timeline.messages) == 3
    assert "nominal rate of 200 Hz is too high" in timeline.messages[-1]


def test_receiver_times_restart_by_arrival():
    receiver = Receiver(SFREQ, print)
    samples = np.ones((1, SFREQ))
    receiver.push(Chunk(samples, TIMES[:SFREQ], START + 1))
    receiver.add_local_marker(Cue(START + 2, "in the gap"))
    # The restarted sender stamps from zero again.
    gap, block = receiver.push(Chunk(samples, TIMES[:SFREQ], START + 9, True))
    assert (gap.start, gap.stop, gap.bad_annotation, block.stop) == (1, 8, BAD_GAP, 9)
    assert [marker.time for marker in block.markers] == [pytest.approx(2, abs=0.01)]
