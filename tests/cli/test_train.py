import re
import shutil

import numpy as np
import pytest

from bttadg_sk import load
from tests.helpers import EVENT_OPTIONS, run_command


def test_train_prints_expected_accuracy(paths, capsys):
    run_command(
        f"train --data LAB {EVENT_OPTIONS} --channels C3 Cz C4 --window 0.5 3 "
        "--band 7 30 --output OUT",
        **paths,
    )
    decoder = load(paths["OUT"])
    printed = capsys.readouterr().out
    assert (decoder.ch_names_, decoder.window_, decoder.band) == (
        ["C3", "Cz", "C4"],
        [0.5, 3],
        [7, 30],
    )
    expected = 100 * np.mean(list(decoder.held_out_accuracy_.values()))
    assert f"about {expected:.1f}% for a new person" in printed


def test_train_reports_all_unreadable_files_and_missing_classes(paths, raws, raw):
    for name in ("P1/cut.edf", "P3/cut.vhdr"):
        (paths["LAB"] / name).write_text("cut off")
    with pytest.raises(SystemExit, match=r"(?s)P1.cut.edf.*P3.cut.vhdr"):
        run_command(f"train --data LAB {EVENT_OPTIONS} --output OUT", **paths)
    (paths["LAB"] / "P4").mkdir()
    raws[3].save(paths["LAB"] / "P4" / "run1_raw.fif")
    raw.annotations.rename({"T2": "T1"})
    raw.save(paths["LAB"] / "P2" / "run1_raw.fif", overwrite=True)
    with pytest.raises(SystemExit, match=r"P2: no trials of \['right_hand'\]"):
        run_command(
            f"train --data LAB {EVENT_OPTIONS} --subjects 2 4 --output OUT", **paths
        )


def test_train_warns_of_dropped_files_channels_and_trials(paths, raw, capsys):
    raw.copy().set_annotations(None).save(paths["LAB"] / "P1" / "baseline_raw.fif")
    raw.drop_channels("C5").crop(0, 102).save(paths["LAB"] / "P2" / "short_raw.fif")
    (paths["LAB"] / "P3" / "run2.xyz").touch()
    run_command(f"train --data LAB {EVENT_OPTIONS} --output OUT", **paths)
    notes = capsys.readouterr().err
    for text in (
        "baseline_raw.fif: no cue",
        "lack the channels C5, so these are dropped from all. 8 remain",
        "short_raw.fif: trials that reach",
        "P3/run2.xyz",
    ):
        assert text in notes


def test_train_takes_days_of_one_person_for_sessions(paths, capsys):
    for number in (1, 2, 3):
        (paths["LAB"] / f"P{number}").rename(paths["LAB"] / f"day{number}")
    shutil.copy(paths["MODEL"], paths["LAB"] / "model.npz")
    paths["OUT"] = paths["LAB"] / "model.npz"
    run_command(f"train --data LAB {EVENT_OPTIONS} --sessions 1 3 --output OUT", **paths)
    printed, notes = capsys.readouterr()
    assert "1 subject: lab\n  2 sessions: day1, day3\n  9 channels: FC3" in printed
    assert re.search(r"60 trials: left_hand \(\d+\), right_hand", printed)
    assert "for this person" in printed
    assert "bttadg inspect" in notes


def test_train_takes_single_file_with_repeated_cues(paths, raw, capsys):
    cues = raw.annotations[raw.annotations.description != "T0"]
    raw.annotations.append(cues.onset + 0.5, 0, cues.description)
    raw.save(paths["RAW"], overwrite=True)
    run_command(f"train --data RAW {EVENT_OPTIONS} --output OUT", **paths)
    printed, notes = capsys.readouterr()
    assert "30 trials" in printed
    assert "0 to 4 s after the cue" in printed
    assert "only the first is kept" in notes
