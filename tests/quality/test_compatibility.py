import numpy as np
import pytest
from scipy.signal import butter, sosfiltfilt

from bttadg_sk.datasets import make_motor_imagery
from tests.simulation import compute_outcome


@pytest.fixture(scope="module")
def subjects():
    return make_motor_imagery(n_subjects=8, n_trials=60, random_state=9)


@pytest.mark.parametrize(
    ("cutoff", "kind", "missing"),
    [
        ((8, 13), "bandpass", "19-23 Hz"),
        (15, "lowpass", "23-26 Hz"),
        (16, "highpass", "8-12 Hz"),
    ],
)
def test_missing_band_is_named_and_lowers_confidence(
    pipe, subjects, cutoff, kind, missing
):
    X = sosfiltfilt(butter(4, cutoff, kind, fs=subjects.sfreq, output="sos"), subjects.X)
    with pytest.warns(RuntimeWarning, match=f"almost no power at .*{missing}"):
        accuracy, confidence = compute_outcome(
            pipe, list(zip(np.split(X, 8), np.split(subjects.y, 8)))
        )
    assert confidence < accuracy + 0.05


@pytest.mark.filterwarnings("ignore:.*have failed")
def test_shuffled_channels_are_reported_and_lower_confidence(pipe, subjects):
    rng = np.random.default_rng(0)
    shuffled = [rng.permutation(X, axis=1) for X in np.split(subjects.X, 8)]
    with pytest.warns(RuntimeWarning, match="order and the names of the channels"):
        accuracy, confidence = compute_outcome(
            pipe, list(zip(shuffled, np.split(subjects.y, 8)))
        )
    assert abs(accuracy - 0.5) < 0.1
    assert confidence < 0.55
