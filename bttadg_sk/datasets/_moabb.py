"""Arrays of trials as a MOABB data set."""

from collections.abc import Sequence
from dataclasses import replace

import joblib
import mne
import numpy as np
from numpy.typing import ArrayLike

from bttadg_sk._io.channels import MNE_STIM_NAMES, ChannelOptions
from bttadg_sk._io.runs import Run
from bttadg_sk._io.sources import DatasetIndex
from bttadg_sk._utils.extras import require_extra
from bttadg_sk._utils.names import assign_ids
from bttadg_sk._utils.trials import validate_source_trials
from bttadg_sk._utils.validation import check_column
from bttadg_sk.datasets._arrays import index_arrays

with require_extra("moabb"):
    from moabb.datasets.base import BaseDataset


def _escape_label(label: str) -> str:
    """Prefix a label that MNE would treat as a bad or edge annotation."""
    return f"_{label}" if label.lower().startswith(("bad", "edge")) else label


class ArrayDataset(BaseDataset):
    """Your own trials as a data set for MOABB's paradigms and evaluations.

    ``ArrayDataset(**make_motor_imagery())`` and ``ArrayDataset(**read_folder(path))``
    both work. Each trial is padded by reflection, so a paradigm's filter never
    mixes neighbouring trials.

    Parameters
    ----------
    X : array of shape (n_trials, n_channels, n_times)
        Trials in microvolts, in recording order, each starting at its cue.
    y : array of shape (n_trials,)
        Class names. ``LeftRightImagery`` expects ``"left_hand"`` and ``"right_hand"``.
        MOABB sees a name that begins with "bad" or "edge" with an underscore before it.
    subjects : array of shape (n_trials,)
        Integers are kept; other names are numbered from 1.
    sfreq : float
        Sampling rate in Hz.
    ch_names : list of str, optional
    sessions : array of shape (n_trials,), optional

    Attributes
    ----------
    subject_names : dict
        The given name of each of MOABB's subject numbers.
    code : str
        Includes a hash of the data, so that MOABB's cached results can't go stale.
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        subjects: ArrayLike,
        sfreq: float,
        ch_names: Sequence[str] | None = None,
        sessions: ArrayLike | None = None,
    ) -> None:
        trials = validate_source_trials(X, sfreq, ch_names, subjects, sessions)
        n_trials, n_channels, n_times = trials.data.shape
        self._X = trials.data
        self.sfreq = sfreq
        self.ch_names = trials.info.ch_names or [str(i) for i in range(n_channels)]
        self._y = check_column("y", y, n_trials).astype(str)
        self._subjects = check_column("subjects", subjects, n_trials)
        if sessions is None:
            sessions = np.zeros(n_trials, int)
        self._sessions = check_column("sessions", sessions, n_trials)
        original_names = {str(name): name for name in self._subjects.tolist()}
        self.subject_names = {
            subject_id: original_names[name]
            for subject_id, name in assign_ids(original_names, start=1).items()
        }
        session_counts = [
            len(set(self._sessions[self._subjects == name]))
            for name in self.subject_names.values()
        ]
        classes = np.unique(self._y).tolist()
        super().__init__(
            subjects=list(self.subject_names),
            sessions_per_subject=min(session_counts),
            events={_escape_label(label): code for code, label in enumerate(classes, 1)},
            code=f"ArrayDataset-{joblib.hash(vars(self))[:12]}",
            interval=[0, (n_times - 1) / sfreq],
            paradigm="imagery",
        )

    def index_subjects(self) -> DatasetIndex:
        """Index the subjects of ``subject_list``, with their original labels."""
        index = index_arrays(
            "ArrayDataset",
            self._X,
            self._y,
            self._subjects,
            self.sfreq,
            self.ch_names,
            self._sessions,
        )
        names = [str(self.subject_names[subject]) for subject in self.subject_list]
        sources = {source.subject: source for source in index.sources}
        return replace(index, sources=[sources[name] for name in names])

    def _get_single_subject_data(
        self, subject: int
    ) -> dict[str, dict[str, mne.io.BaseRaw]]:
        name = str(self.subject_names[subject])
        session_names = assign_ids(self._sessions.astype(str), start=0)
        session_ids = {session: str(number) for number, session in session_names.items()}
        [source] = [
            item for item in self.index_subjects().sources if item.subject == name
        ]
        return {
            session_ids[run.session.name]: {"0": self._make_annotated_raw(run)}
            for run in source.load_runs(ChannelOptions())
        }

    def _make_annotated_raw(self, run: Run) -> mne.io.BaseRaw:
        raw = run.raw.pick([name for name in self.ch_names if name not in MNE_STIM_NAMES])
        onsets = [cue.time for cue in run.cues]
        labels = [_escape_label(cue.name) for cue in run.cues]
        return raw.set_annotations(mne.Annotations(onsets, 0, labels))

    def data_path(self, subject: int, *args: object, **kwargs: object) -> list[str]:
        """Return no paths: the data are in memory."""
        return []
