import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bttadg_sk import (
    GMMBayesCalibrator,
)
from tests.simulation import (
    simulate_backbone,
)


@pytest.fixture
def gmm():
    return GMMBayesCalibrator().fit(*simulate_backbone(2000))


@pytest.mark.parametrize("change", [{"tau_conf": 0.8}, {"tau_ent": 0.5}])
def test_gates_change_result(gmm, change):
    X, _ = simulate_backbone(100, seed=1)
    other = copy.deepcopy(gmm).set_params(**change).reset()
    assert np.abs(other.predict_proba(X) - gmm.predict_proba(X)).max() > 0.005


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, np.nan, 0.5, 0.5]], "NaN"),
        ([[1, -1, 0.5, 0.5]], "positive α"),
        ([[1j, 1, 0.5, 0.5]], "Complex"),
        ([[1, 1, 1]], "expecting 4 features"),
        ([1, 1, 0.5, 0.5], "Reshape"),
        (np.empty((0, 4)), "at least one trial"),
    ],
)
def test_calibrator_rejects_invalid_projections(pipe, rows, message):
    with pytest.raises(ValueError, match=message):
        pipe["gmm"].predict_proba(rows)


def test_memory_size_bounds_history_and_state(gmm):
    gmm.set_params(memory_size=20)
    with pytest.raises(ValueError, match="reset"):
        gmm.predict(simulate_backbone(1)[0])
    recent, (later, _) = simulate_backbone(600, seed=2), simulate_backbone(50, seed=3)
    only_recent = copy.deepcopy(gmm).reset().partial_fit(*recent)
    gmm.reset().partial_fit(*simulate_backbone(3000, offset=2, seed=1))
    assert np.abs(gmm.predict_proba(later) - only_recent.predict_proba(later)).max() > 0.1
    gmm.partial_fit(*recent)
    assert_allclose(gmm.predict_proba(later), only_recent.predict_proba(later), atol=0.02)
    sizes = [len(pickle.dumps(g.partial_fit(*recent))) for g in (gmm, only_recent)]
    assert sizes[0] == pytest.approx(sizes[1], abs=50)


def test_state_size_is_constant_once_bank_is_full(pipe, data):
    pipe.set_params(gmm__memory_size=30).reset()
    sizes = [
        len(pickle.dumps(pipe.partial_fit(data.new, data.new_y).new_session()))
        for _ in range(4)
    ]
    assert sizes[-1] == pytest.approx(sizes[0], abs=100)


@pytest.mark.parametrize("change", [{"n_components": 1}, {"anchor": 100}])
def test_prior_parameters_change_result_with_labels(gmm, change):
    X, y = simulate_backbone(100, seed=1)
    other = copy.deepcopy(gmm).set_params(**change).reset()
    assert np.abs(other.adapt(X, y) - gmm.adapt(X, y)).max() > 0.005


def test_closed_gates_keep_initial_model(pipe, data):
    projections = pipe[:3].transform(data.new)
    gmm = pipe["gmm"].set_params(tau_conf=1)
    expected = np.vstack([gmm.predict_proba(projections[[i]]) for i in range(80)])
    assert_allclose(gmm.adapt(projections), expected)
    assert gmm.status()["share_accepted"] == 0
