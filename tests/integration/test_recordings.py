"""Real recordings, with the faults and in the formats that labs have."""

import warnings

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bttadg_sk._io.inventory import open_recordings
from tests.helpers import EVENT_OPTIONS, run_command
from tests.io import writers

CODE_OPTIONS = "--events 1=left_hand 2=right_hand"


@pytest.fixture(scope="module")
def joined(shared):
    paths = sorted((shared / "physionet_raw/S007").glob("*.edf"))
    raw = mne.concatenate_raws([mne.io.read_raw(path, preload=True) for path in paths])
    raw.annotations.delete(np.strings.endswith(raw.annotations.description, "boundary"))
    return raw


@pytest.fixture(scope="module")
def predict_file(shared, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    paths = {"DATA": shared / "physionet_raw", "MODEL": directory / "model.npz"}
    run_command(
        f"train --data DATA {EVENT_OPTIONS} --subjects 2 4 29 --output MODEL", **paths
    )

    def predict_file(path, options=""):
        csv = directory / "trials.csv"
        run_command(
            f"predict MODEL FILE {options} --output CSV", FILE=path, CSV=csv, **paths
        )
        return pd.read_csv(csv)

    return predict_file


def test_predict_gives_same_answers_for_lab_formats(predict_file, joined, tmp_path):
    expected = predict_file(writers.save_fif(joined, tmp_path / "clean_raw.fif"))
    assert (expected["label"] == expected["predicted"]).mean() > 0.85
    names = f"--ch-names {' '.join(joined.ch_names)}"
    emotiv = {
        "COUNTER": np.arange(joined.n_times) % 128,
        "MarkerValueInt": writers.make_trigger(joined, width=1),
    }
    unmarked = joined.copy().set_annotations(None)
    files = {
        writers.write_edf(tmp_path / "paused.edf", joined, pauses=[(125, 5)]): "",
        writers.write_edf(tmp_path / "emotiv.edf", unmarked, emotiv): CODE_OPTIONS,
        writers.write_xdf(
            tmp_path / "a.xdf", writers.make_xdf_streams(joined, False)
        ): names,
        writers.write_openbci(tmp_path / "a.txt", joined): f"{CODE_OPTIONS} {names}",
        writers.write_bci2000(tmp_path / "a.dat", joined): CODE_OPTIONS,
    }
    for path, options in files.items():
        table = predict_file(path, options)
        assert_array_equal(table["label"], expected["label"])
        assert_allclose(table["p_left_hand"], expected["p_left_hand"], atol=2e-3)


def test_inspect_finds_no_problem_in_distinct_runs(shared, capsys):
    subjects = " ".join(map(str, range(1, 21)))
    run_command(f"inspect DATA --subjects {subjects}", DATA=shared / "physionet_raw")
    printed = capsys.readouterr().out
    assert "Usable recordings: 60\nSubjects: 20" in printed
    assert "No problems." in printed


def test_inspect_finds_current_source_density_copy(joined, tmp_path, capsys):
    raw = joined.copy()
    mne.datasets.eegbci.standardize(raw)
    raw.set_montage("colin27_1005").save(tmp_path / "raw.fif")
    mne.preprocessing.compute_current_source_density(raw).save(tmp_path / "a_raw.fif")
    run_command("inspect DATA", DATA=tmp_path)
    assert "a_raw.fif (of raw.fif): it is a copy" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "n_channels", "n_markers", "n_breaks"),
    [
        ("minimal", 3, 9, 0),
        ("clock_resets", 8, 175, 1),
        ("twochannel_string_marker", 64, 2, 0),
    ],
)
def test_open_recordings_reads_xdf_examples(
    shared, name, n_channels, n_markers, n_breaks
):
    with warnings.catch_warnings(action="ignore"):
        [run] = open_recordings(shared / "xdf" / f"{name}.xdf")
    assert len(run.channel_info.data_channels) == n_channels
    assert sum(cue.name == "BAD boundary" for cue in run.cues) == n_breaks
    assert len(run.cues) == n_markers + n_breaks
    assert all(-0.5 < cue.time < run.duration + 0.5 for cue in run.cues)


def test_open_recordings_lists_streams_of_xdf_without_eeg(shared):
    with pytest.raises(ValueError, match=r"empty_streams\.xdf: .*no EEG stream.*ctrl"):
        open_recordings(shared / "xdf/empty_streams.xdf")
