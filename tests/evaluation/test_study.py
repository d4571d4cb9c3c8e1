import mne
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils import Bunch

from bttadg_sk import datasets, evaluation
from tests.helpers import HAND_CLASSES, needs_moabb, write_subject_files


@pytest.fixture(params=["directory", pytest.param("MOABB", marks=needs_moabb)])
def make_dataset(request, small_data, tmp_path):
    def replace_fields(**changes):
        if request.param == "MOABB":
            return datasets.ArrayDataset(**small_data | changes)
        return write_subject_files(tmp_path, Bunch(**small_data | changes), "123")

    return replace_fields


def test_load_study_selects_sessions_by_name_or_number(small_data, make_dataset):
    for names, query in {
        ("day1", "day2"): 1,
        ("train", "test"): "train",
        ("0train", "1test"): "train",
    }.items():
        dataset = make_dataset(sessions=np.array(names)[small_data.sessions])
        study = evaluation.load_study(dataset, HAND_CLASSES, sessions=[query])
        assert set(study.sessions) == {names[0]}


def test_load_study_shuffles_trials_sorted_by_class(small_data, make_dataset):
    rows = np.lexsort((small_data.y, small_data.sessions, small_data.subjects))
    dataset = make_dataset(X=small_data.X[rows], y=small_data.y[rows])
    with pytest.warns(UserWarning, match="sorted by class"):
        study, repeated = (evaluation.load_study(dataset, HAND_CLASSES) for _ in "ab")
    assert np.count_nonzero(study.y[1:20] != study.y[:19]) > 5
    assert_array_equal(study.X, repeated.X)


def test_load_study_reports_all_invalid_subjects(small_data, make_dataset):
    one_class = np.where(small_data.subjects > 1, "left_hand", small_data.y)
    with pytest.raises(ValueError, match=r"2, 3: no trials of \[.right_hand.\]"):
        evaluation.load_study(make_dataset(y=one_class), HAND_CLASSES)


def test_load_study_reads_continuous_recordings_by_their_cues(shared):
    events = {"T1": "left_hand", "T2": "right_hand"}
    directory = shared / "physionet_raw" / "S007"
    study = evaluation.load_study(directory, events=events, window=(0.5, 2.5))
    assert study.X.shape == (45, 24, 320)
    assert study.epochs.tmin == 0.5


@pytest.mark.filterwarnings("ignore:.*sent twice")
def test_load_study_takes_the_options_for_channels_and_cues(tmp_path):
    samples = np.random.default_rng(0).normal(0, 1e-5, (4, 6400))
    samples[3] = 0
    for index, start in enumerate(range(640, 5760, 640)):
        samples[3, start : start + 10] = 1 + index % 2
    info = mne.create_info(["1", "2", "3", "pulses"], 128, ["eeg"] * 3 + ["misc"])
    mne.io.RawArray(samples, info).save(tmp_path / "run_raw.fif")
    study = evaluation.load_study(
        tmp_path / "run_raw.fif",
        events={"1": "a", "2": "b"},
        recorded_ch_names=["C3", "Cz", "C4"],
        ch_names=["C4", "C3"],
        stim_channel="pulses",
        min_cue_interval=12,
    )
    assert study.epochs.ch_names == ["C4", "C3"]
    # A class recurs after 10 s, so every second cue of it is dropped as a repeat.
    assert study.y.tolist() == ["a", "b", "a", "b"]


def test_load_study_rejects_events_in_place_of_classes(tmp_path):
    with pytest.raises(TypeError, match="as events="):
        evaluation.load_study(tmp_path, {"T1": "left_hand", "T2": "right_hand"})
