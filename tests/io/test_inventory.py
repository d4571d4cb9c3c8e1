import mne
import pytest

from bttadg_sk._io.channels import ChannelOptions
from bttadg_sk._io.indexing import index_inputs
from bttadg_sk._io.inventory import build_inventory, open_recordings, select_sessions
from tests.io.writers import make_noise, save_fif, write_edf


def open_inventory(inputs):
    return build_inventory(index_inputs(inputs), ChannelOptions())


def list_names(entries):
    return [entry.header.name for entry in entries]


@pytest.mark.parametrize("naming", ["neuromag", "bids"])
def test_build_inventory_reads_split_fif_once(tmp_path, naming):
    raw = make_noise(1500)
    raw.save(tmp_path / "run_eeg.fif", split_size="2MB", split_naming=naming)
    parts = sorted(tmp_path.iterdir())
    assert len(parts) > 1
    for inputs in (tmp_path, parts):
        inventory = open_inventory(inputs)
        assert [len(entry.header.cues) for entry in inventory.entries] == [300]
        assert not inventory.problems


def test_build_inventory_keeps_runs_named_like_split_parts(tmp_path):
    for seed, name in enumerate(["run_raw.fif", "run_raw-1.fif", "run_raw-2.fif"]):
        make_noise(seed=seed).save(tmp_path / name)
    assert len(open_inventory(tmp_path).entries) == 3


def test_build_inventory_counts_copies_once(tmp_path):
    raw = make_noise(40)
    save_fif(raw, tmp_path / "anna/run1_raw.fif")
    save_fif(make_noise(40, seed=1), tmp_path / "anna/run2_raw.fif")
    save_fif(raw.copy().crop(0, 20), tmp_path / "ben/a_raw.fif")
    (tmp_path / "anna/converted").mkdir()
    write_edf(tmp_path / "anna/converted/run1.edf", raw)
    mne.Epochs(raw, tmin=-0.5, tmax=3).save(tmp_path / "anna/a-epo.fif")
    inventory = open_inventory(tmp_path)
    assert list_names(inventory.entries) == ["anna/run1_raw.fif", "anna/run2_raw.fif"]
    [line] = inventory.problems.format_lines()
    assert line.count("(of anna/run1_raw.fif)") == 3
    assert inventory.notes == ["No recording is left of the subjects ben."]
    with pytest.warns(UserWarning, match="it is a copy"):
        assert len(open_recordings([tmp_path / "ben/a_raw.fif"] * 2)) == 1


def test_build_inventory_reports_each_problem_once(tmp_path):
    for number in range(20):
        (tmp_path / f"P{number}").mkdir()
        (tmp_path / f"P{number}/raw.fif").touch()
    save_fif(make_noise(), tmp_path / "stray_raw.fif")
    with pytest.raises(
        ValueError, match=r"stray_raw.fif: it belongs to no subject"
    ) as caught:
        open_inventory(tmp_path).report_problems()
    assert str(caught.value).count("the file is empty") == 1
    assert all(f"P{number}/raw.fif" in str(caught.value) for number in range(20))


def test_select_sessions_matches_any_spelling(tmp_path):
    for seed, name in enumerate(["ben/eeg/Day01", "ben/eeg/day2", "eve/lab/day1"]):
        save_fif(make_noise(seed=seed), tmp_path / name / "raw.fif")
    entries = open_inventory(tmp_path).entries
    for query in (1, "day1", "DAY_01"):
        assert select_sessions(entries, [query]) == [entries[0], entries[2]]
    with pytest.raises(ValueError, match="eve: no session 2"):
        select_sessions(entries, [2])
