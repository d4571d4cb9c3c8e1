"""Scoring held-out probabilities, and interpreting the eye control."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from bttadg_sk._utils.array_types import BoolArray, FloatArray
from bttadg_sk._utils.metrics import compute_chance_bound
from bttadg_sk._utils.names import format_list
from bttadg_sk.evaluation.baselines import EYE_CONTROL
from bttadg_sk.evaluation.folds import FULL_PIPELINE
from bttadg_sk.evaluation.study import Study

# The significance levels of a subject's chance bound and of the eye control.
_SUBJECT_ALPHA = 0.05
_EYE_CONTROL_ALPHA = 0.01
# An eye control within this many percentage points could explain the whole score.
_EYE_CONTROL_MARGIN = 3
# A band that starts below this frequency passes the slow potentials of eye movements.
_MAX_OCULAR_HZ = 4


def get_scored_mask(probabilities: dict[str, FloatArray]) -> BoolArray:
    """Return a mask of the test trials; those of labeled sessions are NaN."""
    proba = next(iter(probabilities.values()))
    return ~np.isnan(proba[:, 0])


def score_subjects(study: Study, probabilities: dict[str, FloatArray]) -> pd.DataFrame:
    """Return the accuracy and the AUC of each subject and method.

    A subject's recording sessions are pooled. With more than two classes the AUC is
    the mean of each class against the rest. ``chance`` is the proportion of the
    majority class, and ``chance_bound`` the accuracy that guessing exceeds with p = 0.05.
    """
    classes, labels = np.unique(study.y, return_inverse=True)
    is_scored = get_scored_mask(probabilities)
    rows = []
    for subject in dict.fromkeys(study.subjects.tolist()):
        mask = is_scored & (study.subjects == subject)
        one_hot = np.eye(len(classes))[labels[mask]]
        chance = one_hot.mean(axis=0).max()
        for method, proba in probabilities.items():
            rows.append(
                {
                    "subject": study.name(subject),
                    "pipeline": method,
                    "n_trials": mask.sum(),
                    "accuracy": np.mean(proba[mask].argmax(axis=1) == labels[mask]),
                    "auc": roc_auc_score(one_hot, proba[mask]),
                    "chance": chance,
                    "chance_bound": compute_chance_bound(
                        mask.sum(), chance, _SUBJECT_ALPHA
                    ),
                }
            )
    return pd.DataFrame(rows)


def summary(scores: pd.DataFrame) -> pd.DataFrame:
    """Pivot :func:`score_subjects` to a row for each subject, and append the mean."""
    table = scores.pivot_table(["accuracy", "auc"], "subject", "pipeline", sort=False)
    table = pd.concat([table, table.mean().to_frame("mean").T])
    return pd.concat(
        {
            "accuracy, %": table["accuracy"].map(lambda value: f"{100 * value:.1f}"),
            "AUC": table["auc"].map("{:.3f}".format),
        },
        axis=1,
    ).rename_axis(columns=[None, None])


def describe_eye_control(study: Study, scores: pd.DataFrame, low_hz: float) -> str | None:
    """State whether eye movements could explain the scores; None without a control.

    ``low_hz`` is the lower edge of the band-pass.
    """
    control = scores[scores["pipeline"] == EYE_CONTROL]
    if control.empty:
        return None
    accuracies = 100 * scores.groupby("pipeline")["accuracy"].mean()
    eye_accuracy = accuracies[EYE_CONTROL]
    full_accuracy = accuracies[FULL_PIPELINE]
    comparison = (
        f"Slow potentials at {format_list(study.eye_channels)} alone give "
        f"{eye_accuracy:.1f}%, and the full pipeline {full_accuracy:.1f}%"
    )
    chance_bound = compute_chance_bound(
        control["n_trials"].sum(), control["chance"].mean(), _EYE_CONTROL_ALPHA
    )
    if eye_accuracy <= 100 * chance_bound:
        return (
            f"{comparison}. The first is within chance, so there is no sign of eye "
            "movements."
        )
    if low_hz < _MAX_OCULAR_HZ:
        advice = (
            f"The band starts at {low_hz:g} Hz and so passes slow potentials; repeat "
            "the study from 8 Hz, which removes them."
        )
    else:
        advice = (
            f"The band from {low_hz:g} Hz removes slow potentials, but muscle and visual "
            "activity accompany a gaze shift; compare a run without the frontal channels."
        )
    extent = "all" if eye_accuracy > full_accuracy - _EYE_CONTROL_MARGIN else "part"
    return f"Eye movements could explain {extent} of this score. {comparison}. {advice}"
