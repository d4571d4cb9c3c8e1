"""Text and CSV files, as spreadsheets and Windows save them."""

import csv
import io
import re
import sys
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes

from bttadg_sk._utils.files import open_atomic

DELIMITERS = ",;\t"

# Leading apostrophes are part of the pattern, so that escaping can be reversed.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def decode_text(content: bytes) -> str:
    """Decode UTF-8, or the UTF-16 or the Western code page that Windows writes."""
    encodings = ["utf_8", "utf_16", "cp1252"]
    match = from_bytes(content, cp_isolation=encodings, threshold=float("inf")).best()
    if match is None:
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return str(match)


def read_text(path: Path) -> str:
    """Read a text file, with any line ends."""
    content = path.read_bytes()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError("it is a workbook or an archive, not text; save it as CSV")
    return decode_text(content).replace("\r\n", "\n").replace("\r", "\n")


def parse_rows(text: str, delimiter: str) -> dict[int, list[str]]:
    """Return the stripped cells of each row that has any text, by line number."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = {}
    try:
        for row in reader:
            rows[reader.line_num] = [cell.strip() for cell in row]
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num} is not valid CSV: {error}") from error
    return {line: row for line, row in rows.items() if any(row)}


def find_table(text: str, keys: set[str]) -> dict[int, dict[str, str]] | None:
    """Return the rows below the first one that has one of ``keys`` as a cell.

    Each row is a mapping from the header's cells, in lower case. The result is None if
    there is no such header. A row with more cells than the header is an error.
    """
    for delimiter in DELIMITERS:
        rows = parse_rows(text, delimiter)
        for header_line, cells in rows.items():
            header = [cell.casefold() for cell in cells]
            if keys.isdisjoint(header):
                continue
            body = {line: row for line, row in rows.items() if line > header_line}
            for line, row in body.items():
                if any(row[len(header) :]):
                    raise ValueError(
                        f"line {line} has {len(row)} cells, and the header only "
                        f"{len(header)}; put a cell with {delimiter!r} in quotes"
                    )
            return {
                line: dict(zip(header, row + [""] * len(header)))
                for line, row in body.items()
            }
    return None


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to a text that a spreadsheet would evaluate."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    """Reverse `escape_formula`."""
    return text.removeprefix("'") if _FORMULA.match(text) else text


def write_csv(table: pd.DataFrame, path: Path | None, encoding: str = "utf-8") -> None:
    """Write ``table`` to ``path``, or to standard output if that is None."""
    escaped = table.map(
        lambda cell: escape_formula(cell) if isinstance(cell, str) else cell
    )
    if path is None:
        # A text stream translates the line ends itself.
        escaped.to_csv(sys.stdout, index=False, lineterminator="\n")
        return
    with open_atomic(path) as file:
        escaped.to_csv(file, index=False, encoding=encoding)
