"""XDF files, as LabRecorder writes them, through pyxdf."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import mne
import numpy as np
import pyxdf

from bttadg_sk._io.breaks import (
    GAP_PROBLEM,
    MAX_STEP_BACK_SECONDS,
    Segment,
    convert_marker_times,
    find_gaps,
)
from bttadg_sk._io.problems import NotARecordingError
from bttadg_sk._io.runs import Recording
from bttadg_sk._io.streams import MarkerParser, StreamDescription, find_eeg_streams
from bttadg_sk._utils.array_types import FloatArray

SUFFIXES = (".xdf", ".xdfz", ".xdf.gz")

# A measured rate that deviates by more than this fraction replaces the nominal one.
_RATE_TOLERANCE = 0.02
# A rate is measured only over at least this many seconds.
_MIN_FIT_SECONDS = 10
# Timestamps that scatter further are those of arrival, so the earliest are the truest.
_MAX_JITTER_SECONDS = 0.02


@dataclass(frozen=True)
class _Stream(StreamDescription):
    #: Shape (n_samples, n_channels); numbers or strings.
    samples: np.ndarray
    timestamps: FloatArray


def read_xdf(path: Path) -> Recording:
    """Read the EEG stream, with the markers of all marker streams."""
    with _capture_log() as log:
        # pyxdf's dejittering would fit one line across any loss of under 500 samples.
        contents, header = pyxdf.load_xdf(path, dejitter_timestamps=False)
    streams = [_parse_stream(item) for item in contents if len(item["time_stamps"])]
    problems = []
    if any(record.levelno >= logging.ERROR for record in log):
        problems.append("it is truncated or partly corrupt; its intact parts are used")
        if not streams:
            raise ValueError("it is truncated or corrupt, and has no intact samples")
    eeg = _select_eeg_stream(streams)
    if np.diff(eeg.timestamps).min(initial=0) < -MAX_STEP_BACK_SECONDS:
        raise ValueError(
            f"the timestamps of its stream {eeg.name} jump back, so the markers can't "
            "be placed"
        )
    sfreq = eeg.sfreq
    segments = _fit_segments(eeg.timestamps, sfreq)
    measured_sfreq = max(segments, key=lambda segment: segment.n_samples).sfreq
    if abs(measured_sfreq / sfreq - 1) > _RATE_TOLERANCE:
        sfreq = round(measured_sfreq, 1)
        problems.append(
            f"it declares {eeg.sfreq:g} Hz, but its timestamps show {sfreq:g} Hz, which "
            "is used"
        )
    raw = mne.io.RawArray(eeg.samples.T.astype(float), eeg.make_info(sfreq))
    if date := _get_text((header or {}).get("info"), "datetime"):
        # The local date identifies the session, and MNE accepts only UTC.
        raw.set_meas_date(datetime.fromisoformat(date).replace(tzinfo=UTC))

    markers = []
    for stream in streams:
        if stream.is_marker_stream:
            markers += MarkerParser(stream).push(stream.samples, stream.timestamps)
            if stream.timestamps.min() > eeg.timestamps[-1] or (
                stream.timestamps.max() < eeg.timestamps[0] and len(stream.timestamps) > 1
            ):
                problems.append(
                    f"all markers of its stream {stream.name} lie outside the EEG, so "
                    "the clocks of the two may differ"
                )
    if len(segments) > 1:
        problems.append(GAP_PROBLEM)
    return Recording(raw, convert_marker_times(markers, segments, sfreq), problems)


@contextmanager
def _capture_log() -> Iterator[list[logging.LogRecord]]:
    """Collect pyxdf's messages, which are its only report of a corrupt file."""
    handler = BufferingHandler(capacity=2**31)
    logger = logging.getLogger("pyxdf")
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)


def _get_children(element: Any, tag: str) -> list[Any]:
    """Index pyxdf's form of XML, in which an element without children is its text."""
    return element.get(tag, []) if isinstance(element, dict) else []


def _get_text(element: Any, tag: str) -> str:
    texts = [text for text in _get_children(element, tag) if isinstance(text, str)]
    return texts[0].strip() if texts else ""


def _parse_stream(content: dict[str, Any]) -> _Stream:
    info = content["info"]
    is_text = _get_text(info, "channel_format") == "string"
    samples = np.asarray(content["time_series"], object if is_text else None)
    channels = [
        channel
        for description in _get_children(info, "desc")
        for group in _get_children(description, "channels")
        for channel in _get_children(group, "channel")
    ]
    if len(channels) != samples.shape[1]:
        channels = [None] * samples.shape[1]
    return _Stream(
        name=_get_text(info, "name"),
        declared_type=_get_text(info, "type").casefold(),
        source_id=_get_text(info, "source_id"),
        sfreq=float(_get_text(info, "nominal_srate")),
        is_text=is_text,
        labels=[_get_text(item, "label") or _get_text(item, "name") for item in channels],
        ch_types=[_get_text(item, "type") for item in channels],
        samples=samples,
        timestamps=content["time_stamps"],
    )


def _select_eeg_stream(streams: list[_Stream]) -> _Stream:
    best = [streams[index] for index in find_eeg_streams(streams)]
    if not best:
        names = ", ".join(stream.name for stream in streams) or "none"
        raise NotARecordingError(f"it has no EEG stream. Its streams with data: {names}")
    if len(best) > 1:
        raise ValueError(
            f"it has several EEG streams, {', '.join(stream.name for stream in best)}. "
            "Load one with pyxdf, and save it as FIF"
        )
    return best[0]


def _fit_segments(timestamps: FloatArray, sfreq: float) -> list[Segment]:
    """Fit a line to the timestamps between each two gaps."""
    edges = [0, *find_gaps(timestamps, sfreq), len(timestamps)]
    segments = []
    for start, stop in pairwise(edges):
        indices = np.arange(stop - start)
        times = timestamps[start:stop] - timestamps[start]
        period = 1 / sfreq
        if times[-1] >= _MIN_FIT_SECONDS:
            period = np.polyfit(indices, times, 1)[0]
        offsets = times - period * indices
        offset = np.median(offsets)
        if offsets.std() > _MAX_JITTER_SECONDS:
            offset = np.quantile(offsets, 0.01)
        segments.append(
            Segment(start, stop - start, timestamps[start] + offset, 1 / period)
        )
    return segments
