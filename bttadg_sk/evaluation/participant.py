"""The self-contained HTML report of one participant."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bttadg_sk._io.cues import CueMapper
from bttadg_sk._io.runs import Run
from bttadg_sk._utils.metrics import compute_chance_bound
from bttadg_sk.decoder.results import select_scored_trials
from bttadg_sk.decoder.summary import describe_low_accuracy
from bttadg_sk.evaluation.pages import render_figure, write_page
from bttadg_sk.evaluation.trial_signals import (
    BASELINE,
    FREQS,
    ERDMaps,
    measure_trial_signals,
)
from bttadg_sk.viz._style import escape_label, get_color

_LIBRARIES = ("mne", "scikit-learn", "torch", "numpy")
_CHANCE_ALPHA = 0.05
_MOVING_AVERAGE_TRIALS = 20
_MAX_CHANGE_PERCENT = 75
# A channel is listed if the signal check fails in at least this fraction of the trials.
_MIN_FAULT_FRACTION = 0.1


def write_participant_report(
    path: Path,
    title: str,
    runs: Sequence[Run],
    cue_mapper: CueMapper,
    *,
    task_seconds: float,
    trials: pd.DataFrame | None,
    bad_channels: Sequence[str],
    settings: Mapping[str, object],
    notes: Sequence[str],
) -> None:
    """Write the scores, the ERD/ERS maps and the bad channels to an HTML file.

    Parameters
    ----------
    runs : list of Run
    cue_mapper : CueMapper
    task_seconds : float
        The time from a cue to the end of its trial.
    trials : DataFrame or None
        The table of :meth:`Decoder.decode`; None if nothing was decoded.
    bad_channels : list of str
        Those that the decoder ended with.
    """
    signals = measure_trial_signals(runs, cue_mapper, task_seconds, bad_channels)
    maps = signals.erd_maps
    faults = sorted(signals.faults.items(), key=lambda item: -item[1])
    write_page(
        path,
        "participant.html",
        _LIBRARIES,
        title=title,
        is_simulated=any(run.protocol and run.protocol.is_simulated for run in runs),
        n_runs=len(runs),
        n_trials=None if trials is None else len(trials),
        scores=None if trials is None else _summarize_scores(trials),
        erd=maps and render_figure(_describe_maps(maps), lambda: _plot_maps(maps)),
        bad_channels=bad_channels,
        faults=[item for item in faults if item[1] >= _MIN_FAULT_FRACTION],
        n_checked=signals.n_checked,
        min_fault_fraction=_MIN_FAULT_FRACTION,
        settings=settings,
        notes=notes,
    )


def _summarize_scores(trials: pd.DataFrame) -> dict[str, object] | None:
    scored = select_scored_trials(trials)
    if scored.empty:
        return None
    is_correct = scored["label"] == scored["predicted"]
    # Always answering the most frequent class does this well.
    chance = scored["label"].value_counts(normalize=True).max()
    classes = [name.removeprefix("p_") for name in trials if name.startswith("p_")]
    confusion = pd.crosstab(scored["label"], scored["predicted"])
    caption = "Accuracy of all trials so far, and of the last ones."
    if scored["file"].nunique() > 1:
        caption += " Vertical lines separate the recordings."
    return {
        "n_correct": is_correct.sum(),
        "n_scored": len(scored),
        "n_unusable": (trials["predicted"] == "").sum(),
        "accuracy": is_correct.mean(),
        "chance": chance,
        "chance_bound": compute_chance_bound(len(scored), chance, _CHANCE_ALPHA),
        "low_accuracy": describe_low_accuracy(trials),
        "confusion": confusion.reindex(columns=classes, fill_value=0),
        "files": is_correct.groupby(scored["file"], sort=False).agg(["size", "mean"]),
        "figure": render_figure(
            caption, lambda: _plot_accuracy(is_correct, scored["file"], chance)
        ),
    }


def _plot_accuracy(is_correct: pd.Series, files: pd.Series, chance: float) -> Figure:
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    ax = figure.subplots()
    numbers = np.arange(1, len(is_correct) + 1)
    percentages = 100 * is_correct
    if chance < 1:
        bounds = [
            100 * compute_chance_bound(n, chance, _CHANCE_ALPHA) for n in numbers.tolist()
        ]
        ax.fill_between(numbers, bounds, color="0.92", label="within chance, so far")
    ax.plot(
        numbers,
        percentages.expanding().mean(),
        color=get_color(0),
        linewidth=2.5,
        label="all trials so far",
    )
    if len(numbers) > _MOVING_AVERAGE_TRIALS:
        ax.plot(
            numbers,
            percentages.rolling(_MOVING_AVERAGE_TRIALS).mean(),
            "--",
            color=get_color(1),
            label=f"last {_MOVING_AVERAGE_TRIALS} trials",
        )
    for number in numbers[(files != files.shift()).to_numpy()][1:]:
        ax.axvline(number - 0.5, color="0.6", linewidth=0.8)
    ax.set(xlabel="Scored trial", ylabel="Accuracy (%)", ylim=(0, 102))
    ax.margins(x=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)
    return figure


def _describe_maps(maps: ERDMaps) -> str:
    reference = "the mean of all trials, which have no samples before the cue"
    if maps.has_baseline:
        reference = f"all trials' mean from {BASELINE[0]:g} to {BASELINE[1]:g} s"
    montage = (
        "the average reference" if maps.has_average_reference else "their own reference"
    )
    return (
        f"Multitaper power of the channels with {montage}, relative to {reference}. Red "
        "is a decrease (ERD), and blue an increase (ERS). Imagery of one hand usually "
        "lowers the mu and beta rhythms over the opposite hemisphere: C3 for the right "
        "hand, and C4 for the left."
    )


def _plot_maps(maps: ERDMaps) -> Figure:
    n_rows, n_columns = len(maps.changes), len(maps.ch_names)
    figure = Figure(
        figsize=(1.4 + 3.2 * n_columns, 0.6 + 2.2 * n_rows), layout="constrained"
    )
    axes = figure.subplots(n_rows, n_columns, sharex=True, sharey=True, squeeze=False)
    for row, (label, changes) in zip(axes, maps.changes.items()):
        for ax, name, change in zip(row, maps.ch_names, changes):
            image = ax.pcolormesh(
                maps.times,
                FREQS,
                change,
                cmap="RdBu",
                vmin=-_MAX_CHANGE_PERCENT,
                vmax=_MAX_CHANGE_PERCENT,
                rasterized=True,
            )
            if maps.times[0] < 0:
                ax.axvline(0, color="black", linestyle=":", linewidth=1)
            title = f"{name.strip('.')}: {label} ({maps.n_trials[label]} trials)"
            ax.set_title(escape_label(title), fontsize="medium")
        row[0].set_ylabel("Frequency (Hz)")
    for ax in axes[-1]:
        ax.set_xlabel("Time from the cue (s)")
    figure.colorbar(image, ax=axes, label="Change in power (%)", extend="both")
    return figure
