"""Figures of scores and probabilities, which need no model."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray
from scipy import stats
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import GridSearchCV

from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.metrics import compute_calibration_curve
from bttadg_sk._utils.names import make_natural_key
from bttadg_sk.viz._style import add_legend, escape_label, get_color, prepare_axes

_MIN_SCORE_RANGE = 0.1
# The methods' markers are spread over this fraction of the distance between subjects.
_GROUP_WIDTH = 0.7


def _encode_classes(
    y: ArrayLike, probabilities: Mapping[str, FloatArray]
) -> tuple[NDArray[np.generic], IntArray]:
    """Return the sorted classes and each trial's index; check the arrays' shapes."""
    classes, labels = np.unique(y, return_inverse=True)
    for name, proba in probabilities.items():
        if proba.shape != (len(labels), len(classes)):
            raise ValueError(
                f"y has {len(labels)} trials of {len(classes)} classes, but {name!r} has "
                f"shape {proba.shape}. Every class must occur in y."
            )
    return classes, labels


def plot_reliability(
    y: ArrayLike, probabilities: Mapping[str, FloatArray], *, ax: Axes | None = None
) -> Figure:
    """Plot accuracy against confidence, in ten bins, with the calibration error.

    ``probabilities`` maps a method's name to its ``predict_proba``, whose columns are
    the sorted classes of ``y``. A marker's area grows with its bin's trials.
    """
    fig, ax = prepare_axes(ax)
    classes, labels = _encode_classes(y, probabilities)
    ax.plot([0, 1], [0, 1], color="0.5", linestyle=":", label="perfect calibration")
    for index, (name, proba) in enumerate(probabilities.items()):
        curve = compute_calibration_curve(labels, proba)
        label = f"{escape_label(name)} (ECE {curve.expected_calibration_error:.3f})"
        ax.plot(curve.confidence, curve.accuracy, color=get_color(index), label=label)
        areas = 200 * curve.counts / curve.counts.sum()
        ax.scatter(curve.confidence, curve.accuracy, areas, color=get_color(index))
    limits = (1 / len(classes) - 0.1, 1.02)
    ax.set(xlabel="Confidence", ylabel="Accuracy", xlim=limits, ylim=limits)
    add_legend(ax, n_columns=2)
    return fig


def plot_search(search: GridSearchCV, *, ax: Axes | None = None) -> Figure:
    """Draw a fitted search over two parameters as a heat map, with the best starred.

    The colors span at least 0.1 of the score, so that a flat map looks flat.
    """
    settings = search.cv_results_["params"]
    names = list(settings[0])
    if len(names) != 2:
        raise ValueError(f"A heat map shows two parameters; the search has {names}.")
    fig, ax = prepare_axes(ax)
    rows = list(dict.fromkeys(setting[names[0]] for setting in settings))
    columns = list(dict.fromkeys(setting[names[1]] for setting in settings))
    grid = np.full((len(rows), len(columns)), np.nan)
    for setting, score in zip(settings, search.cv_results_["mean_test_score"]):
        grid[rows.index(setting[names[0]]), columns.index(setting[names[1]])] = score
    max_score = np.nanmax(grid)
    min_score = min(np.nanmin(grid), max_score - _MIN_SCORE_RANGE)
    x_edges = np.arange(len(columns) + 1) - 0.5
    y_edges = np.arange(len(rows) + 1) - 0.5
    image = ax.pcolormesh(
        x_edges, y_edges, grid, cmap="viridis", vmin=min_score, vmax=max_score
    )
    best_row, best_column = np.unravel_index(np.nanargmax(grid), grid.shape)
    ax.plot(best_column, best_row, "k*", markersize=14)
    for axis, name, values in zip((ax.yaxis, ax.xaxis), names, (rows, columns)):
        labels = [f"{v:.3g}" if isinstance(v, float) else escape_label(v) for v in values]
        axis.set_ticks(range(len(values)), labels)
        axis.set_label_text(name.split("__")[-1].replace("tau_ent", "tau_ent (nats)"))
    metric = search.scoring if isinstance(search.scoring, str) else "score"
    fig.colorbar(image, ax=ax, label=f"Held-out {metric} (higher is better)")
    ax.set(
        title=f"The best setting (star) leads by up to {max_score - np.nanmin(grid):.3f}"
    )
    return fig


def plot_scores(
    scores: pd.DataFrame, value: str = "accuracy", *, ax: Axes | None = None
) -> Figure:
    """Plot each subject's score under each method, and the means with 95% intervals.

    Parameters
    ----------
    scores : DataFrame
        With the columns ``subject``, ``pipeline`` and ``value``, as fractions. A
        subject's sessions are averaged, and a ``dataset`` column tells subjects apart.
        The chance levels of :func:`~bttadg_sk.evaluation.score_subjects` are drawn too.
    value : str, default="accuracy"
        The column to plot. For MOABB's results, pass ``"score"``.
    ax : Axes, optional
    """
    if value not in scores:
        raise ValueError(f"value={value!r} is not among the columns {list(scores)}.")
    names = scores["subject"].astype(str)
    if "dataset" in scores and scores["dataset"].nunique() > 1:
        names = scores["dataset"].astype(str) + " " + names
    scores = scores.assign(subject=names)
    table = 100 * scores.pivot_table(
        value, "subject", "pipeline", sort=False, observed=True
    )
    table = table.loc[sorted(table.index, key=make_natural_key)]
    n_subjects, n_methods = table.shape
    fig, ax = prepare_axes(ax, width=np.clip(0.06 * table.size, 6, 12))
    # With many subjects, the means need more width than one subject has.
    mean_width = max(n_subjects / 12, 1)
    mean_position = n_subjects + mean_width / 2
    for index, (method, values) in enumerate(table.items()):
        offset = _GROUP_WIDTH * ((index + 0.5) / n_methods - 0.5)
        marker, color = "os^Dv"[index % 5], get_color(index)
        label = f"{escape_label(method)}: {values.mean():.1f}"
        size = 5 if table.size < 100 else 3
        positions = np.arange(n_subjects) + offset
        ax.plot(positions, values, marker, color=color, markersize=size, label=label)
        margin = values.sem() * stats.t.ppf(0.975, values.count() - 1)
        position = mean_position + mean_width * offset
        ax.errorbar(
            position, values.mean(), margin, fmt=marker, color=color, markersize=5
        )
    for position in range(1, n_subjects, 2):
        ax.axvspan(position - 0.5, position + 0.5, color="0.95", linewidth=0, zorder=0)
    if value == "accuracy":
        _plot_chance_levels(ax, scores, table.index)

    ticks = [*map(escape_label, table.index), "mean,\n95% CI"]
    rotation = 90 if len("".join(ticks)) > 60 else 0
    ax.set_xticks([*range(n_subjects), mean_position], ticks, rotation=rotation)
    ax.set(xlabel="Subject", ylabel=f"{escape_label(value.capitalize())} (%)")
    ax.set_xlim(-0.5, n_subjects + mean_width)
    # The interval of a few subjects can reach beyond any possible score.
    bottom, top = ax.get_ylim()
    ax.set_ylim(max(bottom, -2), min(top, 102))
    add_legend(ax, n_columns=3)
    return fig


def _plot_chance_levels(ax: Axes, scores: pd.DataFrame, subjects: pd.Index) -> None:
    edges = np.arange(len(subjects) + 1) - 0.5
    for column, linestyle, label in (
        ("chance", ":", "chance"),
        ("chance_bound", "--", "chance bound (p = 0.05)"),
    ):
        if column in scores:
            levels = 100 * scores.groupby("subject")[column].mean()[subjects]
            ax.stairs(
                levels,
                edges,
                baseline=None,
                color="0.4",
                linestyle=linestyle,
                label=label,
            )


def plot_confusion(y: ArrayLike, proba: FloatArray, *, ax: Axes | None = None) -> Figure:
    """Plot how each class's trials were decoded, in % of that class and as a count.

    The columns of ``proba`` are the sorted classes of ``y``.
    """
    fig, ax = prepare_axes(ax)
    classes, labels = _encode_classes(y, {"proba": proba})
    counts = confusion_matrix(labels, proba.argmax(axis=1))
    percentages = 100 * counts / counts.sum(axis=1, keepdims=True)
    edges = np.arange(len(classes) + 1) - 0.5
    ax.pcolormesh(edges, edges, percentages, cmap="Blues", vmin=0, vmax=100)
    for (row, column), percentage in np.ndenumerate(percentages):
        text = f"{percentage:.0f}%\n{counts[row, column]}"
        color = "black" if percentage < 60 else "white"
        ax.text(column, row, text, color=color, ha="center", va="center")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(range(len(classes)), [escape_label(name) for name in classes])
    ax.set(xlabel="Decoded as", ylabel="True class", aspect="equal")
    ax.invert_yaxis()
    return fig
