import pandas as pd

from bttadg_sk._cli import main
from tests.helpers import needs_moabb


def run_evaluation(tmp_path, *arguments):
    main(["evaluate", *arguments, "--output", str(tmp_path / "scores.csv")])
    return pd.read_csv(tmp_path / "scores.csv")


def test_evaluate_scores_directory_of_trial_files(shared, tmp_path):
    options = "--subjects 1 4 8 9 --sessions 3 4"
    scores = run_evaluation(tmp_path, "--data", str(shared / "graz_2b"), *options.split())
    assert scores.groupby("pipeline")["accuracy"].mean()["full pipeline"] > 0.76


@needs_moabb
def test_evaluate_scores_moabb_dataset(shared, tmp_path):
    # Two of the three show almost no motor rhythm, so accuracy is near chance.
    scores = run_evaluation(
        tmp_path, "--dataset", "PhysionetMI", "--subjects", "5", "6", "7"
    )
    assert list(scores["subject"]) == [5] * 5 + [6] * 5 + [7] * 5
    assert (scores["n_trials"] == 45).all()
    ours = scores[scores["pipeline"] == "full pipeline"]
    assert ours["auc"].between(0.35, 1).all()
