import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import freqz, resample_poly

from bttadg_sk.decoder.resampling import Resampler


@given(
    rates=st.sampled_from([(500, 160), (128, 160), (512, 256), (249.7, 128)]),
    cuts=st.lists(st.integers(0, 1500), max_size=40),
)
def test_resampler_equals_scipy_for_any_chunking(rates, cuts):
    samples = np.random.default_rng(0).normal(size=(2, 1500))
    resampler = Resampler(2, *rates)
    chunks = [chunk for chunk in np.split(samples, sorted(cuts), axis=1) if chunk.size]
    actual = np.hstack([resampler.push(chunk) for chunk in chunks])
    up, down, taps = resampler.up, resampler.down, resampler.taps
    expected = resample_poly(samples, up, down, axis=1, window=taps / up)
    assert actual.shape[1] >= expected.shape[1] - 11
    assert_allclose(actual, expected[:, : actual.shape[1]], atol=1e-12)


@pytest.mark.parametrize(
    ("sfreq", "new_sfreq", "max_freq", "max_latency"),
    [(500, 125, 32, 0.032), (1000, 160, 32, 0.02), (512, 128, 48, 0.055)],
)
def test_resampler_preserves_band_with_short_latency(
    sfreq, new_sfreq, max_freq, max_latency
):
    resampler = Resampler(1, sfreq, new_sfreq, max_freq)
    assert resampler.lookahead / sfreq <= max_latency
    freqs, response = freqz(
        resampler.taps / resampler.up, worN=4096, fs=sfreq * resampler.up
    )
    assert_allclose(np.abs(response[freqs <= max_freq]), 1, atol=0.005)
    assert np.abs(response[freqs >= new_sfreq - max_freq]).max() < 0.003
