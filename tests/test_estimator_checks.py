"""scikit-learn's estimator checks. They use tables, so an adapter wraps each step."""

import numpy as np
import pytest
from scipy.sparse import issparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks
from sklearn.utils.validation import check_is_fitted, validate_data

from bttadg_sk import (
    DirichletProjector,
    EuclideanAlignment,
    GMMBayesCalibrator,
    SincAdaptNetClassifier,
    SlidingWindowClassifier,
)

ORDER = "an output depends on earlier trials; test_promises checks causality instead"
WORDING = "the messages name trials and channels, as tests/utils/test_trials.py checks"


def convert_table(X):
    """Return ``X`` as floats, or None if it is not a table of real numbers."""
    if issparse(X) or (X := np.asarray(X)).ndim != 2 or X.dtype.kind == "c" or not X.size:
        return None
    X = X.astype(X.dtype if X.dtype.kind == "f" else float)
    return np.where(np.isinf(X), np.nan, X)


def make_trials(X):
    """Turn each feature into the amplitude of a channel's rhythm."""
    if (table := convert_table(X)) is None:
        return X
    frequencies = np.arange(1, table.shape[1] + 1)[:, None] * 0.07 + 0.8
    rhythms = np.sin(frequencies * np.arange(80)).astype(table.dtype)
    return np.exp(np.tanh(table / 3))[..., None] * rhythms


def make_trajectories(X):
    if (table := convert_table(X)) is None:
        return X
    return softmax(np.stack([table, -table], axis=1, dtype=float), axis=1)


class TableAdapter(BaseEstimator):
    """Converts tables for an unmodified step, and calls only its public methods.

    NaN survives the conversion, and other input reaches the step as it is, so the
    step's own validation is what the checks exercise.
    """

    def __init__(self, step):
        self.step = step

    def fit(self, X, y=None):
        self.step_ = clone(self.step).fit(self.convert_input(X), y)
        self.n_features_in_ = np.shape(convert_table(X))[1]
        return self

    def call_step(self, method, X):
        return getattr(getattr(self, "step_", self.step), method)(self.convert_input(X))

    def convert_input(self, X):
        is_projector = isinstance(self.step, DirichletProjector)
        return make_trajectories(X) if is_projector else make_trials(X)


class TransformerAdapter(TransformerMixin, TableAdapter):
    def transform(self, X):
        output = self.call_step("transform", X)
        return np.asarray(output).reshape(len(output), -1)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.requires_fit = self.step.__sklearn_tags__().requires_fit
        return tags


class ClassifierAdapter(ClassifierMixin, TableAdapter):
    @property
    def classes_(self):
        return self.step_.classes_

    def predict(self, X):
        return self.call_step("predict", X)

    def predict_proba(self, X):
        return self.call_step("predict_proba", X)


class CalibratorAdapter(ClassifierAdapter):
    """A linear model is the backbone, whose projected outputs are the step's input."""

    def fit(self, X, y):
        X, y = validate_data(self, X, y)
        self.backbone_ = LogisticRegression().fit(X, y)
        return super().fit(X, y)

    def convert_input(self, X):
        check_is_fitted(self)
        proba = self.backbone_.predict_proba(validate_data(self, X, reset=False))
        return DirichletProjector().transform(proba[..., None])


class LogVariance(FunctionTransformer):
    """A class, because a function's address in a test's name would vary by process."""

    def transform(self, X):
        return 5 * np.log(X.var(axis=2))


LINEAR = make_pipeline(LogVariance(), LogisticRegression())
STEPS = [
    EuclideanAlignment(),
    SincAdaptNetClassifier(sfreq=80, max_epochs=8, lr=0.05, random_state=0),
    SlidingWindowClassifier(LINEAR, sfreq=80),
    DirichletProjector(),
    GMMBayesCalibrator(),
]
ADAPTERS = [
    TransformerAdapter,
    ClassifierAdapter,
    ClassifierAdapter,
    TransformerAdapter,
    CalibratorAdapter,
]


def list_expected_failures(adapter):
    failures = {}
    if not isinstance(adapter.step, GMMBayesCalibrator):
        failures["check_n_features_in_after_fitting"] = WORDING
        failures["check_estimators_empty_data_messages"] = WORDING
    if hasattr(adapter.step, "adapt"):
        failures["check_methods_subset_invariance"] = ORDER
        failures["check_methods_sample_order_invariance"] = ORDER
    return failures


@estimator_checks.parametrize_with_checks(
    [adapter(step) for adapter, step in zip(ADAPTERS, STEPS)],
    expected_failed_checks=list_expected_failures,
)
def test_step_passes_checks_on_converted_tables(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_mixin_order,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
    ],
)
@pytest.mark.parametrize("step", STEPS, ids=lambda step: type(step).__name__)
def test_step_passes_checks_without_data(step, check):
    check(type(step).__name__, clone(step))
