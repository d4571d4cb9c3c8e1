"""No command destroys a file, and each checks its outputs before any work."""

import errno
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bttadg_sk import load
from bttadg_sk._cli import main, outputs
from bttadg_sk._io.tables import write_csv

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses links and FIFOs")

DATA_OPTIONS = "--data lab --events T1=left_hand T2=right_hand"
COMMANDS = [
    "inspect lab --output",
    f"train {DATA_OPTIONS} --output",
    f"evaluate {DATA_OPTIONS} --output",
    f"evaluate {DATA_OPTIONS} --report",
    "predict model.npz lab/P1/run.vhdr --output",
    "predict model.npz lab/P1/run.vhdr --save",
    "live model.npz --stream unused --save",
]


@pytest.fixture(autouse=True)
def working_directory(fitted_decoder, raw, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lab/P1").mkdir(parents=True)
    raw.crop(0, 40).export("lab/P1/run.vhdr", verbose="error")
    fitted_decoder.save("model.npz")


@pytest.fixture
def no_computation(monkeypatch):
    def raise_failure(*args, **kwargs):
        pytest.fail("The command started before it checked its outputs.")

    monkeypatch.setattr("bttadg_sk._cli.options.make_decoder", raise_failure)
    monkeypatch.setattr("bttadg_sk._cli.options.load_decoder", raise_failure)


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.usefixtures("no_computation")
@pytest.mark.parametrize("command", COMMANDS)
def test_check_output_rejects_other_files(command):
    np.savez("trials.npz", X=np.ones((2, 3, 4)), y=[0, 1], sfreq=128)
    Path("labels.csv").write_text("label\n1\n2\n")
    Path("manifest.csv").write_text("file,subject,session\nrun.edf,anna,1\n")
    Path("page.html").write_text("<!doctype html><title>Notes</title>")
    Path("hard_link.csv").hardlink_to("lab/P1/run.eeg")
    Path("symlink.npz").symlink_to("lab/P1/run.vmrk")
    Path("dangling.csv").symlink_to("new.edf")
    Path("read_only.csv").touch(0o444)
    os.mkfifo("fifo")
    messages = {
        "trials.npz": "is not a saved model|suffix of a recording",
        "labels.csv": "exists and is not",
        "manifest.csv": "exists and is not",
        "page.html": "exists and is not",
        "hard_link.csv": "exists and is not",
        "symlink.npz": "suffix of a recording",
        "dangling.csv": "suffix of a recording",
        "lab/P1/run.vhdr": "also uses it|suffix of a recording",
        "lab/P1/run.eeg": "suffix of a recording",
        "lab/P1/run_raw-1.fif": "suffix of a recording",
        "NEW.EDF": "suffix of a recording",
        "read_only.csv": "read-only",
        "fifo": "not a regular file",
        "lab": "is a directory",
        "missing/output": "does not exist",
    }
    expected = read_files()
    for path, message in messages.items():
        with pytest.raises(SystemExit, match=f"{path}: .*({message})"):
            main([*command.split(), path])
    assert read_files() == expected
    assert Path("fifo").is_fifo()


@pytest.mark.usefixtures("no_computation")
@pytest.mark.parametrize(
    "command",
    [
        "predict model.npz lab/P1/run.vhdr --output new --save new",
        "predict model.npz lab/P1/run.vhdr --output hard_link",
        "predict model.npz model.npz --save hard_link",
        f"evaluate {DATA_OPTIONS} --output new --report lab/../new",
        f"evaluate {DATA_OPTIONS} --output lab/P1/events.tsv",
        f"train {DATA_OPTIONS} --like model.npz --output hard_link",
        f"train {DATA_OPTIONS} --output lab/P2.npz",
        "inspect manifest.csv --output manifest.csv",
        "predict model.npz manifest.csv --output manifest.csv",
        "predict model.npz lab/P1/run.vhdr --labels manifest.csv --output manifest.csv",
    ],
)
def test_check_output_rejects_paths_in_use(command):
    Path("hard_link").hardlink_to("model.npz")
    np.savez("lab/P2.npz", X=np.ones((2, 3, 4)), y=[0, 1], sfreq=128)
    Path("manifest.csv").write_text("file,subject,session\nlab/P1/run.vhdr,anna,1\n")
    Path("lab/P1/events.tsv").touch()
    with pytest.raises(SystemExit, match="also uses it"):
        main(command.split())


def test_predict_replaces_its_table_and_updates_its_model():
    command = "predict model.npz lab/P1/run.vhdr --output trials.csv"
    Path("trials.csv").touch()
    main([*command.split(), "--continuous"])
    main(command.split())
    main([*command.split(), "--save", "model.npz"])
    assert load("model.npz").status()["trials_seen"] == 5
    assert len(pd.read_csv("trials.csv")) == 5
    with pytest.raises(SystemExit, match="not a table that evaluate wrote"):
        main(["evaluate", "--output", "trials.csv"])


def test_check_output_accepts_quoted_class_names():
    columns = ["file", "onset", "label", "predicted", 'p_"a", b', "p_é"]
    write_csv(pd.DataFrame(columns=columns), Path("trials.csv"))
    assert outputs.PREDICTIONS.has_content(Path("trials.csv"))
    assert not outputs.MODEL.has_content(Path("trials.csv"))


def test_write_csv_keeps_previous_table_on_full_disk(monkeypatch):
    def write_partially(table, file, **kwargs):
        file.write(b"file,on")
        raise OSError(errno.ENOSPC, "No space left on device")

    command = ["predict", "model.npz", "lab/P1/run.vhdr", "--output", "trials.csv"]
    main(command)
    expected = read_files()
    monkeypatch.setattr(pd.DataFrame, "to_csv", write_partially)
    with pytest.raises(SystemExit, match="No space left"):
        main(command)
    assert read_files() == expected


def test_save_rejects_fifo():
    os.mkfifo("fifo")
    with pytest.raises(OSError, match="not a regular file"):
        load("model.npz").save("fifo")
    assert Path("fifo").is_fifo()
