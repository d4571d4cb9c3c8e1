"""Validation of parameters, labels and numeric input."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from bttadg_sk._utils.array_types import FloatArray, IntArray, LabelArray


def check_option(name: str, value: object, options: Collection[object]) -> None:
    """Raise a ValueError unless ``value`` is one of ``options``."""
    if value not in options:
        choices = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {choices}; got {value!r}.")


def check_number(
    name: str,
    value: Any,
    low: float,
    high: float = math.inf,
    *,
    integer: bool = False,
    optional: bool = False,
) -> None:
    """Raise a ValueError unless ``value`` is a finite number from ``low`` to ``high``."""
    if optional and value is None:
        return
    types: Any = (int, Integral) if integer else (float, int, Real)
    if not (isinstance(value, types) and low <= value <= high and value < math.inf):
        noun = "an integer" if integer else "a number"
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be {noun} {bounds}; got {value!r}.")


def check_fitted(estimator: Any) -> None:
    """Do what ``check_is_fitted`` does, without building the tags for each trial."""
    if not estimator.__sklearn_is_fitted__():
        raise NotFittedError(
            f"This {type(estimator).__name__} instance is not fitted yet. "
            "Call 'fit' first."
        )


def check_real_array(X: Any) -> FloatArray:
    """Return ``X`` as a dense array of real numbers, in its own dtype."""
    if not isinstance(X, np.ndarray) and issparse(X):
        raise TypeError("X must be a dense array; sparse data are not supported.")
    data = np.asarray(X)
    if data.dtype == object:
        data = data.astype(float)
    if data.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers.")
    if data.dtype.kind not in "fiu":
        raise ValueError(f"X must hold numbers; got dtype {data.dtype}.")
    return data


def check_column(name: str, values: ArrayLike, n_trials: int) -> LabelArray:
    """Return ``values`` as a 1-D array with one entry for each trial."""
    is_column = isinstance(values, np.ndarray) and values.ndim == 1
    column = np.asarray(values if is_column else column_or_1d(values, warn=True))
    if len(column) != n_trials:
        raise ValueError(
            f"{name} has {len(column)} values for {n_trials} trials; give one per trial."
        )
    return column


def check_labels(y: Any, n_trials: int) -> LabelArray:
    """Return one label for each trial, and refuse missing labels."""
    if isinstance(y, list | tuple):
        # NumPy would convert a NaN among strings to the text "nan".
        y = np.array(y, dtype=object if any(map(_is_missing, y)) else None)
    labels = check_column("y", y, n_trials)
    missing = [index for index, label in enumerate(labels.tolist()) if _is_missing(label)]
    if missing:
        raise ValueError(
            f"Labels are missing (NaN, None or empty) for {len(missing)} of the trials, "
            f"first for trial {missing[0]}. Drop those trials, or label them."
        )
    return labels


def find_classes(y: ArrayLike | None, n_trials: int) -> tuple[LabelArray, IntArray]:
    """Return the sorted classes, and the class index of each trial."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    labels = check_labels(y, n_trials)
    check_classification_targets(labels)
    classes, indices = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"y holds one class only ({classes.tolist()[0]!r}); "
            "fit needs trials of at least two."
        )
    return classes, indices


def encode_labels(y: Any, classes: LabelArray, n_trials: int) -> IntArray:
    """Return the index of each label among the classes that were seen in ``fit``."""
    indices = {label: index for index, label in enumerate(classes.tolist())}
    labels = check_labels(y if np.ndim(y) else [y], n_trials).tolist()
    try:
        return np.array([indices[label] for label in labels])
    except KeyError as error:
        raise ValueError(
            f"Unknown label {error.args[0]!r}; use the labels of fit, {list(indices)}."
        ) from None


def _is_missing(label: object) -> bool:
    return label is None or str(label) in ("nan", "<NA>", "NaT", "")
