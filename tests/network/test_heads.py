import numpy as np
import pytest
from numpy.testing import assert_allclose

from bttadg_sk import load, make_bttadg_pipeline
from bttadg_sk._network import ridge
from bttadg_sk._utils import features
from tests.reference import default_method


def test_band_covariance_features_equal_reference(pipe, data):
    aligned = np.asarray(pipe["ea"].transform(data.new[:6]), np.float32)
    sources = pipe["net"]._heads.spatial_filters @ aligned
    actual = features.compute_tangent_features(
        features.compute_band_covariances(
            sources, features.TrialTiming(aligned.shape[2], data.sfreq)
        )
    )
    expected = np.array(
        [default_method.compute_band_features(s, data.sfreq) for s in sources]
    )
    expected = expected[..., *features.list_source_pairs(sources.shape[1])]
    # The package samples each band's envelope ten times a second.
    assert np.abs(actual - expected).mean() < 0.05 < 0.5 < expected.std()


@pytest.mark.parametrize("n_trials", [20, 200])
def test_ridge_classifier_solves_normal_equations(n_trials):
    rng, labels = np.random.default_rng(0), np.arange(n_trials) % 2
    X = rng.normal(size=(n_trials, 50)) + labels[:, None] * rng.normal(size=50)
    actual = ridge.fit_classifier(
        X.astype(np.float32), labels, np.zeros(n_trials, int), None
    )
    X -= X.mean(axis=0)
    covariance, effects = X.T @ X / n_trials, X.T @ (np.eye(2)[labels] - 0.5) / n_trials
    penalty = 6 * np.trace(covariance) / n_trials * np.eye(50)
    assert_allclose(
        actual.coef, np.linalg.solve(covariance + penalty, effects), atol=1e-5
    )


@pytest.mark.parametrize("class_permutation", [[1, 0], [0, 1], [1, 0, 2, 3]])
def test_symmetric_ridge_equals_ridge_on_reflected_rows(class_permutation):
    rng, classes = np.random.default_rng(0), np.array(class_permutation)
    partners = np.array([1, 0, 2, 5, 4, 3, 6])
    design = rng.normal(size=(40, 7)).astype(np.float32)
    targets = np.eye(len(classes))[np.arange(40) % len(classes)] - 1 / len(classes)
    actual = ridge._solve_ridge(design, targets, 0.1, (partners, classes))
    rows = np.vstack([design, design[:, partners]])
    covariance = rows.T @ rows / 2 + 0.1 * np.square(design).sum() * np.eye(7)
    effects = rows.T @ np.vstack([targets, targets[:, classes]]) / 2
    assert_allclose(actual, np.linalg.solve(covariance, effects), atol=1e-6)


@pytest.mark.filterwarnings("ignore:The source shows no")
def test_slow_potentials_are_decoded_on_request_only(data, tmp_path):
    rng, times = np.random.default_rng(0), np.arange(384) / data.sfreq
    y = rng.permutation(np.concatenate([data.y, data.new_y]))
    sides = np.array([{"3": 1, "4": -1}.get(name[-1], 0) for name in data.ch_names])
    wave = np.outer(sides, np.exp(-(((times - 0.5) / 0.2) ** 2)))
    X = np.concatenate([data.X, data.new])
    X += np.where(y == "left_hand", 4, -4)[:, None, None] * wave
    scores = []
    for params in ({}, {"net__slow_waves": True}):
        pipe = make_bttadg_pipeline(data.sfreq, data.ch_names, random_state=0, **params)
        pipe.fit(X[:480], y[:480], subjects=data.subjects)
        scores.append(pipe.score(X[480:], y[480:]))
    assert scores[0] < 0.65 < 0.8 < scores[1]
    pipe.save(tmp_path / "model.npz")
    streamed = [load(tmp_path / "model.npz").adapt(X[480:500])]
    assert_allclose(streamed[0], pipe.predict_proba(X[480:])[:20], atol=1e-4)
