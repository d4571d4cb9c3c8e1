import re
import warnings

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from benchmarks.faults import FAULTS
from bttadg_sk import EuclideanAlignment, make_bttadg_pipeline
from bttadg_sk._utils.batch import get_batch
from bttadg_sk.datasets import make_motor_imagery
from tests.simulation import add_fault, compute_outcome

pytestmark = pytest.mark.filterwarnings("ignore:.*have failed")

# White noise is filtered out, and two faults are intermittent.
LASTING = [name for name in FAULTS if not re.search("fourth|bursts|white", name)]


@pytest.fixture(scope="module")
def subjects():
    data = make_motor_imagery(n_subjects=12, n_trials=80, random_state=21)
    return list(zip(np.split(data.X, 12), np.split(data.y, 12)))


@pytest.mark.parametrize(
    ("span", "scored"),
    [
        (slice(0, 80), slice(0, 30)),
        (slice(20, 80), slice(20, 50)),
        (slice(0, 30), slice(30, 60)),
    ],
    ids=["from the start", "begins", "ends"],
)
@pytest.mark.parametrize("fault", FAULTS)
def test_confidence_matches_accuracy_under_fault(
    pipe, data, subjects, fault, span, scored
):
    clean, _ = compute_outcome(pipe, subjects, scored)
    sessions = [(add_fault(X, fault, span, data), y) for X, y in subjects]
    accuracy, confidence = compute_outcome(pipe, sessions, scored)
    assert clean > 0.75
    assert confidence < accuracy + 0.1
    # Of these nine channels, C3 holds much of the signal.
    assert accuracy > clean - 0.15


@pytest.mark.parametrize("mode", ["online", "frozen", "batch"])
@pytest.mark.parametrize("fault", LASTING)
def test_bad_channel_is_reported_once_and_recovers(pipe, data, subjects, fault, mode):
    X = add_fault(subjects[0][0], fault, slice(30, 55), data)
    pipe.set_params(ea__mode=mode)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        named = [pipe.partial_fit(trial[None]).status()["bad_channels"] for trial in X]
    assert not any(named[:30])
    assert all("C3" in names for names in named[38:55])
    assert set(named[54]) <= ({"C3", "CP3"} if "bridged" in fault else {"C3"})
    assert not any(named[63:])
    assert sum("'C3'" in str(warning.message) for warning in caught) == 1


def test_clean_sessions_report_nothing(pipe, subjects):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for X, _ in subjects:
            status = pipe.reset().partial_fit(X).status()
            assert (status["trials_rejected"], status["trials_filtered"]) == (0, 0)


def test_unnamed_channels_are_reported_by_index(data):
    ea = EuclideanAlignment().fit(data.X)
    with pytest.warns(RuntimeWarning, match=r"\[4\] have failed"):
        ea.partial_fit(data.new[:9] * (np.arange(9) != 4)[:, None])
    assert ea.status()["bad_channels"] == [4]


def test_warning_names_the_callers_line_through_a_plain_pipeline(data):
    pipe = make_pipeline(EuclideanAlignment()).fit(data.X)
    with pytest.warns(RuntimeWarning, match="have failed") as caught:
        pipe.transform(data.new[:9] * (np.arange(9) != 4)[:, None])
    assert [warning.filename for warning in caught] == [__file__]


def test_marked_channels_are_never_read(pipe, data, as_epochs):
    results = []
    for fault in ("30 times louder", "bridged"):
        epochs = as_epochs(add_fault(data.new, fault, slice(0, 80), data))
        epochs.info["bads"] = ["C3"]
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            results.append(pipe.reset().adapt(epochs))
        assert pipe.status()["bad_channels"] == ["C3"]
    assert_allclose(*results, atol=1e-4)
    assert pipe.partial_fit(as_epochs(data.new[:9])).status()["bad_channels"] == []


@pytest.mark.parametrize("fault", ["flat", "noisy, white", "30 times louder"])
def test_bad_source_channel_is_repaired(pipe, train, data, subjects, fault):
    with pytest.warns(RuntimeWarning, match=r"source.*'C3'"):
        repaired = train(add_fault(data.X, fault, slice(110, 240), data))
    everything = slice(0, 80)
    assert (
        compute_outcome(repaired, subjects, everything)[0]
        > compute_outcome(pipe, subjects, everything)[0] - 0.02
    )


def test_confidence_matches_accuracy_with_one_of_three_channels_flat():
    data = make_motor_imagery(n_subjects=14, n_channels=3, random_state=2)
    is_source = data.subjects < 7
    pipe = make_bttadg_pipeline(data.sfreq, data.ch_names, random_state=0)
    pipe.fit(data.X[is_source], data.y[is_source], subjects=data.subjects[is_source])
    dead = data.X[~is_source] * (np.array(data.ch_names) != "C3")[:, None]
    sessions = list(zip(np.split(dead, 8), np.split(data.y[~is_source], 8)))
    accuracy, confidence = compute_outcome(pipe, sessions, slice(0, 80))
    assert confidence - 0.05 < accuracy > 0.55


def test_single_subject_source_reports_no_healthy_channels():
    data = make_motor_imagery(7, 40, n_channels=64, random_state=0)
    ea = EuclideanAlignment(sfreq=data.sfreq).fit(data.X[:40])
    for X in np.split(data.X[40:], 6):
        assert not get_batch(ea.transform(X)).bad_channel_mask.any()


def test_broadband_noise_is_not_taken_for_gain():
    data = make_motor_imagery(3, 40, n_channels=3, random_state=0)
    X = mne.filter.filter_data(data.X, data.sfreq, 8, 26, method="iir")
    ea = EuclideanAlignment(sfreq=data.sfreq).fit(X[:80], subjects=data.subjects[:80])
    noisy = X[80:].copy()
    noisy[20:, 0] += np.random.default_rng(0).normal(size=noisy[20:, 0].shape) * X.std()
    with pytest.warns(RuntimeWarning, match=r"Channels \[0\] have failed"):
        reliability = get_batch(ea.transform(noisy)).reliability
    assert reliability[20:].max() < 0.5 < reliability[:20].min()
