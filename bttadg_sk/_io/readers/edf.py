"""EDF and BDF files, with what MNE's reader ignores: pauses, truncation and encoding."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import mne
import numpy as np

from bttadg_sk._io.breaks import GAP_PROBLEM, Segment, convert_marker_times
from bttadg_sk._io.channels import is_stim_name
from bttadg_sk._io.problems import NotARecordingError
from bttadg_sk._io.runs import Cue, Recording, get_annotation_markers
from bttadg_sk._io.tables import decode_text

#: It maps bytes to characters one to one, so `decode_markers` can recover them.
RAW_ENCODING = "latin1"

_HEADER_BYTES = 256
_ANNOTATION_LABELS = ("EDF Annotations", "BDF Annotations")
# A time-stamped annotation list of EDF+: an onset, an optional duration and the texts.
_ANNOTATION_LIST = re.compile(rb"([+-][\d.]+)(?:\x15([\d.]+))?\x14([^\x00]*)\x00")


@dataclass(frozen=True)
class _Header:
    is_discontinuous: bool
    #: -1 if the recorder never closed the file.
    n_declared_records: int
    n_records: int
    record_seconds: float
    #: For each signal.
    labels: list[str]
    units: list[str]
    record_bytes: list[int]


def read_edf(path: Path, stim_channel: str | None) -> Recording:
    """Open an EDF or BDF file. The parts of a paused recording are joined."""
    is_bdf = path.suffix.lower() == ".bdf"
    header = _read_header(path, sample_bytes=3 if is_bdf else 2)
    if all(label in _ANNOTATION_LABELS for label in header.labels):
        raise NotARecordingError("it has only annotations, and no signals")
    if not header.n_records:
        raise ValueError("it is truncated after its header, and has no samples")
    read_raw = mne.io.read_raw_bdf if is_bdf else mne.io.read_raw_edf
    raw = read_raw(
        path,
        stim_channel=_list_uncalibrated_channels(header, stim_channel) or None,
        encoding=RAW_ENCODING,
    )
    markers = get_annotation_markers(raw)
    problems = []
    if header.n_records < header.n_declared_records:
        problems.append(
            f"it is truncated: it has {header.n_records * header.record_seconds:g} s of "
            f"the {header.n_declared_records * header.record_seconds:g} s that its "
            "header declares"
        )
    if header.is_discontinuous:
        markers, segments = _read_timeline(path, header, raw.info["sfreq"])
        markers = convert_marker_times(markers, segments, raw.info["sfreq"])
        if len(segments) > 1:
            problems.append(GAP_PROBLEM)
    return Recording(raw, decode_markers(markers), problems)


def decode_markers(markers: list[Cue]) -> list[Cue]:
    """Decode the names, which the standard wants in UTF-8 and recorders often don't."""
    texts = {
        name: decode_text(name.encode(RAW_ENCODING))
        for name in {marker.name for marker in markers}
        if not name.isascii()
    }
    return [replace(item, name=texts.get(item.name, item.name)) for item in markers]


def _read_header(path: Path, sample_bytes: int) -> _Header:
    def read_fields(offset: int, width: int) -> list[str]:
        starts = range(offset * n_signals, (offset + width) * n_signals, width)
        return [signals[start : start + width].strip(" \0") for start in starts]

    with path.open("rb") as file:
        try:
            main = file.read(_HEADER_BYTES).decode(RAW_ENCODING).replace("\0", " ")
            n_signals = int(main[252:256])
            signals = file.read(_HEADER_BYTES * n_signals).decode(RAW_ENCODING)
            record_bytes = [sample_bytes * int(text) for text in read_fields(216, 8)]
            n_data_bytes = path.stat().st_size - _HEADER_BYTES * (1 + n_signals)
            return _Header(
                is_discontinuous=main[193:197] == "DF+D",
                n_declared_records=int(main[236:244]),
                n_records=max(n_data_bytes, 0) // sum(record_bytes),
                record_seconds=float(main[244:252]),
                labels=read_fields(0, 16),
                units=read_fields(96, 8),
                record_bytes=record_bytes,
            )
        except (ValueError, ZeroDivisionError) as error:
            raise ValueError(
                f"its header is truncated, or is not that of a {path.suffix} file"
            ) from error


def _list_uncalibrated_channels(header: _Header, stim_channel: str | None) -> list[str]:
    """Return the stimulus channels that MNE must read as such.

    MNE rounds their values down, which can turn code 1 into 0. So only these get that
    treatment: BioSemi's status bits, and those that MNE would otherwise scale by an
    ambiguous factor or upsample with ringing.
    """
    sizes = [
        size
        for label, size in zip(header.labels, header.record_bytes)
        if label not in _ANNOTATION_LABELS
    ]
    return [
        label
        for label, unit, size in zip(header.labels, header.units, header.record_bytes)
        if (is_stim_name(label) or label.casefold() == (stim_channel or "").casefold())
        and (unit in ("Boolean", "mV") or size < max(sizes))
    ]


def _read_timeline(
    path: Path, header: _Header, sfreq: float
) -> tuple[list[Cue], list[Segment]]:
    """Return the annotations and the contiguous segments of an EDF+D file.

    MNE drops the records' start times, and the annotations after the joined length.
    """
    edges = np.cumsum([0, *header.record_bytes])
    columns = [
        slice(edges[index], edges[index + 1])
        for index, label in enumerate(header.labels)
        if label in _ANNOTATION_LABELS
    ]
    offset = _HEADER_BYTES * (1 + len(header.labels))
    records = np.memmap(path, np.uint8, "r", offset, (header.n_records, edges[-1]))
    markers = []
    start_times = []
    for record in records:
        content = b"\0".join(record[column].tobytes() for column in columns) + b"\0"
        annotation_lists = _ANNOTATION_LIST.findall(content)
        if not annotation_lists:
            raise ValueError("it is discontinuous (EDF+D), but a record has no time")
        start_times.append(float(annotation_lists[0][0]))
        markers += [
            Cue(float(onset), text.strip().decode(RAW_ENCODING), float(duration or 0))
            for onset, duration, texts in annotation_lists
            for text in texts.split(b"\x14")
            if text
        ]
    record_size = round(header.record_seconds * sfreq)
    is_pause = np.abs(np.diff(start_times) - header.record_seconds) > 0.5 / sfreq
    first_records = [0, *(1 + np.flatnonzero(is_pause)).tolist()]
    segments = [
        Segment(
            first * record_size, (stop - first) * record_size, start_times[first], sfreq
        )
        for first, stop in zip(first_records, [*first_records[1:], header.n_records])
    ]
    return markers, segments
