import pytest
from numpy.testing import assert_allclose

from bttadg_sk._io.inventory import open_recordings
from tests.io.writers import make_noise, write_bci2000


@pytest.mark.parametrize("state", ["StimulusCode", "TargetCode"])
def test_read_bci2000_applies_names_gains_and_states(tmp_path, state):
    (tmp_path / "anna").mkdir()
    write_bci2000(tmp_path / "anna" / "S001R01.dat", make_noise(), state)
    [run] = open_recordings(tmp_path)
    assert run.channel_info.data_channels == ["C3", "Cz", "C4"]
    assert_allclose(run.raw.get_data("eeg"), make_noise().get_data(), atol=1e-8)
    assert [(cue.time, cue.name) for cue in run.cues] == list(zip([1, 6, 11, 16], "1212"))
