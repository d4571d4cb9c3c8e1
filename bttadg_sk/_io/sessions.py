"""The one rule by which training and decoding assign recordings to sessions."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bttadg_sk._utils.names import make_natural_key

#: A word such as day2 or ses-02. A longer number would be a date.
SESSION_WORD = re.compile(
    r"(?<![a-z])(?P<word>ses(?:sion)?|day)[-_ ]?(?P<number>\d{1,3})(?!\d)", re.IGNORECASE
)
# A directory that groups a session's files, and is no session of its own.
_GROUPING_DIRECTORY = re.compile(r"(run|block)[-_ ]?\d+|i?eeg", re.IGNORECASE)
_NUMBER = re.compile(r"\d{4}-\d\d-\d\d|\d+")


@dataclass(frozen=True)
class Session:
    """A time during which the cap stayed on."""

    #: Identifies the session among those of its subject.
    name: str = ""
    #: The part of ``name`` that is a session's number or date; empty if there is none.
    label: str = ""
    #: A digest of the files' directory; empty if the directory is irrelevant or unknown.
    location: str = ""

    def is_continued_by(self, other: Session) -> bool:
        """Compare sessions that may have been found relative to different roots."""
        locations = {self.location, other.location} - {""}
        return self.label == other.label and len(locations) < 2


def normalize_session_name(name: str) -> str:
    """Spell each session word in one way: ``Day_01`` becomes ``day1``."""

    def spell_word(match: re.Match[str]) -> str:
        word = "day" if match["word"].lower() == "day" else "session"
        return f"{word}{int(match['number'])}"

    return SESSION_WORD.sub(spell_word, name)


def make_named_session(name: str) -> Session:
    """Return the session that a manifest or a data set names."""
    name = normalize_session_name(name)
    return Session(name, name)


def identify_session(
    path: Path | None, root: Path | None, stored_name: str, date: datetime | None
) -> Session:
    """Return the session of a recording.

    Recordings belong to different sessions if they are in different directories, or if
    they differ in the first of these that they have: a session that the file stores, a
    session word in the file's name or as the directory's name, and the date.

    Parameters
    ----------
    path : Path or None
        Absolute; None for a recording in memory.
    root : Path or None
        The directory from which the session is named. By default that of ``path``.
    stored_name : str
        The session that the file stores, if any.
    date : datetime or None
    """
    date_label = f"{date:%Y-%m-%d}" if date else ""
    if path is None:
        return make_named_session(stored_name or date_label)
    directories = _list_directories(path.parent)
    word = SESSION_WORD.search(path.stem) or SESSION_WORD.fullmatch(directories[-1])
    label = normalize_session_name(stored_name or (word[0] if word else date_label))
    parts = directories[len(_list_directories(root or path.parent)) :]
    if label and label not in parts[-1:]:
        parts.append(label)
    digest = hashlib.sha256("/".join(directories).encode(errors="replace")).hexdigest()
    return Session("/".join(parts), label, digest[:16])


def _list_directories(directory: Path) -> list[str]:
    parts = [part for part in directory.parts if not _GROUPING_DIRECTORY.fullmatch(part)]
    return list(map(normalize_session_name, parts))


def sort_sessions(names: Iterable[str]) -> Sequence[str]:
    """Order the distinct names by their number or date, if they differ in that alone."""
    distinct = list(dict.fromkeys(names))
    patterns = {_NUMBER.sub("#", name) for name in distinct}
    if len(patterns) == 1 and patterns.pop().count("#") == 1:
        return sorted(distinct, key=make_natural_key)
    return distinct
