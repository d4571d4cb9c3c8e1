"""The paper's experiments, beside the figures that it publishes.

python -m benchmarks.paper 2a-subject --jobs 8 --scores scores.csv
"""

import argparse
import warnings
from collections.abc import Iterable, Iterator
from itertools import batched, chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.paper_experiments import (
    ABLATION,
    AUTHORS_CHOICES,
    RULE_START,
    SENSITIVITY_GRID,
    Outcome,
    average_networks,
    run_choice_experiment,
    run_experiments,
)
from benchmarks.paper_protocols import (
    LOCAL_PROTOCOLS,
    PAPER_PROTOCOLS,
    PUBLISHED_ACCURACY,
    load_folds,
)
from benchmarks.protocols import Trials
from benchmarks.scoring import print_table
from bttadg_sk._utils.metrics import compute_paired_difference

KEYS = ["experiment", "variant", "subject"]
#: The arguments that must match for saved scores to be reused.
SETTINGS = ("protocol", "preset", "choices", "seeds", "epochs")


def score_outcomes(outcomes: Iterable[Outcome]) -> pd.DataFrame:
    """Return each subject's mean scores over trials and runs; shares are in %."""
    tables = []
    for outcome in outcomes:
        decisions = outcome.proba.argmax(axis=1)
        likelihoods = outcome.proba[np.arange(len(decisions)), outcome.y]
        columns = {
            "accuracy": 100.0 * (decisions == outcome.y),
            "log loss": -np.log(np.maximum(likelihoods, 1e-15)),
        }
        if outcome.prior is not None:
            is_changed = decisions != outcome.prior.argmax(axis=1)
            columns |= {
                "active": 100.0 * (outcome.proba != outcome.prior).any(axis=1),
                "changed": 100.0 * is_changed,
                "corrected": 100.0 * (is_changed & (decisions == outcome.y)),
            }
        keys = outcome.experiment, outcome.variant, outcome.subjects
        tables.append(pd.DataFrame(dict(zip(KEYS, keys)) | columns))
    return pd.concat(tables).groupby(KEYS, sort=False, as_index=False).mean()


def run_fold(
    source: Trials, test: Trials, seed: int, args: argparse.Namespace
) -> list[Outcome]:
    run = run_choice_experiment if args.choices else run_experiments
    # A source at chance level emits a RuntimeWarning in fit.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return list(run(source, test, seed, make_pipeline_params(args)))


def score_folds(
    folds: list[tuple[Trials, Trials]], args: argparse.Namespace
) -> Iterator[pd.DataFrame]:
    """Yield the scores of each fold as soon as all its runs are finished."""
    all_runs = Parallel(args.jobs, return_as="generator")(
        delayed(run_fold)(source, test, seed, args)
        for source, test in folds
        for seed in range(args.seeds)
    )
    for runs in batched(all_runs, args.seeds):
        yield score_outcomes(chain(*runs, average_networks(runs)))


def print_scores(scores: pd.DataFrame, published: dict[str, float]) -> None:
    """Print a table for each experiment, with means over subjects."""
    for experiment, rows in scores.groupby("experiment", sort=False):
        by_subject = rows.pivot_table("accuracy", "subject", "variant", sort=False)
        table = rows.drop(columns=KEYS).groupby(rows["variant"], sort=False).mean()
        table["published"] = pd.Series(published)
        if experiment in (ABLATION, RULE_START, AUTHORS_CHOICES):
            table["less the first row"] = [
                "{difference:+.1f} [{low:+.1f}, {high:+.1f}]".format(
                    **compute_paired_difference(accuracy, by_subject.iloc[:, 0])
                )
                for _, accuracy in by_subject.items()
            ]
        print_table(experiment, table.dropna(axis=1, how="all"), digits=2)
        if experiment == ABLATION:
            print_table("ablation, by subject", by_subject.T)


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocol", choices=[*LOCAL_PROTOCOLS, *PAPER_PROTOCOLS])
    parser.add_argument("--data", help="a directory that replaces the download")
    parser.add_argument("--preset", choices=["paper", "default"], default="paper")
    parser.add_argument(
        "--choices",
        action="store_true",
        help="measure the authors' choices in place of the paper's experiments",
    )
    parser.add_argument("--seeds", type=int, default=10, help="runs of each fold")
    parser.add_argument("--epochs", type=int, default=0, help="0 keeps the preset's")
    parser.add_argument("--device", default="cpu", help="the device for the networks")
    parser.add_argument("--jobs", type=int, default=1, help="runs in parallel")
    parser.add_argument(
        "--scores", type=Path, help="a CSV file that keeps the scores of finished folds"
    )
    args = parser.parse_args(argv)
    if args.choices and args.preset != "paper":
        parser.error("--choices applies only to --preset paper")
    protocol = PAPER_PROTOCOLS.get(args.protocol)
    if protocol and not (protocol.dataset or args.data):
        parser.error(f"{args.protocol} is not in MOABB; give its directory with --data")
    if args.data and not protocol:
        parser.error(f"--data applies only to {', '.join(PAPER_PROTOCOLS)}")
    return args


def make_pipeline_params(args: argparse.Namespace) -> dict[str, Any]:
    params = {"preset": args.preset, "net__device": args.device}
    if args.epochs:
        params["net__max_epochs"] = args.epochs
    if args.preset == "paper" and args.protocol in PAPER_PROTOCOLS:
        gates = zip(SENSITIVITY_GRID, PAPER_PROTOCOLS[args.protocol].gates)
        params |= {f"gmm__{name}": value for name, value in gates}
    return params


def main(argv: list[str] | None = None) -> None:
    args = parse_arguments(argv)
    settings = {name: getattr(args, name) for name in SETTINGS}
    table = pd.DataFrame(columns=[*SETTINGS, *KEYS])
    if args.scores and args.scores.exists():
        table = pd.read_csv(args.scores)

    def select_rows() -> pd.DataFrame:
        is_match = table[list(settings)].eq(pd.Series(settings)).all(axis=1)
        return table[is_match].drop(columns=list(settings))

    finished_subjects = set(select_rows()["subject"])
    folds = [
        (source, test)
        for source, test in load_folds(args.protocol, args.data)
        if not finished_subjects.issuperset(test.subjects)
    ]
    for scores in score_folds(folds, args):
        table = pd.concat([table, scores.round(4).assign(**settings)], ignore_index=True)
        if args.scores:
            table.to_csv(args.scores, index=False)
    print_scores(select_rows(), PUBLISHED_ACCURACY.get(args.protocol, {}))


if __name__ == "__main__":
    main()
