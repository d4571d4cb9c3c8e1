import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bttadg_sk import load
from bttadg_sk._calibration.subject_head import SubjectHead, insert_trial
from bttadg_sk._utils.features import (
    design_pair_projection,
    list_source_pairs,
    unpack_covariances,
)
from bttadg_sk.datasets import make_motor_imagery


@pytest.fixture(scope="module")
def outsider(data):
    """Two sessions of a subject whose classes differ where the source's do not."""
    subject = make_motor_imagery(1, 120, n_sessions=2, random_state=9)
    rng = np.random.default_rng(0)
    y = rng.permutation(subject.y)
    times = np.arange(subject.X.shape[2]) / data.sfreq
    rhythm = np.sin(2 * np.pi * (18 * times + rng.random((len(y), 1))))
    pattern = rng.normal(size=(subject.X.shape[1], 1)) * subject.X.std() / 6
    X = subject.X + pattern * (rhythm * (y == "left_hand")[:, None])[:, None]
    return np.split(X, 2), np.split(y, 2)


def test_pair_projection_equals_matrix_product():
    rng = np.random.default_rng(0)
    covariance, filters = np.cov(rng.normal(size=(5, 20))), rng.normal(size=(3, 5))
    packed = covariance[list_source_pairs(5)] @ design_pair_projection(filters)
    expected = filters @ covariance @ filters.T
    assert_allclose(unpack_covariances(packed), expected, atol=1e-5)


def test_bank_keeps_latest_trials_of_each_class():
    head, labels = SubjectHead([], []), [0, 0, 1, 0, 0, 0]
    for index, label in enumerate(labels):
        head = insert_trial(head, np.full((7, 5, 3), index), label, 2, capacity=2)
    assert [entry.max() for entry in head.covariances] == [2, 4, 5]
    assert head.labels == [1, 0, 0]


def test_labels_teach_filters_that_source_lacks(pipe, outsider):
    (first, second), (first_y, second_y) = outsider
    assert pipe.score(second, second_y) < 0.65
    assert pipe.partial_fit(first, first_y).new_session().score(second, second_y) > 0.9


def test_labelled_block_equals_single_trials(pipe, outsider):
    (first, second), (y, _) = outsider
    expected = pipe.partial_fit(first[:40], y[:40]).predict_proba(second)
    pipe.reset()
    for trial, label in zip(first[:40], y):
        pipe.adapt(trial[None])
        pipe.label_last([label])
    assert_allclose(pipe.predict_proba(second), expected, atol=1e-3)


def test_saved_model_accepts_pending_labels(pipe, outsider, tmp_path):
    (first, second), (y, _) = outsider
    pipe.partial_fit(first[:30], y[:30]).partial_fit(first[30:]).save(tmp_path / "a.npz")
    copies = [load(tmp_path / "a.npz"), pickle.loads(pickle.dumps(pipe))]
    expected = pipe.label_last(y[30:]).predict_proba(second)
    for other in copies:
        assert other["gmm"]._last_batch.sources is None
        assert_array_equal(other.label_last(y[30:]).predict_proba(second), expected)


def test_head_decodes_short_windows_but_does_not_learn_them(pipe, outsider):
    (first, second), (first_y, second_y) = outsider
    pipe.partial_fit(first, first_y).partial_fit(second[:10, :, :128], second_y[:10])
    assert len(pipe["gmm"]._state.model.head.labels) == len(first)
    assert pipe.score(second[10:, :, 128:], second_y[10:]) > 0.8
