"""The pipeline that keeps learning, and the factory for the ready-made ones."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if

from bttadg_sk._alignment.estimator import EuclideanAlignment
from bttadg_sk._calibration.estimator import GMMBayesCalibrator
from bttadg_sk._dirichlet import DirichletProjector
from bttadg_sk._network.estimator import SincAdaptNetClassifier
from bttadg_sk._persistence.model_file import write_model
from bttadg_sk._utils import nested
from bttadg_sk._utils.array_types import BoolArray, FloatArray, LabelArray, TrialsLike
from bttadg_sk._utils.concurrency import limit_blas_threads, open_transaction
from bttadg_sk._utils.nested import Estimator
from bttadg_sk._utils.validation import check_option, encode_labels

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "ea__imbalance": 0.0,
        "ea__reg": 1e-6,
        "net__features": "waveform",
        "net__n_spatial": 16,
        "net__n_bands": 24,
        "net__step": 0.016,
        "net__n_members": 1,
        "net__mirror": False,
        "net__loss": "step",
        "net__max_epochs": 100,
        "net__lr": 1e-3,
        "net__schedule": "constant",
        "net__weight_decay": 1e-4,
        "gmm__anchor": 0,
        "gmm__n_components": 6,
        "gmm__tau_conf": 0.596,
        "gmm__tau_ent": 0.673,
    },
}

# Each of these steps takes the batch of the one before it, without an array in between.
# Subclasses do not, since they may override the public methods.
_STANDARD_STEPS = (
    EuclideanAlignment,
    SincAdaptNetClassifier,
    DirichletProjector,
    GMMBayesCalibrator,
)
_LINKED_STEPS = set(pairwise(_STANDARD_STEPS))


class AdaptivePipeline(Pipeline):
    """A scikit-learn ``Pipeline`` that can keep what it learns from new trials.

    It takes any steps. Those with an ``adapt`` method are updated online, also inside
    a nested pipeline or a soft vote, and the others stay as they were fitted. Calls from
    several threads are serialized.

    ``predict`` and ``predict_proba`` replay their trials in order, without changing the
    state. Only ``fit``, ``adapt``, ``partial_fit``, ``label_last``, ``new_session`` and
    ``reset`` change it, and a call that raises changes nothing.

    See :class:`sklearn.pipeline.Pipeline` for the parameters.
    """

    __metadata_request__fit = {  # noqa: RUF012
        "subjects": True,
        "sessions": True,
        "trial_ids": True,
        "X_target_unlabeled": True,
        "X_target_labeled": True,
        "y_target_labeled": True,
    }

    def fit(
        self,
        X: TrialsLike,
        y: ArrayLike | None = None,
        *,
        subjects: ArrayLike | None = None,
        sessions: ArrayLike | None = None,
        trial_ids: ArrayLike | None = None,
        X_target_unlabeled: TrialsLike = None,
        X_target_labeled: TrialsLike = None,
        y_target_labeled: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Train on the source, and reset the online state.

        Parameters
        ----------
        X : Epochs, list of Epochs or array of shape (n_trials, n_channels, n_times)
            Band-passed source trials, in any unit and in recording order.
        y : array of shape (n_trials,)
            Their classes.
        subjects, sessions : array of shape (n_trials,), optional
            The subject and the session of each trial; each recording is aligned on its
            own. By default the ``subject`` and ``session`` columns of the Epochs'
            metadata.
        trial_ids : array of shape (n_trials,), optional
            If the rows are windows cut from longer trials, the trial that each is from.
            A trial's windows are then held out together, which keeps the probabilities
            calibrated. By default the ``trial_id`` column of the Epochs' metadata.
        X_target_unlabeled, X_target_labeled, y_target_labeled : optional
            Trials of the target subject, as MOABB passes them. They go to
            :meth:`partial_fit`, so :meth:`reset` drops them.
        **params
            Further metadata to route, or ``step__name`` parameters.
        """
        groups = {"subjects": subjects, "sessions": sessions, "trial_ids": trial_ids}
        with self._open_transaction():
            self._fit_with_routing(super().fit, X, y, **groups, **params)
            if X_target_labeled is not None:
                self.partial_fit(X_target_labeled, y_target_labeled)
            if X_target_unlabeled is not None:
                self.partial_fit(X_target_unlabeled)
        return self

    @available_if(lambda self: hasattr(super(), "fit_transform"))
    def fit_transform(
        self, X: TrialsLike, y: ArrayLike | None = None, **params: Any
    ) -> Any:
        """Fit on the source and return the last step's output for it."""
        with self._open_transaction():
            return self._fit_with_routing(super().fit_transform, X, y, **params)

    @available_if(lambda self: hasattr(self._final_estimator, "predict_proba"))
    def predict_proba(self, X: TrialsLike, **params: Any) -> FloatArray:
        """Replay the trials in order, without changing the state."""
        return self._replay_trials("predict_proba", X, params)

    @available_if(lambda self: hasattr(self._final_estimator, "predict"))
    def predict(self, X: TrialsLike, **params: Any) -> LabelArray:
        """Return the most probable classes, without changing the state."""
        return self._replay_trials("predict", X, params)

    def adapt(self, X: TrialsLike) -> FloatArray:
        """Decode trials in order, and keep what was learned from them.

        Parameters
        ----------
        X : Epochs, list of Epochs or array of shape (n_trials, n_channels, n_times)
            The next trials of the session; a single one is ``trial[None]``.

        Returns
        -------
        ndarray of shape (n_trials, n_classes)
            What :meth:`predict_proba` would have returned.
        """
        *steps, last = nested.list_active_steps(self.steps)
        with self._open_transaction(), limit_blas_threads():
            X = _transform_steps(steps, last, X, None, update=True)
            if nested.is_adaptive_step(last):
                return last.adapt(X)
            nested.check_reachable(last)
            decode = getattr(last, "predict_proba", None) or last.transform
            output = decode(X)
            nested.adapt_nested_steps(last, X, None)
            return output

    def partial_fit(self, X: TrialsLike, y: ArrayLike | None = None) -> Self:
        """Learn from the next trials of the session, and from their labels if given.

        No gradient is taken. For trials that have been through :meth:`adapt` already,
        use :meth:`label_last`, or they count twice.
        """
        steps = nested.list_active_steps(self.steps)
        while steps and not nested.list_adaptive_steps(steps[-1]):
            nested.check_reachable(steps.pop())
        if y is not None and len(steps) < len(self.steps) and hasattr(self, "classes_"):
            # The classifier is not updated, so nothing else would validate the labels.
            encode_labels(y, self.classes_, np.size(y))
        if steps:
            with self._open_transaction(), limit_blas_threads():
                X = _transform_steps(steps[:-1], steps[-1], X, y, update=True)
                nested.adapt_nested_steps(steps[-1], X, y)
        return self

    def label_last(self, y: ArrayLike) -> Self:
        """Give the true classes of the trials in the latest :meth:`adapt` call.

        The state becomes what ``partial_fit`` with these labels would have left.
        """
        steps = nested.list_adaptive_steps(self)
        if not any(hasattr(step, "label_last") for step in steps):
            raise ValueError("No step learns from labels; add a GMMBayesCalibrator.")
        with self._open_transaction():
            nested.label_nested_steps(self, y)
        return self

    def reset(self) -> Self:
        """Forget all target trials, for the next subject."""
        with self._open_transaction():
            for step in nested.list_adaptive_steps(self):
                step.reset()
        return self

    def new_session(self) -> Self:
        """Start the subject's next session: reset the alignment, keep the subject."""
        with self._open_transaction():
            for step in nested.list_adaptive_steps(self):
                getattr(step, "new_session", step.reset)()
        return self

    def status(self) -> dict[str, Any]:
        """Return counts and diagnostics of the adaptation since the last reset.

        Returns
        -------
        dict
            From ``ea``: ``trials_seen``, ``trials_rejected`` as artifacts,
            ``trials_filtered`` for interference, the current ``bad_channels``, and the
            ``reference_drift`` from the source. From ``gmm``: ``share_accepted`` by the
            gates, and ``bank_sizes`` by class. If several steps report a key, the first
            one's value is given, but ``bad_channels`` has those of all.
        """
        with self._open_transaction():
            steps = nested.list_adaptive_steps(self)
            reports = [step.status() for step in steps if hasattr(step, "status")]
        status: dict[str, Any] = {}
        for report in reports:
            status |= report | status
        if "bad_channels" in status:
            names = [
                name for report in reports for name in report.get("bad_channels", ())
            ]
            status["bad_channels"] = list(dict.fromkeys(names))
        return status

    def save(self, path: str | PathLike[str]) -> None:
        """Write parameters, weights and adaptation state for :func:`~bttadg_sk.load`.

        The file holds no trials, and replaces ``path`` only once it is complete.
        ``callbacks`` and a ``random_state`` that is no integer are left out.
        """
        with self._open_transaction():
            write_model(path, self.steps)

    def get_metadata_routing(self) -> Any:
        """Add the pipeline's own requests to those of its steps."""
        return super().get_metadata_routing().add_self_request(self)

    def _open_transaction(self) -> AbstractContextManager[None]:
        return open_transaction(*nested.list_estimators(self))

    def _replay_trials(self, method: str, X: TrialsLike, params: dict[str, Any]) -> Any:
        *steps, last = nested.list_active_steps(self.steps)
        with self._open_transaction(), limit_blas_threads():
            if params:
                return getattr(super(), method)(X, **params)
            return getattr(last, method)(
                _transform_steps(steps, last, X, None, update=False)
            )

    def _adapt_selectively(
        self, X: FloatArray, alignment_mask: BoolArray, adaptation_mask: BoolArray
    ) -> FloatArray:
        """Decode trials in order, and learn from only some of them.

        The first step learns from the trials of ``alignment_mask``. The others learn
        from those of ``adaptation_mask``, which must be a subset of them.
        """
        steps = [step for _, step in self.steps]
        if tuple(map(type, steps)) == _STANDARD_STEPS and steps[0].mode != "batch":
            *transformers, gmm = steps
            batch = replace(steps[0]._validate_target(X), update_mask=alignment_mask)
            decode = gmm.adapt if adaptation_mask.any() else gmm.predict_proba
            with self._open_transaction(), limit_blas_threads():
                batch = _transform_steps(transformers, gmm, batch, None, update=True)
                return decode(replace(batch, update_mask=adaptation_mask))
        # Other steps don't read the mask, so they take one trial at a time.
        probabilities = []
        for index, should_adapt in enumerate(adaptation_mask):
            decode = self.adapt if should_adapt else self.predict_proba
            probabilities.append(decode(X[[index]]))
            if alignment_mask[index] and not should_adapt:
                self[:1].partial_fit(X[[index]])
        return np.vstack(probabilities)

    def _fit_with_routing(
        self,
        method: Callable[..., Any],
        X: TrialsLike,
        y: ArrayLike | None,
        **params: Any,
    ) -> Any:
        """Call ``method`` with metadata routing, unless it has ``step__name`` keys."""
        nested.check_nested_parameters(self)
        params = {name: value for name, value in params.items() if value is not None}
        has_prefixes = any("__" in name for name in params)
        if has_prefixes:
            group_names = {"subjects", "sessions", "trial_ids"} & params.keys()
            groups = {name: params.pop(name) for name in group_names}
            for step_name, step in self.steps:
                for name in get_routing_for_object(step).consumes("fit", groups):
                    params.setdefault(f"{step_name}__{name}", groups[name])
        with config_context(enable_metadata_routing=not has_prefixes):
            return method(X, y, **params)


def _transform_steps(
    steps: list[Estimator], last: Estimator, X: Any, y: ArrayLike | None, update: bool
) -> Any:
    """Return the input of ``last``. With ``update``, the steps keep their new state."""
    for step, next_step in pairwise([*steps, last]):
        if (type(step), type(next_step)) in _LINKED_STEPS:
            X = step._process_batch(X, update)
        elif update:
            nested.check_reachable(step)
            X = nested.transform_and_adapt(step, X, y)
        else:
            X = step.transform(X)
    return X


def make_bttadg_pipeline(
    sfreq: float | None = None,
    ch_names: Sequence[str] | None = None,
    *,
    preset: Literal["default", "paper"] = "default",
    random_state: int | np.random.RandomState | None = None,
    **params: Any,
) -> AdaptivePipeline:
    """Chain the steps ``ea``, ``net``, ``dirichlet`` and ``gmm``.

    Parameters
    ----------
    sfreq : float, optional
        Sampling rate in Hz. It is required for arrays, and read from Epochs.
    ch_names : list of str, optional
        Names of an array's channels. They enable channel reflection in training, and
        the matching of later Epochs by name.
    preset : {"default", "paper"}, default="default"
        ``"paper"`` sets the published sizes, training and Bayes rule.
    random_state : int, RandomState or None, default=None
        Makes a fit repeatable on one machine.
    **params
        Parameters of the steps, such as ``net__device="cuda"`` or ``gmm__tau_conf=0.7``.

    Returns
    -------
    AdaptivePipeline

    Examples
    --------
    >>> from bttadg_sk.datasets import make_motor_imagery
    >>> data = make_motor_imagery(n_subjects=4, random_state=0)
    >>> is_source = data.subjects < 4
    >>> pipe = make_bttadg_pipeline(data.sfreq, data.ch_names, random_state=0)
    >>> X, y, subjects = data.X[is_source], data.y[is_source], data.subjects[is_source]
    >>> pipe = pipe.fit(X, y, subjects=subjects)
    >>> pipe.adapt(data.X[~is_source][:1]).shape
    (1, 2)
    """
    check_option("preset", preset, tuple(PRESETS))
    pipeline = AdaptivePipeline(
        [
            ("ea", EuclideanAlignment(sfreq=sfreq, ch_names=ch_names)),
            ("net", SincAdaptNetClassifier(sfreq, ch_names, random_state=random_state)),
            ("dirichlet", DirichletProjector()),
            ("gmm", GMMBayesCalibrator()),
        ]
    )
    return pipeline.set_params(**PRESETS[preset]).set_params(**params)
