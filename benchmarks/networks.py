"""The networks of the baselines: our own EEGNet, and two of braindecode's."""

import importlib
import math
import warnings
from collections.abc import Callable
from functools import partial
from types import ModuleType

import torch
from scipy.fft import next_fast_len
from torch import Tensor, nn

#: Builds a network from n_channels, n_times, n_classes and sfreq.
type Architecture = Callable[[int, int, int, float], nn.Module]

# braindecode's default lengths are in samples at this rate.
_BRAINDECODE_SFREQ = 250


class EEGNet(nn.Module):
    """EEGNet-4,2 (Lawhern et al., 2018) with a first kernel of half a second.

    ``reordered`` filters in space before time, and skips the batch norm between
    them, which the next one cancels. That is the same function of the weights in
    training mode, at a fraction of the cost.
    """

    def __init__(
        self,
        n_channels: int,
        n_times: int,
        n_classes: int,
        sfreq: float,
        reordered: bool = False,
    ) -> None:
        super().__init__()
        self.reordered = reordered
        self.n_taps = int(sfreq // 2)
        self.temporal = nn.Conv2d(1, 4, (1, self.n_taps), bias=False)
        self.temporal_norm = nn.BatchNorm2d(4)
        self.spatial = nn.Conv2d(4, 8, (n_channels, 1), groups=4, bias=False)
        self.head = nn.Sequential(
            nn.BatchNorm1d(8),
            nn.ELU(),
            nn.AvgPool1d(4),
            nn.Dropout(0.25),
            nn.ZeroPad1d((7, 8)),
            nn.Conv1d(8, 8, 16, groups=8, bias=False),
            nn.Conv1d(8, 8, 1, bias=False),
            nn.BatchNorm1d(8),
            nn.ELU(),
            nn.AvgPool1d(8),
            nn.Dropout(0.25),
            nn.Flatten(),
            nn.Linear(8 * (n_times // 32), n_classes),
        )

    def forward(self, X: Tensor) -> Tensor:
        if self.reordered:
            filters, kernels = (
                self.spatial.weight[:, 0, :, 0],
                self.temporal.weight[:, 0, 0],
            )
            return self.head(_filter_sources(X, filters, kernels))
        padded = nn.functional.pad(X, ((self.n_taps - 1) // 2, self.n_taps // 2))
        filtered = self.temporal_norm(self.temporal(padded[:, None]))
        return self.head(self.spatial(filtered)[:, :, 0])


def _filter_sources(X: Tensor, filters: Tensor, kernels: Tensor) -> Tensor:
    """Apply the spatial filters, and then each kernel to its group of their outputs."""
    n_times, n_taps = X.shape[-1], kernels.shape[-1]
    n_fft = next_fast_len(n_times + n_taps, real=True)
    # Torch's `@` would copy the batch first, and make training up to half slower.
    sources = torch.fft.rfft(torch.bmm(filters.expand(len(X), -1, -1), X), n_fft)
    kernels = kernels.flip(-1).repeat_interleave(len(filters) // len(kernels), dim=0)
    filtered = torch.fft.irfft(sources * torch.fft.rfft(kernels, n_fft), n_fft)
    return filtered[..., n_taps // 2 : n_taps // 2 + n_times]


class _ReorderedConvolutions(nn.Module):
    """ATCNet's first two convolutions, in the order of a reordered EEGNet."""

    def __init__(self, temporal: nn.Conv2d, spatial: nn.Conv2d) -> None:
        super().__init__()
        self.temporal, self.spatial = temporal, spatial

    def forward(self, X: Tensor) -> Tensor:
        """Map (n_trials, 1, n_times, n_channels) to (n_trials, n_sources, n_times, 1)."""
        filters, kernels = self.spatial.weight[:, 0, 0], self.temporal.weight[:, 0, :, 0]
        return _filter_sources(X[:, 0].mT, filters, kernels)[..., None]


class _MergedConvolutions(nn.Module):
    """ShallowFBCSPNet's first two convolutions as a 1-D one, which a CPU runs faster."""

    def __init__(self, temporal: nn.Conv2d, spatial: nn.Conv2d) -> None:
        super().__init__()
        self.temporal, self.spatial = temporal, spatial

    def forward(self, X: Tensor) -> Tensor:
        """Map (n_trials, 1, n_times, n_channels) to (n_trials, n_sources, n_steps, 1)."""
        filters, kernels = self.spatial.weight[:, :, 0], self.temporal.weight[:, 0, :, 0]
        weights, bias = filters.mT @ kernels, filters.sum(dim=2) @ self.temporal.bias
        return nn.functional.conv1d(X[:, 0].mT, weights, bias)[..., None]


def make_atcnet(
    n_channels: int, n_times: int, n_classes: int, sfreq: float, reordered: bool = True
) -> nn.Module:
    """Return braindecode's ATCNet (Altaheri et al., 2023), with its default durations.

    ``reordered`` is as for :class:`EEGNet`.
    """
    lengths = _scale_lengths(
        sfreq, conv_block_kernel_length_1=64, conv_block_pool_size_1=8
    )
    net = _import_braindecode_models().ATCNet(
        n_chans=n_channels, n_outputs=n_classes, n_times=n_times, sfreq=sfreq, **lengths
    )
    if reordered:
        block = net.conv_block
        block.conv1 = _ReorderedConvolutions(block.conv1, block.conv2)
        block.bn1 = block.conv2 = nn.Identity()
    return net


def make_shallow_net(
    n_channels: int, n_times: int, n_classes: int, sfreq: float, reordered: bool = True
) -> nn.Module:
    """Return braindecode's ShallowFBCSPNet (Schirrmeister et al., 2017), likewise."""
    lengths = _scale_lengths(
        sfreq, filter_time_length=25, pool_time_length=75, pool_time_stride=15
    )
    net = _import_braindecode_models().ShallowFBCSPNet(
        n_chans=n_channels, n_outputs=n_classes, n_times=n_times, **lengths
    )
    if reordered:
        layer = net.conv_time_spat
        net.conv_time_spat = _MergedConvolutions(layer.conv_time, layer.conv_spat)
    return net


def _scale_lengths(sfreq: float, **lengths: int) -> dict[str, int]:
    """Return the lengths in samples that span the same durations at ``sfreq``."""
    scale = sfreq / _BRAINDECODE_SFREQ
    return {name: math.ceil(scale * length) for name, length in lengths.items()}


def _import_braindecode_models() -> ModuleType:
    """Import on first use, since braindecode is optional and takes seconds to load."""
    # Its other models ask MNE for deprecated montages when they are imported.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return importlib.import_module("braindecode.models")


ARCHITECTURES: dict[str, Architecture] = {
    "EEGNet": partial(EEGNet, reordered=True),
    "ShallowFBCSPNet": make_shallow_net,
    "ATCNet": make_atcnet,
}
