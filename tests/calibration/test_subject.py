import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import log_loss

from bttadg_sk import GMMBayesCalibrator, load
from bttadg_sk.datasets import make_motor_imagery
from tests.simulation import simulate_backbone

HANDS = np.array(["left_hand", "right_hand"])


@pytest.fixture
def gmm():
    return GMMBayesCalibrator().fit(*simulate_backbone(2000))


@pytest.fixture(scope="module")
def atypical():
    """Three sessions of subjects whose right hand acts where the source has none."""
    data = make_motor_imagery(
        3, 80, n_sessions=3, classes=["left_hand", "feet"], random_state=4
    )
    y = np.where(data.y == "feet", "right_hand", data.y)
    return data.X.reshape(3, 3, 80, 9, -1), y.reshape(3, 3, 80)


def test_labelled_sessions_help_next_session_until_reset(pipe, atypical):
    losses = []
    for X, y in zip(*atypical):
        initial = pipe.reset().predict_proba(X[2])
        for day in range(2):
            pipe.partial_fit(X[day], y[day]).new_session()
        losses.append([log_loss(y[2], p) for p in (initial, pipe.predict_proba(X[2]))])
        assert pipe.status()["trials_seen"] == 0
        assert_array_equal(pipe.reset().predict_proba(X[2]), initial)
    before, after = np.mean(losses, axis=0)
    assert after < before - 0.02


def test_saved_model_keeps_subject(pipe, atypical, tmp_path):
    (first, second, _), y = atypical[0][0], atypical[1][0]
    pipe.partial_fit(first, y[0]).save(tmp_path / "person.npz")
    returning = load(tmp_path / "person.npz").new_session().predict_proba(second)
    assert_array_equal(returning, pipe.new_session().predict_proba(second))
    assert np.abs(returning - pipe.reset().predict_proba(second)).max() > 0.1


def test_random_labels_give_nearly_uniform_output(pipe):
    subjects, rng = make_motor_imagery(8, random_state=6), np.random.default_rng(0)
    confidences = [
        pipe.reset().partial_fit(X[:40], rng.choice(HANDS, 40)).predict_proba(X[40:])
        for X in np.split(subjects.X, 8)
    ]
    assert np.max(confidences, axis=2).mean() < 0.6
    # Nor may such labels teach the opposite of the truth.
    predictions = HANDS[np.argmax(confidences, axis=2)]
    assert np.mean(predictions == subjects.y.reshape(8, 80)[:, 40:]) > 0.45


def test_labels_overrule_source(gmm):
    X, y = simulate_backbone(900, seed=1)
    y = (y + 1) % 3
    assert gmm.score(X[600:], y[600:]) < 0.3
    assert gmm.partial_fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.5
