"""Arrays of trials as a data set for the decoder and for studies."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from bttadg_sk._io.channels import ChannelOptions
from bttadg_sk._io.readers.trials import TrialFile, make_epoched_recordings
from bttadg_sk._io.runs import Run
from bttadg_sk._io.sessions import Session
from bttadg_sk._io.sources import DatasetIndex, Source, make_run
from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.names import make_natural_key
from bttadg_sk._utils.trials import validate_source_trials


def index_arrays(
    name: str,
    X: FloatArray,
    y: ArrayLike,
    subjects: ArrayLike,
    sfreq: float,
    ch_names: Sequence[str] | None,
    sessions: ArrayLike,
) -> DatasetIndex:
    """Index trials in microvolts, as `make_motor_imagery` returns them."""
    labels = np.asarray(y).astype(str)
    subject_names = np.asarray(subjects).astype(str)
    session_names = np.asarray(sessions).astype(str)

    def load_runs(subject: str, options: ChannelOptions) -> list[Run]:
        mask = subject_names == subject
        trials = validate_source_trials(X[mask], sfreq, ch_names)
        file = TrialFile(trials, labels[mask], session_names[mask])
        return [
            make_run(recording, subject, Session(recording.session), options)
            for recording in make_epoched_recordings(file)
        ]

    order = sorted(set(subject_names.tolist()), key=make_natural_key)
    return DatasetIndex(
        name, [Source(subject, subject, partial(load_runs, subject)) for subject in order]
    )
