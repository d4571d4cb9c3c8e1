"""Opening and checking the recordings of the subject to decode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from bttadg_sk._io.channels import ChannelOptions
from bttadg_sk._io.cues import CueMapper, CueSelection, count_markers
from bttadg_sk._io.indexing import DEFAULT_SUBJECT, Inputs, index_inputs
from bttadg_sk._io.inventory import (
    Entry,
    build_inventory,
    describe_mixed_tasks,
    select_cues,
)
from bttadg_sk._io.labels import attach_labels
from bttadg_sk._io.problems import ProblemLog
from bttadg_sk._io.runs import Run, RunHeader, check_window
from bttadg_sk._utils.names import format_counts, format_list
from bttadg_sk._utils.user_warnings import emit_warning
from bttadg_sk.decoder.preprocessing import CausalPreprocessor, PreprocessingConfig
from bttadg_sk.decoder.summary import describe_data

type LabelFiles = str | PathLike[str] | Sequence[str | PathLike[str]]


@dataclass(frozen=True)
class Target:
    """One subject's runs, in the order of decoding."""

    runs: list[Run]
    #: The sessions, channels and trials, as `describe_data` lists them.
    description: str


def open_target(
    recordings: Inputs,
    config: PreprocessingConfig,
    options: ChannelOptions,
    *,
    tasks: Sequence[str],
    labels: LabelFiles | None,
    needs_cues: bool,
) -> Target:
    """Open the recordings; report all that can't be decoded in one ValueError."""
    datasets = index_inputs(recordings, tasks=tasks)
    for dataset in datasets:
        if len(dataset.subjects) > 1:
            raise ValueError(
                f"{dataset.name} has the subjects {format_list(dataset.subjects)}, and a "
                "decoder adapts to one. Choose one with --subjects."
            )
    # That a directory is taken for one subject needs no note here.
    datasets = [replace(dataset, notes=[]) for dataset in datasets]
    inventory = build_inventory(datasets, options, is_decoding=True)
    inventory.report_problems()
    cue_mapper = config.make_cue_mapper()
    runs = list(inventory.iter_runs(inventory.entries))
    if labels:
        paths = [labels] if isinstance(labels, str | PathLike) else labels
        runs = attach_labels(runs, list(map(Path, paths)), cue_mapper)
    entries = [replace(entry, header=run) for entry, run in zip(inventory.entries, runs)]

    errors = ProblemLog(len(entries))
    problems = ProblemLog(len(entries))
    selections = select_cues(entries, cue_mapper, errors)
    with_cues = [entry for entry, selection in selections.items() if selection.cues]
    if message := describe_mixed_tasks(with_cues, tasks):
        raise ValueError(message)
    # A directory may well hold a baseline, but a file that is named must be decodable.
    may_skip = with_cues and all(dataset.path for dataset in datasets)
    without_cues = [entry.header for entry, item in selections.items() if not item.cues]
    absent_cues = _describe_absent_cues(without_cues, cue_mapper)
    used = {}
    for entry, selection in selections.items():
        header = entry.header
        problems.add_problems(header.name, selection.problems)
        if needs_cues and not selection.cues:
            (problems if may_skip else errors).add_problem(header.name, absent_cues)
            continue
        used[entry] = selection
        try:
            # The constructor validates the sampling rate and the channels.
            CausalPreprocessor(config, header.channel_info)
            if header.is_epoched and header.trial_interval:
                check_window(config.window, header.trial_interval)
        except ValueError as error:
            errors.add_problem(header.name, error)
    problems.emit_warnings()
    errors.raise_errors()
    if with_cues and (message := cue_mapper.describe_missing_cues(runs, used.values())):
        emit_warning(message)
    return Target(list(inventory.iter_runs(used)), _describe_target(used, config))


def _describe_absent_cues(runs: list[RunHeader], cue_mapper: CueMapper) -> str:
    problem = f"it has none of the cues {sorted(cue_mapper.events)}."
    if counts := count_markers(runs):
        return (
            f"{problem} Use --events to give the classes of those that it has: "
            f"{format_counts(counts)}."
        )
    return f"{problem} It has no markers; if a channel holds them, give --stim-channel."


def _describe_target(
    selections: dict[Entry, CueSelection], config: PreprocessingConfig
) -> str:
    subject = next(iter(selections)).source.subject
    cues = [cue for selection in selections.values() for cue in selection.cues]
    return describe_data(
        ["unnamed" if subject == DEFAULT_SUBJECT else subject] * len(selections),
        [entry.header.session.name for entry in selections],
        [cue.name for cue in cues if cue.name != config.rest],
        config.montage.ch_names,
    )
