import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bttadg_sk import make_bttadg_pipeline


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X + 1e5 * np.arange(9)[:, None],
        lambda X: X.astype(np.float32),
        lambda X: (X * 1e-6).astype(np.float32),
        lambda X: X.astype(">f8"),
        lambda X: (X * 100).round().astype(np.int16),
        lambda X: (X * 1e4 + 2e9).astype(np.uint32),
        np.asfortranarray,
        list,
    ],
)
def test_offsets_and_dtypes_change_no_result(pipe, data, change):
    assert_allclose(
        pipe.predict_proba(change(data.new)), pipe.predict_proba(data.new), atol=2e-3
    )


def test_memory_mapped_input_is_accepted(pipe, train, data, tmp_path):
    np.save(tmp_path / "X.npy", data.X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(train(mapped).predict_proba(mapped), pipe.predict_proba(data.X))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_and_infinity_are_located(pipe, data, value):
    X = data.X.copy()
    X[301, 4, 9] = value
    for call in (pipe.adapt, lambda X: pipe.fit(X, data.y)):
        with pytest.raises(
            ValueError, match=rf"trial 301, channel 4 \({data.ch_names[4]}\)"
        ):
            call(X)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("index", [(0, 0, 0), (79, 4, -1)])
def test_every_step_rejects_non_finite_values(pipe, data, value, index):
    X = data.new.copy()
    X[index] = value
    for call in (pipe.adapt, pipe.predict, pipe["ea"].transform, pipe["net"].predict):
        with pytest.raises(ValueError, match="trial {}, channel {}".format(*index)):
            call(X)
    assert pipe.status()["trials_seen"] == 0


def test_adapt_rejects_invalid_trials(pipe, data, as_epochs):
    X = data.new
    raw = mne.io.RawArray(X[0], as_epochs(X).info)
    for bad, message in [
        (as_epochs(X).drop_channels("Cz"), r"\['Cz'\] are missing"),
        (as_epochs(X, sfreq=250), "sampled at 250 Hz.*expects 128 Hz"),
        (X[:, :5], "5 channels.*expects 9"),
        (X.swapaxes(1, 2), "axes swapped"),
        (X[0], r"X\[None\]"),
        (X[..., :20], "20 samples are shorter than the filters"),
        (X[:0], "no trials"),
        ([], "no trials"),
        (X.astype(str), "must hold numbers"),
        ([as_epochs(X), as_epochs(X[..., :99])], "differ in length"),
        (raw, "Cut a Raw"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            pipe.adapt(bad)
    assert pipe.status()["trials_seen"] == 0


def test_fit_rejects_invalid_trials(data, as_epochs):
    X, y = data.X[:40], data.y[:40]
    mixed = as_epochs(X, types=["eeg"] * 8 + ["mag"])
    for sfreq, args, kwargs, message in [
        (None, (X, y), {}, "no sampling rate"),
        (None, (mixed, y), {}, "different units"),
        (128, (X.swapaxes(1, 2), y), {}, "axes swapped"),
        (128, (X, ["feet"] * 40), {}, "one class only"),
        (128, (X, y[:9]), {}, "9 values for 40 trials"),
        (128, (X, y), {"subjects": [1, 2]}, "2 values for 40 trials"),
        (128, (0 * X, y), {}, "flat"),
        (128, (np.ones((2, 1025, 300)), y[:2]), {}, "limit is 1024"),
        (10, (X, y), {}, "SlidingWindowClassifier"),
    ]:
        with pytest.raises(ValueError, match=message):
            make_bttadg_pipeline(sfreq).fit(*args, **kwargs)
