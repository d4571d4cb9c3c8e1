"""Loading the trials of all data sets, one run at a time."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from tqdm.auto import tqdm

from bttadg_sk._io.problems import ProblemLog
from bttadg_sk._io.runs import Run
from bttadg_sk._io.units import DEFAULT_AMPLITUDE
from bttadg_sk._utils.array_types import FloatArray, StrArray
from bttadg_sk._utils.batch import TrialBatch, attach_metadata, get_batch
from bttadg_sk._utils.names import format_counts
from bttadg_sk._utils.user_warnings import emit_warning
from bttadg_sk.decoder.config import ResolvedConfig
from bttadg_sk.decoder.montage import make_montage
from bttadg_sk.decoder.preprocessing import (
    FilteredRun,
    PreprocessingConfig,
    RunEpochs,
    filter_run,
)

# The preprocessing of the slow potentials near the eyes.
_OCULAR_BAND_HZ = (0.3, 4.0)
_OCULAR_WINDOW_SECONDS = 1.5
_OCULAR_SFREQ = 10.0
# With fewer trials per class, a run could be sorted by chance.
_MIN_SORTED_TRIALS_PER_CLASS = 5


@dataclass(frozen=True)
class EpochedDataset:
    """The trials of all subjects, with one row for each trial in every array."""

    #: float32 in volts, with the sampling rate, names and bad channels attached.
    X: FloatArray
    y: StrArray
    subjects: StrArray
    sessions: StrArray
    #: The slow potentials at the ocular channels, if requested and available.
    ocular: FloatArray | None


@dataclass(frozen=True)
class LabeledRun:
    """A preprocessed training run, with its subject and session."""

    subject: str
    session: str
    run: FilteredRun


def list_epoching_problems(
    run: FilteredRun, epochs: RunEpochs, is_training: bool
) -> list[str]:
    """Describe each conversion of the run, and its unusable trials."""
    problems = run.preprocessor.describe_conversions(is_training)
    if len(epochs.cues) < len(run.cues):
        problems.append("trials that reach outside the recording are dropped")
    if epochs.is_bad.any():
        outcome = "are dropped" if is_training else "get uniform probabilities"
        problems.append(
            f"trials with NaN, across a break or in segments marked as bad {outcome}"
        )
    return problems


def load_epochs(
    config: ResolvedConfig,
    *,
    progress: bool,
    include_ocular: bool = False,
    on_run: Callable[[LabeledRun], None] | None = None,
) -> EpochedDataset:
    """Filter and epoch every subject; report all failures in one ValueError.

    ``on_run`` is called with each continuous run, which is otherwise released after
    epoching.
    """
    configs = [config.preprocessing]
    if include_ocular and config.ocular_channels:
        configs.append(_make_ocular_config(config))
    cue_mapper = config.preprocessing.make_cue_mapper()
    errors = ProblemLog()
    problems = ProblemLog(sum(map(len, config.subject_entries.values())))
    ignored_cues = Counter[str]()
    parts = []
    for subject, entries in tqdm(
        config.subject_entries.items(), "Filtering", disable=not progress, delay=2
    ):
        subject_parts = []
        # Each run is judged against the one before, so that all of a subject's agree.
        amplitude = DEFAULT_AMPLITUDE
        name = subject
        try:
            for run in config.inventory.iter_runs(entries):
                name = run.name
                filtered_runs = filter_run(run, *configs, expected_amplitude=amplitude)
                if unit := filtered_runs[0].preprocessor.unit:
                    amplitude = unit.amplitude
                if on_run and not run.is_epoched:
                    on_run(LabeledRun(subject, run.session.name, filtered_runs[0]))
                subject_parts.append(
                    _extract_trials(subject, run, filtered_runs, config.classes, problems)
                )
                if run.trial_interval:
                    cue_names = cue_mapper.match_markers(run.cues)
                    ignored_cues.update(
                        cue.name for cue in run.cues if cue.name not in cue_names
                    )
        except Exception as error:  # Downloads and MNE's readers raise their own types.
            errors.add_problem(name, error)
            continue
        if missing := set(config.classes).difference(*(part.y for part in subject_parts)):
            errors.add_problem(subject, f"no trials of {sorted(missing)}")
        parts += [part for part in subject_parts if len(part.y)]
    problems.emit_warnings()
    errors.raise_errors()
    if ignored_cues:
        emit_warning(
            f"Trials of other classes are dropped: {format_counts(ignored_cues)}."
        )
    return _concatenate_parts(parts, tmin=config.preprocessing.window[0])


def _make_ocular_config(config: ResolvedConfig) -> PreprocessingConfig:
    start, stop = config.preprocessing.window
    start = max(start, 0)
    return PreprocessingConfig(
        events=config.preprocessing.events,
        montage=make_montage(config.ocular_channels),
        sfreq=_OCULAR_SFREQ,
        band=list(_OCULAR_BAND_HZ),
        window=[start, min(stop, start + _OCULAR_WINDOW_SECONDS)],
    )


def _extract_trials(
    subject: str,
    run: Run,
    filtered_runs: list[FilteredRun],
    classes: list[str],
    problems: ProblemLog,
) -> EpochedDataset:
    """Return a run's clean trials. A second filtered run holds the ocular channels."""
    filtered = filtered_runs[0]
    filtered = replace(
        filtered, cues=[cue for cue in filtered.cues if cue.name in classes]
    )
    epochs = filtered.extract_epochs()
    problems.add_problems(
        run.name, list_epoching_problems(filtered, epochs, is_training=True)
    )
    labels = np.array([cue.name for cue in epochs.cues], str)
    indices = np.flatnonzero(~epochs.is_bad)
    if run.trial_interval and _is_sorted_by_class(labels):
        problems.add_problem(
            run.name,
            "the trials are sorted by class, which is unlikely to be the recording "
            "order, so they are replayed in a fixed random order",
        )
        indices = np.random.default_rng(0).permutation(indices)
    ocular = None
    if len(filtered_runs) > 1:
        # Without padding, rounding at this low rate could drop the last trial.
        padded = np.pad(filtered_runs[1].samples, [(0, 0), (0, 2)])
        ocular_run = replace(filtered_runs[1], cues=epochs.cues, samples=padded)
        ocular = np.asarray(ocular_run.extract_epochs().X)[indices]
    return EpochedDataset(
        X=epochs.X[indices],
        y=labels[indices],
        subjects=np.repeat([subject], len(indices)),
        sessions=np.repeat([run.session.name], len(indices)),
        ocular=ocular,
    )


def _is_sorted_by_class(labels: StrArray) -> bool:
    n_classes = len(set(labels))
    n_blocks = 1 + np.count_nonzero(labels[1:] != labels[:-1])
    has_enough_trials = len(labels) >= _MIN_SORTED_TRIALS_PER_CLASS * n_classes
    return bool(n_classes > 1 and n_blocks == n_classes and has_enough_trials)


def _concatenate_parts(parts: list[EpochedDataset], tmin: float) -> EpochedDataset:
    """Concatenate ``parts``, and empty the list while copying to limit peak memory."""
    y = np.concatenate([part.y for part in parts])
    subjects = np.concatenate([part.subjects for part in parts])
    sessions = np.concatenate([part.sessions for part in parts])
    ocular_parts = [part.ocular for part in parts if part.ocular is not None]
    ocular = np.concatenate(ocular_parts) if ocular_parts else None
    batch = stack_trials((parts.pop(0).X for _ in range(len(parts))), len(y))
    batch = replace(batch, info=replace(batch.info, tmin=tmin))
    return EpochedDataset(attach_metadata(batch), y, subjects, sessions, ocular)


def stack_trials(parts: Iterable[FloatArray], n_trials: int) -> TrialBatch:
    """Copy the runs' trials into one float32 batch, holding one run at a time."""
    batch, start = None, 0
    for part in map(get_batch, parts):
        if batch is None:
            data = np.empty((n_trials, *part.data.shape[1:]), np.float32)
            bad_channel_mask = np.zeros(data.shape[:2], bool)
            batch = TrialBatch(data, part.info, bad_channel_mask=bad_channel_mask)
        rows = slice(start, start + len(part))
        data[rows], bad_channel_mask[rows] = part.data, part.get_bad_channel_mask()
        start = rows.stop
    assert batch is not None
    return batch
