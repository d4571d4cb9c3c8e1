import copy

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from bttadg_sk import (
    EuclideanAlignment,
)
from bttadg_sk.datasets import make_motor_imagery


def compute_distance_from_white(X):
    return np.abs((X @ X.mT).mean(axis=0) / X.shape[2] - np.eye(X.shape[1])).max()


def test_forgetting_follows_drift(data):
    ea = EuclideanAlignment().fit(data.X, subjects=data.subjects)
    gains = np.geomspace(1, np.resize([2.5, 1, 0.4], 9), 240)[..., None]
    drifting = gains * np.concatenate([data.new, data.new[::-1], data.new])
    remembers = compute_distance_from_white(ea.transform(drifting)[-25:])
    assert (
        compute_distance_from_white(
            ea.set_params(forgetting=0.1).transform(drifting)[-25:]
        )
        < remembers / 2
    )


def test_frozen_mode_keeps_warm_up_reference(data):
    X = make_motor_imagery(n_subjects=1, drift=0, random_state=0).X
    ea = EuclideanAlignment().fit(data.X, subjects=data.subjects).partial_fit(X)
    warm = ea.set_params(mode="frozen").reference_
    assert_array_equal(ea.partial_fit(X[::-1]).reference_, warm)
    assert compute_distance_from_white(ea.transform(X)) < 0.15
    assert compute_distance_from_white(ea.reset().transform(X)) > 0.5


def test_frozen_mode_rejects_artifacts_without_warm_up(pipe, data):
    X = data.new[:20] * np.where(np.arange(20) == 9, 1e3, 1)[:, None, None]
    assert_array_equal(pipe.set_params(ea__mode="frozen").adapt(X)[9], 0.5)
    status = pipe.status()
    assert (status["trials_seen"], status["trials_rejected"]) == (20, 1)


def test_frozen_mode_follows_unit_change(pipe, data):
    pipe.partial_fit(data.new[:40]).set_params(ea__mode="frozen")
    expected = copy.deepcopy(pipe).predict_proba(data.new[40:])
    proba = pipe.adapt(data.new[40:] * 1e3)
    assert pipe.status()["trials_rejected"] == 5
    assert np.abs(proba - expected)[5:].mean() < 0.03


def test_new_session_resets_alignment(pipe, data):
    pipe.partial_fit(data.new[:40], data.new_y[:40]).new_session()
    aligned = pipe["ea"].transform(data.new)
    assert_array_equal(aligned, pipe.reset()["ea"].transform(data.new))


def test_alignment_fitted_on_array_transforms_epochs(data, as_epochs):
    ea = EuclideanAlignment().fit(data.X)
    assert_allclose(ea.transform(as_epochs(data.new)), ea.transform(data.new), atol=1e-6)


def test_fit_transform_splits_undeclared_sessions_at_change_point(data):
    aligned = EuclideanAlignment().fit_transform(
        np.concatenate([data.X[:80], 1e-6 * data.new])
    )
    # The change detector rejects five trials before it starts a new reference.
    assert not aligned[80:85].any()
    for actual, X in ((aligned[:80], data.X[:80]), (aligned[85:], data.new[5:])):
        assert_allclose(actual, EuclideanAlignment().fit_transform(X), atol=0.05)
