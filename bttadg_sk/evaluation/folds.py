"""Cross-validation over subjects, with progress and checkpoints."""

import contextlib
import shutil
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path

import joblib
import numpy as np
from sklearn.base import clone
from tqdm.auto import tqdm

from bttadg_sk import __version__
from bttadg_sk._alignment.estimator import suppress_bad_channel_warnings
from bttadg_sk._network.reflection import Reflection
from bttadg_sk._persistence.archive import read_tree, write_tree
from bttadg_sk._utils.array_types import BoolArray, FloatArray
from bttadg_sk._utils.batch import TrialBatch, attach_metadata, get_batch
from bttadg_sk._utils.channel_names import find_contralateral_channels
from bttadg_sk._utils.names import format_list
from bttadg_sk._utils.user_warnings import emit_warning
from bttadg_sk._utils.validation import check_number
from bttadg_sk.evaluation.baselines import (
    TANGENT_SPACE,
    compute_baseline_features,
    fit_baseline,
)
from bttadg_sk.evaluation.study import Study
from bttadg_sk.pipeline import AdaptivePipeline

ALIGNED_NETWORK = "aligned network"
FULL_PIPELINE = "full pipeline"


class HeldOut(dict[str, FloatArray]):
    """Each method's probabilities. ``failed`` has each subject's bad channels."""

    failed: dict[int, list[str]]


@dataclass(frozen=True)
class _FoldResult:
    """The predictions for one fold, as stored in a checkpoint."""

    subjects: list[int]
    #: For each method, the probabilities of those subjects' trials.
    probabilities: dict[str, FloatArray]
    #: One list for each of ``subjects``.
    bad_channels: list[list[str]]


def fit_excluding(
    study: Study, pipeline: AdaptivePipeline, is_excluded: BoolArray
) -> AdaptivePipeline:
    """Fit a clone of ``pipeline`` on the trials that are not excluded."""
    is_train = ~is_excluded
    with suppress_bad_channel_warnings():
        return clone(pipeline).fit(
            study.X[is_train],
            study.y[is_train],
            subjects=study.subjects[is_train],
            sessions=study.sessions[is_train],
        )


def _get_reflection(model: AdaptivePipeline, ch_names: list[str]) -> Reflection | None:
    """Return the symmetry that augmented the network's trials, if there was one."""
    mirrored_classes = getattr(model[1], "mirrored_classes_", None)
    channels = find_contralateral_channels(ch_names)
    if mirrored_classes is None or channels is None:
        return None
    return Reflection(channels, model.classes_.searchsorted(mirrored_classes))


def _predict_fold(
    study: Study,
    metadata: TrialBatch,
    features: dict[str, FloatArray],
    pipeline: AdaptivePipeline,
    subjects: list[int],
    n_labeled_sessions: int,
) -> _FoldResult:
    """Decode ``subjects``. ``metadata`` is what ``study.X`` carried."""
    study = replace(study, X=attach_metadata(replace(metadata, data=study.X)))
    ch_names = metadata.info.ch_names or []
    in_fold = np.isin(study.subjects, subjects)
    is_test = np.zeros(len(in_fold), bool)
    for subject in subjects:
        is_test[np.concatenate(study.streams(subject)[n_labeled_sessions:])] = True
    # With a single subject, the labeled sessions are the training set.
    is_within_subject = in_fold.all()
    model = fit_excluding(study, pipeline, is_test if is_within_subject else in_fold)

    probabilities = {
        method: np.full((len(in_fold), len(model.classes_)), np.nan)
        for method in (*features, ALIGNED_NETWORK, FULL_PIPELINE)
    }
    labels = np.unique(study.y[~is_test], return_inverse=True)[1]
    # Within one subject, reflection costs the tangent space more than it gains.
    reflection = None if is_within_subject else _get_reflection(model, ch_names)
    for method, X in features.items():
        baseline = fit_baseline(
            method, X[~is_test], labels, study.subjects[~is_test], reflection
        )
        probabilities[method][is_test] = baseline.predict_proba(X[is_test])

    bad_channels = []
    with suppress_bad_channel_warnings():
        for subject in subjects:
            sessions = study.streams(subject)
            model.reset()
            if not is_within_subject:
                for indices in sessions[:n_labeled_sessions]:
                    model.partial_fit(study.X[indices], study.y[indices]).new_session()
            is_bad = np.zeros(study.X.shape[1], bool)
            for indices in sessions[n_labeled_sessions:]:
                trajectories = model[:2].transform(study.X[indices])
                posteriors = model[2:].predict_proba(trajectories)
                probabilities[FULL_PIPELINE][indices] = posteriors
                probabilities[ALIGNED_NETWORK][indices] = trajectories.mean(axis=2)
                bad_channel_mask = get_batch(trajectories).bad_channel_mask
                if bad_channel_mask is not None:
                    is_bad |= bad_channel_mask.any(axis=0)
            bad_channels.append(np.array(ch_names)[is_bad].tolist())
    fold_probabilities = {
        method: proba[in_fold] for method, proba in probabilities.items()
    }
    return _FoldResult(subjects, fold_probabilities, bad_channels)


def _split_subjects(
    study: Study, n_folds: int | None, n_labeled_sessions: int
) -> list[list[int]]:
    """Assign the subjects to folds in round-robin order."""
    subjects = list(dict.fromkeys(study.subjects.tolist()))
    check_number("labelled_sessions", n_labeled_sessions, 0, integer=True)
    without_test_session = [
        study.name(subject)
        for subject in subjects
        if len(study.streams(subject)) <= n_labeled_sessions
    ]
    if without_test_session:
        raise ValueError(
            f"After {n_labeled_sessions} labelled sessions, none is left to score for "
            f"{format_list(without_test_session)}. Put each session in a subdirectory, "
            "or add a session column."
        )
    if len(subjects) < 2 and not n_labeled_sessions:
        raise ValueError("Leaving one subject out needs at least two subjects; got 1.")
    min_folds = min(2, len(subjects))
    check_number("folds", n_folds, min_folds, len(subjects), integer=True, optional=True)
    n_folds = n_folds or len(subjects)
    return [subjects[fold::n_folds] for fold in range(n_folds)]


def predict_held_out(
    study: Study,
    pipeline: AdaptivePipeline,
    *,
    folds: int | None = None,
    labelled_sessions: int = 0,
    n_jobs: int | None = None,
    checkpoints: str | PathLike[str] | None = None,
    progress: bool = False,
) -> HeldOut:
    """Decode each subject with models trained on others.

    Each recording session is one stream.

    Parameters
    ----------
    study : Study
    pipeline : AdaptivePipeline
        From :func:`~bttadg_sk.make_bttadg_pipeline`. Its first two steps are the
        aligned network.
    folds : int, optional
        Groups of subjects to hold out together. By default each subject is one.
    labelled_sessions : int, default=0
        How many of each subject's first sessions are learned with their labels. Only
        the later ones are then decoded, each from the state after those sessions.
    n_jobs : int, optional
        Folds to run at once, through joblib's current backend.
    checkpoints : path-like, optional
        Directory that stores finished folds until all are done. An interrupted call with
        the same data and pipeline resumes from them.
    progress : bool, default=False

    Returns
    -------
    dict
        Probabilities of shape (n_trials, n_classes), with the classes in sorted order
        and NaN for labelled sessions. The keys are ``"pyriemann"``, ``"aligned
        network"``, ``"full pipeline"``, ``"CSP and LDA"`` and, if the study has channels
        near the eyes, ``"eye control"``. Its attribute ``failed`` has the bad channels
        of each subject.
    """
    subject_folds = _split_subjects(study, folds, labelled_sessions)
    metadata = replace(get_batch(study.X), data=np.empty(0))
    # A fold is identified by its first subject.
    results: dict[int, _FoldResult] = {}
    directory = None
    if checkpoints is not None:
        columns = {field.name: getattr(study, field.name) for field in fields(study)}
        columns["X"] = np.asarray(study.X)
        inputs = (columns, metadata, subject_folds, labelled_sessions, clone(pipeline))
        directory = Path(checkpoints, joblib.hash((inputs, __version__)))
        results = _load_checkpoints(directory, subject_folds)

    features = compute_baseline_features(study, n_jobs)
    # joblib shares a plain array between the folds, where it would copy a subclass.
    plain_study = replace(study, X=np.asarray(study.X))
    pending = [subjects for subjects in subject_folds if subjects[0] not in results]
    new_results = joblib.Parallel(n_jobs, return_as="generator_unordered")(
        joblib.delayed(_predict_fold)(
            plain_study, metadata, features, pipeline, subjects, labelled_sessions
        )
        for subjects in pending
    )
    for result in tqdm(
        new_results,
        "Folds",
        len(subject_folds),
        initial=len(results),
        disable=not progress,
    ):
        results[result.subjects[0]] = result
        if directory is not None:
            try:
                directory.mkdir(parents=True, exist_ok=True)
                write_tree(vars(result), directory / f"{result.subjects[0]}.npz")
            except OSError as error:
                emit_warning(f"This study can't be resumed if it stops: {error}")
                directory = None
    if directory is not None:
        shutil.rmtree(directory, ignore_errors=True)

    methods = list(
        dict.fromkeys([TANGENT_SPACE, ALIGNED_NETWORK, FULL_PIPELINE, *features])
    )
    return _merge_results(
        study, [results[subjects[0]] for subjects in subject_folds], methods
    )


def _load_checkpoints(
    directory: Path, subject_folds: list[list[int]]
) -> dict[int, _FoldResult]:
    results = {}
    for subjects in subject_folds:
        # A fold whose checkpoint is missing or damaged is run again.
        with contextlib.suppress(Exception):
            tree = read_tree(directory / f"{subjects[0]}.npz")
            results[subjects[0]] = _FoldResult(**tree)
    return results


def _merge_results(
    study: Study, results: list[_FoldResult], methods: list[str]
) -> HeldOut:
    """Put the folds' predictions in the order of the study's trials."""
    shape = (len(study.y), len(np.unique(study.y)))
    held_out = HeldOut({method: np.empty(shape) for method in methods})
    held_out.failed = {}
    for result in results:
        in_fold = np.isin(study.subjects, result.subjects)
        for method in methods:
            held_out[method][in_fold] = result.probabilities[method]
        held_out.failed.update(zip(result.subjects, result.bad_channels))
    return held_out
