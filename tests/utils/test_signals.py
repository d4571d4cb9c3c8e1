import numpy as np
import pytest
from numpy.testing import assert_allclose

from bttadg_sk._utils.signals import center_signals, compute_covariances


@pytest.mark.parametrize("n_channels", [1, 2, 7])
def test_compute_covariances_equals_numpy(n_channels):
    X = np.random.default_rng(0).normal(3, size=(2, n_channels, 101))
    expected = [np.atleast_2d(np.cov(trial, bias=True)) for trial in X]
    assert_allclose(compute_covariances(center_signals(X)), expected, atol=1e-5)
