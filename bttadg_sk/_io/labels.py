"""Label files, which hold one code for each unlabeled cue of a recording."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from scipy.io import loadmat, whosmat

from bttadg_sk._io.cues import CueMapper
from bttadg_sk._io.runs import Run
from bttadg_sk._io.tables import DELIMITERS, find_table, parse_rows, read_text

# The variable of BCI Competition IV's label files.
_COMPETITION_VARIABLE = "classlabel"

# In order of preference, for a table that has several.
_COLUMN_NAMES = (
    _COMPETITION_VARIABLE, "label", "labels", "code", "codes", "class", "y", "target",
    "trial_type", "condition",
)  # fmt: skip
_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?(e[-+]?\d+)?", re.IGNORECASE)


def read_label_codes(path: Path) -> list[str]:
    """Return the codes of a text, CSV or MATLAB file, in order."""
    try:
        read_cells = _read_mat if path.suffix.lower() == ".mat" else _read_text
        cells = read_cells(path)
        if not any(cells):
            raise ValueError("it has no codes")
    except Exception as error:  # SciPy's MATLAB reader raises many types.
        cause = error.strerror or error if isinstance(error, OSError) else error
        raise ValueError(f"The label file {path} can't be read: {cause}.") from error
    return [
        f"{float(cell.replace(',', '.')):.15g}" if _NUMBER.fullmatch(cell) else cell
        for cell in cells
    ]


def is_competition_label_file(path: Path) -> bool:
    """Tell BCI Competition IV's labels from the recordings that have the same names."""
    try:
        return [name for name, _, _ in whosmat(path)] == [_COMPETITION_VARIABLE]
    except Exception:  # SciPy's MATLAB reader raises many types.
        return False


def attach_labels(
    runs: Sequence[Run], paths: Sequence[Path], cue_mapper: CueMapper
) -> list[Run]:
    """Distribute label files over the runs that have unlabeled cues, in order.

    Each such run takes one file, or else all take their codes from the joined files.
    """
    runs = [replace(run, label_codes=None) for run in runs]
    counts = {
        index: count
        for index, run in enumerate(runs)
        if (count := sum(not cue.name for cue in cue_mapper.select_run_cues(run).cues))
    }
    parts = [read_label_codes(path) for path in paths]
    if len(parts) != len(counts):
        codes = [code for part in parts for code in part]
        if len(codes) != sum(counts.values()):
            raise ValueError(
                f"The label files have {len(codes)} codes, but the recordings have "
                f"{sum(counts.values())} cues that --events lists without a class."
            )
        edges = list(accumulate(counts.values(), initial=0))
        parts = [codes[start:stop] for start, stop in pairwise(edges)]
    for index, part in zip(counts, parts):
        runs[index] = replace(runs[index], label_codes=part)
    return runs


def _read_mat(path: Path) -> list[str]:
    with path.open("rb") as file:
        if file.read(10) == b"MATLAB 7.3":
            raise ValueError("it is in MATLAB's format 7.3; save it with the option -v7")
        content = loadmat(file, squeeze_me=True)
    variables = {name: value for name, value in content.items() if name[:2] != "__"}
    names = [name for name in _COLUMN_NAMES if name in variables][:1] or list(variables)
    if len(names) != 1:
        raise ValueError(
            f"it has the variables {names}; name the codes {_COMPETITION_VARIABLE}"
        )
    values = np.atleast_1d(variables[names[0]])
    if values.ndim > 1 or not all(map(np.isscalar, values.tolist())):
        raise ValueError(f"its variable {names[0]} is not a vector of codes")
    return [str(value).strip() for value in values.tolist()]


def _read_text(path: Path) -> list[str]:
    text = re.sub(r"\Asep=.\n", "", read_text(path))
    if (table := find_table(text, set(_COLUMN_NAMES))) is not None:
        return [
            next(row[name] for name in _COLUMN_NAMES if name in row)
            for row in table.values()
        ]

    delimiter = max(DELIMITERS, key=text.count)
    rows = [list(filter(None, row)) for row in parse_rows(text, delimiter).values()]
    is_numeric = [all(map(_NUMBER.fullmatch, " ".join(row).split())) for row in rows]
    if any(is_numeric) and all(is_numeric[is_numeric.index(True) :]):
        # Text above numeric codes is a title or a header.
        rows = [" ".join(row).split() for row in rows[is_numeric.index(True) :]]
    if not rows:
        return []
    if len(rows) == 1:
        return rows[0] if len(rows[0]) > 1 else rows[0][0].split()
    if all(len(row) == 1 for row in rows):
        return [row[0] for row in rows]
    # Two columns are a trial's number and its code; pandas leaves the first unnamed.
    pairs = rows[1:] if len(rows[0]) == 1 else rows
    for start in (0, 1):
        if all(row[:-1] == [str(number)] for number, row in enumerate(pairs, start)):
            return [code for _, code in pairs]
    raise ValueError("it has several columns; give that of the codes the header label")
