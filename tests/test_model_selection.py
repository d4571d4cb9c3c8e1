import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from bttadg_sk import (
    LeaveOneSubjectOut,
    SincAdaptNetClassifier,
    make_bttadg_pipeline,
    search_thresholds,
)
from bttadg_sk.datasets import make_motor_imagery


def test_search_thresholds_shares_fit_between_folds(pipe, data, monkeypatch):
    halves = np.split(np.arange(480), 12)
    trains = [np.flatnonzero(data.subjects != subject) for subject in (1, 1, 2)]
    folds, grid = list(zip(trains, halves)), {"gmm__tau_conf": [0.5, 0.7]}

    def compute_scores(cv):
        search = search_thresholds(
            pipe, grid, data.X, data.y, subjects=data.subjects, cv=cv
        )
        return [search.cv_results_[f"split{i}_test_score"] for i in range(len(cv))]

    apart, fits = [compute_scores([fold])[0] for fold in folds], []
    fit = SincAdaptNetClassifier._fit_batch
    monkeypatch.setattr(
        SincAdaptNetClassifier, "_fit_batch", lambda *args: fits.append(1) or fit(*args)
    )
    assert_allclose(compute_scores(folds), apart)
    assert len(fits) == 2


def test_search_thresholds_equals_grid_search():
    data = make_motor_imagery(3, 60, n_classes=4, random_state=0)
    pipe = make_bttadg_pipeline(data.sfreq, net__max_epochs=8, random_state=0)
    grid = {"gmm__tau_conf": [0.25, 0.45], "gmm__tau_ent": [1.2, 1.4]}
    fast = search_thresholds(pipe, grid, data.X, data.y, subjects=data.subjects)
    plain = GridSearchCV(pipe, grid, cv=LeaveOneSubjectOut(), scoring="neg_log_loss")
    with config_context(enable_metadata_routing=True):
        plain.fit(data.X, data.y, subjects=data.subjects)
    scores = fast.cv_results_["mean_test_score"]
    assert_allclose(scores, plain.cv_results_["mean_test_score"])
    assert len(set(scores)) > 2
    assert fast.best_params_ == plain.best_params_
    with pytest.raises(ValueError, match="Use GridSearchCV"):
        search_thresholds(
            pipe, {"net__lr": [0.1]}, data.X, data.y, subjects=data.subjects
        )
    with pytest.raises(ValueError, match="subjects="):
        search_thresholds(pipe, grid, data.X, data.y)


def test_leave_one_subject_out_explains_missing_groups(pipe, data):
    fast = clone(pipe).set_params(net__max_epochs=1)
    search = GridSearchCV(
        fast, {"gmm__tau_conf": [0.6]}, cv=LeaveOneSubjectOut(), refit=False
    )
    X, y, subjects = data.X[:160], data.y[:160], data.subjects[:160]
    with pytest.raises(ValueError, match=r"groups=subjects, subjects=subjects\)"):
        search.fit(X, y, subjects=subjects)
    assert search.fit(X, y, groups=subjects, subjects=subjects).n_splits_ == 2
