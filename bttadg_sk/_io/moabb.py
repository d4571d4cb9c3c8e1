"""MOABB's data sets as sources."""

import copy
import difflib
import inspect
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import mne

from bttadg_sk._io.channels import ChannelOptions
from bttadg_sk._io.runs import Cue, Recording, Run, get_annotation_markers
from bttadg_sk._io.sessions import make_named_session
from bttadg_sk._io.sources import DatasetIndex, Source, make_run
from bttadg_sk._utils.extras import require_extra
from bttadg_sk._utils.names import make_natural_key

if TYPE_CHECKING:
    from moabb.datasets.base import BaseDataset

# An alias is evaluated lazily, so signatures can be inspected without importing MOABB.
type MoabbDataset = BaseDataset

# The flags by which MOABB's constructors select tasks.
_TASKS = ("imagined", "executed")


def make_moabb_dataset(name: str, accept_terms: bool) -> MoabbDataset:
    """Instantiate the MOABB data set with this class name."""
    with require_extra("moabb"):
        from moabb.datasets.utils import dataset_list

    dataset_types = {dataset_type.__name__: dataset_type for dataset_type in dataset_list}
    if name not in dataset_types:
        suggestions = difflib.get_close_matches(name, dataset_types)
        raise ValueError(f"MOABB has no data set {name!r}. Similar names: {suggestions}.")
    dataset_type = dataset_types[name]
    if "accept" not in inspect.signature(dataset_type).parameters:
        return dataset_type()
    if not accept_terms:
        raise ValueError(
            f"{name} has terms of use, given on its page in MOABB's documentation. If "
            "you agree to them, add --accept-terms."
        )
    return dataset_type(accept=True)


def is_moabb_dataset(value: object) -> bool:
    """Recognize a MOABB data set without importing MOABB."""
    return hasattr(value, "subject_list")


def get_window_start(dataset: MoabbDataset) -> float:
    """Return the start of the task interval, in seconds from the cue.

    An interval that starts after MOABB's event skips a fixation period, as in
    BNCI2014_001, so its start is the cue. One that starts earlier includes a baseline.
    """
    return min(float(dataset.interval[0]), 0.0)


def index_moabb(dataset: MoabbDataset, tasks: Sequence[str] = ()) -> DatasetIndex:
    """Index the subjects in ``dataset.subject_list``, without downloading them."""
    if hasattr(dataset, "index_subjects"):
        return dataset.index_subjects()
    name = type(dataset).__name__
    if dataset.paradigm != "imagery":
        raise ValueError(f"{name} is a {dataset.paradigm} data set, not motor imagery.")
    dataset = _select_tasks(dataset, tasks)
    sources = [
        Source(f"subject {subject}", str(subject), partial(_load_runs, dataset, subject))
        for subject in dataset.subject_list
    ]
    return DatasetIndex(name, sources)


def _select_tasks(dataset: MoabbDataset, tasks: Sequence[str]) -> MoabbDataset:
    """Refuse to pool imagined and executed movements, unless the user asked for both."""
    parameters = inspect.signature(type(dataset)).parameters
    if not all(task in parameters and hasattr(dataset, task) for task in _TASKS):
        return dataset
    if not set(tasks).isdisjoint(_TASKS):
        dataset = copy.copy(dataset)
        for task in _TASKS:
            setattr(dataset, task, task in tasks)
    elif all(parameters[task].default and getattr(dataset, task) for task in _TASKS):
        raise ValueError(
            f"{type(dataset).__name__} has the tasks {' and '.join(_TASKS)}. Choose one "
            "with --task, or construct the data set with executed=False."
        )
    return dataset


def _load_runs(dataset: MoabbDataset, subject: int, options: ChannelOptions) -> list[Run]:
    with mne.use_log_level("error"):
        sessions = dataset.get_data([subject])[subject]
    start = get_window_start(dataset)
    trial_interval = (start, start + float(dataset.interval[1] - dataset.interval[0]))
    runs = []
    for session in sorted(sessions, key=make_natural_key):
        for run_name, raw in sessions[session].items():
            # MOABB annotates each trial from the start of its task interval.
            markers = [
                Cue(marker.time - start, marker.name, marker.duration + start)
                if marker.name in dataset.event_id
                else marker
                for marker in get_annotation_markers(raw)
            ]
            runs.append(
                make_run(
                    Recording(raw, markers, trial_interval=trial_interval),
                    f"subject {subject} session {session} run {run_name}",
                    make_named_session(session),
                    # The options describe the user's own files.
                    ChannelOptions(),
                )
            )
    return runs
