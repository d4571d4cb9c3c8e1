import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bttadg_sk import (
    GMMBayesCalibrator,
    make_bttadg_pipeline,
)
from tests.simulation import (
    add_fault,
)


@pytest.mark.parametrize(
    "duplicate",
    [
        lambda Z: Z.copy(),
        copy.copy,
        copy.deepcopy,
        lambda Z: pickle.loads(pickle.dumps(Z)),
        lambda Z: Z[np.arange(len(Z))],
        lambda Z: Z[:, ...],
    ],
)
def test_trial_array_keeps_metadata_when_copied(any_pipe, data, duplicate):
    projections = any_pipe[:3].transform(data.new)
    expected = any_pipe["gmm"].predict_proba(projections)
    assert_array_equal(any_pipe["gmm"].predict_proba(duplicate(projections)), expected)


@pytest.mark.parametrize(
    "strip", [np.array, lambda Z: Z.tolist(), lambda Z: 1 * Z, lambda Z: np.vstack([Z])]
)
def test_calibrator_raises_if_metadata_were_dropped(any_pipe, data, strip):
    with pytest.raises(ValueError, match=r"lacks the metadata.*X\.copy\(\)"):
        any_pipe["gmm"].predict_proba(strip(any_pipe[:3].transform(data.new)))


def test_calibrator_raises_if_metadata_were_dropped_before_network(pipe, data):
    with pytest.raises(ValueError, match="lacks the metadata"):
        pipe[1:].predict_proba(np.array(pipe["ea"].transform(data.new)))


def test_calibrator_ignores_metadata_that_fit_lacked(pipe, data):
    gmm = GMMBayesCalibrator().fit(np.array(pipe[:3].transform(data.X)), data.y)
    projections = pipe[:3].transform(add_fault(data.new, "flat", slice(9, 12), data))
    assert_array_equal(
        gmm.predict_proba(projections), gmm.predict_proba(np.array(projections))
    )


def test_calibrator_raises_on_features_of_another_network(pipe, data):
    other = make_bttadg_pipeline(data.sfreq, random_state=0).fit(data.X[:, :2], data.y)
    with pytest.raises(ValueError, match="other steps"):
        pipe["gmm"].predict(other[:3].transform(data.new[:, :2]))
