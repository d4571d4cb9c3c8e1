"""The default network: a linear read-out of log band power at each time step."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bttadg_sk._network.sinc import Architecture, SincFilterBank, SincNet
from bttadg_sk._utils.array_types import FloatArray

#: The mu and beta rhythms, with a margin. The band-passes start evenly spread over it.
RHYTHM_BAND_HZ = (7.0, 32.0)
# A kernel of this length resolves about 8 Hz, which is therefore the initial bandwidth.
_KERNEL_SECONDS = 0.25
# Added to the power of a band, in units of an aligned channel's, before its logarithm.
_POWER_FLOOR = 1e-4
# The weights of the steps are interpolated between this many learned values.
_N_TIME_KNOTS = 8
# The cut-offs' gradient doubles the time of a batch, so only every third batch has it.
_CUTOFF_UPDATE_INTERVAL = 3
# The cut-offs must move by a few Hz, which is ten times as far as the other weights.
_CUTOFF_LR_FACTOR = 10.0 * _CUTOFF_UPDATE_INTERVAL


class PowerNet(SincNet):
    """Band-passes, spatial filters, log power, and a linear layer weighted over time."""

    def __init__(self, architecture: Architecture) -> None:
        n_members, n_bands = architecture.n_members, architecture.n_bands
        bandwidth = 2 / _KERNEL_SECONDS
        last = min(RHYTHM_BAND_HZ[1], architecture.max_cutoff) - bandwidth
        sinc = SincFilterBank(
            low=torch.linspace(RHYTHM_BAND_HZ[0], last, n_bands),
            width=torch.full((n_bands,), bandwidth - 1),
            min_width=1.0,
            duration=_KERNEL_SECONDS,
            architecture=architecture,
        )
        super().__init__(architecture, sinc)
        # Within a step, power is sampled at intervals of a third of the kernel.
        hop = max(1, round(_KERNEL_SECONDS / 3 * architecture.sfreq))
        self.delays = range(0, max(1, self.stride - hop // 2), hop)
        self.min_times = sinc.n_taps + self.delays[-1]
        self.n_steps = self.count_steps(architecture.n_times)

        n_features = architecture.n_spatial * n_bands
        self.norm = nn.BatchNorm1d(n_members * n_features, affine=False)
        shape = n_members, architecture.n_classes
        self.weight = nn.Parameter(torch.zeros(*shape, n_features))
        self.bias = nn.Parameter(torch.zeros(*shape, 1))
        self.time_weights = nn.Parameter(torch.ones(_N_TIME_KNOTS))
        self._n_batches = 0
        self._kernel_cache: tuple[object, Tensor] | None = None

    def forward(self, X: Tensor, first_step: int | None = None) -> Tensor:
        """Return logits of shape (n_trials, n_members, n_classes, n_steps).

        ``first_step`` is the position of a short window within the trial, if known.
        """
        windows = X.unfold(2, self.min_times, self.stride).transpose(0, 1)
        n_channels, n_trials, n_steps, _ = windows.shape
        # The two linear filters commute. With the band-passes first, no gradient flows
        # back through the overlapping windows. The last axis is trials times steps.
        filtered = self._get_delayed_kernels() @ windows.reshape(-1, self.min_times).T
        filtered = filtered.view(len(filtered), n_channels, -1)
        self._n_batches += self.training
        sources = torch.bmm(self.spatial.expand(len(filtered), -1, -1), filtered)

        # (n_delays * 2 parts, n_bands, n_sources, n_trials * n_steps)
        sources = sources.view(2 * len(self.delays), -1, *sources.shape[1:])
        power = (sources * sources).sum(dim=0)
        features = (power + _POWER_FLOOR).log().transpose(0, 1)
        features = self.norm(features.reshape(1, -1, n_trials * n_steps))

        features = features.view(len(self.weight), -1, n_trials * n_steps)
        logits = torch.baddbmm(self.bias, self.weight, features)
        logits = logits.view(len(logits), -1, n_trials, n_steps).permute(2, 0, 1, 3)
        n_trained_steps = n_steps if self.is_whole_trial(n_steps) else self.n_steps
        basis = _design_time_basis(n_steps, n_trained_steps, first_step)
        return logits * (torch.as_tensor(basis, device=X.device) @ self.time_weights)

    def get_lr_factors(self) -> dict[str, float]:
        """Return the factors on the learning rate, by parameter name pattern."""
        # Adam moves every weight equally fast, and a unit filter's weights are small.
        return {"sinc.*": _CUTOFF_LR_FACTOR, "spatial": self.spatial.shape[1] ** -0.5}

    def is_whole_trial(self, n_steps: int) -> bool:
        """Tell whether a window has the length of the training trials, within a step."""
        return abs(n_steps - self.n_steps) <= 1

    def _get_delayed_kernels(self) -> Tensor:
        """Return the kernels, which are cached unless their gradient is needed."""
        skips_gradient = self.training and self._n_batches % _CUTOFF_UPDATE_INTERVAL
        if torch.is_grad_enabled() and not skips_gradient:
            return self._compute_delayed_kernels()
        low, width = self.sinc.low, self.sinc.width
        key = low.tolist(), width.tolist(), low.device
        if self._kernel_cache is None or self._kernel_cache[0] != key:
            self._kernel_cache = key, self._compute_delayed_kernels().detach()
        return self._kernel_cache[1]

    def _compute_delayed_kernels(self) -> Tensor:
        """Return (n_delays * 2 * n_bands, min_times): each part at each delay."""
        kernels = self.sinc()
        # With this scale, the sum of the squared outputs is the mean power of the band.
        kernels = kernels / (
            kernels.abs().sum(dim=1, keepdim=True) * len(self.delays) ** 0.5
        )
        kernels, last = torch.cat([kernels.real, kernels.imag]), self.delays[-1]
        return torch.cat([functional.pad(kernels, (d, last - d)) for d in self.delays])


@lru_cache(maxsize=64)
def _design_time_basis(
    n_steps: int, n_trained_steps: int, first_step: int | None
) -> FloatArray:
    """Return (n_steps, n_knots): the linear interpolation of the time weights.

    A short window at an unknown position in the trial gets their mean.
    """
    if first_step is None and n_steps != n_trained_steps:
        return np.full((n_steps, _N_TIME_KNOTS), 1 / _N_TIME_KNOTS, np.float32)
    steps = np.minimum(np.arange(n_steps) + (first_step or 0), n_trained_steps - 1)
    positions = (steps + 0.5) * _N_TIME_KNOTS / n_trained_steps - 0.5
    knots = np.arange(_N_TIME_KNOTS)
    rows = [np.interp(positions, knots, row) for row in np.eye(_N_TIME_KNOTS)]
    return np.array(rows, np.float32).T
