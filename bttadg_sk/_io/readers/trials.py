"""Files of epoched trials, and their conversion to continuous recordings."""

import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import mne
import numpy as np
from numpy.typing import ArrayLike

from bttadg_sk._io.runs import Cue, Recording
from bttadg_sk._utils.array_types import FloatArray, StrArray
from bttadg_sk._utils.batch import RecordingInfo, TrialBatch, attach_metadata
from bttadg_sk._utils.names import make_natural_key
from bttadg_sk._utils.trials import validate_source_trials
from bttadg_sk._utils.validation import check_labels, check_real_array

# Its group is the subject's name.
_FILE_NAME = re.compile(
    r"([^.].*?)(?:[-_.]epo(?:chs)?\.fif(?:\.gz)?|\.npz)", re.IGNORECASE
)
# Padding on each side of a trial, for the band-pass transient to decay.
_PADDING_SECONDS = 1.0


@dataclass(frozen=True)
class TrialFile:
    """Trials in microvolts, with their labels and sessions as strings."""

    trials: TrialBatch
    labels: StrArray
    #: Empty strings if the file has no sessions.
    sessions: StrArray


def parse_subject(path: Path) -> str | None:
    """Return the name of a trial file without its suffix, or None for another file."""
    match = _FILE_NAME.fullmatch(path.name)
    return match[1] if match and not _is_saved_model(path) else None


def is_trial_file(path: Path) -> bool:
    return parse_subject(path) is not None


def _is_saved_model(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return {"manifest.npy", "X.npy"} & set(archive.namelist()) == {"manifest.npy"}


def read_trial_file(path: Path) -> TrialFile:
    """Read an ``.npz`` or ``-epo.fif`` file."""
    read_arrays = _read_npz if path.suffix.lower() == ".npz" else _read_fif
    X, y, sessions = read_arrays(path)
    trials = validate_source_trials(X, None, None)
    n_trials = len(trials.data)
    if sessions is None:
        session_names = np.full(n_trials, "")
    else:
        column = np.resize(sessions, n_trials) if np.size(sessions) == 1 else sessions
        session_names = _convert_to_strings(column, n_trials)
    info = replace(trials.info, tmin=trials.info.tmin or 0.0)
    return TrialFile(
        replace(trials, info=info),
        labels=_convert_to_strings(y, n_trials),
        sessions=session_names,
    )


def _read_npz(path: Path) -> tuple[FloatArray, ArrayLike, ArrayLike | None]:
    with np.load(path) as file:
        if missing := {"X", "y", "sfreq"} - set(file):
            raise ValueError(f"it lacks the arrays {sorted(missing)}")
        ch_names = None
        if "ch_names" in file:
            ch_names = file["ch_names"].astype(str).ravel().tolist()
        info = RecordingInfo(float(file["sfreq"].item()), ch_names)
        X = attach_metadata(TrialBatch(check_real_array(file["X"]), info))
        return X, file["y"], _get_sessions(file)


def _read_fif(path: Path) -> tuple[FloatArray, ArrayLike, ArrayLike | None]:
    try:
        epochs = mne.read_epochs(path, verbose="error")
    except ValueError as error:
        raise ValueError(f"it is truncated, or holds no Epochs ({error})") from error
    trials = validate_source_trials(epochs, None, None)
    event_names = {code: name for name, code in epochs.event_id.items()}
    y = np.array([event_names[code] for code in epochs.events[:, 2]])
    X = attach_metadata(replace(trials, data=trials.data * 1e6))
    return X, y, _get_sessions({} if epochs.metadata is None else epochs.metadata)


def _get_sessions(columns: Mapping[str, ArrayLike]) -> ArrayLike | None:
    return columns.get("session", columns.get("sessions"))


def _convert_to_strings(column: ArrayLike, n_trials: int) -> StrArray:
    """Convert 1, 1.0 and b"1", as different tools save a label, to the same string."""
    values = check_labels(column, n_trials)
    if values.dtype.kind == "f":
        return np.array([f"{value:.15g}" for value in values])
    return np.strings.strip(values.astype(str))


def make_epoched_recordings(file: TrialFile) -> list[Recording]:
    """Concatenate each session's trials into a recording, with reflection padding."""
    X = file.trials.data
    sfreq = file.trials.info.sfreq
    assert sfreq is not None
    tmin = file.trials.info.tmin or 0.0
    n_padding = round(_PADDING_SECONDS * sfreq)
    ch_names = file.trials.info.ch_names or [str(index) for index in range(X.shape[1])]
    info = mne.create_info(ch_names, sfreq, "eeg")
    is_bad = file.trials.get_bad_channel_mask().all(axis=0)
    info["bads"] = np.array(info.ch_names)[is_bad].tolist()

    recordings = []
    for session in sorted(set(file.sessions.tolist()), key=make_natural_key):
        in_session = file.sessions == session
        volts = X[in_session].astype(float) / 1e6
        padded = np.pad(volts, [(0, 0), (0, 0), (n_padding, n_padding)], "reflect")
        onsets = (np.arange(len(padded)) * padded.shape[2] + n_padding) / sfreq - tmin
        labels = file.labels[in_session].tolist()
        recordings.append(
            Recording(
                mne.io.RawArray(np.hstack(list(padded)), info, verbose="error"),
                markers=list(map(Cue, onsets.tolist(), labels, strict=True)),
                session=session,
                trial_interval=(tmin, tmin + X.shape[2] / sfreq),
                is_epoched=True,
            )
        )
    return recordings
