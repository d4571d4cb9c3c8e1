import numpy as np
import pytest
from numpy.testing import assert_allclose

from bttadg_sk._utils.signals import compute_covariances
from bttadg_sk.datasets import make_motor_imagery
from tests.simulation import add_fault, compute_accuracy

pytestmark = pytest.mark.filterwarnings("ignore:.*have failed")


def replace_first_channel(X, signal):
    return np.concatenate([signal, X[:, 1:]], axis=1)


def remove_blinks(X):
    """Project out a pattern that falls from front to back, as ICA cleaning would."""
    pattern = np.array([[4, 4, 2, 2, 2, 2, 2, 1, 1]]).T
    return X - pattern @ (np.linalg.pinv(pattern) @ X)


CORRUPTIONS = {
    "average reference": lambda X: X - X.mean(axis=1, keepdims=True),
    "ICA": remove_blinks,
    "interpolated": lambda X: replace_first_channel(
        X, X[:, 1:3].mean(axis=1, keepdims=True)
    ),
    "flat channel": lambda X: replace_first_channel(X, 0 * X[:, :1] + 7.3),
    "loud channel": lambda X: replace_first_channel(X, 300 * X[::-1, :1]),
}


@pytest.fixture(scope="module")
def subjects():
    return make_motor_imagery(n_subjects=6, n_trials=60, random_state=9)


@pytest.mark.parametrize("corrupt", CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_accuracy_survives_rank_loss_in_source_target_or_both(
    pipe, train, data, subjects, corrupt
):
    clean, corrupted = compute_accuracy(pipe, subjects), train(corrupt(data.X))
    assert clean > 0.7
    for model, transform in [
        (pipe, corrupt),
        (corrupted, np.asarray),
        (corrupted, corrupt),
    ]:
        # One of nine channels over the motor areas does hold some of the signal.
        assert compute_accuracy(model, subjects, transform) > clean - 0.1
    assert pipe.partial_fit(corrupt(data.new))["ea"].n_rejected_ == 0


def test_gain_change_is_undone(pipe, data):
    louder = add_fault(data.new, "30 times louder", slice(30, 80), data)
    aligned, expected = (pipe["ea"].transform(X)[40:] for X in (louder, data.new))
    assert np.corrcoef(aligned.ravel(), expected.ravel())[0, 1] > 0.98


@pytest.mark.parametrize("index", [0, 1, 40])
@pytest.mark.parametrize("gain", [1e3, 1e9])
def test_single_channel_artifact_is_interpolated(pipe, data, index, gain):
    spiked, marked = data.new.copy(), data.new.copy()
    spiked[index, 0] *= gain
    marked[index, 0] = 0
    assert_allclose(pipe.predict_proba(spiked), pipe.predict_proba(marked), atol=0.03)


def test_interpolated_channel_keeps_its_power(pipe, data):
    aligned = pipe["ea"].transform(add_fault(data.new, "flat", slice(40, 80), data))[40:]
    assert_allclose(
        np.linalg.eigvalsh(compute_covariances(np.asarray(aligned)).mean(axis=0)),
        1,
        atol=0.4,
    )
