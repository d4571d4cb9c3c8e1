from collections import Counter

import pytest

from bttadg_sk.session.schedule import RunSettings, plan_trials

CLASSES = ["feet", "left_hand", "right_hand"]


def test_plan_trials_is_balanced_throughout_and_seeded():
    settings = RunSettings(n_trials_per_class=10, rest_seconds=2, seed=5)
    trials = plan_trials(CLASSES, settings, 1)
    labels = [trial.label for trial in trials]
    for n_trials in (9, 18, 27, 30):
        assert Counter(labels[:n_trials]) == dict.fromkeys(CLASSES, n_trials // 3)
    rest_times = {trial.rest_seconds for trial in trials}
    assert len(rest_times) == 30
    assert 2 <= min(rest_times) < max(rest_times) <= 3
    assert plan_trials(CLASSES, settings, 1) == trials
    for other in (
        plan_trials(CLASSES, settings, 2),
        plan_trials(CLASSES, RunSettings(), 1),
    ):
        assert [trial.label for trial in other] != labels


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_trials_per_class", 0),
        ("n_trials_per_class", 2.5),
        ("seed", -1),
        ("cue_seconds", None),
        ("rest_seconds", float("nan")),
        ("feedback_seconds", "3"),
    ],
)
def test_run_settings_rejects_invalid_value(name, value):
    with pytest.raises(ValueError, match=f"must be .*; got {value!r}"):
        RunSettings(**{name: value})
