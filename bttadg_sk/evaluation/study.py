"""The trials of a study, preprocessed as a decoder would preprocess them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import mne
import numpy as np
import pandas as pd

from bttadg_sk._io.channels import ChannelOptions
from bttadg_sk._io.indexing import Inputs, index_inputs, list_task_names
from bttadg_sk._io.moabb import get_window_start, is_moabb_dataset
from bttadg_sk._io.sources import DatasetIndex
from bttadg_sk._utils.array_types import FloatArray, IntArray, StrArray
from bttadg_sk._utils.batch import get_batch
from bttadg_sk._utils.names import assign_ids
from bttadg_sk.decoder.config import RequestedConfig, resolve_config
from bttadg_sk.decoder.epoching import load_epochs


@dataclass
class Study:
    """The trials of several subjects, ready to be evaluated.

    Attributes
    ----------
    X : ndarray of shape (n_trials, n_channels, n_times)
        Filtered trials in volts, with their sampling rate and channel names attached.
    y : ndarray of shape (n_trials,)
    subjects : ndarray of shape (n_trials,)
        Each trial's subject ID.
    sessions : ndarray of shape (n_trials,)
    subject_names : dict
        The name that each subject has in the user's files.
    eye_channels : list of str
    eyes : ndarray of shape (n_trials, n_eye_channels, n_steps) or None
        The slow potentials at the channels near the eyes, if there are any.
    epochs : mne.Epochs
        ``X``, with ``subject`` and ``session`` in its metadata.
    """

    X: FloatArray
    y: StrArray
    subjects: IntArray
    sessions: StrArray
    subject_names: dict[int, str]
    eye_channels: list[str]
    eyes: FloatArray | None

    @cached_property
    def epochs(self) -> mne.EpochsArray:
        recording = get_batch(self.X).info
        classes, labels = np.unique(self.y, return_inverse=True)
        onsets = np.arange(len(labels)) * self.X.shape[2]
        return mne.EpochsArray(
            np.asarray(self.X),
            mne.create_info(recording.ch_names, recording.sfreq, "eeg"),
            events=np.column_stack([onsets, np.zeros_like(labels), labels + 1]),
            tmin=recording.tmin,
            event_id={name: code for code, name in enumerate(classes.tolist(), 1)},
            metadata=pd.DataFrame({"subject": self.subjects, "session": self.sessions}),
            verbose="error",
        )

    def name(self, subject: int) -> str:
        """Return the name that a subject has in the user's files."""
        return self.subject_names[subject]

    def streams(self, subject: int) -> list[IntArray]:
        """Return the trial indices of each of a subject's sessions, in order."""
        is_subject = self.subjects == subject
        sessions = dict.fromkeys(self.sessions[is_subject])
        return [np.flatnonzero(is_subject & (self.sessions == name)) for name in sessions]


def build_study(
    datasets: Sequence[DatasetIndex],
    requested: RequestedConfig,
    *,
    sessions: Sequence[str | int] | None = None,
    progress: bool = False,
) -> Study:
    """Load the trials of the pooled data sets, and assign subject IDs."""
    config = resolve_config(datasets, requested, sessions, progress)
    epochs = load_epochs(config, progress=progress, include_ocular=True)
    subject_names = assign_ids(epochs.subjects.tolist(), start=1)
    subject_ids = {name: subject_id for subject_id, name in subject_names.items()}
    return Study(
        X=epochs.X,
        y=epochs.y,
        subjects=np.array([subject_ids[name] for name in epochs.subjects]),
        sessions=epochs.sessions,
        subject_names=subject_names,
        eye_channels=config.ocular_channels,
        eyes=epochs.ocular,
    )


def load_study(
    dataset: Inputs,
    classes: Sequence[str] | None = None,
    *,
    events: Mapping[str, str] | None = None,
    ch_names: Sequence[str] | None = None,
    recorded_ch_names: Sequence[str] | None = None,
    stim_channel: str | None = None,
    min_cue_interval: float | None = None,
    task: str | Sequence[str] | None = None,
    band: Sequence[float] = (8, 32),
    window: Sequence[float] | None = None,
    resample: float | None = None,
    sessions: Sequence[str | int] | None = None,
) -> Study:
    """Filter and epoch every subject; report all failures in one error.

    Parameters
    ----------
    dataset : directory, manifest or MOABB data set
        Of a MOABB data set, the subjects in ``subject_list`` are read.
    classes, events, ch_names, recorded_ch_names, stim_channel, min_cue_interval, task
        As for :class:`~bttadg_sk.Decoder`.
    band : pair of float, default=(8, 32)
        Edges of the causal band-pass in Hz.
    window : pair of float, optional
        Seconds from the cue. If ``dataset`` is one MOABB data set, they count from the
        start of its task interval, as in MOABB.
    resample : float, optional
        New sampling rate in Hz. By default the lowest in the data; one above 256 Hz is
        divided by the largest integer that the band allows.
    sessions : list of str or int, optional
        The names of the recording sessions, or the numbers in them.
    """
    if isinstance(classes, Mapping):
        raise TypeError(f"classes must be a list; pass {classes} as events=.")
    if window is not None and is_moabb_dataset(dataset):
        window = [get_window_start(dataset) + edge for edge in window]
    requested = RequestedConfig(
        events=events,
        classes=classes,
        ch_names=ch_names,
        sfreq=resample,
        band=band,
        window=window,
        channel_options=ChannelOptions(recorded_ch_names, stim_channel),
        tasks=list_task_names(task),
        min_cue_interval=min_cue_interval,
    )
    datasets = index_inputs(dataset, tasks=requested.tasks)
    return build_study(datasets, requested, sessions=sessions)
