import shutil
from dataclasses import replace

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from bttadg_sk import (
    evaluation,
    search_thresholds,
)


def test_predict_held_out_decodes_each_session_separately(study, quick_pipeline):
    proba = evaluation.predict_held_out(study, quick_pipeline)
    is_test = study.subjects == 2
    quick_pipeline.fit(study.epochs[~is_test], study.y[~is_test])
    second = is_test & (study.epochs.metadata["session"] == "1").to_numpy()
    for method, model in {
        "full pipeline": quick_pipeline,
        "aligned network": quick_pipeline[:2],
    }.items():
        expected = model.predict_proba(study.epochs[second])
        assert_allclose(proba[method][second], expected, atol=1e-4)


def test_predict_held_out_groups_subjects_into_folds(study, quick_pipeline):
    proba = evaluation.predict_held_out(study, quick_pipeline, folds=2)["full pipeline"]
    source = study.subjects == 2
    quick_pipeline.fit(study.X[source], study.y[source], sessions=study.sessions[source])
    for rows in study.streams(1) + study.streams(3):
        assert_allclose(
            proba[rows], quick_pipeline.predict_proba(study.X[rows]), atol=1e-5
        )


def test_predict_held_out_uses_only_labeled_sessions_labels(study, quick_pipeline):
    proba = evaluation.predict_held_out(study, quick_pipeline, labelled_sessions=1)
    source = study.subjects != 2
    first, second = study.streams(2)
    quick_pipeline.fit(study.epochs[source], study.y[source])
    quick_pipeline.partial_fit(study.X[first], study.y[first]).new_session()
    assert_allclose(
        proba["full pipeline"][second],
        quick_pipeline.predict_proba(study.X[second]),
        atol=1e-4,
    )
    assert set(evaluation.score_subjects(study, proba)["n_trials"]) == {20}
    y = study.y.copy()
    y[second] = y[second][::-1]
    other = evaluation.predict_held_out(
        replace(study, y=y), quick_pipeline, labelled_sessions=1
    )
    for method in proba:
        assert_array_equal(other[method][second], proba[method][second])


def test_predict_held_out_tolerates_damaged_or_unwritable_checkpoint(
    study, quick_pipeline, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", lambda *args, **kwargs: None)
        expected = evaluation.predict_held_out(
            study, quick_pipeline, checkpoints=tmp_path
        )
    (path := next(tmp_path.glob("*/2.npz"))).write_bytes(path.read_bytes()[:99])
    np.testing.assert_equal(
        evaluation.predict_held_out(study, quick_pipeline, checkpoints=tmp_path), expected
    )
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="can't be resumed"):
        result = evaluation.predict_held_out(
            study, quick_pipeline, checkpoints=tmp_path / "file"
        )
    np.testing.assert_equal(result, expected)


def test_predict_held_out_resumes_after_interrupt(
    study, quick_pipeline, tmp_path, monkeypatch
):
    expected = evaluation.predict_held_out(study, quick_pipeline)
    predict_fold = evaluation.folds._predict_fold
    started_subjects = []

    def interrupt_third_fold(*args):
        started_subjects.extend(args[4])
        if len(started_subjects) == 3:
            raise KeyboardInterrupt
        return predict_fold(*args)

    monkeypatch.setattr(evaluation.folds, "_predict_fold", interrupt_third_fold)
    with pytest.raises(KeyboardInterrupt):
        evaluation.predict_held_out(study, quick_pipeline, checkpoints=tmp_path)
    evaluation.predict_held_out(
        study, quick_pipeline.set_params(gmm__tau_conf=0.9), checkpoints=tmp_path
    )
    resumed = evaluation.predict_held_out(
        study, quick_pipeline.set_params(gmm__tau_conf=None), checkpoints=tmp_path
    )
    assert started_subjects == [1, 2, 3, 1, 2, 3, 3]
    np.testing.assert_equal(resumed, expected)
    assert not list(tmp_path.iterdir())


def test_predict_held_out_gives_same_results_on_dask(study, quick_pipeline):
    def compute_results(n_jobs):
        grid = {"gmm__tau_conf": [0.5, 0.7]}
        search = search_thresholds(
            quick_pipeline, grid, study.epochs, study.y, n_jobs=n_jobs
        )
        proba = evaluation.predict_held_out(study, quick_pipeline, n_jobs=n_jobs)
        return [*search.cv_results_["mean_test_score"], *proba["full pipeline"].ravel()]

    cluster = LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
        on_cluster = compute_results(n_jobs=-1)
        assert cluster.scheduler.n_tasks >= 2
    assert_allclose(on_cluster, compute_results(n_jobs=1), atol=1e-4)
