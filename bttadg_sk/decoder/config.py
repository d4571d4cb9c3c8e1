"""Resolving the preprocessing from the user's options and the recordings' headers."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bttadg_sk._io.channels import MISSING_NAMES_PROBLEM, ChannelInfo, ChannelOptions
from bttadg_sk._io.cues import CueMapper, CueSelection, count_markers
from bttadg_sk._io.inventory import (
    Entry,
    Inventory,
    build_inventory,
    describe_mixed_tasks,
    select_cues,
    select_sessions,
)
from bttadg_sk._io.problems import ProblemLog
from bttadg_sk._io.runs import check_window
from bttadg_sk._io.sources import DatasetIndex
from bttadg_sk._utils.channel_names import find_common_channels, find_ocular_channels
from bttadg_sk._utils.names import format_counts, format_list, normalize_label_case
from bttadg_sk._utils.trials import MAX_SFREQ
from bttadg_sk._utils.user_warnings import emit_warning
from bttadg_sk._utils.validation import check_number
from bttadg_sk.decoder.montage import Montage, make_montage, map_channels
from bttadg_sk.decoder.preprocessing import PreprocessingConfig

_HAND_CLASSES = {"left_hand", "right_hand"}
_DEFAULT_WINDOW_SECONDS = 4.0
_MAX_WINDOW_SECONDS = 60
# The fraction of trials in which the default window may overlap the next cue.
_MAX_OVERLAP_FRACTION = 0.1
# A rate above _MAX_NATIVE_SFREQ is divided by an integer, for speed. The result is at
# least _MIN_DECIMATED_SFREQ, and keeps _MIN_SAMPLES_PER_CYCLE at the band's upper edge.
_MAX_NATIVE_SFREQ = 256
_MIN_DECIMATED_SFREQ = 125
_MIN_SAMPLES_PER_CYCLE = 3.9
_MAX_LISTED_LABEL_SETS = 9


@dataclass(frozen=True)
class RequestedConfig:
    """The user's options, as `Decoder` documents them. None is resolved from the data."""

    events: Mapping[str, str] | None = None
    classes: Sequence[str] | None = None
    rest: str | None = None
    ch_names: Sequence[str] | None = None
    like: ChannelInfo | None = None
    sfreq: float | None = None
    band: Sequence[float] = (8, 32)
    window: Sequence[float] | None = None
    channel_options: ChannelOptions = field(default_factory=ChannelOptions)
    tasks: Sequence[str] = ()
    min_cue_interval: float | None = None


@dataclass(frozen=True)
class ResolvedConfig:
    """The options with every default resolved."""

    preprocessing: PreprocessingConfig
    classes: list[str]
    #: The channels near the eyes that all recordings have.
    ocular_channels: list[str]
    inventory: Inventory
    #: For each subject, the runs that have any of the cues.
    subject_entries: dict[str, list[Entry]]


def resolve_config(
    datasets: Sequence[DatasetIndex],
    requested: RequestedConfig,
    sessions: Sequence[str | int] | None,
    progress: bool,
) -> ResolvedConfig:
    """Resolve the runs, events, montage, sampling rate and window.

    ``sessions`` selects sessions by name or number. All unreadable files are reported in
    one ValueError.
    """
    band = requested.band
    if len(band) != 2 or not 0 < band[0] < band[1]:
        raise ValueError(
            f"band must be (low, high) in Hz, with 0 < low < high; got {band}."
        )
    check_number("sfreq (--resample)", requested.sfreq, 1, MAX_SFREQ, optional=True)
    check_number("min_cue_interval", requested.min_cue_interval, 0, optional=True)
    inventory = build_inventory(datasets, requested.channel_options, progress=progress)
    inventory.report_problems()
    entries = select_sessions(inventory.entries, sessions)
    events, classes = _resolve_events(entries, requested)
    cue_mapper = CueMapper(events, requested.rest, requested.min_cue_interval)
    selections = _select_used_runs(entries, cue_mapper)
    with_trials = [
        entry
        for entry, selection in selections.items()
        if any(cue.name in classes for cue in selection.cues)
    ]
    if message := describe_mixed_tasks(with_trials, requested.tasks):
        raise ValueError(message)
    channel_infos = _list_distinct_channel_infos(list(selections))
    preprocessing = PreprocessingConfig(
        events=events,
        montage=_resolve_montage(channel_infos, requested),
        sfreq=_resolve_sfreq(channel_infos, requested),
        band=[float(edge) for edge in band],
        window=_resolve_window(selections, requested.window),
        rest=requested.rest,
        min_cue_interval=requested.min_cue_interval,
    )
    ocular_channels, _ = find_common_channels(
        [find_ocular_channels(info.ch_names) for info in channel_infos]
    )
    subject_entries: dict[str, list[Entry]] = {
        entry.source.subject: [] for entry in entries
    }
    for entry in selections:
        subject_entries[entry.source.subject].append(entry)
    return ResolvedConfig(
        preprocessing, classes, ocular_channels, inventory, subject_entries
    )


def _select_used_runs(
    entries: list[Entry], cue_mapper: CueMapper
) -> dict[Entry, CueSelection]:
    """Return the cues of each run that has any, and warn of the runs' problems."""
    errors = ProblemLog()
    selections = select_cues(entries, cue_mapper, errors)
    errors.raise_errors()
    problems = ProblemLog(len(entries))
    for entry, selection in selections.items():
        problems.add_problems(entry.header.name, selection.problems)
        if not selection.cues:
            problems.add_problem(
                entry.header.name, "no cue of these classes, so it is not used"
            )
    problems.emit_warnings()
    return {entry: selection for entry, selection in selections.items() if selection.cues}


def _list_distinct_channel_infos(entries: list[Entry]) -> list[ChannelInfo]:
    """Return one ChannelInfo for each combination of channels and sampling rate."""
    errors = ProblemLog()
    unnamed = [
        entry.header for entry in entries if not entry.header.channel_info.has_names
    ]
    channel_counts = {len(header.channel_info.data_channels) for header in unnamed}
    for header in unnamed:
        if len(unnamed) < len(entries):
            errors.add_problem(header.name, MISSING_NAMES_PROBLEM)
        elif len(channel_counts) > 1:
            errors.add_problem(
                header.name, "they have no ch_names, and differ in channel count"
            )
    errors.raise_errors()
    distinct = {}
    for entry in entries:
        info = entry.header.channel_info
        distinct[tuple(info.ch_names), tuple(info.data_channels), info.sfreq] = info
    return list(distinct.values())


def _resolve_events(
    entries: list[Entry], requested: RequestedConfig
) -> tuple[dict[str, str], list[str]]:
    """Return the class of each cue, and the classes to decode."""
    headers = [entry.header for entry in entries]
    events = {str(cue): str(label) for cue, label in (requested.events or {}).items()}
    subject_labels: defaultdict[str, set[str]] = defaultdict(set)
    for entry in entries:
        subject_labels[entry.source.subject].update(count_markers([entry.header]))
    candidates = set(requested.classes or events.values()) - {""}
    protocols = [header.protocol for header in headers if header.protocol]
    if not candidates and len(protocols) == len(headers):
        candidates = set.intersection(*(set(item.classes) for item in protocols))
    if not candidates and any(header.trial_interval is None for header in headers):
        raise ValueError(
            "Give the class of each cue, as in --events T1=left_hand T2=right_hand. The "
            f"recordings have these cues: {format_counts(count_markers(headers))}."
        )
    if not events:
        spellings = normalize_label_case(subject_labels)
        label_sets = [
            {spellings[label] for label in labels} for labels in subject_labels.values()
        ]
        candidates = candidates or _infer_classes(entries, label_sets)
        events = {name: label for name, label in spellings.items() if label in candidates}
    classes = sorted(candidates - {requested.rest})
    events = {label: label for label in classes} | events

    cue_mapper = CueMapper(events, requested.rest, requested.min_cue_interval)
    errors = ProblemLog()
    selections = select_cues(entries, cue_mapper, errors).values()
    errors.raise_errors()
    available = {cue.name for selection in selections for cue in selection.cues}
    missing_cues = cue_mapper.describe_missing_cues(headers, selections)
    is_complete = available.issuperset([*classes, *filter(None, [requested.rest])])
    if missing_cues and not is_complete and (requested.events or requested.rest):
        raise ValueError(missing_cues)
    if len(classes) < 2 or not is_complete:
        raise ValueError(
            f"Choose at least two classes that the subjects have; got {classes}. "
            + _describe_label_sets(subject_labels)
        )
    if missing_cues:
        emit_warning(missing_cues)
    if "" in available:
        emit_warning(
            "Cues that --events lists without a class are not used where a recording "
            "has no label file. Attach one in the labels column of a manifest."
        )
    class_events = {
        cue: label for cue, label in events.items() if label in ("", *classes)
    }
    return class_events, classes


def _infer_classes(entries: list[Entry], label_sets: list[set[str]]) -> set[str]:
    """Return the labels that all subjects have; for MOABB's data, prefer the hands."""
    # A subject with one class is reported during epoching, and is ignored here.
    multiclass_sets = [labels for labels in label_sets if len(labels) > 1]
    common = set.intersection(*(multiclass_sets or label_sets))
    has_moabb = not all(entry.header.is_epoched for entry in entries)
    return _HAND_CLASSES if has_moabb and common >= _HAND_CLASSES else common


def _describe_label_sets(subject_labels: Mapping[str, set[str]]) -> str:
    """Name the first subject with each distinct set of labels."""
    first_subjects: dict[str, str] = {}
    for subject, labels in subject_labels.items():
        first_subjects.setdefault(format_list(sorted(labels)), subject)
    sentences = [f"{subject} has {labels}." for labels, subject in first_subjects.items()]
    return " ".join(sentences[:_MAX_LISTED_LABEL_SETS])


def _resolve_montage(
    channel_infos: list[ChannelInfo], requested: RequestedConfig
) -> Montage:
    if isinstance(requested.ch_names, str):
        raise ValueError(f"ch_names must be a list of names; got {requested.ch_names!r}.")
    common, excluded = find_common_channels(
        [info.data_channels for info in channel_infos]
    )
    like = requested.like
    if requested.ch_names is None and like is None:
        if not common:
            raise ValueError(
                "No channel is in every recording. Give the montage to train for, with "
                "--like or --channels."
            )
        if excluded:
            emit_warning(
                f"Some recordings lack the channels {format_list(excluded)}, so these "
                f"are dropped from all. {len(common)} remain: {format_list(common)}."
            )
        return make_montage(common, channel_infos[0])

    ch_names = requested.ch_names or (like.data_channels if like else [])
    montage = make_montage(list(dict.fromkeys(ch_names)), like or channel_infos[0])
    is_missing = np.any(
        [map_channels(montage, info).is_missing for info in channel_infos], axis=0
    )
    missing = format_list(montage.select_channels(is_missing).ch_names)
    if is_missing.all() or (is_missing.any() and requested.ch_names):
        raise ValueError(
            f"Some recordings have no electrode at or near {missing}. They have "
            f"{format_list(common)}. Names must be 10-05 labels, or the file must "
            "contain the positions."
        )
    if is_missing.any():
        emit_warning(
            f"The model uses {np.count_nonzero(~is_missing)} of the montage's channels. "
            f"The training data have no separate electrode for {missing}."
        )
    return montage.select_channels(~is_missing)


def _resolve_sfreq(channel_infos: list[ChannelInfo], requested: RequestedConfig) -> float:
    like_sfreq = requested.like.sfreq if requested.like else math.inf
    lowest_sfreq = min(like_sfreq, *(info.sfreq for info in channel_infos))
    high_hz = requested.band[1]
    decimation_factor = 1.0
    if lowest_sfreq > _MAX_NATIVE_SFREQ:
        min_sfreq = max(_MIN_DECIMATED_SFREQ, _MIN_SAMPLES_PER_CYCLE * high_hz)
        decimation_factor = max(lowest_sfreq // min_sfreq, 1)
    sfreq = float(requested.sfreq or lowest_sfreq / decimation_factor)
    if sfreq <= 2 * high_hz:
        raise ValueError(
            f"At {sfreq:g} Hz, band must end below {sfreq / 2:g} Hz; got {high_hz:g} Hz."
        )
    return sfreq


def _resolve_window(
    selections: Mapping[Entry, CueSelection], window: Sequence[float] | None
) -> list[float]:
    if window is None:
        return _infer_window(selections)
    start, stop = map(float, window)
    if not 0 < stop - start <= _MAX_WINDOW_SECONDS:
        raise ValueError(
            f"window must end after it starts, and last at most {_MAX_WINDOW_SECONDS} s; "
            f"got {start:g} to {stop:g} s."
        )
    for header in (entry.header for entry in selections):
        if header.is_epoched and header.trial_interval:
            check_window((start, stop), header.trial_interval)
    return [start, stop]


def _infer_window(selections: Mapping[Entry, CueSelection]) -> list[float]:
    """Return the longest window that fits all trial intervals and the cue spacing."""
    starts = []
    stops = []
    cue_intervals: list[float] = []
    for entry, selection in selections.items():
        if trial_interval := entry.header.trial_interval:
            starts.append(trial_interval[0])
            stops.append(trial_interval[1])
        else:
            starts.append(0.0)
            if selection.cues and entry.header.protocol:
                stops.append(entry.header.protocol.task_seconds)
            times = [cue.time for cue in selection.cues]
            cue_intervals.extend(np.diff(times, append=np.inf))
    if cue_intervals:
        durations = np.minimum(cue_intervals, _DEFAULT_WINDOW_SECONDS)
        stops.append(float(np.quantile(durations, _MAX_OVERLAP_FRACTION)))
    start = max(starts)
    stop = min(stops)
    # Drop the baseline of Epochs, unless at most 1 s would remain. MOABB's is the task's.
    if stop > 1 and any(entry.header.is_epoched for entry in selections):
        start = max(start, 0)
    return [float(start), float(stop)]
