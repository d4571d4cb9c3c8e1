from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from sklearn.utils import Bunch

from bttadg_sk._cli import main
from bttadg_sk._cli.evaluate import _choose_job_count
from tests.helpers import needs_moabb, write_subject_files


def test_evaluate_defaults_to_simulated_data(capsys):
    main(["evaluate"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("Simulated")
    assert 65 < float(lines[-1].split()[3]) < 95


def test_evaluate_accepts_names_reserved_by_mne(small_data, tmp_path, capsys):
    changes = {
        "y": np.where(small_data.y == "left_hand", "bad", "edge"),
        "X": np.hstack([small_data.X, 0 * small_data.X[:, :1]]),
        "ch_names": [*small_data.ch_names, "STI 014"],
    }
    main(
        [
            "evaluate",
            "--data",
            write_subject_files(tmp_path, Bunch(**small_data | changes), "abc"),
        ]
    )
    assert "120 trials of bad, edge" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--folds 9", "folds must be"),
        ("--subjects 1", "at least two subjects"),
        ("--sessions 3", "no session 3"),
        ("--window 0 9", "within the trials"),
        ("--band 30 8", "band"),
        ("--data nowhere", "nowhere"),
        ("--output nowhere/scores.csv", "directory .*nowhere does not exist"),
    ],
)
def test_evaluate_reports_invalid_arguments(options, message):
    with pytest.raises(SystemExit, match=message):
        main(["evaluate", *options.split()])


@needs_moabb
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("PhysionetM", "PhysionetMI"),
        ("BNCI2014_008", "not motor imagery"),
        ("PhysionetMI --subjects 500", "not among"),
        ("Shin2017A", "--accept-terms"),
    ],
)
def test_evaluate_reports_invalid_dataset(options, message):
    with pytest.raises(SystemExit, match=message):
        main(["evaluate", "--dataset", *options.split()])


@pytest.mark.parametrize(
    ("n_cores", "n_trials", "n_folds", "expected"),
    [(2, 2430, None, 2), (64, 2430, None, 4), (64, 2430, 3, 3), (64, 100, 3, 1)],
)
def test_evaluate_uses_several_cores_for_a_large_study(
    n_cores, n_trials, n_folds, expected, monkeypatch
):
    monkeypatch.setattr(joblib, "cpu_count", lambda: n_cores)
    X = np.broadcast_to(0.0, (n_trials, 24, 640))
    study = SimpleNamespace(X=X, subject_names=dict.fromkeys(range(54)))
    assert _choose_job_count(study, n_folds) == expected
