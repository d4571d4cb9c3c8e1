import numpy as np
import pytest

from bttadg_sk.decoder.signal_check import check_signal

TIMES = np.arange(1000) / 250


@pytest.fixture
def samples():
    noise = 1e-5 * np.random.default_rng(0).standard_normal((8, len(TIMES)))
    # Offsets, drift and a little mains interference are normal in unfiltered EEG.
    return noise + 0.02 + 1e-3 * TIMES + 1e-5 * np.sin(2 * np.pi * 50 * TIMES)


@pytest.mark.parametrize("mains_hz", [50, 60])
def test_check_signal_classifies_each_fault(samples, mains_hz):
    samples[1] = 0.187
    samples[2, 500] = np.nan
    samples[3] *= 8
    samples[4] += 1e-4 * np.sin(2 * np.pi * mains_hz * TIMES)
    samples[5] += 2e-4 * np.exp(-(((TIMES - 2) / 0.1) ** 2))  # A blink.
    samples[3] -= 7e-5 * np.sin(2 * np.pi * 50 * TIMES)
    check = check_signal(samples, 250)
    assert check.statuses == ["good", "flat", "flat", "noisy", "mains", *["good"] * 3]
    assert check.mains_amplitudes[4] == pytest.approx(1e-4 / np.sqrt(2), rel=0.15)


@pytest.mark.parametrize(("gain", "expected"), [(0, "flat"), (50, "noisy")])
@pytest.mark.parametrize("n_bad", [6, 8])
def test_check_signal_finds_faults_of_most_channels(gain, expected, n_bad):
    samples = 1e-5 * np.random.default_rng(0).standard_normal((8, len(TIMES)))
    samples[:n_bad] *= gain
    statuses = check_signal(samples, 250).statuses
    assert statuses == [expected] * n_bad + ["good"] * (8 - n_bad)
