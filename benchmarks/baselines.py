"""How the baselines' networks are aligned and adapted, from published descriptions."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from pyriemann.geometry.base import invsqrtm
from torch import nn

from benchmarks.networks import Architecture, EEGNet
from benchmarks.protocols import Trials
from benchmarks.training import (
    BATCH_SIZE,
    Schedule,
    TrainingJob,
    run_update,
    train_network,
)
from bttadg_sk._network.reflection import Reflection
from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.channel_names import find_contralateral_channels

# OTTA's authors use this many trials on 2a.
OTTA_BUFFER_SIZE = 32
MIN_BUFFER_SIZE = 8


def make_hand_reflection(trials: Trials) -> Reflection:
    """Return the swap of homologous channels, and of the hands, labeled 0 and 1."""
    channels = find_contralateral_channels(trials.ch_names)
    if channels is None:
        raise ValueError(f"The channels {trials.ch_names} have no left-right pairs.")
    return Reflection(channels, np.array([1, 0, *range(2, trials.y.max() + 1)]))


def _list_source_sessions(source: Trials, mirror: bool) -> list[Trials]:
    sessions = list(source.iter_sessions())
    if mirror:
        reflection = make_hand_reflection(source)
        X, y = source.X[:, reflection.channels], reflection.classes[source.y]
        sessions += replace(source, X=X, y=y).iter_sessions()
    return sessions


def _compute_covariances(X: FloatArray) -> FloatArray:
    return (X @ X.swapaxes(-1, -2)).astype(float) / X.shape[-1]


def _whiten_trials(reference: FloatArray, X: FloatArray) -> torch.Tensor:
    return torch.from_numpy(invsqrtm(reference).astype(np.float32) @ X)


def align_sessions(sessions: list[Trials]) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the trials, aligned separately for each session, and their labels."""
    X = torch.cat(
        [_whiten_trials(_compute_covariances(s.X).mean(axis=0), s.X) for s in sessions]
    )
    return X, torch.from_numpy(np.concatenate([s.y for s in sessions]))


def make_training_jobs(
    architecture: Architecture,
    source: Trials,
    seeds: Iterable[int],
    schedule: Schedule,
    mirror: bool = False,
    device: str = "cpu",
) -> Iterator[TrainingJob]:
    """Yield a job for each seed. ``mirror`` reflects about half of each batch."""
    X, y = align_sessions(_list_source_sessions(source, mirror))
    make_network = partial(architecture, *X.shape[1:], len(y.unique()), source.sfreq)
    X, y, n_batches = X.to(device), y.to(device), len(source.y) // BATCH_SIZE
    for seed in seeds:
        yield TrainingJob(make_network, X, y, seed, n_batches, schedule)


def train_eegnet(source: Trials, n_epochs: int, seed: int, reordered: bool) -> nn.Module:
    """Train one EEGNet on the CPU."""
    architecture = partial(EEGNet, reordered=reordered)
    jobs = make_training_jobs(architecture, source, [seed], Schedule(n_epochs=n_epochs))
    return train_network(next(jobs))


def fine_tune_offline(
    net: nn.Module, sessions: list[Trials], n_epochs: int = 30
) -> nn.Module:
    """Fine-tune a copy on one subject's labeled sessions."""
    net = copy.deepcopy(net).train()
    X, y = align_sessions(sessions)
    optimizer = torch.optim.Adam(net.parameters(), lr=1e-3, fused=True)
    for _ in range(n_epochs):
        for indices in torch.randperm(len(X))[: len(X) // 32 * 32].split(32):
            run_update(net, optimizer, X[indices], y[indices])
    return net.eval()


def fine_tune_online(net: nn.Module, session: Trials, lr: float) -> FloatArray:
    """Decode each trial, then take one step on up to 16 of the trials labelled so far.

    The batch statistics stay the source's, because the first batches are tiny.
    """
    net = copy.deepcopy(net).eval()
    labels = torch.from_numpy(session.y)
    optimizer = torch.optim.Adam(net.parameters(), lr=lr, fused=True)
    totals = _compute_covariances(session.X).cumsum(axis=0)
    proba = []
    for n_seen, total in enumerate(totals, start=1):
        indices = [*torch.randperm(n_seen - 1)[:15].tolist(), n_seen - 1]
        batch = _whiten_trials(total / n_seen, session.X[indices])
        with torch.no_grad():
            proba.append(net(batch[-1:]).softmax(dim=1)[0].numpy())
        run_update(net, optimizer, batch, labels[indices])
    return np.array(proba)


def apply_spectral_meta_learner(probas: FloatArray) -> FloatArray:
    """Combine (networks, trials, classes) as T-TIME's authors do, causally.

    A network's weight for a class is its entry in the leading eigenvector of the
    covariance of the networks' outputs so far. Until that is defined, weights are equal.
    """
    n_networks, n_trials, n_classes = probas.shape
    scores = probas.mean(axis=0)
    for trial in range(n_networks, n_trials):
        for k in range(n_classes):
            leading = np.abs(np.linalg.eigh(np.cov(probas[:, : trial + 1, k]))[1][:, -1])
            scores[trial, k] = leading @ probas[:, trial, k] / leading.sum()
    return scores / scores.sum(axis=1, keepdims=True)


class OnlineEEGNet:
    """One session through EEGNet with online alignment, and T-TIME if ``learn``.

    T-TIME (Li et al., 2024) takes one Adam step after each prediction, on the last
    eight trials, towards confident outputs that use all classes equally.
    """

    def __init__(self, net: nn.Module, learn: bool) -> None:
        self.net = copy.deepcopy(net).cpu()
        self.learn = learn
        self.optimizer = torch.optim.Adam(self.net.parameters(), lr=1e-3)
        self.recent_trials: list[FloatArray] = []
        self.covariance_sum = np.zeros(())
        self.n_seen = 0

    def adapt(self, trial: FloatArray) -> FloatArray:
        self.n_seen += 1
        self.covariance_sum = self.covariance_sum + _compute_covariances(trial)
        self.recent_trials = [*self.recent_trials[-7:], trial]
        batch = np.array(self.recent_trials if self.learn else self.recent_trials[-1:])
        aligned = _whiten_trials(self.covariance_sum / self.n_seen, batch)
        with torch.no_grad():
            proba = self.net.eval()(aligned[-1:]).softmax(dim=1)[0].numpy()
        if self.learn and self.n_seen >= 8:
            tempered_proba = (self.net.train()(aligned) / 2).softmax(dim=1)
            entropy = torch.special.entr(tempered_proba + 1e-8).sum(dim=1).mean()
            self.optimizer.zero_grad()
            (entropy - torch.special.entr(tempered_proba.mean(dim=0)).sum()).backward()
            self.optimizer.step()
        return proba

    def replay(self, X: FloatArray) -> FloatArray:
        return np.array([self.adapt(trial) for trial in X])


@torch.no_grad()
def decode_session(net: nn.Module, X: FloatArray, adapt_batch_norm: bool) -> FloatArray:
    """Decode each trial after aligning it by the mean covariance of the trials so far.

    ``adapt_batch_norm`` selects OTTA (Wimpff et al., 2024): the batch norms take their
    statistics from a buffer of the latest trials, the current one included. Until the
    buffer holds eight trials they keep the source's, which a few trials can't replace.
    """
    net = copy.deepcopy(net).eval()
    counts = np.arange(1, len(X) + 1)[:, None, None]
    whiteners = invsqrtm(_compute_covariances(X).cumsum(axis=0) / counts)
    device = next(net.parameters()).device
    trials, whiteners = (
        torch.tensor(array, dtype=torch.float32, device=device)
        for array in (X, whiteners)
    )
    logits = net(whiteners @ trials)
    if adapt_batch_norm:
        for layer in net.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.train()
        for index in range(MIN_BUFFER_SIZE - 1, len(X)):
            buffer = trials[: index + 1][-OTTA_BUFFER_SIZE:]
            logits[index] = net(whiteners[index] @ buffer)[-1]
    return logits.softmax(dim=1).numpy(force=True)
