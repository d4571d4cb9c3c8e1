"""The source trials as the network and the linear heads are trained on them."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from bttadg_sk._network.ensemble import NOT_HELD_OUT, assign_folds
from bttadg_sk._network.power_net import RHYTHM_BAND_HZ
from bttadg_sk._network.reflection import Reflection, find_reflection
from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.batch import TrialBatch
from bttadg_sk._utils.features import TrialTiming
from bttadg_sk._utils.signals import split_into_chunks


@dataclass(frozen=True)
class TrainingSet:
    """Source trials that are not flat. Every array has one row for each trial."""

    #: In float32, at the network's rate and scale.
    signals: FloatArray
    timing: TrialTiming
    labels: IntArray
    recording_ids: IntArray
    #: The ensemble member that holds each trial out.
    folds: IntArray
    #: The covariances in the mu and beta bands, with unit trace.
    covariances: FloatArray
    reflection: Reflection | None

    def compute_class_covariances(self, held_out_fold: int | None = None) -> FloatArray:
        """Return (n_classes, n_channels, n_channels): the means without one fold."""
        is_used = self.folds != held_out_fold
        masks = [is_used & (self.labels == k) for k in range(self.labels.max() + 1)]
        return np.array([self.covariances[m].mean(axis=0, dtype=float) for m in masks])


def make_training_set(
    batch: TrialBatch, labels: IntArray, timing: TrialTiming, n_members: int, mirror: bool
) -> TrainingSet:
    """Assign the folds, compute the covariances, and look for a reflection."""
    folds = assign_folds(batch, labels, n_members)
    chunks = [batch.data[chunk] for chunk in split_into_chunks(batch.data)]
    covariances = np.concatenate(
        [_compute_rhythm_covariances(c, timing.sfreq) for c in chunks]
    )
    reflection = None
    if mirror and batch.info.ch_names:
        # The symmetry is cross-validated, so a single member needs folds of its own.
        halves = np.arange(len(labels)) * 2 // len(labels)
        groups = halves if folds[0] == NOT_HELD_OUT else folds
        reflection = find_reflection(covariances, labels, groups, batch.info.ch_names)
    recording_ids = batch.get_recording_ids()
    return TrainingSet(
        batch.data, timing, labels, recording_ids, folds, covariances, reflection
    )


def _compute_rhythm_covariances(signals: FloatArray, sfreq: float) -> FloatArray:
    start, stop = fft.rfftfreq(signals.shape[2], 1 / sfreq).searchsorted(RHYTHM_BAND_HZ)
    # As real numbers, the coefficients give the real part of the cross-spectrum.
    spectra = np.ascontiguousarray(fft.rfft(signals)[..., start:stop]).view(signals.dtype)
    covariances = spectra @ spectra.mT
    traces = np.trace(covariances, axis1=1, axis2=2)[:, None, None]
    return covariances / np.maximum(traces, np.finfo(traces.dtype).tiny)
