from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

from bttadg_sk import DirichletProjector, GMMBayesCalibrator, load
from bttadg_sk._calibration.self_training import MAX_BANK_SIZE
from bttadg_sk._utils.batch import TrialBatch, attach_metadata
from bttadg_sk._utils.linalg import compute_softmax

N_FEATURES = 20


def simulate_subjects(n_subjects, n_trials, effect, seed=0):
    """Return projections and labels. Each subject's classes differ in another feature."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_subjects * n_trials)
    signs, subjects = 2 * y - 1, np.arange(n_subjects).repeat(n_trials)
    means = 0.6 * signs + rng.normal(size=len(y))
    steps = means[:, None, None] + 0.3 * rng.normal(size=(len(y), 1, 8))
    trajectories = compute_softmax(steps * [[-0.5], [0.5]], axis=1)
    features = rng.normal(size=(len(y), N_FEATURES))
    features[np.arange(len(y)), subjects] += effect * signs
    batch = TrialBatch(
        np.asarray(DirichletProjector().transform(trajectories)),
        subjects=subjects,
        sessions=0 * subjects,
        subject_features=features / np.sqrt(N_FEATURES),
    )
    return attach_metadata(batch), y


def fit_calibrator(n_subjects):
    return GMMBayesCalibrator().fit(*simulate_subjects(n_subjects, 800 // n_subjects, 2))


def decode_with_and_without_self_training(X):
    gmm = fit_calibrator(8)
    proba = gmm.predict_proba(X)
    gmm._source = replace(gmm._source, has_several_subjects=False)
    return proba, gmm.reset().predict_proba(X)


def get_bank(gmm):
    return gmm._state.model.pseudo_labels


def test_self_training_improves_accuracy_with_subject_specific_feature():
    X, y = simulate_subjects(1, 600, effect=2, seed=1)
    refined, unrefined = decode_with_and_without_self_training(X)
    assert (
        np.mean(refined.argmax(axis=1) == y)
        > np.mean(unrefined.argmax(axis=1) == y) + 0.05
    )
    assert log_loss(y, refined) < log_loss(y, unrefined) - 0.05


def test_uninformative_features_do_not_raise_the_confidence():
    X, y = simulate_subjects(1, 600, effect=0, seed=1)
    refined, unrefined = decode_with_and_without_self_training(X)
    assert refined.max(axis=1).mean() < unrefined.max(axis=1).mean() + 0.01
    assert log_loss(y, refined) < log_loss(y, unrefined) + 0.02


def test_source_of_one_subject_does_not_self_train():
    X, _ = simulate_subjects(1, 30, effect=2, seed=1)
    assert get_bank(fit_calibrator(1).partial_fit(X)) is None
    assert len(get_bank(fit_calibrator(2).partial_fit(X)).logits) == 30


def test_bank_is_bounded_and_holds_only_unlabelled_trials_of_the_session():
    gmm, (X, y) = fit_calibrator(8), simulate_subjects(1, 250, effect=2, seed=1)
    assert get_bank(gmm.partial_fit(X[:20], y[:20])) is None
    expected = X.batch.subject_features[-MAX_BANK_SIZE:]
    assert_array_equal(get_bank(gmm.partial_fit(X)).features, expected)
    assert get_bank(gmm.new_session()) is None


@pytest.mark.filterwarnings("ignore:.*have failed")
def test_change_of_recording_empties_the_bank(pipe, data):
    pipe.partial_fit(data.new[:40])
    assert len(get_bank(pipe["gmm"]).logits) >= 39
    pipe.partial_fit(1000 * data.new[40:48])
    assert len(get_bank(pipe["gmm"]).logits) <= 3
    assert get_bank(pipe["gmm"]).regression is None


def test_saved_model_continues_self_training(pipe, data, tmp_path):
    pipe.partial_fit(data.new[:40]).save(tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert get_bank(loaded["gmm"]).regression is not None
    assert_allclose(loaded.adapt(data.new[40:]), pipe.adapt(data.new[40:]), atol=1e-12)
