"""The paper's data sets and splits, and the figures that it publishes for them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.protocols import (
    DATA,
    HANDS,
    PROTOCOLS,
    Folds,
    Trials,
    iter_folds,
    read_trial_files,
    split_by_session,
    split_by_subject,
)
from bttadg_sk.evaluation import load_study

BAND = (1, 48)
HAND_AND_FEET = ("right_hand", "feet")


@dataclass(frozen=True)
class Protocol:
    """One of the paper's tables.

    The sessions and trial counts are those of T-TIME, the paper's baseline; the
    paper's own are unconfirmed. ``gates`` are K, tau_conf and tau_ent; SHU takes the
    preset's.
    """

    dataset: str | None
    classes: tuple[str, ...] | None
    sessions: list[int] | None
    n_trials: int | None
    gates: tuple[int, float, float] = (6, 0.596, 0.673)
    cross_session: bool = False


PAPER_PROTOCOLS = {
    "BNCI2014_001": Protocol("BNCI2014_001", HANDS, [0], 144),
    "BNCI2014_002": Protocol("BNCI2014_002", HAND_AND_FEET, [0], 100, (4, 0.515, 0.694)),
    "BNCI2015_001": Protocol("BNCI2015_001", HAND_AND_FEET, [0], 200, (5, 0.504, 0.689)),
    "BNCI2014_001-cross-session": Protocol(
        "BNCI2014_001", HANDS, [0, 1], None, cross_session=True
    ),
    "SHU": Protocol(None, None, None, None),
}
#: The two-class protocols on local recordings that the experiments also run on.
LOCAL_PROTOCOLS = ("2a-subject", "2a-session", "2b-subject", "physionet-mixed")

_FULL_METHOD = "alignment + projection + GMM"
_CROSS_SUBJECT_2A = {
    _FULL_METHOD: 78.70,
    "1:1, all trials": 78.70,
    "1:1, smaller class": 80.40,
    "1:0.25, all trials": 68.77,
    "1:0.25, smaller class": 85.19,
}
_CROSS_SESSION_2A = {
    "network alone": 80.62,
    "projection + GMM": 81.88,
    "alignment": 82.33,
    "alignment + GMM": 82.47,
    "alignment + projection": 84.04,
    _FULL_METHOD: 86.50,
}
#: The accuracies in Luo et al. (2026), in %, by protocol and variant.
PUBLISHED_ACCURACY = {
    "2a-subject": _CROSS_SUBJECT_2A,
    "2a-session": _CROSS_SESSION_2A,
    "BNCI2014_001": _CROSS_SUBJECT_2A,
    "BNCI2014_001-cross-session": _CROSS_SESSION_2A,
    "BNCI2014_002": dict(
        zip(_CROSS_SESSION_2A, (76.40, 77.55, 78.05, 78.25, 78.88, 80.29))
    ),
    "BNCI2015_001": {_FULL_METHOD: 77.92},
}


def load_folds(name: str, directory: str | None = None) -> Folds:
    """Return the folds of a protocol. ``directory`` replaces a download."""
    if name.startswith("2a"):
        # The other benchmarks narrow 2a to 8-32 Hz; it is stored in the paper's band.
        _, split_data = PROTOCOLS[name]
        return split_data(read_trial_files(DATA / "graz_2a", HANDS))
    if name in LOCAL_PROTOCOLS:
        return iter_folds(name)
    protocol = PAPER_PROTOCOLS[name]
    dataset = directory
    if not directory:
        # Only a download needs MOABB, which takes seconds to import.
        import moabb.datasets

        dataset = getattr(moabb.datasets, protocol.dataset)()
    data = _load_trials(protocol, dataset)
    return split_by_session(data) if protocol.cross_session else split_by_subject(data)


def _load_trials(protocol: Protocol, dataset: Any) -> Trials:
    study = load_study(dataset, protocol.classes, band=BAND, sessions=protocol.sessions)
    epochs = study.epochs
    data = Trials(
        epochs.get_data().astype(np.float32),
        np.unique(study.y, return_inverse=True)[1],
        study.subjects,
        pd.factorize(epochs.metadata["session"], sort=True)[0],
        epochs.info["sfreq"],
        epochs.ch_names,
    )
    if protocol.n_trials is None:
        return data
    trial_indices = epochs.metadata.groupby("subject").cumcount().to_numpy()
    return data[trial_indices < protocol.n_trials]
