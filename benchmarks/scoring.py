"""From the probabilities of each trial to the tables that the benchmarks print."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from benchmarks.protocols import Trials
from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.metrics import compute_calibration_curve, compute_paired_difference

#: A condition, a method, the trials that it decoded, and its probabilities.
type Result = tuple[str, str, Trials, FloatArray]


def compute_calibration_error(y: IntArray, proba: FloatArray) -> float:
    """Return the expected calibration error over ten equal bins of confidence."""
    return compute_calibration_curve(y, proba).expected_calibration_error


def score_results(results: Iterable[Result], **keys: object) -> pd.DataFrame:
    """Return each subject's accuracy, beside the pooled log loss, ECE and confidence."""
    groups = defaultdict(list)
    for condition, method, trials, proba in results:
        groups[condition, method].append((trials.y, trials.subjects, proba))
    tables = []
    for (condition, method), columns in groups.items():
        y, subjects, proba = map(np.concatenate, zip(*columns))
        is_correct = pd.Series(100.0 * (proba.argmax(axis=1) == y), name="accuracy")
        table = is_correct.groupby(subjects).mean().rename_axis("subject").reset_index()
        pooled = {
            "log loss": -np.log(np.maximum(proba[np.arange(len(y)), y], 1e-15)).mean(),
            "ECE": compute_calibration_error(y, proba),
            "confidence": 100 * proba.max(axis=1).mean(),
        }
        tables.append(table.assign(**pooled, condition=condition, method=method, **keys))
    return pd.concat(tables)


def print_table(title: str, table: pd.DataFrame, digits: int = 1) -> None:
    def format_cell(value: object) -> str:
        if isinstance(value, str):
            return value
        return "" if pd.isna(value) else f"{value:.{digits}f}"

    text = table.map(format_cell).to_markdown(disable_numparse=True)
    print(f"\n{title}\n\n{text}", flush=True)


def average_scores(
    scores: pd.DataFrame, keys: list[str], value: str = "accuracy"
) -> pd.DataFrame:
    """Return the mean over subjects and seeds, with a column for each protocol."""
    rows = scores[keys].agg(", ".join, axis=1)
    table = scores.assign(row=rows).pivot_table(value, "row", "protocol", sort=False)
    return table.rename_axis(None)


def compute_advantages(scores: pd.DataFrame, method: str) -> pd.DataFrame:
    """Return ``method`` less each other one, paired by subject, with a 95% interval."""
    cells: dict[str, dict[str, str]] = {}
    for protocol, protocol_scores in scores.groupby("protocol"):
        table = protocol_scores.pivot_table("accuracy", "subject", "method", sort=False)
        cells[protocol] = {
            other: "{difference:+.1f} [{low:+.1f}, {high:+.1f}]".format(
                **compute_paired_difference(table[method], table[other])
            )
            for other in table.columns.drop(method)
        }
    return pd.DataFrame(cells)
