import numpy as np
import pytest

from benchmarks.faults import FAULTS
from benchmarks.protocols import fit_pipeline, iter_folds
from bttadg_sk import make_bttadg_pipeline
from bttadg_sk.evaluation import load_study
from tests.helpers import needs_moabb


@needs_moabb
def test_pipeline_has_low_confidence_on_uninformative_source(shared):
    from moabb.datasets import PhysionetMI

    study = load_study(PhysionetMI(subjects=[5, 6, 7]), ["left_hand", "right_hand"])
    is_train = study.subjects < 7
    pipe = make_bttadg_pipeline(random_state=0)
    with pytest.warns(RuntimeWarning, match="no decodable signal"):
        pipe.fit(study.epochs[is_train], study.y[is_train])
    assert pipe.predict_proba(study.epochs[~is_train]).max(axis=1).mean() < 0.55


@pytest.fixture(scope="module")
def fold(shared):
    train, test = list(iter_folds("physionet-mixed"))[1]
    return fit_pipeline(train, seed=0), test


@pytest.mark.parametrize("fault", ["flat", "bridged", "noisy, white", "gain doubles"])
def test_pipeline_reports_bad_channel_and_keeps_accuracy(fold, fault):
    pipe, test = fold
    rng = np.random.default_rng(0)
    losses = []
    c3, c1 = map(test.ch_names.index, ("C3", "C1"))
    for session in test.iter_sessions():
        X = session.X.copy()
        X[30:, c3] = FAULTS[fault](X[30:, c3], X[30:, c1], session.sfreq, rng)
        with pytest.warns(RuntimeWarning, match="'C3'"):
            correct = [pipe.predict(Z)[30:] == session.y[30:] for Z in (session.X, X)]
        losses.append(correct[0].mean() - correct[1].mean())
    assert np.mean(losses) < 0.05


def test_pipeline_keeps_accuracy_under_average_reference(fold):
    pipe, test = fold
    scores = [
        [
            pipe.score(X, session.y)
            for X in (session.X, session.X - session.X.mean(axis=1, keepdims=True))
        ]
        for session in test.iter_sessions()
    ]
    as_recorded, rereferenced = np.mean(scores, axis=0)
    assert as_recorded > 0.76
    assert rereferenced > as_recorded - 0.02
