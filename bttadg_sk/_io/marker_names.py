"""Matching the names of markers to the cues that the user lists."""

import re
from collections.abc import Mapping
from enum import IntEnum

_TYPE_PREFIX = re.compile(r"(stimulus|comment|response|marker)/", re.IGNORECASE)
_CODE = re.compile(r"(?:stimulus/)?s?0*(\d+)(?:\.0+)?")


class _Match(IntEnum):
    """How a marker's name matches a listed cue, from the best to the worst."""

    EXACT = 0
    #: ``Stimulus/S  1`` or ``1.0`` for ``1``, and MNE's tag ``left/3`` for ``left``.
    SAME_CODE = 1
    SPELLING = 2
    #: ``Comment/1`` for ``1``.
    PREFIXED = 3
    PREFIXED_SPELLING = 4


def match_marker_names(
    events: Mapping[str, str], aliases: Mapping[str, str]
) -> dict[str, tuple[str, str]]:
    """Return the cue and the class of the marker names that match a cue best.

    ``aliases`` has each marker's name with its alias, which may be empty.
    A looser match than of the same code counts only if no cue has a better one.
    """
    candidates: dict[str, tuple[_Match, str]] = {}
    for name, alias in aliases.items():
        matches = [(_match_name(cue, name, alias), cue) for cue in events]
        if found := [(match, cue) for match, cue in matches if match is not None]:
            candidates[name] = min(found)
    best = {cue: match for match, cue in sorted(candidates.values(), reverse=True)}
    loosest = max(min(best.values(), default=_Match.EXACT), _Match.SAME_CODE)
    return {
        name: (cue, events[cue])
        for name, (match, cue) in candidates.items()
        if match == best[cue] and match <= loosest
    }


def _normalize_name(name: str) -> str:
    text = "".join(name.split())
    # A single letter is a key or a symbol, and r is not R.
    return text.casefold() if len(text) > 1 else text


def _parse_code(name: str) -> str | None:
    match = _CODE.fullmatch(_normalize_name(name))
    return match[1] if match else None


def _match_name(cue: str, name: str, alias: str) -> _Match | None:
    def is_same_code(text: str) -> bool:
        return _parse_code(cue) is not None and _parse_code(cue) == _parse_code(text)

    if name == cue:
        return _Match.EXACT
    if alias == cue or is_same_code(name) or name.startswith(f"{cue}/"):
        return _Match.SAME_CODE
    if _normalize_name(name) == _normalize_name(cue):
        return _Match.SPELLING
    if prefix := _TYPE_PREFIX.match(name):
        unprefixed = name[prefix.end() :]
        if unprefixed == cue or is_same_code(unprefixed):
            return _Match.PREFIXED
        if _normalize_name(unprefixed) == _normalize_name(cue):
            return _Match.PREFIXED_SPELLING
    return None
