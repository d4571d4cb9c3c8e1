"""Simulated inputs and scores that the tests of several steps share."""

import numpy as np
from scipy.special import softmax

from benchmarks.faults import inject_fault
from bttadg_sk import DirichletProjector


def simulate_backbone(n_trials, offset=0.0, seed=0, n_classes=3):
    """Return the projections and the labels of an overconfident backbone."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_trials)
    logits = np.eye(n_classes)[y] + rng.normal(size=(n_trials, n_classes))
    logits[:, 0] += offset
    steps = 3 * logits[..., None] + rng.normal(size=(n_trials, n_classes, 12))
    return np.asarray(DirichletProjector().transform(softmax(steps, axis=1))), y


def add_fault(X, fault, span, data):
    """Return a copy of the trials with a fault in C3."""
    channels = data.ch_names.index("C3"), data.ch_names.index("CP3")
    return inject_fault(X, fault, span, channels, data.sfreq, np.random.default_rng(0))


def compute_outcome(pipe, sessions, scored=slice(None)):
    """Return the accuracy and the mean confidence over the scored trials of (X, y)."""
    proba = np.vstack([pipe.predict_proba(X)[scored] for X, _ in sessions])
    y = np.concatenate([y[scored] for _, y in sessions])
    return np.mean(pipe.classes_[proba.argmax(axis=1)] == y), proba.max(axis=1).mean()


def compute_accuracy(pipe, data, transform=np.asarray):
    """Return the mean accuracy over the subjects of simulated data."""
    masks = [data.subjects == subject for subject in np.unique(data.subjects)]
    return np.mean([pipe.score(transform(data.X[mask]), data.y[mask]) for mask in masks])
