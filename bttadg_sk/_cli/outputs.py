"""Validation and writing of the commands' output files and messages."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from bttadg_sk._utils.files import check_writable

_HEADER_BYTES = 2**16


@dataclass(frozen=True)
class OutputKind:
    """A kind of file that a command writes, and the test for its content."""

    description: str
    suffix: str
    has_content: Callable[[Path], bool]


def _is_model(path: Path) -> bool:
    from bttadg_sk._persistence.archive import FORMAT, read_tree

    try:
        return bool(read_tree(path)["format"] == FORMAT)
    except Exception:  # zipfile, NumPy and json each raise their own types.
        return False


def _match_header(pattern: bytes) -> Callable[[Path], bool]:
    """Return a test of whether a file starts with the regular expression."""

    def has_header(path: Path) -> bool:
        with path.open("rb") as file:
            return re.match(pattern, file.read(_HEADER_BYTES)) is not None

    return has_header


MODEL = OutputKind("a saved model", ".npz", _is_model)
PREDICTIONS = OutputKind(
    "a table that predict wrote",
    ".csv",
    _match_header(
        rb'file,(time,command|onset,label,predicted(,p_[^,\r\n]*|,"p_([^"]|"")*")+)\r?\n'
    ),
)
SCORES = OutputKind(
    "a table that evaluate wrote",
    ".csv",
    _match_header(rb"subject,pipeline,n_trials,accuracy,auc,chance,chance_bound\r?\n"),
)
MANIFEST = OutputKind(
    "a manifest that inspect wrote",
    ".csv",
    _match_header(
        rb"(\xef\xbb\xbf)?file,subject,session,labels,rate,duration,channels,cues,problems"
        rb"\r?\n"
    ),
)
REPORT = OutputKind(
    "a report that bttadg wrote",
    ".html",
    _match_header(rb"(?s)<!doctype html>.*?: bttadg_sk report</title>"),
)


def check_output(
    option: str, path: Path | None, kind: OutputKind, protected: Iterable[Path | None]
) -> None:
    """Raise an error if writing ``path`` would fail or destroy data.

    Parameters
    ----------
    option : str
        The command-line option that gave ``path``.
    path : Path or None
        None if the option was not given.
    kind : OutputKind
        An existing file must be of this kind, or empty.
    protected : iterable of Path or None
        The command's input files and directories, and its other outputs.
    """
    if path is None:
        return
    check_writable(path)
    prefix = f"Can't write {option} {path}"
    is_empty = path.exists() and path.stat().st_size == 0
    for other in filter(None, protected):
        # Inside an input directory, only the content identifies an earlier output.
        is_empty_input = is_empty and path.resolve().is_relative_to(other.resolve())
        if is_empty_input or _is_same_file(path, other):
            raise ValueError(f"{prefix}: the command also uses it, as {other}.")
    if _has_recording_suffix(path, kind) or _has_recording_suffix(path.resolve(), kind):
        raise ValueError(
            f"{prefix}: it has the suffix of a recording. {option} takes the name of "
            f"the file to write, such as NAME{kind.suffix}."
        )
    if path.exists() and not is_empty and not kind.has_content(path):
        raise ValueError(
            f"{prefix}: the file exists and is not {kind.description}. Choose another "
            "name, or delete the file first."
        )


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def _has_recording_suffix(path: Path, kind: OutputKind) -> bool:
    from bttadg_sk._io.readers import COMPANION_SUFFIXES, RECORDING_SUFFIXES

    # Files of trials share their suffix with models.
    suffixes = {*RECORDING_SUFFIXES, *COMPANION_SUFFIXES, ".mat", ".npz"} - {kind.suffix}
    return path.name.lower().endswith(tuple(suffixes))


def print_message(text: str, end: str = "\n") -> None:
    """Print to standard error, and discard the text if the terminal is closed."""
    try:
        print(text, end=end, file=sys.stderr, flush=True)
    except OSError:
        # Otherwise the interpreter fails again when it flushes the stream at exit.
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
