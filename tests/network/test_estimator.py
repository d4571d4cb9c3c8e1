import copy
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from bttadg_sk import (
    SincAdaptNetClassifier,
    make_bttadg_pipeline,
)
from bttadg_sk.datasets import make_motor_imagery
from tests.simulation import (
    compute_accuracy,
)


@pytest.fixture(scope="module")
def subjects():
    return make_motor_imagery(n_subjects=10, n_trials=60, random_state=9)


def test_transform_treats_trials_independently(pipe, data):
    net = pipe["net"]
    aligned = pipe["ea"].transform(data.new)
    assert_allclose(net.transform(aligned[::-3]), net.transform(aligned)[::-3], atol=1e-4)


def test_source_outputs_are_out_of_fold(data):
    y = np.random.default_rng(0).permutation(data.y[:90])
    net = SincAdaptNetClassifier(data.sfreq, max_epochs=50, random_state=0)
    held_out = net.fit_transform(data.X[:90], y).mean(axis=2).argmax(axis=1)
    assert np.mean(net.classes_[held_out] == y) < 0.65 < 0.8 < net.score(data.X[:90], y)


def test_network_is_unit_invariant_without_alignment(pipe, data):
    net = copy.deepcopy(pipe["net"]).fit(data.X * 1e-6, data.y)
    assert_allclose(
        net.predict_proba(data.new), net.predict_proba(data.new * 1e-6), atol=1e-5
    )


@pytest.mark.parametrize(("n_channels", "sfreq"), [(3, 100), (22, 1000), (128, 160)])
def test_defaults_suit_any_channel_count_and_rate(n_channels, sfreq):
    data = make_motor_imagery(
        12,
        50,
        classes=["right_hand", "feet"],
        n_channels=n_channels,
        sfreq=sfreq,
        duration=2,
        random_state=2,
    )
    is_source = data.subjects < 7
    pipe = make_bttadg_pipeline(sfreq, data.ch_names, random_state=0)
    pipe.fit(data.X[is_source], data.y[is_source], subjects=data.subjects[is_source])
    scores = [
        pipe.score(data.X[data.subjects == s], data.y[data.subjects == s])
        for s in range(7, 13)
    ]
    assert np.mean(scores) > 0.6
    low, high = pipe["net"].bands_.T
    assert ((low > 0) & (low < high) & (high <= sfreq / 2)).all()


@pytest.mark.parametrize("n_times", [128, 256, 383])
def test_network_decodes_shorter_windows(pipe, data, n_times):
    assert pipe.score(data.new[..., -n_times:], data.new_y) > 0.6


@pytest.mark.parametrize("n_trials", [4, 7])
def test_fit_accepts_fewer_trials_than_batch_size(train, data, n_trials):
    rows = np.argsort(data.y[:80])[40 - n_trials // 2 :][:n_trials]
    proba = train(data.X[rows], data.y[rows]).predict_proba(data.new)
    assert_allclose(proba.sum(axis=1), 1)
    assert proba.min() > 0


def test_fit_refuses_class_with_one_trial(train, data):
    with pytest.raises(ValueError, match="'feet' has only 1"):
        train(y=np.array(["feet", *data.y[1:]]))


@pytest.mark.filterwarnings("ignore:The source shows no")
@pytest.mark.parametrize("n_rare", [2, 3])
def test_rare_class_gives_low_confidence(train, data, subjects, n_rare):
    is_left = data.y[:80] == "left_hand"
    rows = np.flatnonzero(is_left | ((~is_left).cumsum() <= n_rare))
    pipe = train(data.X[rows], data.y[rows])
    confidence = pipe.predict_proba(subjects.X[:60]).max(axis=1).mean()
    assert confidence < compute_accuracy(pipe, subjects) + 0.1


@pytest.mark.parametrize("kind", ["one subject lacks a class", "all at 10:1"])
def test_imbalanced_source_is_nearly_as_accurate(pipe, data, subjects, kind):
    is_left = data.y == "left_hand"
    rows = is_left | (
        data.subjects > 1 if "lacks" in kind else (~is_left).cumsum() % 10 == 0
    )
    uneven = clone(pipe).fit(data.X[rows], data.y[rows], subjects=data.subjects[rows])
    # At 10:1 the rare class has 24 trials in all.
    assert compute_accuracy(uneven, subjects) > compute_accuracy(pipe, subjects) - (
        0.02 if "lacks" in kind else 0.08
    )
    assert uneven.predict_proba(data.new).max(axis=1).mean() > 0.6


@pytest.mark.filterwarnings("ignore:The source shows no")
def test_windows_of_one_trial_are_held_out_together(data):
    rng = np.random.default_rng(0)
    windows = np.concatenate([data.X[:40, :, s : s + 256] for s in range(0, 128, 16)])
    ids, order = np.tile(np.arange(40), 8), rng.permutation(320)
    y = rng.permutation(data.y[:40])[ids]
    pipe = make_bttadg_pipeline(data.sfreq, data.ch_names, random_state=0)
    confidences = [
        pipe.fit(windows[order], y[order], **given)
        .predict_proba(data.new[..., :256])
        .max(1)
        .mean()
        for given in ({}, {"trial_ids": ids[order]})
    ]
    assert confidences[1] < 0.6 < 0.7 < confidences[0]


def test_fit_warns_of_sorted_classes(train, data):
    order = np.lexsort([data.y, data.subjects])
    with pytest.warns(RuntimeWarning, match="a run of its own"):
        train(data.X[order], data.y[order])
    # Two runs of each class, or some people with mixed runs, tell drift from class.
    halves = np.lexsort([data.y, np.arange(len(order)) // 40])
    some = np.where(data.subjects < 5, order, np.arange(len(order)))
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        for rows in (halves, some):
            train(data.X[rows], data.y[rows])


def test_network_selects_its_channels_from_aligned_trials(data, as_epochs):
    pipe = make_bttadg_pipeline(net__ch_names=["C4", "C3"], random_state=0)
    pipe.fit(as_epochs(data.X), data.y, subjects=data.subjects)
    assert pipe["net"].filters_.shape[1] == 2
    aligned = np.asarray(pipe["ea"].transform(data.new))
    selected = aligned[:, [data.ch_names.index(name) for name in ("C4", "C3")]]
    assert_allclose(
        pipe[:2].transform(data.new), pipe["net"].transform(selected), atol=1e-5
    )
