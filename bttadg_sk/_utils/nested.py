"""Access to the adaptive steps inside scikit-learn's meta-estimators."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import FeatureUnion, Pipeline

from bttadg_sk._utils.base import Step

#: Any object with scikit-learn's estimator interface.
type Estimator = Any


def list_active_steps(steps: list[tuple[str, Estimator]]) -> list[Estimator]:
    """Return the estimators in a list of named steps, without ``"passthrough"``."""
    return [step for _, step in steps if not (step is None or isinstance(step, str))]


def list_children(estimator: Estimator) -> list[Estimator]:
    """Return the fitted estimators in a pipeline, a union, a vote or a search."""
    if isinstance(estimator, Step):
        return []
    if isinstance(estimator, Pipeline):
        return list_active_steps(estimator.steps)
    if isinstance(estimator, FeatureUnion):
        return list_active_steps(estimator.transformer_list)
    attributes = vars(estimator)
    if "best_estimator_" in attributes:
        return [estimator.best_estimator_]
    return list(attributes.get("estimators_", ())) if "voting" in attributes else []


def list_estimators(estimator: Estimator) -> list[Estimator]:
    """Return an estimator and all of its descendants."""
    estimators = [estimator]
    for child in list_children(estimator):
        estimators += list_estimators(child)
    return estimators


def is_adaptive_step(estimator: Estimator) -> bool:
    """Tell whether an estimator has online state of its own."""
    return hasattr(estimator, "adapt") and not list_children(estimator)


def list_adaptive_steps(estimator: Estimator) -> list[Estimator]:
    """Return the steps with online state among an estimator and its descendants."""
    return [step for step in list_estimators(estimator) if is_adaptive_step(step)]


def check_nested_parameters(estimator: Estimator) -> None:
    """Validate the parameters of all nested steps, before any of them is trained."""
    for step in list_estimators(estimator):
        if isinstance(step, Step):
            step._check_parameters()


def check_reachable(estimator: Estimator) -> None:
    """Refuse an unsupported meta-estimator, whose adaptive steps would not be updated."""
    for step in list_estimators(estimator):
        if not list_children(step) and vars(step).keys() & {"estimator", "estimators"}:
            for value in step.get_params().values():
                if hasattr(value, "adapt"):
                    raise TypeError(
                        f"{type(step).__name__} holds a {type(value).__name__} that "
                        "adapt cannot reach. Use a Pipeline or a soft VotingClassifier."
                    )


def adapt_nested_steps(estimator: Estimator, X: Any, y: ArrayLike | None) -> None:
    """Update every adaptive step in ``estimator`` with the input that reaches it."""
    if is_adaptive_step(estimator):
        estimator.adapt(X, y)
        return
    children = list_children(estimator)
    if not isinstance(estimator, Pipeline):
        for child in children:
            adapt_nested_steps(child, X, _encode_for_children(estimator, y))
        return
    while children and not list_adaptive_steps(children[-1]):
        children.pop()
    for child in children[:-1]:
        X = transform_and_adapt(child, X, y)
    for child in children[-1:]:
        adapt_nested_steps(child, X, y)


def transform_and_adapt(estimator: Estimator, X: Any, y: ArrayLike | None) -> Any:
    """Return the output of a transformer, and update the adaptive steps in it."""
    if is_adaptive_step(estimator):
        return estimator.adapt(X, y)
    # Replay equals streaming, so the output can be computed before the update.
    output = estimator.transform(X)
    adapt_nested_steps(estimator, X, y)
    return output


def label_nested_steps(estimator: Estimator, y: ArrayLike) -> None:
    """Pass the labels of the latest trials to every step that learns from labels."""
    if children := list_children(estimator):
        for child in children:
            label_nested_steps(child, _encode_for_children(estimator, y))
    elif hasattr(estimator, "label_last"):
        estimator.label_last(y)


def _encode_for_children(estimator: Estimator, y: Any) -> Any:
    """Return the labels as a VotingClassifier passed them to its members: as indices."""
    if y is None or "le_" not in vars(estimator):
        return y
    return estimator.le_.transform(np.atleast_1d(y))
