import copy
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from bttadg_sk import (
    DirichletProjector,
    GMMBayesCalibrator,
)
from bttadg_sk._utils.batch import attach_metadata, get_batch
from bttadg_sk.datasets import make_motor_imagery
from tests.simulation import (
    simulate_backbone,
)


@pytest.fixture
def gmm():
    return GMMBayesCalibrator().fit(*simulate_backbone(2000))


def test_unlabelled_trials_remove_offset(gmm):
    X, y = simulate_backbone(1500, offset=1.0, seed=1)
    frozen = copy.deepcopy(gmm).set_params(tau_conf=1)
    assert gmm.score(X, y) > frozen.score(X, y) + 0.005
    assert log_loss(y, gmm.predict_proba(X)) < log_loss(y, frozen.predict_proba(X)) - 0.02


@pytest.mark.parametrize("index", [0, 20])
def test_outlier_trial_is_not_mistaken_for_offset(gmm, index):
    X, _ = simulate_backbone(60, seed=1)
    outlier = DirichletProjector().transform(
        softmax([[[90, 91], [0, 1], [1, 0]]], axis=1)
    )
    after = gmm.predict_proba(np.insert(X, index, outlier, axis=0))[index + 6 :]
    expected = gmm.predict_proba(X)[index + 5 :]
    assert np.abs(after - expected).max() < 0.1


@pytest.mark.parametrize("n_deviations", [8, 12, 50])
def test_large_offset_is_removed_within_ten_trials(pipe, data, n_deviations):
    trajectories, gmm = get_batch(pipe[:2].transform(data.new)), pipe["gmm"]
    offset = n_deviations / gmm.scale_ * np.array([[1], [-1]]) / np.sqrt(2)
    shifted = replace(
        trajectories, data=softmax(np.log(trajectories.data) + offset, axis=1)
    )
    losses = [
        log_loss(data.new_y[10:], pipe[2:].predict_proba(attach_metadata(batch))[10:])
        for batch in (trajectories, shifted)
    ]
    assert losses[1] < losses[0] + 0.1 < np.log(2)


@pytest.mark.parametrize("offset", [100, 1000])
def test_offset_in_class_prior_evidence_is_ignored(pipe, data, offset):
    batch = get_batch(pipe[:3].transform(data.new))
    shifted = replace(
        batch,
        class_prior_evidence=batch.class_prior_evidence + offset * np.array([1, -1]),
    )
    expected = log_loss(data.new_y, pipe.predict_proba(data.new))
    assert (
        log_loss(data.new_y, pipe["gmm"].predict_proba(attach_metadata(shifted)))
        < expected + 0.05
        < np.log(2)
    )


def test_imbalance_prior_restores_evidence_in_single_class_session(train):
    # One subject and one session, so that the target is like the source.
    subject = make_motor_imagery(n_subjects=1, n_trials=400, drift=0, random_state=3)
    pipe, X, y = train(subject.X[:240], subject.y[:240]), subject.X[240:], subject.y[240:]
    default, balanced = (
        np.mean([model.score(X[y == k], y[y == k]) for k in pipe.classes_])
        for model in (pipe, copy.deepcopy(pipe).set_params(ea__imbalance=0))
    )
    assert default > balanced + 0.05
