import numpy as np
from scipy.special import softmax
from sklearn.metrics import log_loss

from bttadg_sk import DirichletProjector, GMMBayesCalibrator
from tests.simulation import simulate_backbone


def simulate_uneven_noise(seed, is_visible):
    """Trials differ in their noise, which their trajectories may or may not show."""
    rng = np.random.default_rng(seed)
    y, stds = rng.integers(2, size=1500), rng.choice([0.1, 0.5], size=(1500, 1, 1))
    means = 0.2 * np.eye(2)[y, :, None] + stds * rng.normal(size=(1500, 2, 1))
    steps = rng.normal(size=(1500, 2, 30))
    steps = (steps - steps.mean(axis=2, keepdims=True)) * (stds if is_visible else 0.3)
    return DirichletProjector().transform(softmax(means + steps, axis=1)), y


def test_informative_concentration_lowers_log_loss():
    losses = []
    for is_visible in (False, True):
        gmm = GMMBayesCalibrator().fit(*simulate_uneven_noise(0, is_visible))
        X, y = simulate_uneven_noise(1, is_visible)
        losses.append(log_loss(y, gmm.predict_proba(X)))
    assert gmm.concentration_exponent_ == 1
    assert losses[1] < losses[0] - 0.08


def test_uninformative_concentration_gets_no_weight():
    for seed in range(5):
        X, y = simulate_backbone(300, seed=seed)
        assert GMMBayesCalibrator().fit(X, y).concentration_exponent_ == 0
