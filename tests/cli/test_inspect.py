import subprocess
import sys

import pandas as pd
import pytest

from bttadg_sk._io.manifest import read_manifest
from tests.helpers import EVENT_OPTIONS, run_command
from tests.io.writers import make_noise, save_fif


@pytest.fixture(autouse=True)
def small_lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["anna/day1", "anna/day2", "=Zoë, A", "'-ben"]
    for seed, name in enumerate(names):
        save_fif(make_noise(seed=seed), tmp_path / "lab" / name / "raw.fif")


def test_inspect_lists_files_and_each_problem_once(tmp_path, capsys):
    for seed, name in enumerate(["eve/a_raw.fif", "eve/b_raw.fif"], 9):
        save_fif(make_noise(ch_names=["C3", "C4"], seed=seed), tmp_path / "lab" / name)
    (tmp_path / "lab/eve/cut.edf").write_text("cut off")
    run_command("inspect lab --events T1=left_hand T3=right_hand")
    printed = capsys.readouterr().out
    rows = {
        line.split()[0]: " ".join(line.split()[1:])
        for line in printed.split("\n")
        if line
    }
    assert rows["anna/day2/raw.fif"] == "anna day2 128 20 3 T1 (2), T2 (2)"
    assert rows["eve/cut.edf"] == "eve - - - - - [1]"
    assert rows["[1]"].startswith("eve/cut.edf: its header is truncated")
    assert rows["[2]"] == "eve/a_raw.fif, eve/b_raw.fif: it lacks the channels Cz."
    assert "No recording has the cue 'T3'. They have: T1 (12), T2 (12)." in printed
    assert "Trials: left_hand (12)" in printed


def test_inspect_writes_manifest_that_round_trips(tmp_path):
    for _ in range(2):
        run_command("inspect lab --output lab/manifest.csv")
    table = pd.read_csv("lab/manifest.csv")
    assert not table.map(lambda cell: str(cell).startswith(("=", "-"))).any(axis=None)
    rows = read_manifest(tmp_path / "lab/manifest.csv")
    assert [(row.path.parent.name, row.subject, row.session) for row in rows] == [
        ("'-ben", "'-ben", ""),
        ("=Zoë, A", "=Zoë, A", ""),
        ("day1", "anna", "day1"),
        ("day2", "anna", "day2"),
    ]
    run_command("inspect lab/manifest.csv --output lab/second.csv")
    assert pd.read_csv("lab/second.csv").equals(table)


def test_inspect_does_not_import_torch():
    command = f"-X importtime -m bttadg_sk inspect lab {EVENT_OPTIONS}".split()
    result = subprocess.run([sys.executable, *command], capture_output=True, check=True)
    assert b"No problems." in result.stdout
    assert b" torch\n" not in result.stderr


@pytest.mark.parametrize(
    ("path", "message"),
    [("nowhere", "no such file"), ("empty", "contains no recordings")],
)
def test_inspect_refuses_path_without_recordings(tmp_path, path, message):
    (tmp_path / "empty").mkdir()
    with pytest.raises(SystemExit, match=message):
        run_command(f"inspect {path}")
