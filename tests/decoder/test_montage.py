import mne
import numpy as np
import pytest
from conftest import EVENTS
from numpy.testing import assert_allclose

from bttadg_sk import Decoder
from bttadg_sk._io.channels import ChannelInfo
from bttadg_sk.datasets import make_motor_imagery
from bttadg_sk.datasets._arrays import index_arrays
from bttadg_sk.decoder.montage import make_montage, map_channels


def make_biosemi_info(n_channels=128):
    montage = mne.channels.make_standard_montage(f"biosemi{n_channels}")
    return mne.create_info(montage.ch_names, 256, "eeg")


def test_map_channels_matches_numbered_montage_by_position():
    montage = make_montage(["C3", "Cz", "C4"])
    channel_info = ChannelInfo.from_info(make_biosemi_info())
    channel_map = map_channels(montage, channel_info)
    assert channel_map.is_interpolated.all()
    linear_field = make_montage(channel_info.ch_names).positions[channel_map.picks] @ [
        1,
        0.3,
        0,
    ]
    assert_allclose(
        channel_map.matrix @ linear_field, montage.positions @ [1, 0.3, 0], atol=2e-3
    )


def test_montage_from_like_uses_covered_channels(raws):
    wide = make_motor_imagery(5, 30, n_channels=32, duration=2, random_state=0)
    like = mne.io.RawArray(np.zeros((128, 10)), make_biosemi_info())
    with pytest.warns(UserWarning, match="uses 32 of the montage's channels"):
        decoder = Decoder(like=like).fit(index_arrays("wide", **wide))
    assert set(decoder.ch_names_) < set(like.ch_names)
    assert np.mean(list(decoder.held_out_accuracy_.values())) > 0.55
    with pytest.raises(ValueError, match="no electrode at or near O1"):
        Decoder(EVENTS, ch_names=["C3", "O1"]).fit(raws[:2])
