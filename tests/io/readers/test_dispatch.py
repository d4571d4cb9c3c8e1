import mne
import numpy as np
import pytest

from bttadg_sk._io.inventory import open_recordings
from tests.io.writers import make_noise, write_bci2000, write_edf, write_openbci


def truncate_file(path, fraction):
    content = path.read_bytes()
    path.write_bytes(content[: round(fraction * len(content))])
    return path


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a_raw.fif", b"", "the file is empty"),
        ("a_raw.fif", b"not a FIF file", "truncated, or is not a valid .fif"),
        ("a.edf", b"0" * 300, "header is truncated"),
        ("a.xdf", b"not an XDF file", "Invalid XDF"),
        ("a.mat", b"MATLAB 5.0", "MATLAB file has no standard layout"),
        ("a.csv", b"1.000000\t" * 24, "BrainFlow's CSV"),
        ("a.cnt", b"RIFF" + bytes(999), "antio"),
        ("a.cnt", b"Version 3.0" + bytes(9999), "16 or 32 bits|not a valid .cnt"),
        ("a.npz", b"PK\x03\x04", "truncated, or is not a valid .npz"),
        ("a.eeg", bytes(99), "no header file such as .vhdr"),
        (
            "a.dat",
            b"BCI2000V= 1.1 HeaderLen= 999 SourceCh= 1 StatevectorLen= 1\r\n",
            "truncated within its header",
        ),
        ("a.xyz", b"?", "Unsupported file type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_open_recordings_names_file_and_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}: .*({message})"):
        open_recordings(tmp_path / name)


@pytest.mark.parametrize("fraction", [0.001, 0.02, 0.5, 0.9])
def test_open_recordings_refuses_truncated_fif(tmp_path, fraction):
    make_noise().save(path := tmp_path / "a_raw.fif")
    with pytest.raises(ValueError, match=r"a_raw\.fif: it is truncated"):
        open_recordings(truncate_file(path, fraction))


def test_open_recordings_warns_of_truncated_brainvision(tmp_path):
    make_noise().export(tmp_path / "a.vhdr")
    truncate_file(tmp_path / "a.eeg", 0.5)
    with pytest.warns(UserWarning, match=r"a\.vhdr: it ends early"):
        [run] = open_recordings(sorted(tmp_path.iterdir()))
    assert run.duration == 10


@pytest.mark.parametrize(
    ("write_file", "name"), [(write_bci2000, "a.dat"), (write_openbci, "a.txt")]
)
def test_open_recordings_warns_of_partial_sample(tmp_path, write_file, name):
    path = write_file(tmp_path / name, make_noise())
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.warns(UserWarning, match="it ends early"):
        open_recordings(path)


def test_open_recordings_skips_files_without_eeg(tmp_path):
    raw = make_noise()
    motion = ["COUNTER_MEMS", "INTERPOLATED_ME", "Q0", "Q1", "ACCX", "MAGX", "GYROX"]
    paths = [
        write_edf(tmp_path / "run.edf", raw),
        write_edf(tmp_path / "run.md.edf", make_noise(ch_names=motion, seed=1)),
        tmp_path / "marks.edf",
    ]
    edfio = pytest.importorskip("edfio")
    edfio.Edf([], annotations=[edfio.EdfAnnotation(1, None, "T1")]).write(paths[2])
    with pytest.warns(UserWarning, match="skipped") as caught:
        [run] = open_recordings(paths)
    assert run.name == str(paths[0])
    assert "run.md.edf: skipped; it has no EEG channel" in str(caught[0].message)
    assert "marks.edf: skipped; it has only annotations" in str(caught[1].message)


def test_open_recordings_reads_eeglab_boundary_without_duration(tmp_path):
    raw = make_noise().set_annotations(
        mne.Annotations([2, 7], [np.nan, 9], ["T1", "boundary"])
    )
    raw.export(tmp_path / "a.set")
    [run] = open_recordings(tmp_path / "a.set")
    assert [(cue.name, cue.duration) for cue in run.cues] == [("T1", 0), ("boundary", 9)]
