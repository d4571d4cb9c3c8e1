"""Appending to a FIF file that is complete and valid at every moment.

A FIF file is a linked list of tags. New tags are written where no reader reaches them,
and then linked in by overwriting one four-byte pointer. So a crash or a full disk
leaves the previous list, which any FIF reader opens without repair. MNE's own writer
needs the whole recording in advance.
"""

import itertools
import os
import re
import struct
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np
from mne.io.constants import FIFF

from bttadg_sk._io.runs import Cue
from bttadg_sk._utils.array_types import FloatArray

# A tag's kind, type, size and the position of the next tag.
_TAG_HEADER = struct.Struct(">iiii")
_INTEGER = struct.Struct(">i")
# Positions are signed 32-bit integers, and the first part needs room for annotations.
_MAX_PART_BYTES = 1_900_000_000
# MNE reads Latin-1, and character references if they have six digits.
_ESCAPED_CHARACTER = re.compile(r"[^ -%'-\xff]")


@dataclass(frozen=True)
class _Tag:
    kind: int
    type: int
    data: bytes = b""


def _make_int_tag(kind: int, value: int) -> _Tag:
    return _Tag(kind, FIFF.FIFFT_INT, _INTEGER.pack(value))


def _make_string_tag(kind: int, text: str) -> _Tag:
    escaped = _ESCAPED_CHARACTER.sub(lambda match: f"&#{ord(match[0]):06d};", text)
    return _Tag(kind, FIFF.FIFFT_STRING, escaped.encode("latin1"))


def _make_block(kind: int, *tags: _Tag) -> list[_Tag]:
    start = _make_int_tag(FIFF.FIFF_BLOCK_START, kind)
    return [start, *tags, _make_int_tag(FIFF.FIFF_BLOCK_END, kind)]


def _encode_tags(tags: Sequence[_Tag], next_position: int) -> bytes:
    """Encode consecutive tags, the last of which points to ``next_position``."""
    pointers = [FIFF.FIFFV_NEXT_SEQ] * (len(tags) - 1) + [next_position]
    return b"".join(
        _TAG_HEADER.pack(tag.kind, tag.type, len(tag.data), pointer) + tag.data
        for tag, pointer in zip(tags, pointers)
    )


_NOP = _Tag(FIFF.FIFF_NOP, FIFF.FIFFT_VOID)
_RAW_START, _RAW_END = _make_block(FIFF.FIFFB_RAW_DATA)
_FILE_END = [_make_int_tag(FIFF.FIFF_BLOCK_END, FIFF.FIFFB_MEAS), _NOP]


def _encode_header(info: mne.Info, data_type: int) -> bytes:
    """Return the start of a FIF file, with its measurement block still open."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "header-info.fif")
        mne.io.write_info(path, info, data_type=data_type, verbose="error")
        return path.read_bytes().removesuffix(
            _encode_tags(_FILE_END, FIFF.FIFFV_NEXT_NONE)
        )


@dataclass(frozen=True)
class _Slot:
    """Room in the file for one version of the annotations."""

    position: int = 0
    capacity: int = 0


class _Part:
    """One file of a recording. An existing file raises FileExistsError."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        self._file = path.open("xb", buffering=0)
        # The positions of the tags that are pointed to, and of those that point.
        self._raw_start = self._trailer = 0
        self._annotation_link = self._last_data_tag = 0
        self._active_slot = self._spare_slot = _Slot()

    def write_header(self, header: bytes, first_sample: int) -> None:
        self._append_bytes(header)
        self._annotation_link = self._append_tags([_NOP], FIFF.FIFFV_NEXT_SEQ)
        self._raw_start = self._append_tags([_RAW_START], FIFF.FIFFV_NEXT_SEQ)
        first_sample_tag = _make_int_tag(FIFF.FIFF_FIRST_SAMPLE, first_sample)
        self._last_data_tag = self._append_tags([first_sample_tag], FIFF.FIFFV_NEXT_SEQ)
        self._trailer = self._append_tags([_RAW_END, *_FILE_END], FIFF.FIFFV_NEXT_NONE)

    def append_buffer(self, buffer: _Tag) -> None:
        position = self._append_tags([buffer], self._trailer)
        self._link_tags(self._last_data_tag, position)
        self._last_data_tag = position

    def link_next_part(self, name: str) -> None:
        reference = _make_block(
            FIFF.FIFFB_REF,
            _make_int_tag(FIFF.FIFF_REF_ROLE, FIFF.FIFFV_ROLE_NEXT_FILE),
            _make_string_tag(FIFF.FIFF_REF_FILE_NAME, name),
        )
        self._link_tags(self._last_data_tag, self._append_tags(reference, self._trailer))

    def replace_annotations(self, block: Sequence[_Tag]) -> None:
        """Alternate between two slots, so that the file grows only linearly."""
        content = _encode_tags(block, self._raw_start)
        slot = self._spare_slot
        if len(content) > slot.capacity:
            capacity = 2 * len(content)
            slot = _Slot(self._append_bytes(content.ljust(capacity, b"\0")), capacity)
        else:
            self._write_bytes(slot.position, content)
        self._link_tags(self._annotation_link, slot.position)
        self._active_slot, self._spare_slot = slot, self._active_slot

    def close(self) -> None:
        with self._file:
            os.fsync(self._file.fileno())

    def _append_tags(self, tags: Sequence[_Tag], next_position: int) -> int:
        return self._append_bytes(_encode_tags(tags, next_position))

    def _append_bytes(self, content: bytes) -> int:
        position = self.size
        self._write_bytes(position, content)
        self.size += len(content)
        return position

    def _link_tags(self, position: int, next_position: int) -> None:
        # After a power failure too, the pointer must not precede what it points to.
        os.fsync(self._file.fileno())
        pointer_position = position + _TAG_HEADER.size - _INTEGER.size
        self._write_bytes(pointer_position, _INTEGER.pack(next_position))

    def _write_bytes(self, position: int, content: bytes) -> None:
        self._file.seek(position)
        remaining = memoryview(content)
        while remaining:
            remaining = remaining[self._file.write(remaining) :]


class FifWriter:
    """Creates a raw FIF file, and splits it as MNE does before it reaches 2 GB."""

    def __init__(self, path: Path, is_single_precision: bool) -> None:
        self.n_samples = 0
        self._parts = [_Part(path)]
        self._data_type = FIFF.FIFFT_FLOAT if is_single_precision else FIFF.FIFFT_DOUBLE
        self._dtype = ">f4" if is_single_precision else ">f8"
        self._header = b""

    def write_info(self, info: mne.Info) -> None:
        """Write the header. Readers multiply each channel's samples by its ``cal``."""
        self._header = _encode_header(info, self._data_type)
        self._parts[0].write_header(self._header, first_sample=0)

    def append_samples(self, samples: FloatArray) -> None:
        """Append samples of shape (n_channels, n_times)."""
        data = samples.T.astype(self._dtype).tobytes()
        buffer = _Tag(FIFF.FIFF_DATA_BUFFER, self._data_type, data)
        part = self._parts[-1]
        if self.n_samples and part.size + len(data) > _MAX_PART_BYTES:
            self._parts.append(next_part := self._create_next_part())
            next_part.write_header(self._header, self.n_samples)
            next_part.append_buffer(buffer)
            part.link_next_part(next_part.path.name)
        else:
            part.append_buffer(buffer)
        self.n_samples += samples.shape[1]

    def write_annotations(self, annotations: Sequence[Cue]) -> None:
        """Replace all annotations. MNE reads only those of the first part."""
        onsets = np.array([item.time for item in annotations])
        offsets = onsets + [item.duration for item in annotations]
        names = ":".join(item.name.replace(":", "{COLON}") for item in annotations)
        # MNE writes float32, which after an hour would move a cue by a sample.
        block = _make_block(
            FIFF.FIFFB_MNE_ANNOTATIONS,
            *(
                _Tag(kind, FIFF.FIFFT_DOUBLE, times.astype(">f8").tobytes())
                for kind, times in (
                    (FIFF.FIFF_MNE_BASELINE_MIN, onsets),
                    (FIFF.FIFF_MNE_BASELINE_MAX, offsets),
                )
            ),
            _make_string_tag(FIFF.FIFF_COMMENT, names),
        )
        self._parts[0].replace_annotations(block)

    def close(self) -> None:
        """Close the files, and delete the recording if it has no samples."""
        for part in self._parts:
            part.close()
        if not self.n_samples:
            self._parts[0].path.unlink(missing_ok=True)

    def _create_next_part(self) -> _Part:
        first = self._parts[0].path
        paths = (
            first.with_stem(f"{first.stem}-{number}")
            for number in itertools.count(len(self._parts))
        )
        return _Part(next(path for path in paths if not path.exists()))
