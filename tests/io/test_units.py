import numpy as np
import pytest

from bttadg_sk._io.units import DEFAULT_AMPLITUDE, estimate_unit


@pytest.mark.parametrize("scale", [1e-6, 1, 1e3, 1e6])
@pytest.mark.parametrize(
    ("region", "factor"),
    [
        (np.s_[:, :500], 500),
        (np.s_[:, :700], 0),
        (np.s_[:, :700], 1e-12),
        (np.s_[:2], 1e4),
    ],
)
def test_estimate_unit_ignores_bursts_and_flat_parts(scale, region, factor):
    samples = 1e-5 * scale * np.random.default_rng(0).normal(size=(5, 1000))
    samples[region] *= factor
    assert estimate_unit(samples, 100, DEFAULT_AMPLITUDE).gain == pytest.approx(1 / scale)


def test_estimate_unit_keeps_gain_near_boundary():
    counts = 316 * np.random.default_rng(0).normal(size=(5, 1000))
    first = estimate_unit(0.8 * counts, 100, DEFAULT_AMPLITUDE)
    assert estimate_unit(1.3 * counts, 100, DEFAULT_AMPLITUDE).gain != first.gain
    assert estimate_unit(1.3 * counts, 100, first.amplitude).gain == first.gain
    assert estimate_unit(0 * counts, 100, DEFAULT_AMPLITUDE) is None
