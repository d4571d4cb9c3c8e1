"""The manifest: a table with the subject and the session of each recording."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from bttadg_sk._io.problems import ProblemLog
from bttadg_sk._io.tables import find_table, read_text, unescape_formula

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")

_REQUIRED_COLUMNS = ("file", "subject", "session")


@dataclass(frozen=True)
class ManifestRow:
    """A recording, as discovery found it or as a manifest lists it."""

    #: Absolute, with symbolic links unresolved.
    path: Path
    #: Identifies the file in messages.
    name: str
    #: Empty if discovery can't tell.
    subject: str
    #: If empty, the session is derived from the file, and named relative to ``root``.
    session: str = ""
    root: Path | None = None
    labels: Path | None = None


def make_absolute(path: str | os.PathLike[str]) -> Path:
    """Normalize a path, and keep its links: a linked file's own name carries meaning."""
    return Path(os.path.abspath(path))


def find_common_directory(paths: Iterable[Path]) -> Path | None:
    """Return the deepest directory that contains all the absolute ``paths``, if any."""
    try:
        return Path(os.path.commonpath([path.parent for path in paths]))
    except ValueError:  # There are no paths, or they are on different Windows drives.
        return None


def read_manifest(path: Path) -> list[ManifestRow]:
    """Read a manifest; report all invalid rows in one ValueError."""
    try:
        table = find_table(read_text(path), {"file"})
    except ValueError as error:
        raise ValueError(f"The manifest {path} can't be read: {error}.") from error
    if table == {}:
        raise ValueError(f"The manifest {path} lists no recordings.")
    header = next(iter(table.values())) if table else {}
    if missing := [column for column in _REQUIRED_COLUMNS if column not in header]:
        raise ValueError(
            f"{path} is neither a recording nor a manifest: it lacks the columns "
            f"{', '.join(missing)}. bttadg inspect DIRECTORY --output writes a manifest."
        )
    assert table is not None

    errors = ProblemLog()
    rows = []
    # A subject whose name is typed in two letter cases is still one person.
    spellings: dict[str, str] = {}
    for line, cells in table.items():
        file, subject, session, labels = (
            unescape_formula(cells.get(column, ""))
            for column in (*_REQUIRED_COLUMNS, "labels")
        )
        row = ManifestRow(
            path=_resolve_cell(file, path),
            name=file,
            subject=spellings.setdefault(subject.casefold(), subject),
            session=spellings.setdefault(f"/{session.casefold()}", session),
            labels=_resolve_cell(labels, path) if labels else None,
        )
        location = f"{path} line {line}"
        if not file or not subject:
            errors.add_problem(location, f"the {'subject' if file else 'file'} is empty")
        elif not row.path.exists():
            errors.add_problem(
                location,
                "there is no such file. A relative path starts at the manifest",
                detail=file,
            )
        rows.append(row)
    errors.raise_errors()
    subject_paths = defaultdict(list)
    for row in rows:
        subject_paths[row.subject].append(row.path)
    roots = {name: find_common_directory(paths) for name, paths in subject_paths.items()}
    return [replace(row, root=roots[row.subject]) for row in rows]


def _resolve_cell(text: str, manifest_path: Path) -> Path:
    directory = manifest_path.parent.resolve()
    if not (directory / text).exists():
        # The manifest may have been written on Windows.
        text = text.replace("\\", "/")
    return make_absolute(directory / text)


def make_manifest_table(
    rows: Iterable[tuple[ManifestRow, Mapping[str, object]]], path: Path
) -> pd.DataFrame:
    """Return the table of a manifest at ``path``, from rows with their further cells."""

    def format_path(target: Path | None) -> str:
        if target is None:
            return ""
        directory = path.parent.resolve()
        target = target.parent.resolve() / target.name
        # Files in an unrelated tree keep absolute paths, so that the manifest can move.
        if target.parts[:2] == directory.parts[:2]:
            target = target.relative_to(directory, walk_up=True)
        return target.as_posix()

    return pd.DataFrame(
        {
            "file": format_path(row.path),
            "subject": row.subject,
            "session": row.session,
            "labels": format_path(row.labels),
            **cells,
        }
        for row, cells in rows
    )
