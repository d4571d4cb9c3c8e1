import io
import re

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from bttadg_sk import load
from tests.helpers import EVENT_OPTIONS, run_command
from tests.io.writers import add_channels, make_trigger, save_fif


def test_predict_writes_trials_and_adapted_model(paths, decoder, raw, monkeypatch):
    monkeypatch.chdir(paths["RAW"].parent)
    before = paths["MODEL"].read_bytes()
    run_command("predict MODEL =new_raw.fif --learn --save OUT --output CSV", **paths)
    table = pd.read_csv(paths["CSV"])
    assert list(table) == [
        "file",
        "onset",
        "label",
        "predicted",
        "p_left_hand",
        "p_right_hand",
    ]
    assert set(table["file"]) == {"'=new_raw.fif"}
    assert_allclose(
        table.iloc[:, 4:], decoder.decode(raw, learn=True).iloc[:, 4:], atol=1e-4
    )
    assert (
        load(paths["OUT"]).status()["bank_sizes"]
        == table["label"].value_counts().to_dict()
    )
    assert paths["MODEL"].read_bytes() == before


def test_predict_continuous_prints_metrics(paths, decoder, raw, capsys):
    run_command("predict MODEL RAW --continuous --output CSV", **paths)
    expected, metrics = decoder.replay(raw)
    table = pd.read_csv(paths["CSV"])
    assert list(table) == ["file", "time", "command"]
    assert_array_equal(table[["time", "command"]], expected[["time", "command"]])
    printed, notes = capsys.readouterr()
    assert f"{metrics.n_cued} trials: left_hand" in notes
    assert f"{metrics.right} right" in printed
    assert f"{metrics.false_rate:.2f} false commands a minute" in printed


def test_predict_rejects_pipeline_and_continuous_without_rest(paths, pipe):
    run_command(f"train --data LAB {EVENT_OPTIONS} --output OUT", **paths)
    with pytest.raises(SystemExit, match="has learned rest"):
        run_command("predict OUT RAW --continuous", **paths)
    pipe.save(paths["OUT"])
    with pytest.raises(SystemExit, match="bttadg train"):
        run_command("predict OUT RAW", **paths)


def test_predict_names_cue_that_never_occurs(paths, capsys):
    run_command("predict MODEL RAW --events T1=left_hand T3=right_hand", **paths)
    notes = capsys.readouterr().err
    assert re.search(r"cue 'T3'. They have: T0 \(30\), T1 \(\d+\), T2", notes)
    assert "All labels are left_hand" in notes
    assert "Accuracy" not in notes


def test_predict_points_out_accuracy_below_chance(paths, capsys):
    run_command("predict MODEL RAW", **paths)
    assert "below chance" not in capsys.readouterr().err
    run_command("predict MODEL RAW --events T2=left_hand T1=right_hand", **paths)
    assert re.search("far below chance.*electrodes.*--events", capsys.readouterr().err)


def test_predict_saves_cues_and_channel_options(paths, raw, tmp_path, capsys):
    channels = {"DIN": make_trigger(raw)}
    unnamed = add_channels(raw.set_annotations(None), channels, "misc")
    unnamed.rename_channels({name: f"Ch{n}" for n, name in enumerate(raw.ch_names)})
    paths["NEW"] = save_fif(unnamed, tmp_path / "new_raw.fif")
    options = "--events 1=left_hand 2=right_hand --stim-channel DIN"
    with pytest.raises(SystemExit, match=r"no markers.*--stim-channel"):
        run_command("predict MODEL NEW", **paths)
    with pytest.raises(SystemExit, match=r"lacks 9 of.*--ch-names"):
        run_command(f"predict MODEL NEW {options}", **paths)
    options += f" --ch-names {' '.join(raw.ch_names)}"
    run_command(f"predict MODEL NEW {options} --save OUT", **paths)
    run_command("predict OUT NEW --output CSV", **paths)
    assert len(pd.read_csv(paths["CSV"])) == 30
    assert "1 session: unnamed\n  9 channels: FC3" in capsys.readouterr().err


def test_predict_takes_labels_from_option_or_manifest(paths, decoder, raw, tmp_path):
    expected = decoder.decode(raw)
    codes = expected["label"].map({"left_hand": 1, "right_hand": 2})
    savemat(tmp_path / "E.mat", {"classlabel": codes.to_numpy()[:, None]})
    codes[:9].to_csv(tmp_path / "short.txt", index=False)
    raw.annotations.rename({"T1": "783", "T2": "783"})
    paths["E"] = save_fif(raw, tmp_path / "E_raw.fif")
    paths["LIST"] = tmp_path / "list.csv"
    paths["LIST"].write_text("file,subject,session,labels\nE_raw.fif,a,1,E.mat\n")
    paths |= {"MAT": tmp_path / "E.mat", "SHORT": tmp_path / "short.txt"}
    options = "--events 783 1=left_hand 2=right_hand --output CSV"
    for inputs in ("E --labels MAT", "LIST"):
        run_command(f"predict MODEL {inputs} {options}", **paths)
        assert_array_equal(pd.read_csv(paths["CSV"])["label"], expected["label"])
    with pytest.raises(SystemExit, match="has 9 codes, but it has 30 cues"):
        run_command(f"predict MODEL E --labels SHORT {options}", **paths)


def test_predict_takes_directory_of_one_subject(paths):
    with pytest.raises(SystemExit, match=r"subjects P1, P2, P3.*--subjects"):
        run_command("predict MODEL LAB", **paths)
    run_command("predict MODEL LAB --subjects 2 --output CSV", **paths)
    assert set(pd.read_csv(paths["CSV"])["file"]) == {"P2/run1_raw.fif"}


@pytest.mark.parametrize(("directory", "n_seen"), [("day1", 60), ("day2", 30)])
def test_predict_continues_saved_session_only_in_same_directory(
    paths, raws, tmp_path, directory, n_seen
):
    for key, name, raw in (("A", "day1", raws[5]), ("B", directory, raws[6])):
        paths[key] = save_fif(
            raw.copy().set_meas_date(0), tmp_path / name / f"{key}_raw.fif"
        )
    run_command("predict MODEL A --save OUT", **paths)
    run_command("predict OUT B --save OUT", **paths)
    assert load(paths["OUT"]).status()["trials_seen"] == n_seen


def test_predict_prints_single_line_ends_on_windows(paths, monkeypatch):
    monkeypatch.setattr("os.linesep", "\r\n")
    output = io.TextIOWrapper(io.BytesIO(), newline="\r\n", write_through=True)
    monkeypatch.setattr("sys.stdout", output)
    run_command("predict MODEL RAW", **paths)
    content = output.buffer.getvalue()
    assert content.count(b"\r\n") == content.count(b"\r") == 31
