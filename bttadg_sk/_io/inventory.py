"""Opening every source once, to learn what it holds before any of it is used."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from tqdm.auto import tqdm

from bttadg_sk._io.channels import ChannelOptions
from bttadg_sk._io.cues import CueMapper, CueSelection
from bttadg_sk._io.discovery import INSPECT_HINT
from bttadg_sk._io.duplicates import FingerprintIndex, compute_fingerprints
from bttadg_sk._io.indexing import Inputs, index_inputs, pool_datasets
from bttadg_sk._io.problems import NotARecordingError, ProblemLog
from bttadg_sk._io.runs import Run, RunHeader
from bttadg_sk._io.sessions import normalize_session_name, sort_sessions
from bttadg_sk._io.sources import DatasetIndex, Source, list_tasks
from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.names import format_list, match_names
from bttadg_sk._utils.user_warnings import emit_warning

_COPY_PROBLEM = "it is a copy, with the same signal after the cues, so it is not used"


@dataclass(frozen=True, eq=False)
class Entry:
    """One run of a source."""

    source: Source
    #: The run's index among those of its source.
    index: int
    header: RunHeader


@dataclass
class Inventory:
    """The runs of all data sets, and the problems that were found in opening them."""

    options: ChannelOptions
    #: The runs to use, in order.
    entries: list[Entry] = field(default_factory=list)
    copies: list[Entry] = field(default_factory=list)
    unreadable: list[Source] = field(default_factory=list)
    #: Problems that prevent the use of the data, and those that don't, by file name.
    errors: ProblemLog = field(default_factory=ProblemLog)
    problems: ProblemLog = field(default_factory=ProblemLog)
    #: Problems of the data as a whole.
    notes: list[str] = field(default_factory=list)

    def report_problems(self) -> None:
        """Warn of each problem, and raise one ValueError for all the errors."""
        for note in self.notes:
            emit_warning(note)
        if not (self.entries or self.errors):
            self.problems.raise_errors()
            raise ValueError("There is no recording to read.")
        self.problems.emit_warnings()
        self.errors.raise_errors()

    def iter_runs(self, entries: Iterable[Entry]) -> Iterator[Run]:
        """Yield the run of each entry, and hold at most one source in memory."""
        for _, group in groupby(entries, lambda entry: entry.source):
            runs: list[Run] = []
            for entry in group:
                if isinstance(entry.header, Run):
                    yield entry.header
                else:
                    runs = runs or entry.source.load_runs(self.options)
                    yield replace(runs[entry.index], name=entry.header.name)


def build_inventory(
    datasets: Sequence[DatasetIndex],
    options: ChannelOptions,
    *,
    is_decoding: bool = False,
    progress: bool = False,
) -> Inventory:
    """Open all sources, and set aside those that repeat another.

    An entry keeps its run if the samples are on disk, so that no file is parsed twice.
    With ``is_decoding`` all entries do, and recordings in memory are not tested for
    copies, since a program may well decode variants of one.
    """
    inventory = Inventory(options)
    datasets = pool_datasets(datasets)
    sources = [source for dataset in datasets for source in dataset.sources]
    inventory.problems.n_inputs = inventory.errors.n_inputs = len(sources)
    fingerprints: dict[Entry, FloatArray] = {}
    derived = set()
    with tqdm(desc="Opening", total=len(sources), disable=not progress, delay=2) as bar:
        for dataset in datasets:
            inventory.notes += [f"{note} {INSPECT_HINT}" for note in dataset.notes]
            for cause, names in dataset.skipped.names.items():
                for name in names:
                    prefix = f"{dataset.name}/" if len(datasets) > 1 else ""
                    inventory.problems.add_problem(prefix + name, cause)
            entries = []
            for source in dataset.sources:
                try:
                    for index, run in enumerate(source.load_runs(options)):
                        run = replace(run, name=source.name) if source.row else run
                        keeps_run = is_decoding or not run.raw.preload
                        entry = Entry(
                            source, index, run if keeps_run else run.get_header()
                        )
                        # MOABB's data sets and arrays of trials have no stray copies.
                        if source.row or not (is_decoding or run.trial_interval):
                            fingerprints[entry] = compute_fingerprints(run)
                        if run.is_epoched or "csd" in run.raw:
                            derived.add(entry)
                        entries.append(entry)
                except NotARecordingError as error:
                    inventory.problems.add_problem(source.name, f"skipped; {error}")
                except Exception as error:  # Downloads and readers raise their own types.
                    inventory.errors.add_problem(source.name, error)
                    inventory.unreadable.append(source)
                bar.update()
            inventory.entries += _sort_entries(entries) if dataset.path else entries

    _drop_split_parts(inventory)
    _set_aside_copies(inventory, fingerprints, derived)
    for entry in inventory.entries:
        inventory.problems.add_problems(entry.header.name, entry.header.problems)
        if not entry.source.subject:
            inventory.errors.add_problem(
                entry.header.name,
                "it belongs to no subject. Put each subject's recordings in a "
                "subdirectory, or edit the manifest that bttadg inspect --output writes",
            )
    used = {source.subject for source in inventory.unreadable}
    used.update(entry.source.subject for entry in inventory.entries)
    unused = dict.fromkeys(item.subject for item in sources if item.subject not in used)
    if inventory.entries and any(unused):
        inventory.notes.append(
            f"No recording is left of the subjects {', '.join(filter(None, unused))}."
        )
    return inventory


def _sort_entries(entries: list[Entry]) -> list[Entry]:
    """Group the entries by subject and session, and otherwise keep their order."""
    subjects: defaultdict[str, defaultdict[str, list[Entry]]]
    subjects = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        subjects[entry.source.subject][entry.header.session.name].append(entry)
    return [
        entry
        for sessions in subjects.values()
        for name in sort_sessions(sessions)
        for entry in sessions[name]
    ]


def _drop_split_parts(inventory: Inventory) -> None:
    """Drop the later parts of a split FIF file, which MNE reads through the first."""
    files = [entry for entry in inventory.entries if entry.source.row]
    later_parts = {path for entry in files for path in entry.header.paths[1:]}
    parts = {
        entry for entry in files if not later_parts.isdisjoint(entry.header.paths[:1])
    }
    inventory.entries = [entry for entry in inventory.entries if entry not in parts]


def _set_aside_copies(
    inventory: Inventory, fingerprints: dict[Entry, FloatArray], derived: set[Entry]
) -> None:
    """Keep the likely original: underived, the longest, and with the shortest name."""
    candidates = sorted(
        filter(fingerprints.__contains__, inventory.entries),
        key=lambda item: (
            item in derived,
            -len(fingerprints[item]),
            len(item.header.name),
        ),
    )
    index = FingerprintIndex[Entry]()
    copies = set()
    for entry in candidates:
        if originals := index.find_originals(fingerprints[entry]):
            copies.add(entry)
            names = format_list(dict.fromkeys(item.header.name for item in originals))
            inventory.problems.add_problem(
                entry.header.name, _COPY_PROBLEM, f"of {names}"
            )
        else:
            index.add_run(entry, fingerprints[entry])
    inventory.copies = [entry for entry in inventory.entries if entry in copies]
    inventory.entries = [entry for entry in inventory.entries if entry not in copies]


def select_sessions(
    entries: list[Entry], requested: Sequence[str | int] | None
) -> list[Entry]:
    """Keep the sessions that match a name or a number, which each subject must have."""
    if not requested:
        return entries
    available: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for entry in entries:
        available[entry.source.subject][entry.header.session.name] = None
    errors = ProblemLog()
    selected: set[tuple[str, str]] = set()
    for subject, names in available.items():
        for query in requested:
            text = normalize_session_name(str(query))
            matches = match_names(text, names) or [
                name for name in names if match_names(text, name.split("/"))
            ]
            if not matches:
                errors.add_problem(subject, f"no session {query} among {list(names)}")
            selected.update((subject, name) for name in matches)
    errors.raise_errors()
    return [
        entry
        for entry in entries
        if (entry.source.subject, entry.header.session.name) in selected
    ]


def select_cues(
    entries: Iterable[Entry], cue_mapper: CueMapper, errors: ProblemLog
) -> dict[Entry, CueSelection]:
    """Select the cues of each entry, and log those whose label files don't fit."""
    selections = {}
    for entry in entries:
        try:
            selections[entry] = cue_mapper.select_run_cues(entry.header)
        except ValueError as error:
            errors.add_problem(entry.header.name, error)
    return selections


def describe_mixed_tasks(
    entries: Iterable[Entry], requested: Sequence[str]
) -> str | None:
    """Say that the entries belong to several BIDS tasks, unless the user chose those."""
    tasks = list_tasks(entry.source for entry in entries)
    if requested or len(tasks) < 2:
        return None
    return (
        f"The recordings belong to several tasks: {', '.join(tasks)}. Choose one with "
        "--task, or repeat that option to pool them."
    )


def open_recordings(inputs: Inputs, options: ChannelOptions | None = None) -> list[Run]:
    """Open recordings; report all unreadable files in one error."""
    datasets = index_inputs(inputs)
    inventory = build_inventory(datasets, options or ChannelOptions(), is_decoding=True)
    inventory.report_problems()
    return list(inventory.iter_runs(inventory.entries))
