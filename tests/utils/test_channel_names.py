import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bttadg_sk import viz
from bttadg_sk._utils.channel_names import (
    find_contralateral_channels,
    normalize_channel_names,
)


@pytest.mark.parametrize("spelling", ["EEG {}-REF", "{}-A2", "EEG-{}", "EEG {}", "{}.."])
def test_channel_spellings_are_matched_reflected_and_plotted(
    pipe, data, as_epochs, spelling
):
    names = [spelling.format(name) for name in data.ch_names]
    assert_allclose(
        pipe.predict_proba(as_epochs(data.new[:, ::-1], names[::-1])),
        pipe.predict_proba(data.new),
        atol=1e-4,
    )
    assert_array_equal(
        find_contralateral_channels(names), find_contralateral_channels(data.ch_names)
    )
    pipe["net"].ch_names_ = names
    assert len(viz.plot_patterns(pipe).axes) == 3


def test_numbered_channels_are_not_standard_labels():
    assert (
        find_contralateral_channels(
            [f"{bank}{n}" for bank in "ABCD" for n in range(1, 33)]
        )
        is None
    )
    assert find_contralateral_channels(["A1", "A2", "B1", "B2"]) is None
    assert normalize_channel_names(["C3-A1", "C3-A2", "C3-Cz", "T3"]) == [
        "c3-a1",
        "c3-a2",
        "c3-cz",
        "t7",
    ]
