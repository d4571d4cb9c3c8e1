"""Recording a live stream, with its cues, gaps and commands as annotations."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import mne
import numpy as np

from bttadg_sk._io.channels import ChannelInfo
from bttadg_sk._io.fif_writer import FifWriter
from bttadg_sk._io.readers import is_recording
from bttadg_sk._io.readers.trials import is_trial_file
from bttadg_sk._io.runs import Cue
from bttadg_sk._io.triggers import TriggerDetector
from bttadg_sk._io.units import estimate_raw_gain
from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.files import check_writable
from bttadg_sk.decoder.receiver import Block

# The duration of signal between two writes. The first waits longer, to judge the unit.
_WRITE_SECONDS = 0.5
_FIRST_WRITE_SECONDS = 1.0
_MAX_BUFFER_SECONDS = 1.0


def check_recording_path(path: Path) -> None:
    """Raise an error unless a new recording can be created at ``path``."""
    if path.suffix != ".fif" or is_trial_file(path) or not is_recording(path):
        raise ValueError(
            f"Can't record to {path}: give it the name of a raw FIF file, such as "
            "day1_raw.fif."
        )
    if path.exists(follow_symlinks=False):
        raise FileExistsError(
            f"Can't record to {path}: it exists, and a recording is never replaced. "
            "Choose another name."
        )
    check_writable(path)


class Recorder:
    """Writes blocks to a new FIF file, on a thread so that the disk delays no feedback.

    After a failed write, the next call raises OSError, and nothing more is written.
    """

    def __init__(
        self,
        path: Path,
        channel_info: ChannelInfo,
        *,
        is_single_precision: bool,
        description: str | None = None,
    ) -> None:
        check_recording_path(path)
        self.path = path
        self._channel_info = channel_info
        self._description = description
        self._start_date = datetime.now(UTC)
        self._writer = FifWriter(path, is_single_precision)
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._error: Exception | None = None
        self._is_error_reported = False
        self._trigger_detectors = {
            channel: TriggerDetector(channel_info.sfreq)
            for channel in channel_info.stim_channels
        }
        self._unwritten: list[FloatArray] = []
        self._submitted_time = 0.0
        self._time = 0.0
        self._annotations: list[Cue] = []
        self._has_new_annotations = False
        # The annotation's index, and the end, of the latest bad segment.
        self._bad_index = 0
        self._bad_stop = -np.inf

    def add_block(self, block: Block) -> None:
        self._raise_write_error()
        self._unwritten.append(block.samples)
        self._time = block.stop
        for marker in block.markers:
            self.add_annotation(marker)
        for channel, detector in self._trigger_detectors.items():
            for cue in detector.push(block.samples[channel]):
                self.add_annotation(Cue(cue.time, cue.alias or cue.name))
        if block.bad_annotation:
            self._mark_bad_block(block)
        interval = _WRITE_SECONDS if self._submitted_time else _FIRST_WRITE_SECONDS
        if self._time - self._submitted_time >= interval:
            self.flush_samples()

    def add_annotation(self, annotation: Cue) -> None:
        if annotation.name:
            self._annotations.append(annotation)
            self._has_new_annotations = True

    def flush_samples(self) -> None:
        """Start writing all that has been added."""
        if not (self._unwritten or self._has_new_annotations):
            return
        unwritten, self._unwritten = self._unwritten, []
        annotations = list(self._annotations) if self._has_new_annotations else []
        self._executor.submit(self._write_samples, unwritten, annotations)
        self._submitted_time = self._time
        # An annotation that is not over yet is written again with the next samples.
        self._has_new_annotations = any(
            item.time + item.duration > self._time + 1e-6 for item in annotations
        )

    def close(self) -> None:
        try:
            self.flush_samples()
        finally:
            self._executor.shutdown()
            self._writer.close()
        self._raise_write_error()

    def _mark_bad_block(self, block: Block) -> None:
        annotation = Cue(block.start, block.bad_annotation, block.stop - block.start)
        last = (
            self._annotations[self._bad_index] if self._bad_stop == block.start else None
        )
        if last and last.name == annotation.name:
            duration = block.stop - last.time
            self._annotations[self._bad_index] = replace(last, duration=duration)
            self._has_new_annotations = True
        else:
            self._bad_index = len(self._annotations)
            self.add_annotation(annotation)
        self._bad_stop = block.stop

    def _raise_write_error(self) -> None:
        if self._error is None or self._is_error_reported:
            return
        self._is_error_reported = True
        seconds = self._writer.n_samples / self._channel_info.sfreq
        cause = getattr(self._error, "strerror", None) or self._error
        raise OSError(
            f"Can't write to {self.path}: {cause}. Its first {seconds:.1f} s are intact."
        ) from self._error

    def _write_samples(self, blocks: list[FloatArray], annotations: list[Cue]) -> None:
        writer = self._writer
        if self._error:
            return
        try:
            if blocks:
                samples: FloatArray = np.concatenate(blocks, axis=1)
                if not writer.n_samples:
                    writer.write_info(self._make_info(samples))
                # A full disk then costs only the buffer that doesn't fit.
                size = math.ceil(_MAX_BUFFER_SECONDS * self._channel_info.sfreq)
                for start in range(0, samples.shape[1], size):
                    writer.append_samples(samples[:, start : start + size])
            if annotations and writer.n_samples:
                writer.write_annotations(self._crop_annotations(annotations))
        except Exception as error:  # It is raised in the caller's thread.
            self._error = error

    def _crop_annotations(self, annotations: list[Cue]) -> list[Cue]:
        """Keep the annotations within the samples, since MNE warns of any others."""
        # MNE rounds times to the microsecond.
        end = self._writer.n_samples / self._channel_info.sfreq - 2e-6
        return [
            item
            if item.time + item.duration <= end
            else Cue(min(item.time, end), item.name, max(end - item.time, 0))
            for item in annotations
        ]

    def _make_info(self, first_samples: FloatArray) -> mne.Info:
        channel_info = self._channel_info
        picks = list(map(channel_info.ch_names.index, channel_info.data_channels))
        ch_types = np.full(len(channel_info.ch_names), "misc")
        ch_types[picks] = "eeg"
        ch_types[channel_info.stim_channels] = "stim"
        info = mne.create_info(
            channel_info.ch_names, channel_info.sfreq, ch_types.tolist(), verbose="error"
        )
        info.set_meas_date(self._start_date)
        info["description"] = self._description
        # The values are stored as they came, and readers scale them to volts.
        gain = estimate_raw_gain(first_samples[picks], channel_info.sfreq)
        for pick in picks:
            info["chs"][pick]["cal"] = gain
        return info
