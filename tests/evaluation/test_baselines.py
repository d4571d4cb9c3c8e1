from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks import protocols
from benchmarks.baseline_runs import run_pyriemann
from bttadg_sk._network.reflection import Reflection
from bttadg_sk.evaluation import predict_held_out
from bttadg_sk.evaluation.baselines import (
    add_reflected_vectors,
    compute_baseline_features,
    compute_tangent_vectors,
    recenter_covariances,
)


def test_baseline_features_are_causal(study):
    X = study.X[:]
    later = replace(study, X=np.where(np.arange(120)[:, None, None] < 9, X, X[::-1]))
    actual = compute_baseline_features(later)
    for method, expected in compute_baseline_features(study).items():
        assert_array_equal(actual[method][:9], expected[:9])


def test_recentering_uses_the_running_riemannian_mean():
    # The Riemannian mean of multiples of one matrix scales by their geometric mean.
    trial = np.random.default_rng(0).normal(size=(4, 200))
    gains = np.array([1.0, 3.0, 0.5, 2.0])
    log_powers = 2 * np.log(gains)
    ratios = np.exp(log_powers - log_powers.cumsum() / np.arange(1, 5))
    recentered = recenter_covariances(1e-6 * gains[:, None, None] * trial)
    assert_allclose(recentered, ratios[:, None, None] * np.eye(4), atol=1e-9)


def test_recentering_skips_flat_trials_and_accepts_deficient_rank():
    signals = np.random.default_rng(0).normal(size=(6, 4, 100))
    signals[:, 0] = 0
    signals[:, 1] = signals[:, 2]
    signals[[0, 3]] = 7
    recentered = recenter_covariances(signals)
    assert_array_equal(recentered[[0, 3]], [np.eye(4)] * 2)
    assert_allclose(recentered[[1, 2, 4, 5]], recenter_covariances(signals[[1, 2, 4, 5]]))
    assert np.isfinite(compute_tangent_vectors(recentered)).all()


def test_reflected_vectors_equal_vectors_of_reflected_signals():
    signals = np.random.default_rng(0).normal(size=(3, 5, 100))
    reflection = Reflection(np.array([4, 3, 2, 1, 0]), np.array([2, 1, 0]))
    vectors, reflected_vectors = (
        compute_tangent_vectors(recenter_covariances(X))
        for X in (signals, signals[:, reflection.channels])
    )
    actual, labels = add_reflected_vectors(vectors, np.array([0, 1, 0]), reflection)
    assert_allclose(actual, np.vstack([vectors, reflected_vectors]), atol=1e-9)
    assert labels.tolist() == [0, 1, 0, 2, 1, 2]


@pytest.mark.parametrize("mirror", [True, False])
def test_study_and_benchmark_give_the_same_pyriemann_probabilities(
    study, quick_pipeline, mirror, monkeypatch
):
    labels = np.unique(study.y, return_inverse=True)[1]
    epochs, sessions = study.epochs, np.unique(study.sessions, return_inverse=True)[1]
    trials = protocols.Trials(
        np.asarray(study.X),
        labels,
        study.subjects,
        sessions,
        epochs.info["sfreq"],
        epochs.ch_names,
    )
    protocol = (lambda: trials, protocols.split_by_subject)
    monkeypatch.setitem(protocols.PROTOCOLS, "simulated", protocol)
    expected = np.vstack([proba for *_, proba in run_pyriemann("simulated", mirror)])
    actual = predict_held_out(study, quick_pipeline.set_params(net__mirror=mirror))
    assert_allclose(actual["pyriemann"], expected, atol=1e-6)
