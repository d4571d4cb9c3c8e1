"""The published method, written slowly and obviously, to test against."""

import copy
from collections import deque

import numpy as np
import torch
from scipy.special import digamma, polygamma, softmax
from scipy.stats import entropy
from sklearn.mixture import GaussianMixture
from torch import nn


class ReferenceNetwork(nn.Module):
    """The paper's network as plain convolutions, starting from the package's weights."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.sfreq, self.n_taps = module.sinc.sfreq, module.sinc.n_taps
        self.low = nn.Parameter(module.sinc.low.detach().clone())
        self.width = nn.Parameter(module.sinc.width.detach().clone())
        self.spatial = nn.Conv1d(*module.spatial.shape[::-1], kernel_size=1, bias=False)
        self.spatial.weight.data = module.spatial.detach().clone()[..., None]
        self.head = copy.deepcopy(module.heads[0])

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        """Return logits at every sample, of shape (trials, classes, steps)."""
        low = 0.5 + self.low.abs()[:, None]
        high = (low + 4 + self.width.abs()[:, None]).clamp(max=self.sfreq / 2)
        t = (torch.arange(self.n_taps) - self.n_taps // 2) / self.sfreq
        kernels = 2 * high * torch.sinc(2 * high * t) - 2 * low * torch.sinc(2 * low * t)
        kernels = kernels * torch.hamming_window(self.n_taps, periodic=False)
        kernels = kernels / kernels.max(dim=1, keepdim=True).values
        sources = self.spatial(X)
        filtered = nn.functional.conv1d(sources.flatten(0, 1)[:, None], kernels[:, None])
        features = filtered.view(len(X), -1, filtered.shape[-1]).transpose(1, 2)
        return self.head(features).transpose(1, 2)


def compute_inverse_digamma(y: np.ndarray) -> np.ndarray:
    x = np.where(y >= -2.22, np.exp(y) + 0.5, -1 / (y - digamma(1)))
    for _ in range(5):
        x -= (digamma(x) - y) / polygamma(1, x)
    return x


def estimate_dirichlet(trajectory: np.ndarray, tol: float, max_iter: int) -> np.ndarray:
    """Return α of a (classes, steps) trajectory by Minka's fixed point."""
    mean_logs = np.log(trajectory).mean(axis=1)
    mean, variance = trajectory.mean(axis=1), trajectory[0].var()
    alpha = mean * (mean[0] * (1 - mean[0]) / variance - 1)
    for _ in range(max_iter):
        previous, alpha = alpha, compute_inverse_digamma(digamma(alpha.sum()) + mean_logs)
        if np.abs(alpha / previous - 1).max() < tol:
            break
    return alpha


class ReferenceCalibrator:
    """The published Bayes rule, with scikit-learn's mixture refitted at each insert."""

    def __init__(
        self,
        n_classes: int,
        n_components: int,
        tau_conf: float,
        tau_ent: float,
        memory_size: int = 1000,
    ) -> None:
        self.n_components, self.tau_conf, self.tau_ent = n_components, tau_conf, tau_ent
        self.banks = [deque(maxlen=memory_size) for _ in range(n_classes)]
        self.mixtures: dict[int, GaussianMixture] = {}

    def adapt(self, alpha: np.ndarray, prior: np.ndarray) -> np.ndarray:
        posterior = prior
        if len(self.mixtures) == len(self.banks):
            scores = [self.mixtures[k].score([alpha]) for k in range(len(prior))]
            posterior = softmax(scores + np.log(prior))
        if posterior.max() >= self.tau_conf and entropy(posterior) <= self.tau_ent:
            self.banks[k := int(posterior.argmax())].append(alpha)
            self.refit_mixture(k)
        return posterior

    def refit_mixture(self, k: int) -> None:
        if len(bank := np.array(self.banks[k])) >= 32:
            if (
                k not in self.mixtures
                or self.mixtures[k].weights_.min() * len(bank) < 0.5
            ):
                self.mixtures[k] = self._make_mixture(bank)
            # The likelihood of the previous bank says nothing about convergence.
            self.mixtures[k].lower_bound_ = -np.inf
            self.mixtures[k].fit(bank)

    def _make_mixture(self, bank: np.ndarray) -> GaussianMixture:
        groups = np.array_split(sorted(bank, key=sum), self.n_components)
        ridge = 1e-6 * np.eye(bank.shape[1])
        return GaussianMixture(
            self.n_components,
            warm_start=True,
            weights_init=[len(g) / len(bank) for g in groups],
            means_init=[g.mean(axis=0) for g in groups],
            precisions_init=[
                np.linalg.inv(np.cov(g.T, bias=True) + ridge) for g in groups
            ],
        )
