import numpy as np
import pytest
from numpy.testing import assert_allclose

from bttadg_sk import GMMBayesCalibrator
from tests.reference import published_method


@pytest.mark.parametrize(("n_classes", "n_components"), [(2, 1), (2, 3), (4, 2)])
def test_memory_bank_gmm_equals_reference(n_classes, n_components):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=90 * n_classes)
    alpha = rng.gamma(4, 1 + 2 * np.eye(n_classes)[y])
    prior = alpha / alpha.sum(axis=1, keepdims=True)
    gates = (n_components, 1.15 / n_classes, 0.97 * np.log(n_classes), 45)
    slow = published_method.ReferenceCalibrator(n_classes, *gates)
    expected = np.array([slow.adapt(*pair) for pair in zip(alpha, prior)])
    fast = GMMBayesCalibrator(*gates, anchor=0).fit(X := np.hstack([alpha, prior]), y)
    assert_allclose(fast.adapt(X), expected, atol=1e-6)
    assert_allclose(expected[:32], prior[:32])
    assert not np.allclose(expected[-9:], prior[-9:], atol=0.01)
    assert fast.n_accepted_ > fast.bank_sizes_.sum()
    assert_allclose(fast.covariances_[0], slow.mixtures[0].covariances_, atol=1e-6)
