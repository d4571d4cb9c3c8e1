"""The protocols: which trials are the source, and which are tested."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import mne
import numpy as np
from scipy import signal

from bttadg_sk import AdaptivePipeline, make_bttadg_pipeline
from bttadg_sk._utils.array_types import FloatArray, IntArray

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
HANDS = ("left_hand", "right_hand")
TRIAL_SECONDS = 4


@dataclass(frozen=True)
class Trials:
    """Trials in recording order, with integer labels."""

    X: FloatArray
    y: IntArray
    subjects: IntArray
    sessions: IntArray
    sfreq: float
    ch_names: list[str]

    def __getitem__(self, index: Any) -> Trials:
        fields = ("X", "y", "subjects", "sessions")
        return replace(self, **{name: getattr(self, name)[index] for name in fields})

    def iter_sessions(self) -> Iterator[Trials]:
        """Yield each session of each subject."""
        for subject, session in dict.fromkeys(zip(self.subjects, self.sessions)):
            yield self[(self.subjects == subject) & (self.sessions == session)]


type Folds = Iterator[tuple[Trials, Trials]]


@cache
def read_trial_files(directory: Path, classes: tuple[str, ...]) -> Trials:
    """Read the subjects in ``directory`` who have all of ``classes``."""
    columns = []
    for path in sorted(directory.glob("sub-*.npz")):
        file = dict(np.load(path))
        if set(classes) <= set(file["y"]):
            mask = np.isin(file["y"], classes)
            X = file["X"][mask].astype(np.float32)
            y = np.array([classes.index(label) for label in file["y"][mask]])
            subjects = np.full(len(y), int(path.stem.removeprefix("sub-")))
            columns.append((X, y, subjects, file["session"][mask].astype(int)))
    if not columns:
        raise FileNotFoundError(f"No sub-NN.npz recordings in {directory}.")
    X, y, subjects, sessions = map(np.concatenate, zip(*columns))
    return Trials(
        X, y, subjects, sessions, float(file["sfreq"]), file["ch_names"].tolist()
    )


@cache
def read_physionet_runs(band: tuple[float, float] | None) -> Trials:
    """Cut PhysioNet's continuous runs into trials, unfiltered if ``band`` is None."""
    directory, X, y, subjects = DATA / "physionet_raw", [], [], []
    for path in sorted(directory.glob("S*/*.edf")):
        raw = mne.io.read_raw_edf(path, exclude=["F7..", "F8.."], verbose="error")
        samples, sfreq = raw.get_data(units="uV"), raw.info["sfreq"]
        if band:
            sos = signal.butter(4, band, "bandpass", fs=sfreq, output="sos")
            samples = signal.sosfiltfilt(sos, samples)
        events, _ = mne.events_from_annotations(raw, {"T1": 0, "T2": 1}, verbose="error")
        for start, _, label in events:
            X.append(samples[:, start : start + round(TRIAL_SECONDS * sfreq)])
            y.append(label)
            subjects.append(int(path.parent.name[1:]))
    if not X:
        raise FileNotFoundError(f"No EDF recordings in {directory}.")
    names = [name.rstrip(".").upper().replace("Z", "z") for name in raw.ch_names]
    sessions = np.zeros(len(y), dtype=int)
    return Trials(
        np.array(X, np.float32), np.array(y), np.array(subjects), sessions, sfreq, names
    )


@cache
def read_2a(classes: tuple[str, ...]) -> Trials:
    """Return the trials of 2a, which are stored at 1-48 Hz, at 8-32 Hz."""
    trials = read_trial_files(DATA / "graz_2a", classes)
    sos = signal.butter(4, (8, 32), "bandpass", fs=trials.sfreq, output="sos")
    return replace(trials, X=signal.sosfiltfilt(sos, trials.X).astype(np.float32))


def split_by_subject(data: Trials) -> Folds:
    """Leave one subject out."""
    return split_by_group(data, data.subjects)


def split_first_sessions(data: Trials) -> Folds:
    """Leave one subject out, on the first session of each."""
    return split_by_subject(data[data.sessions == 0])


def split_into_thirds(data: Trials) -> Folds:
    """Make three folds, by subject number modulo 3."""
    return split_by_group(data, data.subjects % 3)


def split_by_group(data: Trials, groups: IntArray) -> Folds:
    for group in np.unique(groups):
        yield data[groups != group], data[groups == group]


def split_by_session(data: Trials, first_test_session: int = 1) -> Folds:
    is_test = data.sessions >= first_test_session
    for subject in np.unique(data.subjects):
        is_subject = data.subjects == subject
        yield data[is_subject & ~is_test], data[is_subject & is_test]


_read_2b = partial(read_trial_files, DATA / "graz_2b", HANDS)
_read_physionet = partial(read_trial_files, DATA / "physionet")
_FOUR_2A, _FOUR_PHYSIONET = (*HANDS, "feet", "tongue"), (*HANDS, "hands", "feet")

#: The reader and the split of each protocol. A name that ends in 4 has four classes.
PROTOCOLS: dict[str, tuple[Callable[[], Trials], Callable[[Trials], Folds]]] = {
    "2a-subject": (partial(read_2a, HANDS), split_first_sessions),
    "2a-session": (partial(read_2a, HANDS), split_by_session),
    "2a-subject-4": (partial(read_2a, _FOUR_2A), split_first_sessions),
    "2a-session-4": (partial(read_2a, _FOUR_2A), split_by_session),
    "2b-subject": (_read_2b, split_by_subject),
    "2b-session": (_read_2b, partial(split_by_session, first_test_session=3)),
    "physionet-mixed": (partial(_read_physionet, HANDS), split_into_thirds),
    "physionet-mixed-4": (partial(_read_physionet, _FOUR_PHYSIONET), split_into_thirds),
    "physionet-imagery": (partial(read_physionet_runs, (8, 32)), split_into_thirds),
    "physionet-slow-waves": (partial(read_physionet_runs, (1, 48)), split_into_thirds),
}


def read_protocol_data(protocol: str) -> Trials:
    """Return all trials of the data set that a protocol uses."""
    read_data, _ = PROTOCOLS[protocol]
    return read_data()


def iter_folds(protocol: str) -> Folds:
    """Yield the source and the test trials of each fold."""
    read_data, split_data = PROTOCOLS[protocol]
    return split_data(read_data())


def subsample_class(
    y: IntArray, minority: int, ratio: float, rng: np.random.Generator
) -> IntArray:
    """Return the indices that remain when one class is cut to ``ratio`` of the other."""
    majority_indices = np.flatnonzero(y != minority)
    kept = rng.permutation(np.flatnonzero(y == minority))[
        : round(ratio * len(majority_indices))
    ]
    return np.sort(np.concatenate([majority_indices, kept]))


def fit_pipeline(source: Trials, seed: int, **params: Any) -> AdaptivePipeline:
    pipe = make_bttadg_pipeline(
        source.sfreq, source.ch_names, random_state=seed, **params
    )
    return pipe.fit(
        source.X, source.y, subjects=source.subjects, sessions=source.sessions
    )
