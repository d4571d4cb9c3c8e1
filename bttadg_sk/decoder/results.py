"""The tables of decoded trials and of commands, from files and from live runs."""

from collections.abc import Iterable, Sequence

import pandas as pd

from bttadg_sk.decoder.commands import Command
from bttadg_sk.decoder.stream import DecodedTrial


def list_proba_columns(classes: Iterable[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


def make_trial_table(
    runs: Iterable[tuple[str, Sequence[DecodedTrial]]], classes: Iterable[str]
) -> pd.DataFrame:
    """Tabulate the trials of each named run."""
    rows = [
        (name, trial.onset, trial.label, trial.predicted, *trial.proba)
        for name, trials in runs
        for trial in trials
    ]
    columns = ["file", "onset", "label", "predicted", *list_proba_columns(classes)]
    return pd.DataFrame(rows, columns=columns)


def make_command_table(runs: Iterable[tuple[str, Sequence[Command]]]) -> pd.DataFrame:
    """Tabulate the commands of each named run."""
    rows = [(name, *command) for name, commands in runs for command in commands]
    return pd.DataFrame(rows, columns=["file", "time", "command"])


def select_scored_trials(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that have both a label and a prediction."""
    return table[(table["label"] != "") & (table["predicted"] != "")]


def count_correct(trials: Iterable[DecodedTrial]) -> tuple[int, int]:
    """Return the number of correct trials, and of those with a label and a prediction."""
    outcomes = [
        trial.label == trial.predicted
        for trial in trials
        if trial.label and trial.predicted
    ]
    return sum(outcomes), len(outcomes)
