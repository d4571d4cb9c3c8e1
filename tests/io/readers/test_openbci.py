import numpy as np
import pytest
from numpy.testing import assert_allclose

from bttadg_sk._io.inventory import open_recordings
from tests.io.writers import make_noise, write_openbci


@pytest.fixture
def path(tmp_path):
    return write_openbci(tmp_path / "OpenBCI-RAW.txt", make_noise())


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (lambda text: text, "utf-16"),
        (lambda text: text.replace("\n", "\r\n"), "utf-8-sig"),
        (lambda text: text + "0.0, 1.5, -", "utf-8"),
        (lambda text: text.replace(", ", ",").replace(" Hz", " Hz,,,,"), "utf-8"),
        (lambda text: text.replace(", ", ";").replace(".", ","), "utf-8"),
        (lambda text: text.replace(".", ","), "utf-8"),
    ],
)
def test_read_openbci_accepts_dialects(path, change, encoding):
    path.write_bytes(change(path.read_text()).encode(encoding))
    [run] = open_recordings(path)
    assert run.channel_info.data_channels == [f"EXG Channel {n}" for n in range(3)]
    assert_allclose(run.raw.get_data("eeg"), make_noise().get_data(), atol=1e-10)
    assert [(cue.time, cue.name) for cue in run.cues] == list(zip([1, 6, 11, 16], "1212"))
    assert run.session.name == "2023-11-14"


def test_read_openbci_marks_lost_samples_but_not_bursts(path):
    arrival_times = (np.arange(2560) // 64 + 1) / 2 + 3 * (np.arange(2560) >= 1024)
    write_openbci(path, make_noise(), timestamps=arrival_times)
    with pytest.warns(UserWarning, match="lost samples"):
        [run] = open_recordings(path)
    assert [cue.time for cue in run.cues if cue.name == "BAD boundary"] == [8]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%Sample Rate", "%Speed", "lacks a line such as %Sample Rate"),
        ("EXG Channel", "Column", "no row of column names"),
        ("\n7.0, ", "\n7.0, x", "column EXG Channel 0 has 'x"),
    ],
)
def test_read_openbci_names_cause(path, old, new, message):
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        open_recordings(path)
