from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bttadg_sk import EuclideanAlignment
from bttadg_sk.datasets import make_motor_imagery

pytestmark = pytest.mark.filterwarnings("ignore:.*have failed")


@pytest.fixture(scope="module")
def subjects():
    data = make_motor_imagery(n_subjects=12, n_trials=80, random_state=21)
    return list(zip(np.split(data.X, 12), np.split(data.y, 12)))


ARTIFACTS = {
    "zeros": lambda x: 0 * x,
    "constant": lambda x: 0 * x + 0.1,
    "all channels": lambda x: 1e4 * x,
    "overflow": lambda x: 1e200 * x,
}


@pytest.mark.parametrize("index", [0, 1, 3, 40])
@pytest.mark.parametrize("artifact", ARTIFACTS.values(), ids=ARTIFACTS)
def test_artifact_affects_no_other_trial(pipe, data, artifact, index):
    expected = pipe.predict_proba(data.new)
    proba = pipe.adapt(np.insert(data.new, index, artifact(data.X[:1]), axis=0))
    # Nothing marks a first trial as an artifact, so it counts as one ordinary entry.
    assert_allclose(
        np.delete(proba, index, axis=0), expected, atol=1e-5 if index else 0.03
    )
    assert pipe.status()["trials_rejected"] == (proba == 0.5).all(axis=1).sum()
    if index:
        assert_array_equal(proba[index], 0.5)


@pytest.mark.parametrize("artifact", ARTIFACTS.values(), ids=ARTIFACTS)
def test_artifact_does_not_enter_source_reference(data, artifact):
    aligned = EuclideanAlignment().fit_transform(
        np.vstack([artifact(data.X[:1]), data.new])
    )
    assert_allclose(aligned[1:], EuclideanAlignment().fit_transform(data.new), atol=0.05)
    assert not aligned[0].any()


@pytest.mark.parametrize("gain", [1e-2, 1e-3, 1e-6])
def test_nearly_flat_second_trial_is_rejected(pipe, data, gain):
    expected = pipe.predict_proba(data.new)
    proba = pipe.adapt(np.insert(data.new, 1, gain * data.X[0], axis=0))
    assert_array_equal(proba[1], 0.5)
    assert_allclose(np.delete(proba, 1, axis=0), expected, atol=1e-5)
    assert pipe.status()["trials_rejected"] == 1


def test_lasting_gain_change_restarts_reference(pipe, data):
    pipe.partial_fit(data.X[:30])
    aligned = pipe["ea"].transform(data.new * 1e-6)
    assert not aligned[:5].any()
    assert_allclose(aligned[5:], pipe.reset()["ea"].transform(data.new[5:]), atol=1e-6)


def test_outlier_trial_gets_less_confidence(pipe, data):
    pipe.partial_fit(data.new[:40])
    left = np.array([name[-1] in "135" for name in data.ch_names])[:, None]
    confidences = [
        np.mean(
            [pipe.predict_proba(trial[None]).max() for trial in data.new[40:] * gains]
        )
        for gains in (np.where(left, gain, 1) for gain in (1, 2, 4, 10))
    ]
    assert confidences[0] > max(confidences[1:])
    assert confidences[-1] < 0.6


def test_confidence_matches_accuracy_for_new_subject_without_reset(pipe, subjects):
    proba = [
        pipe.reset().partial_fit(before).predict_proba(X[:30])
        for (before, _), (X, _) in pairwise(subjects)
    ]
    proba, y = np.vstack(proba), np.concatenate([y[:30] for _, y in subjects[1:]])
    assert (
        proba.max(axis=1).mean() < np.mean(pipe.classes_[proba.argmax(axis=1)] == y) + 0.1
    )
