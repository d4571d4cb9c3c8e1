"""Functions and constants that several test packages share."""

import importlib.util

import numpy as np
import pytest
from conftest import EVENTS
from torch import nn

from bttadg_sk import Decoder, make_bttadg_pipeline
from bttadg_sk._cli import main
from bttadg_sk.datasets import make_motor_imagery
from bttadg_sk.decoder.stream import Update

EVENT_OPTIONS = "--events T1=left_hand T2=right_hand"
HAND_CLASSES = ["left_hand", "right_hand"]
NO_MOABB = "MOABB is not installed; it needs h5py, which has no build for Python 3.15"
needs_moabb = pytest.mark.skipif(not importlib.util.find_spec("moabb"), reason=NO_MOABB)


def run_command(line, **paths):
    """Run a command line in which each key of ``paths`` is a placeholder."""
    main([str(paths.get(word, word)) for word in line.split()])


def make_small_data():
    return make_motor_imagery(3, 20, n_sessions=2, n_channels=5, random_state=0)


def write_subject_files(directory, data, names):
    """Write one trial file for each subject, and return the directory as a string."""
    for subject, name in enumerate(names, 1):
        mask = data.subjects == subject
        np.savez(
            directory / f"{name}.npz",
            X=data.X[mask],
            y=data.y[mask],
            session=data.sessions[mask],
            sfreq=data.sfreq,
            ch_names=data.ch_names,
        )
    return str(directory)


def transform_samples(raw, function):
    return raw.copy().apply_function(function, channel_wise=False)


def merge_updates(updates):
    merged = Update([], [], [], [])
    for update in updates:
        for results, new_results in zip(merged, update):
            results.extend(new_results)
    return merged


def make_fixed_length_module():
    """Return a module that accepts only 3 s of 9 channels at 128 Hz, for two classes."""
    return nn.Sequential(nn.Flatten(), nn.Linear(9 * 384, 2))


def fit_fixed_length_decoder(raws):
    pipeline = make_bttadg_pipeline(
        random_state=0, net__module=make_fixed_length_module(), net__max_epochs=2
    )
    return Decoder(EVENTS, window=(0, 3), pipeline=pipeline).fit(raws[:2], [1, 2])
