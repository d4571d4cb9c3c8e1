import mne
import numpy as np
import pytest
from scipy.signal import resample_poly
from sklearn.metrics import log_loss

from bttadg_sk import EuclideanAlignment


@pytest.mark.parametrize("hz", [0.2, 50, 60])
def test_drift_and_mains_are_filtered_out(pipe, data, hz):
    rng, times = np.random.default_rng(0), np.arange(384) / data.sfreq
    phases = rng.uniform(0, 2 * np.pi, (80, 9, 1))
    X = data.new + 7 * data.new.std() * np.sin(2 * np.pi * hz * times + phases)
    clean = log_loss(data.new_y, pipe.predict_proba(data.new))
    assert log_loss(data.new_y, pipe.adapt(X)) < clean + 0.03
    assert pipe.status()["trials_filtered"] == 80


@pytest.mark.parametrize("hz", [0.2, 50, 100, 150, 250, 400])
def test_interference_is_removed_at_high_rate(data, hz):
    X, new = (resample_poly(part[:80], 8, 1, axis=2) for part in (data.X, data.new))
    ea = EuclideanAlignment(sfreq=8 * data.sfreq).fit(X)
    clean = ea.adapt(new)
    assert ea.status()["trials_filtered"] == 0
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (80, 9, 1))
    mains = np.sin(2 * np.pi * hz * np.arange(X.shape[2]) / ea.sfreq + phases)
    repaired = ea.reset().adapt(new + 7 * new.std() * mains)
    assert ea.status()["trials_filtered"] == 80
    assert ea.status()["bad_channels"] == []
    assert np.corrcoef(repaired.ravel(), clean.ravel())[0, 1] > 0.7


def test_filtering_is_independent_of_later_trials(data):
    X, new = (
        mne.filter.filter_data(np.array(part, float), data.sfreq, 10, 28, method="iir")
        for part in (data.X, data.new[:1])
    )
    ea = EuclideanAlignment(sfreq=data.sfreq).fit(X, subjects=data.subjects)
    mains = new[0, 0].std() * np.sin(2 * np.pi * 50 * np.arange(X.shape[2]) / data.sfreq)
    counts = set()
    for size in np.geomspace(0.5, 1, 200):
        trials = new.repeat(2, axis=0)
        trials[:, 0] += np.outer([size, 5], mains)
        alone = ea.reset().partial_fit(trials[:1]).status()["trials_filtered"]
        assert ea.reset().partial_fit(trials).status()["trials_filtered"] == alone + 1
        counts.add(alone)
    assert counts == {0, 1}
