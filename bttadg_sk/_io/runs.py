"""A continuous recording with its markers, independent of the file format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

import mne

from bttadg_sk._io.channels import ChannelInfo
from bttadg_sk._io.protocol import Protocol
from bttadg_sk._io.sessions import Session
from bttadg_sk._utils.array_types import FloatArray

_MAX_BLOCK_VALUES = 2**22
_WINDOW_TOLERANCE_SECONDS = 1e-3

#: A start and a stop time, in seconds.
type Interval = tuple[float, float]


@dataclass(frozen=True, order=True)
class Cue:
    """A marker, in seconds from the first sample. ``duration`` is 0 if unknown."""

    time: float
    name: str
    duration: float = 0.0
    #: Another name by which ``events`` may list the marker.
    alias: str = ""
    #: Whether the true onset was not recorded, because of a pause or of cropping.
    is_truncated: bool = False


@dataclass(frozen=True)
class Recording:
    """What a reader returns: the content of a file, before any interpretation."""

    raw: mne.io.BaseRaw
    #: The markers other than those on a stimulus channel.
    markers: list[Cue]
    #: What the reader had to repair or to leave out.
    problems: list[str] = field(default_factory=list)
    #: The session, if the format stores it.
    session: str = ""
    #: A trial's interval relative to its cue. It is known for epoched trials and for
    #: MOABB's data sets, whose markers are already class names.
    trial_interval: Interval | None = None
    #: Whether all samples outside that interval are padding.
    is_epoched: bool = False


@dataclass(frozen=True)
class RunHeader:
    """All that is known of a run, without its samples."""

    name: str
    session: Session
    channel_info: ChannelInfo
    #: In seconds, without the padding of epoched trials.
    duration: float
    #: All markers, in time order.
    cues: list[Cue]
    #: The content of the run's label file, if it has one.
    label_codes: list[str] | None
    trial_interval: Interval | None
    is_epoched: bool
    #: The files that hold the samples; several for a split FIF file.
    paths: list[Path]
    problems: list[str]
    #: None unless ``bttadg session`` recorded the run.
    protocol: Protocol | None


@dataclass(frozen=True)
class Run(RunHeader):
    """One continuous recording, whose samples may still be on disk."""

    raw: mne.io.BaseRaw

    def get_header(self) -> RunHeader:
        return RunHeader(*(getattr(self, item.name) for item in fields(RunHeader)))

    @property
    def block_size(self) -> int:
        """The number of samples to read at once."""
        return _MAX_BLOCK_VALUES // len(self.raw.ch_names)

    def iter_blocks(self) -> Iterator[FloatArray]:
        """Yield the samples in blocks of bounded size."""
        for start in range(0, self.raw.n_times, self.block_size):
            stop = start + self.block_size
            yield self.raw.get_data(start=start, stop=stop, verbose="error")


def get_annotation_markers(raw: mne.io.BaseRaw) -> list[Cue]:
    """Return a marker for each annotation."""
    annotations = raw.annotations
    onsets = annotations.onset - raw.first_time
    return [
        # EEGLAB gives NaN for a missing duration.
        Cue(float(onset), str(name).strip(), float(duration) if duration > 0 else 0.0)
        for onset, name, duration in zip(
            onsets, annotations.description, annotations.duration
        )
    ]


def check_window(window: Sequence[float], trial_interval: Interval) -> None:
    """Raise ValueError if ``window`` extends into the padding of epoched trials."""
    start, stop = trial_interval
    if max(start - window[0], window[1] - stop) > _WINDOW_TOLERANCE_SECONDS:
        raise ValueError(
            f"The window of {window[0]:g} to {window[1]:g} s must lie within the trials, "
            f"{start:g} to {stop:g} s."
        )
