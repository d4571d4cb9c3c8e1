"""Guessing a manifest from the layout of a directory."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from bttadg_sk._io import readers
from bttadg_sk._io.labels import is_competition_label_file
from bttadg_sk._io.manifest import ManifestRow
from bttadg_sk._io.problems import ProblemLog
from bttadg_sk._io.readers import trials
from bttadg_sk._io.sessions import SESSION_WORD
from bttadg_sk._utils.names import format_list, make_natural_key

INSPECT_HINT = (
    "Check this with bttadg inspect; to regroup the files, edit its --output and give "
    "that to --data."
)

# Documentation and metadata, which need no note.
_SILENT_SUFFIXES = (".html", ".json", ".md", ".tsv", ".txt", ".dap", ".rs3", ".dpa")
_SEPARATORS = "-_ .,"
# The parts of a name that say when a recording was made, and not of whom.
_OCCASION = re.compile(
    rf"(?<![a-z])ses-[a-z\d]+|{SESSION_WORD.pattern}"
    r"|(?<![a-z])(sess|visit|week|run|block|recording|rec)[-_ ]?\d+"
    r"|(?<![a-z\d])((19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d|\d\d?[-_.]\d\d?[-_.](19|20)?\d\d"
    r"|\d\d[-_.]\d\d[-_.]\d\d)([-_ T]\d\d[-_.:h]?\d\d([-_.:]?\d\d)?)?(?!\d)"
    r"|^\d\d[01]\d[0-3]\d(?=[-_ ][a-z])"
    r"|(?<![a-z\d])(pre|post|before|after|baseline|follow[-_ ]?up|morning|afternoon"
    r"|evening|(mon|tues|wednes|thurs|fri|satur|sun)day)(?![a-z\d])",
    re.IGNORECASE,
)
# The names of directories that hold a kind of file, and not a subject.
_CONTENT_DIRECTORY = re.compile(
    r"i?eeg|raw|data|recordings?|converted|exports?|backup|copy|edf|bdf|fif|gdf|xdf"
    r"|calibration|train(ing)?|test|online|offline|feedback|imagery|execution",
    re.IGNORECASE,
)
# BCI Competition IV: A01T and A01E in data set 2a, B0101T to B0105E in 2b.
_COMPETITION_NAME = re.compile(r"([AB]\d\d)(\d\d)?([TE])\.gdf", re.IGNORECASE)


@dataclass(frozen=True)
class Discovery:
    """The recordings of a directory, and what the user should know of the guess."""

    rows: list[ManifestRow]
    #: The files that are not read, by cause.
    skipped: ProblemLog = field(default_factory=ProblemLog)
    notes: list[str] = field(default_factory=list)
    #: Whether nothing in the layout distinguishes subjects.
    is_one_subject: bool = False


def is_plain_directory(path: Path) -> bool:
    """Exclude formats such as .mff, whose recordings are directories."""
    return path.is_dir() and not path.name.lower().endswith(readers.RECORDING_SUFFIXES)


def discover_recordings(root: Path, children: Sequence[Path] | None = None) -> Discovery:
    """Find the recordings below the absolute path ``root``, and guess their subjects.

    ``children`` restricts the search to these entries of ``root``.
    """
    if (root / "dataset_description.json").is_file():
        return _discover_bids(root)
    paths: list[Path] = []
    other_paths: list[Path] = []
    for path in _iter_files(children or _list_visible(root), ancestors={root.resolve()}):
        (paths if readers.is_recording(path) else other_paths).append(path)
    rows, notes, is_one_subject = _assign_subjects(root, paths)

    skipped = ProblemLog()
    label_paths = {row.labels for row in rows}
    for path in other_paths:
        cause = readers.describe_other_file(path)
        is_silent = path.suffix.lower() in _SILENT_SUFFIXES or readers.is_companion(path)
        if path not in label_paths and (cause or not is_silent):
            name = path.relative_to(root).as_posix()
            skipped.add_problem(name, f"skipped; {cause or 'it is not a recording'}")
    return Discovery(rows, skipped, notes, is_one_subject)


def _list_visible(directory: Path) -> list[Path]:
    paths = (
        path
        for path in directory.iterdir()
        if not path.name.startswith((".", "__", "~$"))
    )
    return sorted(paths, key=lambda path: make_natural_key(path.name))


def _iter_files(paths: Iterable[Path], ancestors: set[Path]) -> Iterator[Path]:
    """Yield the files in natural order. Links are followed, unless they form a cycle."""
    for path in paths:
        if not is_plain_directory(path):
            yield path
        elif (target := path.resolve()) not in ancestors:
            yield from _iter_files(_list_visible(path), ancestors | {target})


def _discover_bids(root: Path) -> Discovery:
    directories = [path for path in _list_visible(root) if path.name.startswith("sub-")]
    rows = [
        _make_row(root, path, subject=directory.name, subject_root=path.parent)
        for directory in filter(is_plain_directory, directories)
        for path in _iter_files([directory], ancestors=set())
        if re.match(r"sub-.*eeg\.", path.name) and readers.is_recording(path)
    ]
    return Discovery(rows)


def _make_row(root: Path, path: Path, subject: str, subject_root: Path) -> ManifestRow:
    return ManifestRow(
        path, path.relative_to(root).as_posix(), subject, root=subject_root
    )


def _strip_occasion(name: str) -> str:
    """Remove dates and session words: ``2024-03-01_anna`` becomes ``anna``."""
    remainder = _OCCASION.sub("", name).strip(_SEPARATORS)
    return "" if _CONTENT_DIRECTORY.fullmatch(remainder) else remainder


def _assign_subjects(
    root: Path, paths: list[Path]
) -> tuple[list[ManifestRow], list[str], bool]:
    """Return the rows, the notes on the layout, and whether it shows no subjects.

    A file's subject is named by its first directory that names more than an occasion.
    """
    rows = []
    is_regrouped = False
    for path in paths:
        directories = path.relative_to(root).parts[:-1]
        depth = next(
            (i for i, name in enumerate(directories) if _strip_occasion(name)), None
        )
        if match := _COMPETITION_NAME.fullmatch(path.name):
            rows.append(_make_competition_row(root, path, match))
        elif depth is not None:
            is_regrouped |= depth > 0
            subject_root = root if depth else root / directories[0]
            rows.append(_make_row(root, path, directories[depth], subject_root))
        elif not directories and _strip_occasion(
            subject := trials.parse_subject(path) or ""
        ):
            rows.append(_make_row(root, path, subject, root))
        else:
            rows.append(_make_row(root, path, "", root))

    names = list(dict.fromkeys(row.subject for row in rows))
    if names == [""]:
        subject = _strip_occasion(root.name) or root.parent.name or "subject"
        note = f"The recordings in {root.name} are treated as one subject's."
        return [replace(row, subject=subject) for row in rows], [note], True

    spellings: dict[str, str] = {}
    people = {}
    for name in names:
        person = _strip_occasion(name) or name
        people[name] = spellings.setdefault(person.casefold(), person)
    if len(spellings) < len(names):
        is_regrouped = True
        rows = [replace(row, subject=people[row.subject], root=root) for row in rows]
    notes = []
    if is_regrouped:
        subjects = dict.fromkeys(row.subject for row in rows if row.subject)
        notes.append(
            f"In {root.name}, dates and session words in names are taken for sessions, "
            f"which leaves the subjects {format_list(subjects)}."
        )
    return sorted(rows, key=lambda row: make_natural_key(row.subject)), notes, False


def _make_competition_row(root: Path, path: Path, match: re.Match[str]) -> ManifestRow:
    is_evaluation = match[3].upper() == "E"
    row = _make_row(root, path, match[1].upper(), path.parent)
    candidates = [
        directory / f"{path.stem}.mat"
        for directory in (path.parent, path.parent / "true_labels", root / "true_labels")
    ]
    labels = next(filter(is_competition_label_file, candidates), None)
    return replace(
        row,
        session=f"session{int(match[2] or 1 + is_evaluation)}",
        labels=labels if is_evaluation else None,
    )
