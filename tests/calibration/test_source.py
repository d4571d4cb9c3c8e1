import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import digamma, softmax
from sklearn.metrics import log_loss

from benchmarks.scoring import compute_calibration_error
from bttadg_sk import DirichletProjector, GMMBayesCalibrator
from bttadg_sk._calibration.source import compute_mean_logits
from bttadg_sk.datasets import make_motor_imagery
from tests.simulation import simulate_backbone


@pytest.fixture
def gmm():
    return GMMBayesCalibrator().fit(*simulate_backbone(2000))


def test_first_trial_is_calibrated(gmm):
    X, y = simulate_backbone(2000, seed=1)
    first = np.vstack([gmm.predict_proba(row[None]) for row in X])
    assert (
        compute_calibration_error(y, first)
        < 0.04
        < 0.15
        < compute_calibration_error(y, X[:, 3:])
    )


def test_first_trial_of_new_subject_beats_chance(pipe):
    subjects = make_motor_imagery(n_subjects=40, n_trials=6, random_state=8)
    proba = np.vstack([pipe.predict_proba(trial[None]) for trial in subjects.X])
    accuracy = np.mean(pipe.classes_[proba.argmax(axis=1)] == subjects.y)
    assert log_loss(subjects.y, proba) < np.log(2)
    assert proba.max(axis=1).mean() - 0.1 < accuracy > 0.58


def test_uninformative_source_warns_and_gives_uniform_output(train, data):
    with pytest.warns(RuntimeWarning, match="no decodable signal"):
        pipe = train(data.X[:160], np.random.default_rng(1).permutation(data.y[:160]))
    assert pipe.predict_proba(data.new).max() < 0.52


def test_mean_logits_equal_centered_digamma():
    alpha = 10 ** np.random.default_rng(0).uniform(-3, 8, size=(200, 3))
    expected = digamma(alpha) - digamma(alpha).mean(axis=1, keepdims=True)
    assert_allclose(compute_mean_logits(np.hstack([alpha, alpha])), expected, atol=1e-10)


def test_calibrator_bounds_log_loss_on_uninformative_logits():
    def simulate_logits(effect, std, seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=2000)
        logits = effect * np.eye(2)[y] + std * rng.normal(size=(2000, 2))
        steps = logits[..., None] + rng.normal(size=(2000, 2, 12))
        return DirichletProjector().transform(softmax(steps, axis=1)), y

    gmm = GMMBayesCalibrator().fit(*simulate_logits(0.2, 1, seed=0))
    # This subject shows no class, and varies twice as much as the source did.
    X, y = simulate_logits(0, 2, seed=1)
    # The source's Bayes rule gives log odds of variance 0.32, and so adds 0.32 / 8.
    assert log_loss(y, gmm.predict_proba(X)) < np.log(2) + 0.04
