"""Write the files of the current format version: python -m tests.models.generate"""

from pathlib import Path

import mne
import numpy as np

from bttadg_sk import Decoder, make_bttadg_pipeline
from bttadg_sk._persistence.model_file import VERSION
from bttadg_sk.datasets import make_motor_imagery

CHANNELS, SFREQ, DURATION = ["C3", "Cz", "C4"], 128, 4
PARAMETERS = {
    "default": {},
    "paper": {
        "net__max_epochs": 30,
        "net__n_spatial": 2,
        "net__n_bands": 4,
        "net__lr": 0.005,
        "gmm__tau_conf": 0.5,
        "gmm__tau_ent": 1,
        "gmm__memory_size": 8,
        "gmm__n_components": 2,
    },
}


def get_path(name):
    return Path(__file__).with_name(f"v{VERSION}-{name}.npz")


def save_pipelines():
    """Save each preset in mid-session; return the next trials and their probabilities."""
    data = make_motor_imagery(5, 60, n_channels=3, random_state=0)
    is_source = data.subjects < 5
    X, y = data.X[~is_source].astype(np.float32), data.y[~is_source]
    expected = {"X": X[50:]}
    for preset, params in PARAMETERS.items():
        pipe = make_bttadg_pipeline(
            SFREQ, CHANNELS, preset=preset, random_state=0, **params
        )
        pipe.fit(data.X[is_source], data.y[is_source], subjects=data.subjects[is_source])
        pipe.partial_fit(X[:20], y[:20]).partial_fit(X[20:50]).save(get_path(preset))
        expected[f"v{VERSION}-{preset}"] = pipe.adapt(X[50:])
    return expected


def save_decoder():
    """Save a decoder; return a recording's samples and their feedback probabilities."""
    # The simulator's tongue, which leaves the hand areas alone, stands in for rest.
    classes = ["left_hand", "right_hand", "tongue"]
    data = make_motor_imagery(
        5, 60, n_channels=3, duration=DURATION, drift=0, classes=classes, random_state=0
    )
    info, raws = mne.create_info(CHANNELS, SFREQ, "eeg"), []
    for X, y in zip(np.split(data.X, 5), np.split(data.y, 5)):
        cues = mne.Annotations(DURATION * np.arange(len(y)), DURATION, y)
        raw = mne.io.RawArray(np.hstack([*X, X[0]]) * 1e-6, info)
        raws.append(raw.set_annotations(cues))
    decoder = Decoder({name: name for name in classes[:2]}, rest="tongue")
    decoder.fit(raws[:4], subjects=range(4)).save(get_path("decoder"))
    samples = raws[4].get_data(stop=1500)
    update = decoder.open_stream(CHANNELS, SFREQ, free=True).push(samples)
    feedback = np.array([proba for _, proba in update.feedback])
    return {"samples": samples, f"v{VERSION}-decoder": feedback}


if __name__ == "__main__":
    np.savez_compressed(get_path("stream"), **save_pipelines(), **save_decoder())
