import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal
from scipy.signal import welch

from bttadg_sk.datasets import make_motor_imagery


def test_simulator_is_seeded_and_balanced():
    first, repeated, other = (
        make_motor_imagery(2, 12, 3, n_sessions=2, random_state=s) for s in (0, 0, 1)
    )
    assert_array_equal(first.X, repeated.X)
    assert not np.allclose(first.X, other.X)
    assert (pd.crosstab([first.subjects, first.sessions], first.y) == 4).all(axis=None)


def test_simulator_has_contralateral_erd(data):
    freqs, power = welch(data.X, data.sfreq, nperseg=128)
    mu = np.log(power[..., (freqs >= 8) & (freqs <= 14)].sum(axis=-1))
    left_minus_right = mu[data.y == "left_hand"].mean(axis=0) - mu[
        data.y == "right_hand"
    ].mean(axis=0)
    assert left_minus_right[data.ch_names.index("C4")] < -0.1
    assert left_minus_right[data.ch_names.index("C3")] > 0.1


def test_simulator_requires_alignment_and_is_not_trivial(pipe):
    targets = make_motor_imagery(8, random_state=3)
    online, frozen = (
        np.mean(
            [
                pipe.set_params(ea__mode=mode).score(X, y)
                for X, y in zip(np.split(targets.X, 8), np.split(targets.y, 8))
            ]
        )
        for mode in ("online", "frozen")
    )
    assert frozen + 0.04 < online < 0.9
