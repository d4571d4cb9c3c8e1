import numpy as np
import pytest
from numpy.testing import assert_allclose

from bttadg_sk import make_bttadg_pipeline
from bttadg_sk.datasets import read_folder


@pytest.fixture(scope="module")
def pad_epochs(data, as_epochs):
    """Return Epochs that hold the trials at 0 to 3 s, with other trials around them."""

    def pad_epochs(X, before, after=0):
        n_before, n_after = (round(seconds * data.sfreq) for seconds in (before, after))
        other = X[::-1]
        parts = other[..., :n_before], X, other[..., :n_after]
        return as_epochs(np.concatenate(parts, axis=2), tmin=-before)

    return pad_epochs


@pytest.fixture(scope="module")
def epochs_pipe(train, data, as_epochs):
    return train(as_epochs(data.X))


@pytest.mark.parametrize(("before", "after"), [(1, 0), (2, 0.5), (0.25, 1)])
def test_epochs_are_cropped_to_training_window(
    pipe, epochs_pipe, data, pad_epochs, before, after
):
    for model in (pipe, epochs_pipe):
        assert_allclose(
            model.predict_proba(pad_epochs(data.new, before, after)),
            model.predict_proba(data.new),
            atol=1e-4,
        )


def test_epochs_with_different_starts_are_joined(
    epochs_pipe, train, data, pad_epochs, tmp_path
):
    def mix_starts(X):
        return [pad_epochs(X[: len(X) // 2], 1), pad_epochs(X[len(X) // 2 :], 0)]

    expected = epochs_pipe.predict_proba(data.new)
    assert_allclose(epochs_pipe.predict_proba(mix_starts(data.new)), expected, atol=1e-4)
    assert_allclose(
        train(mix_starts(data.X)).predict_proba(data.new), expected, atol=1e-4
    )
    for name, epochs in zip("ab", mix_starts(data.new)):
        epochs.save(tmp_path / f"{name}-epo.fif")
    assert_allclose(read_folder(tmp_path).X, data.new, rtol=1e-5)


def test_short_epochs_are_located_by_time_or_refused(
    epochs_pipe, data, pad_epochs, as_epochs
):
    early = pad_epochs(data.new, 1).crop(tmax=2, include_tmax=False)
    assert_allclose(
        epochs_pipe.predict_proba(early),
        epochs_pipe.predict_proba(as_epochs(data.new[..., :256])),
        atol=1e-4,
    )
    placed = [
        epochs_pipe[:2].transform(as_epochs(data.new[..., :128], tmin=t)) for t in (0, 2)
    ]
    assert not np.allclose(*placed, atol=0.01)
    with pytest.raises(ValueError, match=r"span -2 to 1 s.*is 0 to 3 s"):
        epochs_pipe.predict(as_epochs(data.new, tmin=-2))


def test_array_model_warns_of_early_epochs(pipe, data, as_epochs):
    with pytest.warns(UserWarning, match="start 1 s before the cue"):
        pipe.predict(as_epochs(data.new, tmin=-1))


def test_epochs_are_matched_by_name(pipe, data, as_epochs):
    X = np.concatenate([data.new[:, ::-1], 1e6 * data.new[:, :2]], axis=1)
    names = [name.upper() + "." for name in data.ch_names[::-1]] + ["STI", "EOG"]
    epochs = as_epochs(X, names, ["eeg"] * 9 + ["stim", "eog"])
    expected = pipe.predict_proba(data.new)
    assert_allclose(pipe.predict_proba(epochs), expected, atol=1e-4)
    assert_allclose(
        pipe.predict_proba([epochs[i] for i in range(5)]), expected[:5], atol=1e-4
    )


@pytest.mark.parametrize("kind", ["eeg", "ecog", "seeg", "dbs", "hbo", "csd", "mag"])
def test_epochs_supply_rate_and_names_for_any_channel_type(data, as_epochs, kind):
    X = np.concatenate([data.X[:20], data.X[:20, :1]], axis=1)
    epochs = as_epochs(X, [*data.ch_names, "STI"], [kind] * 9 + ["stim"])
    net = make_bttadg_pipeline(net__max_epochs=1).fit(epochs, data.y[:20])["net"]
    assert (net.sfreq_, net.ch_names_) == (data.sfreq, data.ch_names)
