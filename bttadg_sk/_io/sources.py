"""Data sets as lists of sources, each of which loads its runs on demand."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import mne

from bttadg_sk._io.breaks import flag_cropped_markers
from bttadg_sk._io.channels import ChannelInfo, ChannelOptions
from bttadg_sk._io.labels import read_label_codes
from bttadg_sk._io.manifest import ManifestRow, make_absolute
from bttadg_sk._io.problems import NotARecordingError, ProblemLog
from bttadg_sk._io.protocol import parse_protocol
from bttadg_sk._io.readers import bids, read_recordings
from bttadg_sk._io.runs import Recording, Run, get_annotation_markers
from bttadg_sk._io.sessions import Session, identify_session, make_named_session
from bttadg_sk._io.triggers import find_trigger_cues
from bttadg_sk._utils.names import format_list, match_names, select_by_subject


@dataclass(frozen=True, eq=False)
class Source:
    """A file, a recording in memory, or one subject of a data set."""

    name: str
    subject: str
    load_runs: Callable[[ChannelOptions], list[Run]]
    #: None unless the source is a file.
    row: ManifestRow | None = None

    @property
    def task(self) -> str:
        return bids.parse_task(self.row.path) if self.row else ""


@dataclass(frozen=True)
class DatasetIndex:
    """The sources of a data set, in the order of use."""

    name: str
    sources: list[Source]
    #: The directory or the manifest, if there is one.
    path: Path | None = None
    #: The files that discovery did not take, by cause.
    skipped: ProblemLog = field(default_factory=ProblemLog)
    #: What discovery had to guess of the subjects.
    notes: list[str] = field(default_factory=list)

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(source.subject for source in self.sources))


def make_run(
    recording: Recording,
    name: str,
    session: Session,
    options: ChannelOptions,
    label_codes: list[str] | None = None,
) -> Run:
    """Type a recording's channels, and collect its markers."""
    raw = recording.raw
    channel_info = ChannelInfo.from_info(raw.info, options)
    if not channel_info.data_channels:
        raise NotARecordingError(
            f"it has no EEG channel, only {format_list(raw.ch_names)}"
        )
    duration = raw.n_times / channel_info.sfreq
    cues = recording.markers
    if recording.is_epoched and recording.trial_interval:
        duration = len(cues) * (recording.trial_interval[1] - recording.trial_interval[0])
    elif recording.trial_interval is None:
        cues = flag_cropped_markers(cues, channel_info.sfreq, duration)
        for pick in channel_info.stim_channels:
            values = raw.get_data([pick], verbose="error")[0]
            cues = cues + find_trigger_cues(values, channel_info.sfreq)
    return Run(
        name=name,
        session=session,
        channel_info=channel_info,
        duration=duration,
        cues=sorted(cues),
        label_codes=label_codes,
        trial_interval=recording.trial_interval,
        is_epoched=recording.is_epoched,
        paths=[Path(path).resolve() for path in raw.filenames if path],
        problems=recording.problems + channel_info.problems,
        protocol=parse_protocol(raw.info["description"]),
        raw=raw,
    )


def make_file_source(row: ManifestRow) -> Source:
    return Source(row.name, row.subject, partial(_load_file, row), row)


def _load_file(row: ManifestRow, options: ChannelOptions) -> list[Run]:
    recordings = read_recordings(row.path, options.stim_channel)
    label_codes = read_label_codes(row.labels) if row.labels else None
    runs = []
    for recording in recordings:
        if row.session:
            session = make_named_session(row.session)
        else:
            date = recording.raw.info["meas_date"]
            session = identify_session(row.path, row.root, recording.session, date)
        runs.append(make_run(recording, row.name, session, options, label_codes))
    return runs


def get_raw_path(raw: mne.io.BaseRaw) -> Path | None:
    """Return the file that ``raw`` was read from, if any."""
    path = raw.filenames[0] if raw.filenames else None
    return make_absolute(path) if path else None


def make_raw_source(
    raw: mne.io.BaseRaw, default_name: str, subject: str, root: Path | None
) -> Source:
    path = get_raw_path(raw)
    name = str(path or default_name)

    def load_runs(options: ChannelOptions) -> list[Run]:
        session = identify_session(path, root, "", raw.info["meas_date"])
        recording = Recording(raw, get_annotation_markers(raw))
        return [make_run(recording, name, session, options)]

    return Source(name, subject, load_runs)


def select_subjects(
    datasets: list[DatasetIndex], requested: Sequence[str]
) -> list[DatasetIndex]:
    """Keep, in each data set, the subjects that match the names or numbers."""
    available = dict.fromkeys(name for dataset in datasets for name in dataset.subjects)
    if unknown := [query for query in requested if not match_names(query, available)]:
        raise ValueError(
            f"Subjects {format_list(unknown)} are not among {format_list(available)}."
        )
    selected = []
    for dataset in datasets:
        queries = [query for query in requested if match_names(query, dataset.subjects)]
        if queries:
            subjects = select_by_subject(dict.fromkeys(dataset.subjects), queries)
            sources = [source for source in dataset.sources if source.subject in subjects]
            selected.append(replace(dataset, sources=sources))
    return selected


def select_tasks(
    datasets: list[DatasetIndex], requested: Sequence[str]
) -> list[DatasetIndex]:
    """Drop the BIDS files of other tasks than ``requested``, unless that is empty."""
    available = list_tasks(source for dataset in datasets for source in dataset.sources)
    if not (requested and available):
        return datasets
    if unknown := [task for task in requested if task not in available]:
        raise ValueError(
            f"--task {format_list(unknown)} is not among {format_list(available)}."
        )
    tasks = {"", *requested}
    return [
        replace(dataset, sources=[item for item in dataset.sources if item.task in tasks])
        for dataset in datasets
    ]


def list_tasks(sources: Iterable[Source]) -> list[str]:
    return sorted({source.task for source in sources} - {""})
