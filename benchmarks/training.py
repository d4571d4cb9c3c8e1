"""The training of the baselines' networks, on the CPU or on a GPU."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import CosineAnnealingLR

BATCH_SIZE = 32


@dataclass(frozen=True)
class Schedule:
    """The length of a training, which meets both minimums, and Adam's settings."""

    n_epochs: int = 0
    n_updates: int = 0
    lr: float = 1e-3
    #: Lower the learning rate to zero along half a cosine.
    anneal: bool = False


@dataclass(frozen=True)
class TrainingJob:
    """One network to train."""

    make_network: Callable[[], nn.Module]
    #: Aligned trials and their labels, on the device that trains.
    X: Tensor
    y: Tensor
    seed: int
    #: The batches of an epoch, which are drawn without replacement.
    n_batches: int
    schedule: Schedule


def train_network(job: TrainingJob) -> nn.Module:
    """Return the trained network, in evaluation mode."""
    torch.manual_seed(job.seed)
    network, schedule = job.make_network().to(job.X.device).train(), job.schedule
    n_epochs = max(schedule.n_epochs, math.ceil(schedule.n_updates / job.n_batches))
    optimizer = torch.optim.Adam(network.parameters(), lr=schedule.lr, fused=True)
    scheduler = CosineAnnealingLR(optimizer, n_epochs * job.n_batches)
    for _ in range(n_epochs):
        order = torch.randperm(len(job.X), device=job.X.device)
        for indices in order[: job.n_batches * BATCH_SIZE].view(-1, BATCH_SIZE):
            run_update(network, optimizer, job.X[indices], job.y[indices])
            if schedule.anneal:
                scheduler.step()
    return network.eval()


def run_update(
    network: nn.Module, optimizer: torch.optim.Optimizer, X: Tensor, y: Tensor
) -> None:
    """Take one step on the cross-entropy of a batch."""
    optimizer.zero_grad()
    nn.functional.cross_entropy(network(X), y).backward()
    optimizer.step()
