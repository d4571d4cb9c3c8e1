"""The self-contained HTML report of a study."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV

from bttadg_sk import viz
from bttadg_sk._alignment.estimator import suppress_bad_channel_warnings
from bttadg_sk._utils.metrics import compute_paired_difference
from bttadg_sk.evaluation.folds import FULL_PIPELINE, HeldOut, fit_excluding
from bttadg_sk.evaluation.pages import render_figure, write_page
from bttadg_sk.evaluation.scores import (
    get_scored_mask,
    score_subjects,
    summary,
)
from bttadg_sk.evaluation.study import Study
from bttadg_sk.model_selection import search_thresholds
from bttadg_sk.pipeline import AdaptivePipeline

_LIBRARIES = (
    "mne",
    "scikit-learn",
    "pyriemann",
    "torch",
    "skorch",
    "numpy",
)

_N_SEARCH_SUBJECTS = 3
# From this study size, the search holds its subjects out together and fits only once.
_MIN_SUBJECTS_FOR_SHARED_FIT = 12


def _run_search(study: Study, pipeline: AdaptivePipeline) -> GridSearchCV:
    n_subjects = len(study.subject_names)
    if n_subjects < 2:
        raise ValueError("the search needs at least two subjects.")
    n_classes = len(set(study.y))
    grid = {
        "gmm__tau_conf": (1 / n_classes + np.linspace(0, 0.3, 5)).tolist(),
        "gmm__tau_ent": (np.log(n_classes) * np.linspace(0.6, 1, 5)).tolist(),
    }
    test_subjects = list(study.subject_names)[:_N_SEARCH_SUBJECTS]
    folds = []
    for subject in test_subjects:
        excluded = (
            test_subjects if n_subjects >= _MIN_SUBJECTS_FOR_SHARED_FIT else [subject]
        )
        train_indices = np.flatnonzero(~np.isin(study.subjects, excluded))
        # A fold's test trials are decoded as one stream, so they must be one session.
        folds.append((train_indices, study.streams(subject)[0]))
    return search_thresholds(
        pipeline,
        grid,
        study.X,
        study.y,
        cv=folds,
        subjects=study.subjects,
        sessions=study.sessions,
    )


def _render_figures(
    study: Study,
    pipeline: AdaptivePipeline,
    probabilities: HeldOut,
    scores: pd.DataFrame,
    subject: int,
) -> list[dict[str, str]]:
    """Render the pooled figures, and those of ``subject``'s first scored session."""
    is_scored = get_scored_mask(probabilities)
    has_other_subjects = len(study.subject_names) > 1
    is_excluded = study.subjects == subject if has_other_subjects else is_scored
    model = fit_excluding(study, pipeline, is_excluded)
    session = next(indices for indices in study.streams(subject) if is_scored[indices[0]])
    X, y = study.X[session], study.y[session]
    pooled = {method: proba[is_scored] for method, proba in probabilities.items()}
    plots = {
        "Accuracy of each held-out subject.": lambda: viz.plot_scores(scores),
        "The full pipeline's predictions, all held-out trials pooled.": (
            lambda: viz.plot_confusion(study.y[is_scored], pooled[FULL_PIPELINE])
        ),
        "Accuracy against confidence, all held-out trials pooled.": (
            lambda: viz.plot_reliability(study.y[is_scored], pooled)
        ),
        "The network's band-pass filters.": lambda: viz.plot_bands(model),
        "The pattern with each class's largest ERD.": lambda: viz.plot_patterns(model),
        f"The stream's last trial, of {y[-1]}.": lambda: viz.plot_trajectory(model, X),
        "The stream's trials, and the mixtures after adapting to them.": (
            lambda: viz.plot_alpha(model, X, y)
        ),
        "Running accuracy.": lambda: viz.plot_stream(model, X, y),
        "Up to three held-out subjects. The scores don't use this search.": (
            lambda: viz.plot_search(_run_search(study, pipeline))
        ),
    }
    with suppress_bad_channel_warnings():
        return [render_figure(caption, plot) for caption, plot in plots.items()]


def write_report(
    path: Path,
    title: str,
    study: Study,
    pipeline: AdaptivePipeline,
    probabilities: HeldOut,
    *,
    eye_control: str | None,
    settings: Mapping[str, object],
    notes: list[str],
) -> None:
    """Write the scores, figures and ``settings`` of a study to an HTML file."""
    scores = score_subjects(study, probabilities)
    accuracy = 100 * scores.pivot_table("accuracy", "subject", "pipeline", sort=False)
    full_accuracy = accuracy[FULL_PIPELINE]
    subjects = list(dict.fromkeys(study.subjects.tolist()))
    ranked = sorted(subjects, key=lambda subject: full_accuracy[study.name(subject)])
    median_subject = ranked[len(ranked) // 2]
    subject_scores = scores[scores["pipeline"] == FULL_PIPELINE].assign(
        bad_channels=[probabilities.failed[subject] for subject in subjects]
    )
    parameters = pipeline.get_params()
    write_page(
        path,
        "report.html",
        _LIBRARIES,
        title=title,
        n_subjects=len(subjects),
        n_trials=get_scored_mask(probabilities).sum(),
        table=summary(scores),
        subjects=subject_scores.to_dict("records"),
        eye_control=eye_control,
        notes=notes,
        differences={
            method: compute_paired_difference(full_accuracy, accuracy[method])
            for method in accuracy.columns.drop(FULL_PIPELINE)
        },
        median_subject=study.name(median_subject),
        figures=_render_figures(study, pipeline, probabilities, scores, median_subject),
        settings=settings,
        parameters={name: value for name, value in parameters.items() if "__" in name},
    )
