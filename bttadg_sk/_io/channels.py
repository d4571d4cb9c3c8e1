"""Deciding which channels of a file or a stream hold EEG, and which hold cues."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import mne

from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.channel_names import get_standard_labels, normalize_channel_names
from bttadg_sk._utils.names import format_list

#: MNE reads events from a channel with one of these names, whatever its type.
MNE_STIM_NAMES = ("STI101", "STI 014")
MISSING_NAMES_PROBLEM = (
    "it has no ch_names and other files do, so its channel order is unknown. Give its "
    "channels' names with --ch-names"
)

# A channel with one of these names holds the whole code. Others beside it hold single
# bits or, in Emotiv's files, a marker's index and type.
_COMBINED_STIM_NAMES = {name.casefold() for name in (*MNE_STIM_NAMES, "MarkerValueInt")}
_STIM_NAME = re.compile(r"sti|trig|trg|status|mark|event")
_MARKER_ATTRIBUTE_NAME = re.compile(r"marker[ _]?(index|type|hardware)")
_NON_EEG_NAME = re.compile(
    r"e[ocmk]g|time_?stamp|marker|^(exg ?\d|(raw_)?[ce]q(_|$)|q[0-3]$|mag[ _]?[xyz]$|aux"
    r"|acc|gyr|quat|gsr|eda|resp|temp|misc|batt|count|time|packet|valid|interpolat"
    r"|sample|unused)"
)
# Such as E12, A1 or "EEG 003": an electrode, at a position that the name doesn't give.
_NUMBERED_NAME = re.compile(r"[a-z ]*[ _:-]*\d+")
_GENERIC_NAME = re.compile(r"((exg )?ch(an(nel)?)?|eeg)?[ _:-]*\d+")
_REFERENCE_LABELS = {"a1", "a2", "m1", "m2"}
# Fewer known names don't show that a file names its electrodes by the 10-05 system.
_MIN_KNOWN_NAMES = 2


@dataclass(frozen=True)
class ChannelOptions:
    """What the user says about channels that a file or a stream doesn't describe."""

    ch_names: Sequence[str] | None = None
    stim_channel: str | None = None

    def __post_init__(self) -> None:
        names = self.ch_names
        if isinstance(names, str) or (
            names and len(set(normalize_channel_names(names))) < len(names)
        ):
            raise ValueError(
                "recorded_ch_names (--ch-names) must be a list of distinct names; got "
                f"{names!r}."
            )


@dataclass(frozen=True)
class ChannelInfo:
    """The channels and the sampling rate of a recording or a stream."""

    ch_names: list[str]
    sfreq: float
    #: The channels that record brain activity.
    data_channels: list[str]
    #: The indices of the channels that hold cues.
    stim_channels: list[int]
    bads: list[str]
    #: Head coordinates in meters, for the channels that have them.
    positions: Mapping[str, FloatArray]
    #: The options that could not be applied.
    problems: list[str]

    @property
    def has_names(self) -> bool:
        """Whether the data channels have more than their indices as names."""
        return not all(map(_GENERIC_NAME.fullmatch, map(str.lower, self.data_channels)))

    @classmethod
    def from_info(cls, info: mne.Info, options: ChannelOptions | None = None) -> Self:
        """Type the channels by the user's options, their declared types and names."""
        options = options or ChannelOptions()
        names = list(info.ch_names)
        stim_channels, data_picks = _classify_channels(info, names, options.stim_channel)
        problems = []
        if options.ch_names:
            if has_standard_names([names[pick] for pick in data_picks]):
                problems.append("it names its own channels, so --ch-names is not applied")
            else:
                names = _rename_channels(names, data_picks, options.ch_names)
                stim_channels, data_picks = _classify_channels(
                    info, names, options.stim_channel, is_renamed=True
                )
        if options.stim_channel and _find_channel(names, options.stim_channel) is None:
            problems.append(
                f"--stim-channel {options.stim_channel} is not among its channels, "
                f"{', '.join(names)}"
            )
        return cls(
            ch_names=names,
            sfreq=float(info["sfreq"]),
            data_channels=[names[pick] for pick in data_picks],
            stim_channels=stim_channels,
            bads=[names[info.ch_names.index(name)] for name in info["bads"]],
            positions={
                names[pick]: info["chs"][pick]["loc"][:3]
                for pick in data_picks
                if _has_position(info, pick)
            },
            problems=problems,
        )


def make_stream_info(
    names: Sequence[str | None], declared_types: Sequence[str | None], sfreq: float
) -> mne.Info:
    """Convert the channel descriptions of an LSL stream, whose entries may be missing."""
    ch_types = []
    for declared_type in declared_types:
        text = (declared_type or "").casefold()
        is_other = _NON_EEG_NAME.search(text)
        ch_types.append("stim" if is_stim_name(text) else "misc" if is_other else "eeg")
    if "eeg" not in ch_types:
        # Some drivers declare every channel as misc.
        ch_types = ["stim" if ch_type == "stim" else "eeg" for ch_type in ch_types]
    ch_names = [name or str(index) for index, name in enumerate(names)]
    return mne.create_info(ch_names, sfreq, ch_types, verbose="error")


def is_stim_name(name: str) -> bool:
    """Test whether a channel's name, or a declared type, denotes cues."""
    text = name.casefold()
    return bool(_STIM_NAME.match(text)) and not _MARKER_ATTRIBUTE_NAME.match(text)


def _classify_channels(
    info: mne.Info, names: list[str], stim_channel: str | None, is_renamed: bool = False
) -> tuple[list[int], list[int]]:
    """Return the indices of the stimulus channels, and of the data channels."""
    typed_stim = set(mne.pick_types(info, stim=True, exclude=()).tolist())
    stim = [i for i, name in enumerate(names) if i in typed_stim or is_stim_name(name)]
    not_data = set(stim)
    stim = [i for i in stim if names[i].casefold() in _COMBINED_STIM_NAMES] or stim
    if stim_channel and (index := _find_channel(names, stim_channel)) is not None:
        stim = [index]
        not_data.add(index)

    picks = mne.pick_types(info, eeg=True, ecog=True, seeg=True, csd=True, exclude=())
    if not len(picks):
        picks = mne.pick_types(info, meg=True, dbs=True, ref_meg=False, exclude=())
    picks = [
        pick
        for pick in picks.tolist()
        if pick not in not_data and not _NON_EEG_NAME.search(names[pick].casefold())
    ]
    candidates = [names[pick] for pick in picks]
    if has_standard_names(candidates) and not is_renamed:
        picks = [
            pick
            for pick, is_known in zip(picks, _find_known_names(candidates))
            if is_known or _has_position(info, pick)
        ]
    return stim, picks


def _find_known_names(names: Sequence[str]) -> list[bool]:
    labels = get_standard_labels(names)
    keys = normalize_channel_names(names)
    return [
        bool(label) or (key in _REFERENCE_LABELS and any(labels))
        for label, key in zip(labels, keys)
    ]


def has_standard_names(names: Sequence[str]) -> bool:
    """Test whether most of the channels that are electrodes have known names.

    A channel that is neither known nor numbered, such as a device's status, doesn't
    count as an electrode. Nor does one that is named for another, such as ``Imp C3``.
    """
    keys = normalize_channel_names(names)
    known = {key for key, is_known in zip(keys, _find_known_names(names)) if is_known}
    n_numbered = sum(
        bool(_NUMBERED_NAME.fullmatch(key)) and known.isdisjoint(re.split(r"[\W_]", key))
        for key in keys
    )
    return len(known) >= _MIN_KNOWN_NAMES and len(known) > n_numbered


def _rename_channels(
    names: list[str], data_picks: list[int], new_names: Sequence[str]
) -> list[str]:
    """Give ``new_names`` to the data channels, or to all channels if there are enough."""
    picks = list(range(len(names))) if len(new_names) == len(names) else data_picks
    if len(new_names) != len(picks):
        raise ValueError(
            f"--ch-names has {len(new_names)} names, but there are {len(picks)} EEG "
            f"channels: {format_list(names[pick] for pick in picks)}. Name each one; "
            "call those without an electrode unused1, unused2 and so on."
        )
    renamed = dict(zip(picks, new_names))
    return [renamed.get(index, name) for index, name in enumerate(names)]


def _find_channel(names: Sequence[str], query: str) -> int | None:
    keys = [name.casefold() for name in names]
    return keys.index(query.casefold()) if query.casefold() in keys else None


def _has_position(info: mne.Info, pick: int) -> bool:
    xyz = info["chs"][pick]["loc"][:3]
    return bool(xyz @ xyz > 0)
