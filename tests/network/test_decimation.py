import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import convolve1d
from scipy.signal import resample_poly
from sklearn.pipeline import Pipeline

from bttadg_sk import load, make_bttadg_pipeline, viz
from bttadg_sk._network.decimation import decimate_signals


@pytest.mark.parametrize("n_times", [3, 40, 41, 43])
@pytest.mark.parametrize("n_halvings", [1, 2, 3])
def test_decimation_equals_repeated_binomial_filter(n_times, n_halvings):
    X = np.random.default_rng(0).normal(size=(2, 3, n_times)).astype(np.float32)
    expected = np.pad(X, [(0, 0), (0, 0), (32, 32)])
    for _ in range(n_halvings):
        expected = convolve1d(expected, np.array([1, 4, 6, 4, 1]) / 16)[..., ::2]
    margin = 32 >> n_halvings
    assert_allclose(
        decimate_signals(X, 2**n_halvings), expected[..., margin:-margin], atol=1e-6
    )


@pytest.fixture(scope="module", params=[2, 5])
def high_rate(request, data):
    """A pipeline and its target, from the usual trials with a hum of 110 Hz added."""
    sfreq, rng = request.param * data.sfreq, np.random.default_rng(0)

    def upsample(X):
        X = resample_poly(X, request.param, 1, axis=2)
        mains = np.sin(2 * np.pi * 110 * np.arange(X.shape[2]) / sfreq)
        return X + 0.3 * X.std() * rng.normal(size=(*X.shape[:2], 1)) * mains

    pipe = make_bttadg_pipeline(sfreq, data.ch_names, random_state=0)
    return pipe.fit(upsample(data.X), data.y, subjects=data.subjects), upsample(data.new)


def test_high_rate_gives_results_of_low_rate(high_rate, pipe, data):
    fast, X = high_rate
    assert 100 <= fast["net"].module_.sinc.sfreq < 200 < fast["net"].sfreq_
    assert np.abs(fast.predict_proba(X) - pipe.predict_proba(data.new)).mean() < 0.05


def test_decimation_applies_to_every_input_path(high_rate, data, tmp_path):
    pipe, X = high_rate
    expected, sfreq = pipe.predict_proba(X), pipe["net"].sfreq_
    pipe.save(tmp_path / "model.npz")
    assert_array_equal(load(tmp_path / "model.npz").predict_proba(X), expected)
    assert_allclose(Pipeline(pipe.steps).predict_proba(X), expected, atol=1e-4)
    longer = np.concatenate([X[::-1, :, : int(sfreq)], X], axis=2)
    epochs = mne.EpochsArray(
        longer, mne.create_info(data.ch_names, sfreq, "eeg"), tmin=-1
    )
    assert_allclose(pipe.predict_proba(epochs), expected, atol=1e-4)
    times = viz.plot_trajectory(pipe, X).axes[0].lines[0].get_xdata()
    assert_allclose(np.diff(times), 0.25, atol=0.01)
    with pytest.raises(ValueError, match=r"shorter than the filters.*\(0\.4\d s\)"):
        pipe.predict(X[..., : int(0.39 * sfreq)])
