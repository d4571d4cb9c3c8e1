"""Parsing channel names, for channel matching, reflection and topomaps."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bttadg_sk._utils.array_types import IntArray

#: MNE's name for the template positions of the 10-05 system.
STANDARD_MONTAGE = "colin27_1005"

# A 10-05 label: its row, then z on the midline, or a number that is odd on the left.
# There are no rows A, B or D, so most of BioSemi's A1 to D32 do not match.
_STANDARD_LABEL = re.compile(
    r"(?P<row>n|fp|afp|af|aff|f|ffc|fft|fc|ft|fcc|ftt|c|t|ccp|ttp|cp|tp|cpp|tpp|p|ppo|po"
    r"|poo|o|oi|i)(?P<column>z|[1-9]|10)(?P<half>h?)"
)
# A label of a montage that is numbered in banks, with a number above the 10-05 range.
_BANK_LABEL = re.compile(r"[a-h](1[1-9]|[23]\d)")
# As in EDF, a label may have the signal type as a prefix and the reference as a suffix.
_AFFIXED_LABEL = re.compile(
    r"(?:eeg[ :_-]*)?(.+?)(?:[ :_-]+(?:ref|le|avg|av|ar|car|[am][12]+))?"
)
_LEGACY_LABELS = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}


@lru_cache(maxsize=4096)
def _normalize_name(name: str) -> str:
    label = name.casefold().strip(" .")
    if match := _AFFIXED_LABEL.fullmatch(label):
        label = match[1].strip(" .")
    return _LEGACY_LABELS.get(label, label)


def normalize_channel_names(names: Sequence[str]) -> list[str]:
    """Return canonical names: ``EEG C3-REF`` and ``c3.`` both become ``c3``.

    Names that differ only in their affixes, such as ``C3-A1`` and ``C3-A2``, keep them.
    """
    keys = [_normalize_name(name) for name in names]
    if len(set(keys)) == len(keys):
        return keys
    return [
        key if keys.count(key) == 1 else name.casefold().strip(" .")
        for key, name in zip(keys, names)
    ]


def get_standard_labels(names: Sequence[str]) -> list[str | None]:
    """Return each channel's 10-05 label in lower case, or None if it has none."""
    keys = normalize_channel_names(names)
    # A montage that is numbered in banks has a C3 too, at another position.
    if any(_BANK_LABEL.fullmatch(key) for key in keys):
        return [None] * len(keys)
    return [key if _STANDARD_LABEL.fullmatch(key) else None for key in keys]


def find_contralateral_channels(names: Sequence[str]) -> IntArray | None:
    """Return the index of each channel's homologue across the midline.

    A channel without one maps to itself. Returns None if no channel has one.
    """
    labels = get_standard_labels(names)
    indices = {label: index for index, label in enumerate(labels) if label}
    identity = np.arange(len(names))
    contralateral = identity.copy()
    for label, index in indices.items():
        match = _STANDARD_LABEL.fullmatch(label)
        if match and match["column"] != "z":
            column = int(match["column"])
            reflected = column + 1 if column % 2 else column - 1
            homologue = f"{match['row']}{reflected}{match['half']}"
            contralateral[index] = indices.get(homologue, index)
    return None if np.array_equal(contralateral, identity) else contralateral


def find_ocular_channels(names: Sequence[str]) -> list[str]:
    """Return the EOG and outermost frontal channels, or else F1 to F6."""
    keys = normalize_channel_names(names)
    for pattern in (r".*eog.*|(fp|afp|af)(z|\d+h?)|f(7|8|9|10)", r"f[1-6]"):
        matches = [name for name, key in zip(names, keys) if re.fullmatch(pattern, key)]
        if matches:
            return matches
    return []


def find_common_channels(
    name_lists: Sequence[Sequence[str]],
) -> tuple[list[str], list[str]]:
    """Return the channels that are in every list, and those that are not.

    Each is spelled as at its first occurrence.
    """
    spellings: dict[str, str] = {}
    for names in name_lists:
        for key, name in zip(normalize_channel_names(names), names):
            spellings.setdefault(key, name)
    common_keys = set(spellings).intersection(*map(normalize_channel_names, name_lists))
    common = [name for key, name in spellings.items() if key in common_keys]
    excluded = [name for key, name in spellings.items() if key not in common_keys]
    return common, excluded
