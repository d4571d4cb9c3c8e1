"""The five promises of the manual."""

import copy

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

from bttadg_sk.datasets import make_motor_imagery


def assert_close(actual, expected, pipe):
    # The published method's narrow mixtures magnify the rounding of float32.
    assert_allclose(actual, expected, atol=1e-4 if pipe["gmm"].anchor else 2e-3)


@given(cut=st.integers(1, 79), mode=st.sampled_from(["online", "frozen"]))
def test_causality_later_trials_change_no_earlier_output(any_pipe, data, cut, mode):
    any_pipe.set_params(ea__mode=mode)
    other_future = np.concatenate([data.new[:cut], 3 * data.X[cut:80]])
    assert_array_equal(
        any_pipe.predict_proba(other_future)[:cut], any_pipe.predict_proba(data.new)[:cut]
    )


def test_causality_excludes_batch_mode(pipe, data):
    pipe.set_params(ea__mode="batch")
    assert not np.allclose(
        pipe.predict_proba(data.new[:9]), pipe.predict_proba(data.new)[:9], atol=1e-3
    )


@given(
    cuts=st.sets(st.integers(1, 79), max_size=30), forgetting=st.sampled_from([0, 0.1])
)
def test_replay_equals_streaming(any_pipe, data, cuts, forgetting):
    # Labels fill every bank, so that the published method has its mixtures.
    any_pipe.reset().partial_fit(data.X[:40], data.y[:40])["ea"].reset()
    assert any_pipe["gmm"].weights_.any(axis=1).all()
    any_pipe.set_params(ea__forgetting=forgetting)
    replay = any_pipe.predict_proba(data.new)
    streamed = [any_pipe.adapt(chunk) for chunk in np.split(data.new, sorted(cuts))]
    assert_close(np.concatenate(streamed), replay, any_pipe)
    assert any_pipe["gmm"].n_accepted_ > 60


def test_predict_changes_no_state(any_pipe, data):
    before = hash_state(any_pipe.partial_fit(data.new[:50]))
    any_pipe.predict(data.new)
    any_pipe.score(data.new, data.new_y)
    any_pipe[:-1].transform(data.new)
    assert hash_state(any_pipe) == before
    any_pipe.adapt(data.new[:1])
    assert hash_state(any_pipe) != before


@pytest.mark.parametrize(
    "call",
    [
        lambda pipe, data: pipe.adapt(data.new[:, :, :10]),
        lambda pipe, data: pipe.partial_fit(data.new[:2], ["left_hand", "nose"]),
        lambda pipe, data: pipe.partial_fit(data.new[:2], ["left_hand"]),
        lambda pipe, data: pipe.label_last(["left_hand"]),
        lambda pipe, data: pipe.fit(data.X, ["left_hand"] * len(data.X)),
        lambda pipe, data: pipe.fit(
            data.X[:40], data.y[:40], X_target_unlabeled=data.new[0]
        ),
    ],
)
def test_failed_call_changes_no_state(pipe, data, call):
    expected = pipe.partial_fit(data.new[:20]).predict_proba(data.new)
    with pytest.raises(ValueError):  # noqa: PT011
        call(pipe, data)
    assert_array_equal(pipe.predict_proba(data.new), expected)


def test_failed_reset_changes_no_state(pipe, data):
    before = pipe.partial_fit(data.new).status()
    with pytest.raises(ValueError, match="tau_conf"):
        pipe.set_params(gmm__tau_conf=7).reset()
    assert pipe.status() == before


def test_reset_restores_initial_state(any_pipe, data):
    fresh = hash_state(any_pipe)
    assert hash_state(any_pipe.partial_fit(data.new).reset()) == fresh


@given(exponent=st.floats(-13, 6), mode=st.sampled_from(["online", "frozen", "batch"]))
def test_target_unit_changes_no_result(any_pipe, data, exponent, mode):
    any_pipe.set_params(ea__mode=mode)
    scaled = any_pipe.predict_proba(data.new * 10**exponent)
    assert_close(scaled, any_pipe.predict_proba(data.new), any_pipe)


def test_source_unit_changes_no_result(pipe, train, data):
    in_volts = train(data.X * 1e-6).predict_proba(data.new)
    assert_allclose(in_volts, pipe.predict_proba(data.new), atol=1e-3)


@pytest.mark.parametrize("kind", ["balanced", "thinned", "sorted"])
def test_adaptation_loses_at_most_one_point(pipe, kind):
    subjects = make_motor_imagery(n_subjects=20, n_trials=80, random_state=5)
    frozen = copy.deepcopy(pipe).set_params(ea__mode="frozen")
    scores = []
    for subject in range(1, 21):
        X, y = (
            subjects.X[subjects.subjects == subject],
            subjects.y[subjects.subjects == subject],
        )
        minor = y == pipe.classes_[subject % 2]
        rows = {
            "balanced": np.arange(80),
            "thinned": np.flatnonzero(~minor | (minor.cumsum() % 4 == 0)),
            "sorted": minor.argsort(stable=True),
        }[kind]
        scores.append(
            [model.score(X[rows], y[rows]) for model in (pipe, pipe[:2], frozen)]
        )
    full, network, unadapted = np.mean(scores, axis=0)
    assert full > 0.6
    assert full >= max(network, unadapted) - 0.01


def test_shuffled_labels_give_chance(train, data):
    pipe = train(y=np.random.default_rng(0).permutation(data.y))
    proba = pipe.predict_proba(data.new)
    assert log_loss(data.new_y, proba) == pytest.approx(np.log(2), abs=0.05)


def hash_state(pipe):
    return joblib.hash([pipe["ea"]._state, pipe["gmm"]._state, pipe["net"].filters_])
