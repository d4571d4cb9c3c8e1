"""What ``bttadg inspect`` reports of recordings, without training on them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bttadg_sk._io.channels import ChannelOptions, has_standard_names
from bttadg_sk._io.cues import PAIRED_CUES_PROBLEM, CueMapper, count_markers
from bttadg_sk._io.inventory import (
    Entry,
    Inventory,
    build_inventory,
    describe_mixed_tasks,
    select_cues,
)
from bttadg_sk._io.manifest import ManifestRow
from bttadg_sk._io.problems import ProblemLog
from bttadg_sk._io.repeats import has_paired_markers
from bttadg_sk._io.sources import DatasetIndex, Source
from bttadg_sk._utils.channel_names import find_common_channels, normalize_channel_names
from bttadg_sk._utils.names import format_list


@dataclass(frozen=True)
class FileSummary:
    """One row of the table. The counts of an unreadable file are empty."""

    #: With the subject and the session that a manifest needs to repeat the guess.
    row: ManifestRow
    sessions: list[str]
    sfreq: float | None
    duration: float | None
    eeg_channels: list[str]
    marker_counts: Counter[str]
    problems: list[str]


@dataclass(frozen=True)
class Inspection:
    files: list[FileSummary]
    #: The runs that training would use.
    entries: list[Entry]
    common_channels: list[str]
    #: The channels that hold neither EEG nor cues.
    other_channels: list[str]
    stim_channels: list[str]
    #: The trials of each class, if ``events`` were given.
    class_counts: Counter[str]
    #: Problems by file, including those of files without a row.
    problems: ProblemLog
    #: Problems of the data as a whole.
    notes: list[str]


def inspect_datasets(
    datasets: Sequence[DatasetIndex],
    options: ChannelOptions,
    cue_mapper: CueMapper | None,
    tasks: Sequence[str],
    progress: bool,
) -> Inspection:
    """Open the files of ``datasets``, and collect their problems instead of raising."""
    inventory = build_inventory(datasets, options, progress=progress)
    entries = inventory.entries
    headers = [entry.header for entry in entries]
    problems = ProblemLog(len(entries))
    problems.names = inventory.errors.names | inventory.problems.names
    notes = [*inventory.notes, describe_mixed_tasks(entries, tasks)]

    class_counts = Counter[str]()
    if cue_mapper:
        selections = select_cues(entries, cue_mapper, problems)
        notes.append(cue_mapper.describe_missing_cues(headers, selections.values()))
        for entry, selection in selections.items():
            class_counts.update(cue.name or "unlabeled" for cue in selection.cues)
            problems.add_problems(entry.header.name, selection.problems)
            if not selection.cues:
                problems.add_problem(entry.header.name, "it has none of the cues")
    for header in headers:
        if not count_markers([header]):
            problems.add_problem(
                header.name,
                "it has no markers; if a channel holds them, give --stim-channel",
            )
        elif not cue_mapper and not header.is_epoched and has_paired_markers(header.cues):
            problems.add_problem(header.name, PAIRED_CUES_PROBLEM)
    _compare_recordings(entries, problems)

    infos = [header.channel_info for header in headers]
    stim_channels = {info.ch_names[i]: None for info in infos for i in info.stim_channels}
    other_channels = {
        name: None
        for info in infos
        for name in info.ch_names
        if name not in info.data_channels and name not in stim_channels
    }
    return Inspection(
        files=_summarize_files(inventory, problems),
        entries=entries,
        common_channels=find_common_channels([info.data_channels for info in infos])[0],
        other_channels=list(other_channels),
        stim_channels=list(stim_channels),
        class_counts=class_counts,
        problems=problems,
        notes=list(filter(None, notes)),
    )


def _compare_recordings(entries: list[Entry], problems: ProblemLog) -> None:
    """Log the runs that differ from most in their rate, or lack names or channels."""
    infos = {entry: entry.header.channel_info for entry in entries}
    rates = Counter(info.sfreq for info in infos.values())
    spellings: dict[str, str] = {}
    channel_counts = Counter[str]()
    for info in infos.values():
        keys = normalize_channel_names(info.data_channels)
        channel_counts.update(keys)
        spellings.update(zip(keys, info.data_channels))
    majority_keys = [
        key for key, count in channel_counts.items() if 2 * count >= len(infos)
    ]
    for entry, info in infos.items():
        name = entry.header.name
        if info.sfreq != (majority_sfreq := rates.most_common(1)[0][0]):
            problems.add_problem(
                name,
                f"its rate is {info.sfreq:g} Hz, while most have {majority_sfreq:g} Hz",
            )
        keys = normalize_channel_names(info.data_channels)
        if not (has_standard_names(info.data_channels) or info.positions):
            problems.add_problem(
                name, "its EEG channels lack 10-05 names, which --ch-names can give"
            )
        elif missing := [spellings[key] for key in majority_keys if key not in keys]:
            problems.add_problem(name, f"it lacks the channels {format_list(missing)}")


def _summarize_files(inventory: Inventory, problems: ProblemLog) -> list[FileSummary]:
    file_problems = defaultdict(list)
    for problem, names in problems.names.items():
        for name in names:
            file_problems[name].append(problem)
    source_entries: defaultdict[Source, list[Entry]] = defaultdict(list)
    for entry in (*inventory.entries, *inventory.copies):
        source_entries[entry.source].append(entry)
    source_entries.update({source: [] for source in inventory.unreadable})

    summaries = []
    for source, entries in source_entries.items():
        assert source.row is not None
        headers = [entry.header for entry in entries]
        sessions = list(dict.fromkeys(header.session.name for header in headers))
        # A file of trials with several sessions keeps its own.
        session = sessions[0] if len(sessions) == 1 else source.row.session
        summaries.append(
            FileSummary(
                replace(
                    source.row, name=source.name, subject=source.subject, session=session
                ),
                sessions,
                sfreq=headers[0].channel_info.sfreq if headers else None,
                duration=sum(header.duration for header in headers) if headers else None,
                eeg_channels=headers[0].channel_info.data_channels if headers else [],
                marker_counts=count_markers(headers),
                problems=file_problems[source.name],
            )
        )
    return summaries
