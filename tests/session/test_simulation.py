import numpy as np
import pytest
from scipy import signal

from bttadg_sk.session.simulation import SimulatedSubject


@pytest.mark.parametrize(("imagery", "channel"), [("right_hand", 0), ("left_hand", 1)])
def test_simulated_subject_lowers_contralateral_rhythm(imagery, channel):
    def measure_power(imagery):
        subject = SimulatedSubject(["C3", "C4"], 128, seed=0)
        samples = np.hstack([subject.generate_samples(100, imagery) for _ in range(80)])
        freqs, densities = signal.welch(samples, 128, nperseg=128)
        return densities[:, (freqs >= 8) & (freqs <= 14)].sum(axis=1)

    ratios = measure_power(imagery) / measure_power(None)
    assert ratios[channel] < 0.8
    assert ratios[1 - channel] == pytest.approx(1, abs=0.02)
