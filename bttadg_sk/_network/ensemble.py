"""Ensemble members: their assignment to folds, and an ensemble of a user's module."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.batch import TrialBatch

#: The fold of a trial that every member is trained on.
NOT_HELD_OUT = -1


def assign_folds(batch: TrialBatch, labels: IntArray, n_folds: int) -> IntArray:
    """Return, for each source trial, the member that must not be trained on it.

    Folds consist of whole subjects if there are at least two, else of whole sessions,
    else of consecutive trials of each class. Every member is trained on all classes.
    """
    if n_folds == 1:
        return np.full(len(labels), NOT_HELD_OUT)
    assert batch.subjects is not None
    assert batch.trial_ids is not None
    classes = set(labels.tolist())
    for groups, min_groups in ((batch.subjects, 2), (batch.get_recording_ids(), n_folds)):
        folds = groups % n_folds
        is_complete = all(
            set(labels[folds != fold]) == classes for fold in range(n_folds)
        )
        if groups.max() + 1 >= min_groups and is_complete:
            return folds
    for label in classes:
        ranks = np.unique(batch.trial_ids[labels == label], return_inverse=True)[1]
        folds[labels == label] = ranks * n_folds // (ranks.max() + 1)
    return folds


def combine_members(outputs: FloatArray, folds: IntArray | None = None) -> FloatArray:
    """Average (n_trials, n_members, ...) over the members, or take the held-out one."""
    combined = outputs.sum(axis=1, dtype=float) / outputs.shape[1]
    if folds is not None:
        (held_out,) = np.nonzero(folds != NOT_HELD_OUT)
        combined[held_out] = outputs[held_out, folds[held_out]]
    return combined


class ModuleEnsemble(nn.Module):
    """Copies of a user's module, with the output shape of the built-in networks."""

    min_times = 1

    def __init__(self, module: nn.Module, n_members: int, n_classes: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(copy.deepcopy(module) for _ in range(n_members))
        self.n_classes = n_classes

    @property
    def device(self) -> torch.device | None:
        return next((tensor.device for tensor in self.parameters()), None)

    def forward(self, X: Tensor) -> Tensor:
        """Return logits of shape (n_trials, n_members, n_classes, n_steps)."""
        logits = torch.stack([member(X) for member in self.members], dim=1)
        if logits.ndim not in (3, 4) or logits.shape[2] != self.n_classes:
            raise ValueError(
                f"module must return logits of shape (trials, {self.n_classes}, steps) "
                f"or (trials, {self.n_classes}); got {tuple(logits[:, 0].shape)}."
            )
        return logits if logits.ndim == 4 else logits[..., None]
