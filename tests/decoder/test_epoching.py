import pytest


def test_epoching_measures_onsets_from_cropped_start(decoder, raw):
    with pytest.warns(UserWarning, match="reach outside"):
        table = decoder.decode(raw.crop(2, 22))
    assert table["onset"].tolist() == [2, 10]
