from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks import paper, paper_experiments
from benchmarks.paper_experiments import AUTHORS_CHOICES, RULE_START, Outcome
from benchmarks.paper_protocols import PUBLISHED_ACCURACY, load_folds
from benchmarks.protocols import Trials, fit_pipeline
from bttadg_sk.datasets import make_motor_imagery
from tests.helpers import HAND_CLASSES, write_subject_files

SMALL_NETWORK = {"net__n_spatial": 4, "net__n_bands": 8, "net__step": 0.1}


@pytest.fixture(scope="module")
def fold():
    data = make_motor_imagery(2, 48, n_channels=5, duration=1, random_state=0)
    labels = np.unique(data.y, return_inverse=True)[1]
    sessions = np.zeros_like(labels)
    trials = Trials(data.X, labels, data.subjects, sessions, data.sfreq, data.ch_names)
    return trials[data.subjects == 1], trials[data.subjects == 2]


@pytest.fixture(scope="module")
def fitted(fold):
    history = paper_experiments.WeightHistory()
    params = {"net__max_epochs": 6, "net__callbacks": [history], **SMALL_NETWORK}
    return fit_pipeline(fold[0], 0, preset="paper", **params), history


def collect_probabilities(outcomes):
    return {outcome.variant: outcome.proba for outcome in outcomes}


@pytest.mark.parametrize(
    ("name", "sfreq", "classes", "n_trials", "expected_shape"),
    [
        ("BNCI2014_001", 250, [*HAND_CLASSES, "feet", "tongue"], 288, (144, 3, 250)),
        ("BNCI2014_001-cross-session", 250, [*HAND_CLASSES, "feet"], 216, (144, 3, 250)),
        ("BNCI2014_002", 512, ["right_hand", "feet"], 160, (100, 3, 256)),
        ("BNCI2015_001", 512, ["right_hand", "feet"], 200, (200, 3, 256)),
        ("SHU", 250, HAND_CLASSES, 100, (200, 3, 250)),
    ],
)
def test_protocols_select_the_published_trials(
    name, sfreq, classes, n_trials, expected_shape, tmp_path
):
    sizes = {"n_sessions": 2, "n_channels": 3, "sfreq": sfreq, "duration": 1}
    data = make_motor_imagery(2, n_trials, classes=classes, random_state=0, **sizes)
    source, test = next(load_folds(name, write_subject_files(tmp_path, data, "ab")))
    assert test.X.shape == expected_shape
    assert set(test.y) == {0, 1}
    assert (source.subjects[0] == test.subjects[0]) == name.endswith("session")


def test_neighboring_ablation_rows_differ_in_one_component():
    rows = [set(row) for row in paper_experiments.ABLATION_ROWS]
    assert [len(first ^ second) for first, second in pairwise(rows)] == [1] * 7


def test_ablation_rows_equal_the_pipelines_that_they_name(fold):
    source, test = fold
    params = {"preset": "paper", "net__max_epochs": 2, **SMALL_NETWORK}
    # A memory of 8 entries lets the mixtures start within the 48 test trials.
    params |= {"gmm__memory_size": 8, "gmm__tau_conf": None, "gmm__tau_ent": None}
    models = [
        paper_experiments.fit_ablation_model(source, 0, **params, **alignment)
        for alignment in ({}, {"ea": "passthrough"})
    ]
    rows = collect_probabilities(paper_experiments.run_ablation(*models, test))
    aligned = fit_pipeline(source, 0, **params)
    unaligned = fit_pipeline(source, 0, **params, ea="passthrough")
    for variant, model in {
        "network alone": unaligned[:2],
        "projection + GMM": unaligned,
        "alignment": aligned[:2],
        "alignment + projection + GMM": aligned,
    }.items():
        assert_allclose(rows[variant], model.predict_proba(test.X), atol=1e-5)
    assert len({proba.round(6).tobytes() for proba in rows.values()}) == 8


def test_rule_starts_after_the_stated_number_of_entries(fold, fitted):
    (_, test), (pipe, _) = fold, fitted
    outcomes = {o.variant: o for o in paper_experiments.run_rule_start(pipe, test)}
    outcome = outcomes["8 entries, open gates"]
    bank_sizes = np.eye(2)[outcome.prior.argmax(axis=1)].cumsum(axis=0)
    first_active_index = np.flatnonzero(bank_sizes.min(axis=1) >= 8)[0] + 1
    is_active = (outcome.proba != outcome.prior).any(axis=1)
    assert_array_equal(is_active, np.arange(48) >= first_active_index)
    # 48 trials cannot fill two banks of 32.
    assert_array_equal(outcomes["32 entries, open gates"].proba, outcome.prior)


def test_only_the_named_choices_read_test_labels_or_future_trials(fold, fitted):
    _, test = fold
    original, relabeled, truncated = (
        collect_probabilities(paper_experiments.run_authors_choices(*fitted, trials))
        for trials in (test, replace(test, y=1 - test.y), test[:20])
    )
    for variant, proba in original.items():
        assert np.array_equal(proba, relabeled[variant]) == ("last epoch" in variant)
        if "last epoch" in variant:
            is_causal = np.allclose(proba[:20], truncated[variant], atol=1e-6)
            assert is_causal == ("online" in variant)
    expected = fitted[0][:2].predict_proba(test.X)
    assert_allclose(original["online alignment, last epoch"], expected, atol=1e-6)


def test_scores_count_changed_and_corrected_decisions():
    prior = np.array([[0.6, 0.4]] * 4)
    proba = np.array([[0.6, 0.4], [0.9, 0.1], [0.2, 0.8], [0.2, 0.8]])
    y, subjects = np.array([0, 0, 0, 1]), np.ones(4, int)
    scores = paper.score_outcomes([Outcome(RULE_START, "a", subjects, y, proba, prior)])
    columns = ["accuracy", "active", "changed", "corrected"]
    assert scores[columns].to_numpy().tolist() == [[75, 75, 50, 25]]


def test_networks_are_averaged_over_runs():
    runs = [
        [Outcome(AUTHORS_CHOICES, "a", np.ones(1), np.zeros(1), np.array([proba]))]
        for proba in ([0.9, 0.1], [0.3, 0.7])
    ]
    (average,) = paper_experiments.average_networks(runs)
    assert_allclose(average.proba, [[0.6, 0.4]])


@pytest.mark.parametrize("options", ["--preset paper", "--preset default", "--choices"])
def test_command_saves_its_scores_and_reuses_them(
    options, fold, tmp_path, capsys, monkeypatch
):
    folds = [(fold[0], fold[1][:20]), (fold[1], fold[0][:20])]
    monkeypatch.setattr(paper, "load_folds", lambda *args: folds)
    path = tmp_path / "scores.csv"
    argv = f"2a-session {options} --seeds 1 --epochs 1 --scores".split()
    paper.main([*argv, str(path)])
    printed, saved = capsys.readouterr().out, pd.read_csv(path)
    if options == "--choices":
        assert set(saved["experiment"]) == {AUTHORS_CHOICES}
        assert "best epoch on the target, networks averaged" in printed
    else:
        assert "86.50" in printed
        for published in PUBLISHED_ACCURACY.values():
            assert published.keys() <= set(saved["variant"])

    monkeypatch.setattr(paper, "run_fold", None)
    paper.main([*argv, str(path)])
    assert capsys.readouterr().out == printed
    with pytest.raises(TypeError):
        paper.main([*argv, str(path), "--epochs", "2"])
