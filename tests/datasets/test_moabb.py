import pickle
from copy import deepcopy
from pathlib import Path

import mne
import numpy as np
import pytest
import torch

from tests.helpers import NO_MOABB

pytest.importorskip("moabb", reason=NO_MOABB)

import moabb
from moabb.analysis.results import get_digest
from moabb.datasets.fake import FakeDataset
from moabb.evaluations import (
    CrossSessionEvaluation,
    CrossSubjectEvaluation,
    CrossSubjectMode,
    WithinSessionEvaluation,
)
from moabb.paradigms import LeftRightImagery, MotorImagery
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from bttadg_sk import (
    LeaveOneSubjectOut,
    make_bttadg_pipeline,
)
from bttadg_sk.datasets import ArrayDataset, make_motor_imagery


def simulate_data(n_classes, n_subjects=3):
    return make_motor_imagery(
        n_subjects, 40, n_classes, n_sessions=2, n_channels=5, duration=2, random_state=4
    )


def make_pipelines(return_epochs):
    sfreq = None if return_epochs else 128
    adaptive, other = (
        make_bttadg_pipeline(sfreq, random_state=0, net__max_epochs=4) for _ in "ab"
    )
    return {"adaptive": adaptive, "plain": make_pipeline(*other.named_steps.values())}


@pytest.mark.parametrize("mode", list(CrossSubjectMode))
@pytest.mark.parametrize(("n_classes", "return_epochs"), [(2, False), (4, True)])
def test_pipeline_runs_in_every_cross_subject_mode(
    mode, n_classes, return_epochs, tmp_path
):
    data = simulate_data(n_classes)
    results = CrossSubjectEvaluation(
        MotorImagery(n_classes=n_classes),
        [ArrayDataset(**data)],
        cs_mode=mode,
        return_epochs=return_epochs,
        hdf5_path=str(tmp_path),
        save_model=True,
    ).process(make_pipelines(return_epochs))
    assert len(results) == 3 * 2 * 2
    assert (
        results.groupby("pipeline", observed=True)["score"].mean() > 1 / n_classes
    ).all()

    n_calibration_trials = round(80 * mode.calibration_size)
    saved = list(tmp_path.rglob("*.pkl"))
    assert len(saved) == 6
    for path in saved:
        model = pickle.loads(path.read_bytes())
        assert model.predict_proba(data.X[:3]).shape == (3, n_classes)
        assert model[0].n_seen_ == n_calibration_trials
        assert model[-1].n_seen_ == (
            n_calibration_trials if "adaptive" in path.parts else 0
        )
        if mode.calibration_labeled and "adaptive" in path.parts:
            assert model[-1].n_accepted_ == n_calibration_trials


@pytest.mark.parametrize(
    "evaluation",
    [CrossSubjectEvaluation, CrossSessionEvaluation, WithinSessionEvaluation],
)
@pytest.mark.parametrize(("n_classes", "return_epochs"), [(2, True), (4, False)])
def test_pipeline_runs_in_every_evaluation_with_two_jobs(
    evaluation, n_classes, return_epochs, tmp_path
):
    results = evaluation(
        MotorImagery(n_classes=n_classes),
        [ArrayDataset(**simulate_data(n_classes, n_subjects=2))],
        return_epochs=return_epochs,
        n_jobs=2,
        random_state=0,
        hdf5_path=str(tmp_path),
    ).process(make_pipelines(return_epochs))
    table = results.pivot_table(
        "score", ["subject", "session"], "pipeline", observed=True
    )
    assert table.shape == (4, 2)
    assert_allclose(table["adaptive"], table["plain"], atol=1e-6)
    assert table["adaptive"].mean() > 1 / n_classes


@pytest.mark.parametrize("return_epochs", [False, True])
def test_pipeline_runs_beside_pyriemann(return_epochs, tmp_path):
    data = simulate_data(2)
    riemann = [Covariances("oas"), MDM()]
    if return_epochs:
        ours = make_bttadg_pipeline(random_state=0)
        riemann.insert(0, FunctionTransformer(mne.BaseEpochs.get_data))
    else:
        ours = make_bttadg_pipeline(data.sfreq, data.ch_names, random_state=0)
    results = CrossSubjectEvaluation(
        LeftRightImagery(),
        [ArrayDataset(**data)],
        return_epochs=return_epochs,
        hdf5_path=str(tmp_path),
    ).process({"ours": ours, "MDM": make_pipeline(*riemann)})
    means = results.groupby("pipeline", observed=True)["score"].mean()
    assert means["ours"] > means["MDM"] > 0.5


def test_grid_search_receives_subjects_from_moabb(tmp_path):
    search = GridSearchCV(
        make_pipelines(False)["adaptive"],
        {"gmm__tau_conf": [0.6]},
        cv=LeaveOneSubjectOut(),
    )
    results = CrossSubjectEvaluation(
        LeftRightImagery(), [ArrayDataset(**simulate_data(2))], hdf5_path=str(tmp_path)
    ).process({"search": search})
    assert results["score"].mean() > 0.55


def test_pipeline_file_runs_in_moabb_benchmark(tmp_path):
    dataset = FakeDataset(
        ["left_hand", "right_hand"], n_sessions=1, n_runs=1, n_subjects=2, sfreq=160
    )
    results = moabb.benchmark(
        str(Path(__file__).parents[2] / "examples" / "pipelines"),
        evaluations=["CrossSubject"],
        paradigms=["LeftRightImagery"],
        include_datasets=[dataset],
        results=str(tmp_path / "results"),
        output=str(tmp_path / "output"),
        n_jobs=1,
    )
    assert sorted(results["pipeline"]) == ["BTTA-DG"] * 2 + ["Tangent space"] * 2


def test_array_dataset_round_trips_trials():
    data = simulate_data(2)
    dataset = ArrayDataset(**{**data, "subjects": [f"P{s}" for s in data.subjects]})
    X, y, metadata = LeftRightImagery(fmin=0.5, fmax=60).get_data(dataset)
    assert_array_equal(y, data.y)
    assert_array_equal(metadata["session"].astype(int), data.sessions)
    assert np.corrcoef(X.ravel(), data.X.ravel())[0, 1] > 0.98
    assert X.std() == pytest.approx(data.X.std(), rel=0.05)
    assert dataset.subject_names == {1: "P1", 2: "P2", 3: "P3"}
    assert dataset.code != ArrayDataset(**{**data, "X": 2 * data.X}).code


def test_array_dataset_accepts_names_reserved_by_mne():
    data = simulate_data(2)
    changes = {
        "y": np.where(data.y == "left_hand", "bad", "edge"),
        "X": np.hstack([data.X, 0 * data.X[:, :1]]),
        "ch_names": [*data.ch_names, "STI 014"],
    }
    X, y, _ = MotorImagery(n_classes=2).get_data(ArrayDataset(**data | changes))
    assert X.shape[:2] == (240, 5)
    assert_array_equal(y, np.strings.add("_", changes["y"]))


def test_moabb_digest_depends_on_module_weights():
    first, second = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    keys = [
        get_digest(make_bttadg_pipeline(net__module=m))
        for m in (first, second, deepcopy(first))
    ]
    assert keys[0] == keys[2] != keys[1]
