"""Leaving subjects out, and searching the calibrator's thresholds quickly."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneGroupOut,
    ParameterGrid,
    check_cv,
)
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from bttadg_sk._utils.array_types import FloatArray, IntArray, LabelArray, TrialsLike
from bttadg_sk._utils.batch import TrialBatch, attach_metadata, get_batch
from bttadg_sk._utils.nested import check_nested_parameters
from bttadg_sk._utils.trials import validate_source_trials
from bttadg_sk._utils.validation import check_column
from bttadg_sk.pipeline import AdaptivePipeline


class LeaveOneSubjectOut(LeaveOneGroupOut):
    """``LeaveOneGroupOut`` whose groups are the ``subjects`` that MOABB routes.

    Use it as the ``cv`` of a search that is handed to ``CrossSubjectEvaluation``.
    Elsewhere, pass ``subjects=`` with metadata routing on, or ``groups=`` with it off.
    """

    __metadata_request__split = {"groups": "subjects"}  # noqa: RUF012

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Any:
        """Yield the training and the test rows for each subject in ``groups``."""
        return super().split(X, y, _require_groups(groups))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of subjects in ``groups``."""
        return super().get_n_splits(X, y, _require_groups(groups))


def _require_groups(groups: Any) -> Any:
    if groups is None:
        raise ValueError(
            "LeaveOneSubjectOut was given no subjects. With metadata routing off, call "
            "search.fit(X, y, groups=subjects, subjects=subjects); with it on, "
            "search.fit(X, y, subjects=subjects)."
        )
    return groups


def _transform_folds(
    transformer: Pipeline,
    batch: TrialBatch,
    y: LabelArray,
    folds: list[tuple[IntArray, IntArray]],
) -> list[TrialBatch]:
    """Return the last step's training input and test input for each fold.

    The folds have the same training rows. The results are batches, because Dask would
    drop the metadata of arrays.
    """
    X, train = attach_metadata(batch), folds[0][0]
    # The subjects and sessions are in the metadata of X.
    source = transformer.fit_transform(X[train], y[train])
    batches = []
    for _, test in folds:
        batches += [get_batch(source), get_batch(transformer.transform(X[test]))]
    return batches


class _PrecomputedInputs(BaseEstimator):
    """A transformer from the index of a precomputed input to that input."""

    def __init__(self, inputs: list[FloatArray]) -> None:
        self.inputs = inputs

    def __sklearn_clone__(self) -> Self:
        return self

    def fit(self, indices: IntArray, y: LabelArray | None = None) -> Self:
        return self

    def transform(self, indices: IntArray) -> FloatArray:
        return self.inputs[indices[0, 0]]


def search_thresholds(
    pipeline: Pipeline,
    param_grid: Mapping[str, Sequence[Any]],
    X: TrialsLike,
    y: ArrayLike,
    *,
    subjects: ArrayLike | None = None,
    sessions: ArrayLike | None = None,
    cv: Any = None,
    scoring: Any = "neg_log_loss",
    n_jobs: int | None = None,
) -> GridSearchCV:
    """Search the last step's parameters, running the earlier steps once per fold.

    The scores are those of a ``GridSearchCV`` over the whole pipeline, for little more
    than the time of one setting. A fold's test trials are replayed as one session, so
    give each session a separate fold. Consecutive folds with the same training rows
    share a fit.

    Parameters
    ----------
    pipeline : Pipeline
        It is not changed.
    param_grid : dict
        Values to try, named as for ``pipeline``: ``{"gmm__tau_conf": [0.5, 0.6]}``.
    X, y, subjects, sessions
        As for :meth:`AdaptivePipeline.fit`.
    cv : int, splitter or list of splits, optional
        An integer makes folds of whole subjects, and a splitter gets them as groups.
        By default :class:`LeaveOneSubjectOut`.
    scoring : str or callable, default="neg_log_loss"
        Log loss tells settings apart with less noise than accuracy.
    n_jobs : int, optional
        Folds to run at once, through joblib.

    Returns
    -------
    GridSearchCV
        With ``cv_results_``, ``best_score_`` and ``best_params_``, and not refitted:
        continue with ``pipeline.set_params(**search.best_params_).fit(...)``.
    """
    *front_steps, (name, last) = clone(pipeline).steps
    if invalid := [key for key in param_grid if not key.startswith(f"{name}__")]:
        raise ValueError(
            f"Only parameters of the last step, {name}__*, can be searched this way; "
            f"got {invalid}. Use GridSearchCV for those."
        )
    # A mistyped name or value fails now, and not after every fold has been trained.
    for params in ParameterGrid(dict(param_grid)):
        check_nested_parameters(clone(Pipeline([(name, last)])).set_params(**params))

    first = front_steps[0][1]
    sfreq, ch_names = getattr(first, "sfreq", None), getattr(first, "ch_names", None)
    batch = validate_source_trials(X, sfreq, ch_names, subjects, sessions)
    labels = check_column("y", y, len(batch))
    if cv is None and not np.any(batch.subjects):
        raise ValueError("Leaving subjects out needs subjects=, with at least two.")
    splitter = GroupKFold(cv) if isinstance(cv, int) else cv or LeaveOneSubjectOut()
    folds = list(check_cv(splitter).split(labels, labels, batch.subjects))
    transformer = AdaptivePipeline(front_steps)
    results = Parallel(n_jobs)(
        delayed(_transform_folds)(clone(transformer), batch, labels, list(group))
        for _, group in groupby(folds, key=lambda fold: list(fold[0]))
    )

    # Each fold has inputs of its own. So the search gets, for each row, only the index
    # of the input that the row belongs to: training and test inputs alternate.
    inputs = [attach_metadata(batch) for batches in results for batch in batches]
    indices = np.repeat(np.arange(len(inputs)), [len(rows) for rows in inputs])
    rows = [np.flatnonzero(indices == index) for index in range(len(inputs))]
    search = GridSearchCV(
        Pipeline([("inputs", _PrecomputedInputs(inputs)), (name, last)]),
        dict(param_grid),
        cv=list(zip(rows[::2], rows[1::2])),
        scoring=scoring,
        refit=False,
        error_score="raise",
    )
    stacked_labels = labels[np.concatenate([part for fold in folds for part in fold])]
    with config_context(enable_metadata_routing=False):
        return search.fit(indices[:, None], stacked_labels)
