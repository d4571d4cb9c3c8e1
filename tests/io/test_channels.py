import mne
import pytest

from bttadg_sk._io.channels import ChannelInfo, ChannelOptions, make_stream_info

INSIGHT = ["AF3", "T7", "Pz", "T8", "AF4"]
GRAZ = [
    "EEG-Fz",
    *(f"EEG-{n}" for n in range(17)),
    "EEG-C3",
    "EEG-Cz",
    "EEG-C4",
    "EEG-Pz",
]
BIOSEMI = [f"{bank}{number}" for bank in "AB" for number in range(1, 33)]


def describe_channels(names, **options):
    info = mne.create_info(names, 128, "eeg")
    return ChannelInfo.from_info(info, ChannelOptions(**options))


@pytest.mark.parametrize(
    ("eeg", "others"),
    [
        (
            INSIGHT,
            [
                *(
                    "TIME_STAMP_s",
                    "OR_TIME_STAMP_ms",
                    "COUNTER",
                    "INTERPOLATED",
                    "RAW_CQ",
                ),
                *("FwBufferSize", "FwClockTime", "MarkerIndex", "MARKER_HARDWARE"),
                *(f"{prefix}_{name}" for prefix in ("CQ", "EQ") for name in INSIGHT),
            ],
        ),
        (
            ["C3", "C4", "M1"],
            ["Imp C3", "Imp C4", "Imp M1", "Photodiode", "Pulse", "SpO2"],
        ),
        (GRAZ, ["EOG-left", "EOG-central"]),
        (BIOSEMI, ["EXG1", "GSR1", "Status"]),
        (["E1", "E2", "E3", "Cz"], ["ECG"]),
        (["left", "middle", "right"], ["Trigger"]),
        (["FC3-CP3", "FC4-CP4"], []),
    ],
)
def test_channel_info_selects_electrodes(eeg, others):
    assert describe_channels([*others, *eeg]).data_channels == eeg


@pytest.mark.parametrize(
    ("names", "option", "expected"),
    [
        *(
            ([name], None, [2])
            for name in ("Marker", "MARKER", "TRG", "Event", "STI 014")
        ),
        (["MarkerIndex", "MarkerType", "MarkerValueInt", "MARKER_HARDWARE"], None, [4]),
        (["STI 001", "STI 002", "STI 014"], None, [4]),
        (["Status", "DIN"], "din", [3]),
    ],
)
def test_channel_info_finds_stim_channel(names, option, expected):
    info = describe_channels(["C3", "C4", *names], stim_channel=option)
    assert (info.stim_channels, info.data_channels) == (expected, ["C3", "C4"])


def test_channel_info_reports_absent_stim_channel():
    [problem] = describe_channels(["C3", "DIN"], stim_channel="DI").problems
    assert problem == "--stim-channel DI is not among its channels, C3, DIN"


def test_channel_info_names_only_numbered_channels():
    names = ["C3", "unused1", "C4"]
    info = describe_channels(["EEG 1", "Marker", "EEG 2", "EEG 3"], ch_names=names)
    assert (info.data_channels, info.stim_channels) == (["C3", "C4"], [1])
    info = describe_channels(["0", "1", "2"], ch_names=["C3", "C4", "Marker"])
    assert (info.data_channels, info.stim_channels) == (["C3", "C4"], [2])
    info = describe_channels(["C4", "Cz", "C3"], ch_names=names)
    assert info.data_channels == ["C4", "Cz", "C3"]
    assert "not applied" in info.problems[0]
    with pytest.raises(ValueError, match="has 3 names, but there are 64 EEG channels"):
        describe_channels(BIOSEMI, ch_names=names)
    with pytest.raises(ValueError, match="distinct names"):
        ChannelOptions(["C3", "c3"])


def test_make_stream_info_uses_declared_types():
    info = make_stream_info(
        [None, "", "x", "y"], ["EEG", None, "Accelerometer", "TRG"], 128
    )
    channel_info = ChannelInfo.from_info(info)
    assert (channel_info.data_channels, channel_info.stim_channels) == (["0", "1"], [3])
    assert not channel_info.has_names
