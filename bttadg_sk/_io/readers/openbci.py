"""The text files of the OpenBCI GUI, through pandas."""

import io
import re
from datetime import UTC, datetime
from pathlib import Path

import mne
import numpy as np
import pandas as pd

from bttadg_sk._io.breaks import BOUNDARY, GAP_PROBLEM, find_gaps
from bttadg_sk._io.problems import TRUNCATION_PROBLEM
from bttadg_sk._io.runs import Cue, Recording
from bttadg_sk._io.tables import DELIMITERS, read_text

SUFFIXES = (".txt", ".csv")

_SAMPLE_RATE = re.compile(r"%\s*Sample Rate\s*=\s*(\d+(?:[.,]\d+)?)", re.IGNORECASE)
_HEADER_ROW = re.compile(r"(?im)^.*EXG Channel.*$")
_EEG_COLUMN = r"(?i)exg channel \d+"
_BRAINFLOW_ROW = re.compile(rb"(-?\d+\.\d+[\t,]){10}")
# Unix times from 2001 on are above this in milliseconds, and below it in seconds.
_MIN_MILLISECOND_TIMESTAMP = 1e12


def has_signature(first_bytes: bytes) -> bool:
    # Without its null bytes, UTF-16 matches as well.
    text = first_bytes.replace(b"\0", b"").lower()
    return b"%openbci" in text or b"%sample rate" in text


def is_brainflow_csv(first_bytes: bytes) -> bool:
    return bool(_BRAINFLOW_ROW.match(first_bytes))


def read_openbci(path: Path) -> Recording:
    """Read the EXG channels in microvolts, and the other numeric columns as they are."""
    text = read_text(path)
    header = _HEADER_ROW.search(text)
    if not header:
        raise ValueError(
            "it has no row of column names, as before version 5 of the OpenBCI GUI. "
            "Insert one, with EXG Channel 0 and so on for the EEG"
        )
    sample_rate = _SAMPLE_RATE.search(text, endpos=header.start())
    if not sample_rate:
        raise ValueError("it lacks a line such as %Sample Rate = 250 Hz")
    sfreq = float(sample_rate[1].replace(",", "."))
    table, problems = _parse_table(text, header)

    is_eeg = table.columns.str.fullmatch(_EEG_COLUMN)
    ch_types = np.where(is_eeg, "eeg", "misc").tolist()
    samples = table.to_numpy(float).T * np.where(is_eeg, 1e-6, 1)[:, None]
    raw = mne.io.RawArray(samples, mne.create_info(list(table), sfreq, ch_types))
    gaps: dict[int, float] = {}
    timestamps = table.rename(columns=str.lower).get("timestamp")
    if timestamps is not None and timestamps.notna().any():
        seconds = timestamps.ffill().bfill().to_numpy(float)
        if seconds[-1] > _MIN_MILLISECOND_TIMESTAMP:
            seconds = seconds / 1000
        raw.set_meas_date(datetime.fromtimestamp(np.median(seconds), UTC))
        gaps = find_gaps(seconds, sfreq)
    markers = [Cue(index / sfreq, BOUNDARY) for index in gaps]
    return Recording(raw, markers, [*problems, GAP_PROBLEM] if gaps else problems)


def _parse_table(text: str, header: re.Match[str]) -> tuple[pd.DataFrame, list[str]]:
    """Return the numeric columns from the ``header`` row on, and any problems."""
    delimiter = max(DELIMITERS, key=header[0].count)
    body = text[header.start() :].rstrip()
    problems = []
    # The GUI leaves its last line incomplete if it is not stopped properly.
    complete_lines, _, last_line = body.rpartition("\n")
    if last_line.count(delimiter) < header[0].rstrip(f"{delimiter} ").count(delimiter):
        body = complete_lines
        problems.append(TRUNCATION_PROBLEM)
    if delimiter != ",":
        body = body.replace(",", ".")
    elif header[0].count(",") == last_line.count(", ") < last_line.count(","):
        # Some locales write a decimal comma, which no space follows.
        body = re.sub(r"(?<=\d),(?=\d)", ".", body)
    table = pd.read_csv(
        io.StringIO(body),
        sep=delimiter,
        skipinitialspace=True,
        index_col=False,
        comment="%",
        low_memory=False,
    )
    table = table.rename(columns=str.strip).dropna(how="all")
    if table.empty:
        raise ValueError("it has no samples")
    numeric = table.apply(pd.to_numeric, errors="coerce")
    for name in table:
        is_text = numeric[name].isna() & table[name].notna()
        if is_text.any() and re.match("exg|marker", name.lower()):
            raise ValueError(
                f"its column {name} has {table[name][is_text].iloc[0]!r}, which is not "
                "a number"
            )
    is_eeg = table.columns.str.fullmatch(_EEG_COLUMN)
    return numeric.loc[:, numeric.notna().any() | is_eeg], problems
