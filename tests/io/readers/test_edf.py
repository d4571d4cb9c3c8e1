import numpy as np
import pytest

from bttadg_sk._io.channels import ChannelOptions
from bttadg_sk._io.inventory import open_recordings
from tests.io.writers import make_noise, make_trigger, write_edf


def test_read_edf_joins_parts_of_paused_recording(tmp_path):
    path = write_edf(tmp_path / "a.edf", make_noise(), pauses=[(6, 5), (13, 100.25)])
    with pytest.warns(UserWarning, match="it has pauses"):
        [run] = open_recordings(path)
    assert [(cue.time, cue.name) for cue in run.cues] == [
        *[(1, "T1"), (6, "BAD boundary"), (6, "T2")],
        *[(11, "T1"), (13, "BAD boundary"), (16, "T2")],
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "latin1"])
def test_read_edf_decodes_annotations(tmp_path, encoding):
    raw = make_noise()
    raw.annotations.rename({"T1": "Füße", "T2": "à gauche"})
    [run] = open_recordings(write_edf(tmp_path / "a.edf", raw, encoding=encoding))
    assert [cue.name for cue in run.cues] == ["Füße", "à gauche"] * 2


@pytest.mark.parametrize("name", ["Status", "Marker", "DIN"])
@pytest.mark.parametrize(("unit", "step"), [("uV", 1), ("mV", 1), ("", 1), ("uV", 4)])
def test_read_edf_reads_codes_in_any_unit_and_rate(tmp_path, name, unit, step):
    raw = make_noise()
    extra = {name: make_trigger(raw, width=8)[::step]}
    path = write_edf(
        tmp_path / "a.edf", raw.set_annotations(None), extra, extra_unit=unit
    )
    [run] = open_recordings(
        path, ChannelOptions(stim_channel="DIN" if name == "DIN" else None)
    )
    assert [cue.name for cue in run.cues] == ["1", "2"] * 2
    np.testing.assert_allclose([cue.time for cue in run.cues], [1, 6, 11, 16], atol=0.01)


def test_read_edf_reports_truncation(tmp_path):
    path = write_edf(tmp_path / "a.edf", make_noise())
    path.write_bytes(path.read_bytes()[:-8000])
    with pytest.warns(UserWarning, match="truncated: it has 9 s of the 20 s"):
        assert len(open_recordings(path)[0].cues) == 2
