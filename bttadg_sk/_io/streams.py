"""Deciding which LSL streams hold EEG or markers, live and in XDF files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import mne
import numpy as np

from bttadg_sk._io.channels import ChannelInfo, is_stim_name, make_stream_info
from bttadg_sk._io.runs import Cue
from bttadg_sk._utils.array_types import BoolArray, FloatArray

# A stream that isn't declared as EEG is taken for it only from this rate on.
_MIN_UNDECLARED_SFREQ = 100
# A regular stream that repeats a code within this time is holding it.
_MAX_HOLD_PAUSE_SECONDS = 1.0
_CODE_LABEL = re.compile(r"code|value|cue", re.IGNORECASE)


@dataclass(frozen=True)
class StreamDescription:
    """The metadata of an LSL stream."""

    name: str
    #: In lower case.
    declared_type: str
    source_id: str
    #: 0 for an irregular stream.
    sfreq: float
    is_text: bool
    #: One entry for each channel, which is empty if the stream doesn't give it.
    labels: list[str]
    ch_types: list[str]

    @property
    def is_marker_stream(self) -> bool:
        is_single_code = not self.sfreq and len(self.labels) == 1
        is_declared = is_stim_name(self.declared_type) or "marker" in self.declared_type
        # The decoder's own commands are class names, but they are no cues.
        is_output = self.name.endswith("-commands") and self.source_id == self.name
        return (self.is_text or is_single_code or is_declared) and not is_output

    def make_info(self, sfreq: float) -> mne.Info:
        return make_stream_info(self.labels, self.ch_types, sfreq)


def find_eeg_streams(descriptions: Sequence[StreamDescription]) -> list[int]:
    """Return the indices of the streams that are the most likely to be the EEG.

    A stream that is declared as EEG is preferred, and then one that names its channels.
    """
    ranks = {}
    for index, stream in enumerate(descriptions):
        is_declared = stream.declared_type in ("eeg", "exg")
        min_sfreq = 1 if is_declared else _MIN_UNDECLARED_SFREQ
        if stream.sfreq >= min_sfreq and not (stream.is_text or stream.is_marker_stream):
            channel_info = ChannelInfo.from_info(stream.make_info(stream.sfreq))
            if channel_info.data_channels:
                is_fast = stream.sfreq >= _MIN_UNDECLARED_SFREQ
                ranks[index] = (is_declared, is_fast, channel_info.has_names)
    return [index for index, rank in ranks.items() if rank == max(ranks.values())]


class MarkerParser:
    """Converts the samples of a marker stream to markers, in chunks of any size.

    A code that a regular stream already holds at ``start_time`` has no known onset,
    and gives no marker.
    """

    def __init__(
        self, description: StreamDescription, start_time: float = -np.inf
    ) -> None:
        self._description = description
        self._last_timestamp = start_time
        self._last_sample: np.ndarray | None = None
        labels = description.labels
        is_code = np.array(
            [is_stim_name(label) or bool(_CODE_LABEL.search(label)) for label in labels]
        )
        # mne-lsl's player sends annotations with one named channel for each description.
        is_player = description.declared_type == "annotations"
        self._may_be_one_hot = (
            not description.is_text
            and all(labels)
            and (is_player or (len(labels) > 1 and not is_code.any()))
        )
        # Beside a named channel of codes, the others hold trial numbers or times.
        has_code_channel = is_code.any() and not (is_player or description.is_text)
        self._is_read = is_code if has_code_channel else np.ones(len(labels), bool)

    def push(self, samples: np.ndarray, timestamps: FloatArray) -> list[Cue]:
        """Return the markers in ``samples``, of shape (n_samples, n_channels)."""
        description = self._description
        is_marker = self._find_changes(samples, timestamps) & self._is_read
        is_one_hot = np.zeros(len(samples), bool)
        if description.is_text:
            is_marker &= samples != ""
        else:
            is_marker &= np.isfinite(samples)
            if description.sfreq or samples.shape[1] > 1:
                is_marker &= samples != 0
            if self._may_be_one_hot:
                is_one_hot = np.count_nonzero(samples, axis=1) == 1
        markers = []
        for row, column in np.argwhere(is_marker):
            value = (
                description.labels[column] if is_one_hot[row] else samples[row, column]
            )
            name = value.strip() if isinstance(value, str) else f"{value:.15g}"
            markers.append(Cue(float(timestamps[row]), name))
        return markers

    def _find_changes(self, samples: np.ndarray, timestamps: FloatArray) -> BoolArray:
        """Return a mask of the values that don't just continue a held code."""
        sfreq = self._description.sfreq
        if not sfreq:
            return np.ones(samples.shape, bool)
        first = samples[:1] if self._last_sample is None else self._last_sample
        previous = np.concatenate([first, samples[:-1]])
        pauses = np.abs(np.diff(timestamps, prepend=self._last_timestamp))
        follows_pause = pauses >= max(2 / sfreq, _MAX_HOLD_PAUSE_SECONDS)
        self._last_sample = samples[-1:]
        self._last_timestamp = timestamps[-1]
        return (samples != previous) | follows_pause[:, None]
