"""A directory of trial files, one for each subject, as arrays."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from bttadg_sk._io.channels import MISSING_NAMES_PROBLEM
from bttadg_sk._io.problems import ProblemLog
from bttadg_sk._io.readers.trials import TrialFile, parse_subject, read_trial_file
from bttadg_sk._utils.batch import RecordingInfo, TrialBatch
from bttadg_sk._utils.channel_names import find_common_channels
from bttadg_sk._utils.names import (
    format_list,
    make_natural_key,
    normalize_label_case,
    select_by_subject,
)
from bttadg_sk._utils.trials import join_batches, validate_trials
from bttadg_sk._utils.user_warnings import emit_warning


def _find_trial_files(directory: Path) -> dict[str, Path]:
    """Return the path of each subject's trial file."""
    paths: dict[str, Path] = {}
    for path in sorted(directory.iterdir(), key=lambda path: make_natural_key(path.name)):
        if subject := parse_subject(path):
            if subject in paths:
                raise ValueError(
                    f"Subject {subject} has two files in {directory}; keep one."
                )
            paths[subject] = path
    return paths


def read_folder(
    folder: str | PathLike[str], subjects: Sequence[str | int] | None = None
) -> Bunch:
    """Read one ``-epo.fif`` or ``.npz`` file for each subject.

    An npz file holds ``X`` (trials, channels, times) in microvolts, ``y`` and ``sfreq``,
    and may hold ``ch_names`` and ``session``. Epochs take their labels from ``event_id``
    and their sessions from a ``session`` column of the metadata. Channels are matched
    by name, and a warning lists any that some files lack. Labels may differ in letter
    case. All invalid files are reported in one error.

    Parameters
    ----------
    folder : path-like
        The directory of the files.
    subjects : list of str or int, optional
        File names without their suffixes, or the numbers in them. By default all.

    Returns
    -------
    Bunch
        As from :func:`make_motor_imagery`, with labels, subjects and sessions as strings.
    """
    paths = _find_trial_files(Path(folder))
    if not paths:
        raise ValueError(f"{folder} contains no -epo.fif or .npz file.")
    if subjects is not None:
        paths = select_by_subject(paths, subjects)

    files: dict[str, TrialFile] = {}
    causes: dict[str, Exception] = {}
    for subject, path in paths.items():
        try:
            files[subject] = read_trial_file(path)
        except Exception as error:  # NumPy, zipfile and MNE each raise their own types.
            causes[subject] = error

    recordings = [file.trials.info for file in files.values()]
    name_lists = [recording.ch_names for recording in recordings if recording.ch_names]
    ch_names, excluded = find_common_channels(name_lists)
    parts: list[TrialBatch] = []
    for subject, file in files.items():
        reference = parts[0] if parts else file.trials
        try:
            parts.append(
                _match_trials(file.trials, reference, ch_names if name_lists else None)
            )
        except ValueError as error:
            causes[subject] = error

    errors = ProblemLog()
    for subject, path in paths.items():
        if subject in causes:
            errors.add_problem(path.name, causes[subject])
    errors.raise_errors()
    if excluded:
        emit_warning(
            f"Some files lack the channels {format_list(excluded)}, so these are "
            "dropped from all."
        )

    spellings = normalize_label_case(
        {subject: set(file.labels.tolist()) for subject, file in files.items()}
    )
    return Bunch(
        X=join_batches(parts).data,
        y=np.array(
            [spellings[label] for file in files.values() for label in file.labels]
        ),
        subjects=np.repeat(list(files), [len(file.labels) for file in files.values()]),
        sessions=np.array(
            [name or "0" for file in files.values() for name in file.sessions]
        ),
        ch_names=ch_names or None,
        sfreq=parts[0].info.sfreq,
    )


def _match_trials(
    trials: TrialBatch, reference: TrialBatch, ch_names: list[str] | None
) -> TrialBatch:
    """Pick ``ch_names``, and check the sampling rate and shape against ``reference``.

    ``ch_names`` is None if no file names its channels.
    """
    if ch_names == []:
        raise ValueError("no channel is in every file")
    if ch_names and not trials.info.ch_names:
        raise ValueError(MISSING_NAMES_PROBLEM)
    trials = validate_trials(trials, RecordingInfo(reference.info.sfreq, ch_names))
    shape = trials.data.shape[1:]
    n_channels = len(ch_names) if ch_names else reference.data.shape[1]
    expected_shape = (n_channels, reference.data.shape[2])
    # Epochs with another tmin are cropped to the common interval when they are joined.
    has_same_tmin = trials.info.tmin == reference.info.tmin
    if shape[0] != n_channels or (shape != expected_shape and has_same_tmin):
        raise ValueError(f"its trials have shape {shape}; expected {expected_shape}")
    return trials
