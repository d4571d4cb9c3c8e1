"""Converting whatever a user passes as recordings to data sets."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import mne

from bttadg_sk._io import readers
from bttadg_sk._io.discovery import Discovery, discover_recordings, is_plain_directory
from bttadg_sk._io.manifest import (
    MANIFEST_SUFFIXES,
    ManifestRow,
    find_common_directory,
    make_absolute,
    read_manifest,
)
from bttadg_sk._io.moabb import MoabbDataset, index_moabb, is_moabb_dataset
from bttadg_sk._io.sources import (
    DatasetIndex,
    get_raw_path,
    make_file_source,
    make_raw_source,
    select_tasks,
)

#: The subject of single recordings, unless the user names one.
DEFAULT_SUBJECT = "subject"

type RecordingLike = mne.io.BaseRaw | str | PathLike[str]
type DatasetLike = RecordingLike | DatasetIndex | MoabbDataset
type Inputs = DatasetLike | Sequence[DatasetLike]


def index_inputs(
    inputs: Inputs, subjects: Iterable[object] | None = None, tasks: Sequence[str] = ()
) -> list[DatasetIndex]:
    """Index each directory, manifest and MOABB data set, and all single recordings.

    ``subjects`` has a value for each input, and applies to the single recordings.
    """
    items = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if not items:
        raise ValueError("recordings is empty; give at least one recording.")
    names = (
        [DEFAULT_SUBJECT] * len(items) if subjects is None else list(map(str, subjects))
    )
    if len(names) != len(items):
        raise ValueError(f"subjects has {len(names)} values for {len(items)} recordings.")

    datasets: list[DatasetIndex | None] = []
    # The directories of one subject each, by parent, with their indices in datasets.
    siblings: defaultdict[Path, dict[int, Path]] = defaultdict(dict)
    single_recordings = {}
    for index, (item, subject) in enumerate(zip(items, names)):
        if isinstance(item, DatasetIndex):
            datasets.append(item)
        elif is_moabb_dataset(item):
            datasets.append(index_moabb(item, tasks))
        elif isinstance(item, mne.io.BaseRaw):
            single_recordings[index] = (item, subject)
        elif not isinstance(item, str | PathLike):
            raise TypeError(
                "A recording must be an MNE Raw or a file path; got "
                f"{type(item).__name__}. Pass Epochs and arrays of trials to the "
                "decoder's pipeline_."
            )
        elif is_plain_directory(path := make_absolute(item)):
            discovery = discover_recordings(path)
            if discovery.is_one_subject:
                siblings[path.parent][len(datasets)] = path
            datasets.append(_index_discovery(path, discovery))
        elif _is_manifest(path):
            sources = list(map(make_file_source, read_manifest(Path(item))))
            datasets.append(DatasetIndex(path.stem, sources, path))
        elif len(items) == 1 or not readers.is_companion(path):
            single_recordings[index] = (item, subject)

    # Only together do anna/day1 and anna/day2 show that they are not two subjects.
    for parent, children in siblings.items():
        if len(children) > 1:
            for index in children:
                datasets[index] = None
            discovery = discover_recordings(parent, list(children.values()))
            datasets[min(children)] = _index_discovery(parent, discovery)
    if single_recordings:
        datasets.append(_index_single_recordings(single_recordings))
    return select_tasks(list(filter(None, datasets)), tasks)


def list_task_names(task: str | Sequence[str] | None) -> list[str]:
    """Convert a ``task`` parameter to a list, which is empty for all tasks."""
    return [task] if isinstance(task, str) else list(task or ())


def is_recording_input(inputs: object) -> bool:
    """Tell recordings, paths and MOABB data sets from arrays and Epochs of trials."""
    first = inputs[0] if isinstance(inputs, list | tuple) and inputs else inputs
    return isinstance(first, mne.io.BaseRaw | str | PathLike) or is_moabb_dataset(first)


def _is_manifest(path: Path) -> bool:
    return (
        path.suffix.lower() in MANIFEST_SUFFIXES
        and path.is_file()
        and path.stat().st_size > 0
        and not readers.is_recording(path)
        and not readers.describe_other_file(path)
    )


def _index_discovery(directory: Path, discovery: Discovery) -> DatasetIndex:
    if not discovery.rows:
        lines = [
            f"{directory} contains no recordings. Give each subject a subdirectory of "
            "recordings, or one -epo.fif or .npz file of trials.",
            *discovery.skipped.format_lines(),
        ]
        raise ValueError("\n  ".join(lines))
    sources = list(map(make_file_source, discovery.rows))
    return DatasetIndex(
        directory.name, sources, directory, discovery.skipped, discovery.notes
    )


def _index_single_recordings(items: dict[int, tuple[RecordingLike, str]]) -> DatasetIndex:
    """Index recordings with their subjects. The keys are their indices in the input."""
    subject_paths = defaultdict(list)
    for item, subject in items.values():
        is_raw = isinstance(item, mne.io.BaseRaw)
        if path := get_raw_path(item) if is_raw else make_absolute(item):
            subject_paths[subject].append(path)
    roots = {name: find_common_directory(paths) for name, paths in subject_paths.items()}
    sources = [
        make_raw_source(item, str(index), subject, roots.get(subject))
        if isinstance(item, mne.io.BaseRaw)
        else make_file_source(
            ManifestRow(make_absolute(item), str(item), subject, root=roots[subject])
        )
        for index, (item, subject) in items.items()
    ]
    notes = []
    if len({path.parent for path in subject_paths[DEFAULT_SUBJECT]}) > 1:
        notes.append("The files that are given one by one are treated as one subject's.")
    return DatasetIndex("recordings", sources, notes=notes)


def pool_datasets(datasets: Sequence[DatasetIndex]) -> list[DatasetIndex]:
    """Prefix subjects and files with the name of their data set, if there are several."""
    if len(datasets) == 1:
        return list(datasets)
    names = [dataset.name for dataset in datasets]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(
            f"Two data sets have the same name, {repeated[0]}; give it once, or rename "
            "one of them."
        )
    return [
        replace(
            dataset,
            sources=[
                replace(
                    source,
                    name=f"{dataset.name}/{source.name}" if dataset.path else source.name,
                    subject=source.subject and f"{dataset.name}/{source.subject}",
                )
                for source in dataset.sources
            ],
        )
        for dataset in datasets
    ]
