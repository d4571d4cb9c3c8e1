import numpy as np
import pytest
from numpy.testing import assert_allclose

from bttadg_sk._io.inventory import open_recordings
from tests.io.writers import (
    make_noise,
    make_trigger,
    make_xdf_stream,
    make_xdf_streams,
    write_xdf,
)

ONSETS = [1, 6, 11, 16]


@pytest.fixture
def streams():
    return make_xdf_streams(make_noise())


def test_read_xdf_selects_eeg_and_marker_streams(tmp_path, streams):
    times = 1000 + np.arange(2000) / 100
    others = [
        make_xdf_stream(
            "motion", "EEG", 100, np.ones((2000, 2)), times, ["AccX", "AccY"]
        ),
        make_xdf_stream("audio", "Audio", 100, np.ones((2000, 1)), times),
        make_xdf_stream("mouse", "Position", 0, np.ones((9, 2)), times[:9]),
        make_xdf_stream("keys", "Markers", 0, np.empty((0, 1), str), []),
        make_xdf_stream("bttadg-commands", "Markers", 0, np.array([["T1"]]), [1003]),
    ]
    [run] = open_recordings(write_xdf(tmp_path / "a.xdf", others + streams))
    assert run.channel_info.data_channels == ["C3", "Cz", "C4"]
    assert [cue.name for cue in run.cues] == ["T1", "T2"] * 2
    assert_allclose([cue.time for cue in run.cues], ONSETS, atol=1e-3)
    with pytest.raises(ValueError, match="several EEG streams, amplifier, second"):
        open_recordings(
            write_xdf(tmp_path / "b.xdf", [*streams, streams[0] | {"name": "second"}])
        )


@pytest.mark.parametrize("kind", ["irregular", "held", "second column"])
def test_read_xdf_reads_numeric_markers(tmp_path, streams, kind):
    codes = np.array([[1], [2], [1], [2]])
    if kind == "held":
        held = make_trigger(make_noise(), width=256)[::8, None]
        changes = {"samples": held, "sfreq": 16, "timestamps": 50 + np.arange(320) / 16}
    else:
        changes = {"samples": codes if kind == "irregular" else codes * [0, 1, 0]}
    [run] = open_recordings(
        write_xdf(tmp_path / "a.xdf", [streams[0], streams[1] | changes])
    )
    assert [cue.name for cue in run.cues] == ["1", "2"] * 2
    assert_allclose([cue.time for cue in run.cues], ONSETS, atol=1e-3)


def test_read_xdf_times_markers_despite_bursts_and_drift(tmp_path, streams):
    arrival_times = 1000 + 1.002 * (np.arange(2560) // 64 * 64 + 63) / 128
    streams[0]["timestamps"] = arrival_times
    streams[1]["timestamps"] = 50 + 1.002 * np.array(ONSETS)
    [run] = open_recordings(write_xdf(tmp_path / "a.xdf", streams))
    assert_allclose([cue.time for cue in run.cues], ONSETS, atol=0.01)


def test_read_xdf_marks_lost_samples(tmp_path, streams):
    for key in ("samples", "timestamps"):
        streams[0][key] = np.delete(streams[0][key], np.s_[704:832], axis=0)
    with pytest.warns(UserWarning, match="lost samples"):
        [run] = open_recordings(write_xdf(tmp_path / "a.xdf", streams))
    assert [(round(cue.time, 2), cue.name, cue.is_truncated) for cue in run.cues] == [
        *[(1, "T1", False), (5.5, "BAD boundary", False), (5.5, "T2", True)],
        *[(10, "T1", False), (15, "T2", False)],
    ]


def test_read_xdf_reports_truncation_and_unrelated_clock(tmp_path, streams):
    streams[1]["clock_offset"] = 1.7e9
    path = write_xdf(tmp_path / "a.xdf", streams)
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.warns(UserWarning, match="truncated|clocks") as caught:
        open_recordings(path)
    assert len(caught) == 2


def test_read_xdf_accepts_default_names_of_labrecorder(tmp_path, streams):
    directory = tmp_path / "sub-P001/ses-S001/eeg"
    directory.mkdir(parents=True)
    write_xdf(directory / "sub-P001_ses-S001_task-Default_run-001_eeg.xdf", streams)
    [run] = open_recordings(tmp_path)
    assert (run.session.name, len(run.cues)) == ("ses-S001", 4)
