import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import digamma, softmax

from bttadg_sk import DirichletProjector
from tests.reference import published_method


@pytest.mark.parametrize("alpha", [[2, 5], [0.1, 0.3], [30, 8, 1], [1, 2, 3, 4, 5, 0.5]])
def test_projector_equals_fixed_point_iteration(alpha):
    trajectory = np.random.default_rng(0).dirichlet(alpha, 60).T
    slow = published_method.estimate_dirichlet(trajectory, tol=1e-11, max_iter=10_000)
    fast = DirichletProjector().transform([trajectory])[0]
    assert_allclose(fast, [*slow, *trajectory.mean(axis=1)], rtol=1e-7)


@settings(max_examples=200)
@given(
    seed=st.integers(0, 999),
    n_classes=st.integers(2, 8),
    n_steps=st.integers(1, 40),
    bias=st.floats(0, 40),
    noise=st.floats(-6, 2),
)
def test_alpha_solves_likelihood_equations(seed, n_classes, n_steps, bias, noise):
    rng = np.random.default_rng(seed)
    logits = bias * rng.normal(size=(n_classes, 1))
    trajectory = softmax(
        logits + 10**noise * rng.normal(size=(n_classes, n_steps)), axis=0
    )
    trajectory = np.maximum(trajectory, 1e-300)
    alpha = DirichletProjector().transform([trajectory])[0, :n_classes]
    assert (alpha > 0).all()
    assert_allclose(
        digamma(alpha) - digamma(alpha.sum()),
        np.log(trajectory).mean(axis=1),
        atol=2e-8,
        rtol=1e-7,
    )


@pytest.mark.parametrize(
    "trajectory", [[[1, 1], [0, 0]], [[1, 0], [0, 1]], [[0.5] * 3] * 2, [[0.7], [0.3]]]
)
def test_alpha_is_finite_for_degenerate_trajectories(trajectory):
    alpha, prior = DirichletProjector().transform([trajectory]).reshape(2, 2)
    assert ((alpha > 0) & (alpha < 1e9)).all()
    assert alpha.argmax() == prior.argmax()


@pytest.mark.parametrize("trajectory", [[[np.nan], [1]], [[-1], [2]], [[1], [1]]])
def test_projector_rejects_values_that_are_not_probabilities(trajectory):
    with pytest.raises(ValueError, match="Trial 1 holds"):
        DirichletProjector().transform([[[0.5], [0.5]], trajectory])
