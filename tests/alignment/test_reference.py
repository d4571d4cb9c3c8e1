import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import fractional_matrix_power

from bttadg_sk import EuclideanAlignment
from tests.reference import default_method
from tests.simulation import add_fault


def test_fit_transform_whitens_each_recording_by_symmetric_root():
    rng = np.random.default_rng(0)
    X = (np.eye(4) + 0.3 * rng.normal(size=(4, 1, 4, 4))) @ rng.normal(
        size=(4, 30, 4, 500)
    )
    X -= X.mean(axis=-1, keepdims=True)
    subjects, sessions = np.repeat([list("aabb"), list("xyxy")], 30, axis=1)
    aligned = EuclideanAlignment().fit_transform(
        X.reshape(-1, 4, 500), None, subjects, sessions
    )
    for block, result in zip(X, aligned.reshape(X.shape)):
        root = fractional_matrix_power((block @ block.mT).mean(axis=0) / 500, -0.5)
        assert_allclose(result, root @ block, atol=0.02)


@pytest.mark.parametrize("mode", ["source", "batch"])
def test_unscreened_alignment_equals_published_formula(data, mode):
    X = add_fault(data.new, "30 times louder", slice(20, 24), data)
    X -= X.mean(axis=2, keepdims=True)
    expected = fractional_matrix_power((X @ X.mT).mean(axis=0) / X.shape[2], -0.5) @ X
    ea = EuclideanAlignment("batch", screening=False, reg=1e-12)
    aligned = ea.fit_transform(X) if mode == "source" else ea.fit(data.X).transform(X)
    assert_allclose(aligned, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("params", "normalize", "refresh_fraction"),
    [({}, True, 0.1), ({"imbalance": 0}, True, 0), ({"screening": False}, False, 0)],
)
def test_online_alignment_equals_reference(data, params, normalize, refresh_fraction):
    ea = EuclideanAlignment(sfreq=data.sfreq, reg=1e-12, **params).fit(
        data.X, subjects=data.subjects
    )
    expected = default_method.align_online(
        data.new, ea.source_reference_, normalize, refresh_fraction
    )
    assert_allclose(ea.transform(data.new), expected, atol=1e-9)
