import numpy as np
import pytest
from scipy.io import savemat

from bttadg_sk._io.discovery import discover_recordings
from bttadg_sk._io.indexing import index_inputs


def create_files(root, names):
    for name in names.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("content")


@pytest.mark.parametrize(
    ("names", "subjects", "has_note"),
    [
        ("ben/day1/a.edf ben/day2/a.edf eve/eeg/a.edf", "ben ben eve", False),
        ("S1/a.edf S10/a.edf S2.npz", "S1 S2 S10", False),
        ("20240105_ben/a.edf 20240106_eve/a.edf", "20240105_ben 20240106_eve", False),
        ("a.edf b.edf", "anna anna", True),
        ("day1/a.edf Day02/eeg/a.edf ses-3/a.edf", "anna anna anna", True),
        ("2024-01-05/a.edf 2024-01-06/a.edf", "anna anna", True),
        ("pre/a.edf post/a.edf visit3/a.edf", "anna anna anna", True),
        ("a.edf converted/a.vhdr", "anna anna", True),
        ("ses-S001/eeg/a.xdf ses-S002/eeg/a.xdf b-ica.fif", "anna anna", True),
        ("day1.npz day2.npz", "anna anna", True),
        (
            "2024-01-05_Ben/a.edf 2024-01-05_Eve/a.edf 2024-02-01_ben/a.edf",
            "Ben Ben Eve",
            True,
        ),
        ("05.01.2024_P1/a.edf 06.01.2024_P1/a.edf 240107_P1/a.edf", "P1 P1 P1", True),
        ("P1_day1/a.edf P1_day2/a.edf P2_day1-epo.fif", "P1 P1 P2", True),
        ("day1/ben/a.edf day1/eve/a.edf day2/ben/a.edf", "ben ben eve", True),
    ],
)
def test_discover_recordings_guesses_subjects(tmp_path, names, subjects, has_note):
    create_files(tmp_path / "anna", names)
    discovery = discover_recordings(tmp_path / "anna")
    assert [row.subject for row in discovery.rows] == subjects.split()
    assert bool(discovery.notes) == has_note


def test_index_inputs_joins_sibling_directories(tmp_path):
    create_files(tmp_path, "anna/day1/a.edf anna/day2/a.edf anna/day3/a.edf")
    [dataset] = index_inputs([tmp_path / "anna/day1", tmp_path / "anna/day2"])
    assert dataset.subjects == ["anna"]
    assert [source.name for source in dataset.sources] == ["day1/a.edf", "day2/a.edf"]


def test_discover_recordings_names_skipped_files(tmp_path):
    create_files(
        tmp_path, "a/r.vhdr a/r.eeg a/r.vmrk a/notes.txt a/lost.fdt b/r.mat b/x.y"
    )
    (tmp_path / "b/BrainFlow-RAW_0.csv").write_text("1.000000\t" * 24)
    (tmp_path / "b/loop").symlink_to(tmp_path)
    np.savez(tmp_path / "model.npz", manifest=np.zeros(1))
    discovery = discover_recordings(tmp_path)
    assert [row.name for row in discovery.rows] == ["a/r.vhdr"]
    lines = discovery.skipped.format_lines()
    expected = {
        "a/lost.fdt": "header file",
        "b/BrainFlow-RAW_0.csv": "BrainFlow's CSV",
        "b/r.mat": "MATLAB",
        "b/x.y": "not a recording",
        "model.npz": "saved model",
    }
    assert [line.partition(":")[0] for line in lines] == list(expected)
    assert all(cause in line for cause, line in zip(expected.values(), lines))


def test_discover_recordings_knows_competition_names(tmp_path):
    create_files(tmp_path, "A01E.gdf A01T.gdf A02E.gdf B0104E.gdf")
    savemat(tmp_path / "A01E.mat", {"classlabel": [[1], [2]]})
    savemat(tmp_path / "A02E.mat", {"data": [[1], [2]]})
    rows = discover_recordings(tmp_path).rows
    assert [(row.subject, row.session, row.labels) for row in rows] == [
        ("A01", "session2", tmp_path / "A01E.mat"),
        ("A01", "session1", None),
        ("A02", "session2", None),
        ("B01", "session4", None),
    ]
