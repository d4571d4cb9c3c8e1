import copy
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

from bttadg_sk import (
    AdaptivePipeline,
    EuclideanAlignment,
    make_bttadg_pipeline,
)
from tests.simulation import (
    add_fault,
)


def make_vote(pipe):
    members = [(str(i), clone(pipe).set_params(net__random_state=i)) for i in range(2)]
    return AdaptivePipeline([("vote", VotingClassifier(members, voting="soft"))])


@pytest.mark.parametrize(
    "nest",
    [
        make_vote,
        lambda pipe: AdaptivePipeline([("front", pipe[:2]), ("back", pipe[2:])]),
        lambda pipe: AdaptivePipeline(
            [("plain", make_pipeline(*pipe.named_steps.values()))]
        ),
    ],
)
def test_pipeline_adapts_resets_and_reports_nested_steps(pipe, data, nest):
    nested = nest(clone(pipe).set_params(net__max_epochs=3))
    replay = nested.fit(data.X, data.y, subjects=data.subjects).predict_proba(data.new)
    streamed = [nested.adapt(part) for part in np.split(data.new, 4)]
    assert_allclose(np.vstack(streamed), replay, atol=1e-4)
    assert nested.status()["trials_seen"] == 80
    labelled = copy.deepcopy(nested.reset()).partial_fit(data.new[:20], data.new_y[:20])
    assert_allclose(nested.adapt(data.new[:20]), replay[:20], atol=1e-4)
    assert_allclose(
        nested.label_last(data.new_y[:20]).predict_proba(data.new),
        labelled.predict_proba(data.new),
        atol=1e-4,
    )


def test_adapt_refuses_unreachable_steps(pipe, data):
    with pytest.raises(TypeError, match="BaggingClassifier holds"):
        AdaptivePipeline([("bag", BaggingClassifier(pipe))]).adapt(data.new)


def test_pipeline_ignores_passthrough_steps(any_pipe, data):
    other = AdaptivePipeline([("nothing", "passthrough"), *any_pipe.steps])
    outputs = [
        pipe.reset().partial_fit(data.new[:30], data.new_y[:30]).adapt(data.new[30:])
        for pipe in (any_pipe, other)
    ]
    assert_array_equal(*outputs)


def test_pipeline_adapts_pyriemann_steps(data):
    steps = [
        EuclideanAlignment(),
        Covariances("oas"),
        TangentSpace(),
        LogisticRegression(),
    ]
    pipe = AdaptivePipeline([(str(i), step) for i, step in enumerate(steps)])
    replay = pipe.fit(data.X, data.y, subjects=data.subjects).predict_proba(data.new)
    assert log_loss(data.new_y, replay) < 0.65
    assert_allclose(pipe.partial_fit(data.new[:9]).adapt(data.new[9:]), replay[9:])
    assert pipe.reset().status()["trials_seen"] == 0


def test_label_last_counts_trial_once(any_pipe, data):
    at_once = copy.deepcopy(any_pipe).partial_fit(data.new[:10], data.new_y[:10])
    with pytest.raises(ValueError, match="call adapt first"):
        any_pipe.label_last(data.new_y[0])
    for trial, label in zip(data.new[:10], data.new_y):
        any_pipe.adapt(trial[None])
        any_pipe.label_last(label)
    status = any_pipe.status()
    assert (status["trials_seen"], status["share_accepted"]) == (10, 1)
    assert status["bank_sizes"]["left_hand"] == np.sum(data.new_y[:10] == "left_hand")
    assert_allclose(any_pipe["gmm"].means_, at_once["gmm"].means_, atol=1e-5)


def test_alignment_reset_keeps_calibrator_state(pipe, data):
    assert pipe.status()["reference_drift"] == pytest.approx(0, abs=1e-9)
    before = pipe.partial_fit(data.new).status()
    assert before["reference_drift"] > 0.2
    pipe["ea"].reset()
    assert pipe.status()["trials_seen"] == 0
    assert pipe.status()["bank_sizes"] == before["bank_sizes"]


def test_fit_accepts_subjects_in_every_spelling(pipe, data):
    expected = pipe.predict_proba(data.new)
    plain = make_pipeline(*clone(pipe).named_steps.values())
    fits = [
        clone(pipe).fit(data.X, data.y, ea__subjects=data.subjects),
        clone(pipe).fit(
            data.X, data.y, subjects=data.subjects, ea__sessions=data.sessions
        ),
        clone(pipe).fit(data.X, data.y, subjects=[f"S{9 - s}" for s in data.subjects]),
        clone(plain).fit(data.X, data.y, euclideanalignment__subjects=data.subjects),
    ]
    with config_context(enable_metadata_routing=True):
        fits.append(plain.fit(data.X, data.y, subjects=data.subjects))
    for fitted in fits:
        assert_array_equal(fitted[1].filters_, pipe["net"].filters_)
        # A plain pipeline whitens in float64, and an adaptive one in float32.
        assert_allclose(fitted.predict_proba(data.new), expected, atol=1e-5)


def test_pipeline_memory_keeps_recording_info(data, as_epochs, tmp_path):
    pipe = make_bttadg_pipeline(net__max_epochs=1, memory=str(tmp_path))
    for pipe["net"].lr in (0.01, 0.02):
        pipe.fit(as_epochs(data.new), data.new_y)
        assert pipe["net"].ch_names_ == data.ch_names


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ea__mode", "live"),
        ("ea__forgetting", 1),
        ("ea__sfreq", -1),
        ("ea__ch_names", "C3"),
        ("net__n_bands", 2.5),
        ("net__lr", np.nan),
        ("net__max_epochs", 0),
        ("net__device", "abacus"),
        ("gmm__tau_conf", 60),
        ("gmm__tau_ent", "high"),
        ("gmm__memory_size", 10**9),
    ],
)
def test_fit_validates_parameters_before_training(data, name, value):
    pipe = make_bttadg_pipeline(
        data.sfreq, net__callbacks=["would fail"], **{name: value}
    )
    with pytest.raises(ValueError, match=name.split("__")[1]):
        pipe.fit(data.X, data.y)


def test_unfitted_pipeline_raises(data):
    pipe = make_bttadg_pipeline(data.sfreq)
    for call in (pipe.adapt, pipe.predict, pipe.partial_fit, lambda _: pipe.reset()):
        with pytest.raises(NotFittedError):
            call(data.new)


def test_pipeline_continues_from_read_only_state(pipe, data, tmp_path):
    joblib.dump(pipe.partial_fit(data.new[:30], data.new_y[:30]), tmp_path / "pipe")
    mapped = joblib.load(tmp_path / "pipe", mmap_mode="r")
    results = [
        part.partial_fit(data.new[30:40], data.new_y[30:40]).adapt(data.new[40:])
        for part in (pipe, mapped)
    ]
    assert_allclose(*results, atol=1e-6)


def test_pipeline_survives_pickle_and_clone(any_pipe, data):
    expected = any_pipe.partial_fit(data.new[:30]).predict_proba(data.new)
    assert_array_equal(
        pickle.loads(pickle.dumps(any_pipe)).predict_proba(data.new), expected
    )
    assert not hasattr(clone(any_pipe)["gmm"], "classes_")


@pytest.mark.filterwarnings("ignore:.*have failed")
@pytest.mark.parametrize("slow_waves", [False, True])
def test_chunk_size_changes_no_result(train, data, monkeypatch, slow_waves):
    pipe, X = train(net__slow_waves=slow_waves), data.new.copy()
    X[20:50, 2], X[6:8] = 0, 0
    whole = pipe.predict_proba(X)
    for n_trials in (1, 7):
        monkeypatch.setattr("bttadg_sk._utils.signals._CHUNK_SIZE", n_trials * X[0].size)
        assert_allclose(pipe.predict_proba(X), whole, atol=1e-5)


def test_set_output_accepts_default_container_only(pipe, data):
    expected = pipe.predict_proba(data.new)
    assert_array_equal(
        pipe.set_output(transform="default").predict_proba(data.new), expected
    )
    with pytest.raises(ValueError, match="transform must be one of None, 'default'"):
        pipe.set_output(transform="pandas")


@pytest.mark.filterwarnings("ignore:.*have failed")
@pytest.mark.parametrize("mode", ["online", "frozen", "batch"])
def test_selective_adaptation_equals_single_trials(any_pipe, data, mode):
    any_pipe.partial_fit(data.new[:30], data.new_y[:30]).set_params(ea__mode=mode)
    X = add_fault(data.new[30:60], "flat", slice(5, 20), data)
    X[[8, 9]] = 0
    # 0 only predicts, 1 also updates the alignment, and 2 updates every step.
    levels = np.resize([0, 2, 1, 2, 2, 0], len(X))
    reference, expected = copy.deepcopy(any_pipe), []
    for trial, level in zip(X[:, None], levels):
        expected.append(reference.predict_proba(trial)[0])
        if level:
            (reference if level == 2 else reference[:1]).partial_fit(trial)
    proba = any_pipe._adapt_selectively(X, levels > 0, levels > 1)
    assert_allclose(proba, expected, atol=2e-3)
    status = reference.status()
    drift = pytest.approx(status["reference_drift"])
    assert any_pipe.status() == status | {"reference_drift": drift}
