"""The layers that both networks share: spatial filters and learned band-passes."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

# The floor of a low cut-off, as in the paper.
_MIN_CUTOFF_HZ = 0.5


@dataclass(frozen=True)
class Architecture:
    """The sizes from which a network is built. Times are at the network's rate."""

    features: Literal["power", "waveform"]
    n_channels: int
    n_times: int
    n_classes: int
    sfreq: float
    n_members: int
    n_spatial: int
    n_bands: int
    #: Seconds between the steps of a trajectory.
    step: float
    #: The upper limit of the band-passes, in Hz.
    max_cutoff: float


class SincFilterBank(nn.Module):
    """Hamming-windowed sinc band-passes whose cut-offs are learned.

    Parameters
    ----------
    low, width : Tensor of shape (n_bands,)
        The initial low cut-offs and bandwidths in Hz, above their floors.
    min_width : float
        The floor of the bandwidths, in Hz.
    duration : float
        The length of the kernels, in seconds.
    architecture : Architecture
    """

    times: Tensor
    window: Tensor

    def __init__(
        self,
        low: Tensor,
        width: Tensor,
        min_width: float,
        duration: float,
        architecture: Architecture,
    ) -> None:
        super().__init__()
        self.low, self.width = nn.Parameter(low), nn.Parameter(width)
        self.min_width = min_width
        self.max_cutoff = architecture.max_cutoff
        self.sfreq = architecture.sfreq
        self.n_taps = 2 * (int(duration * self.sfreq) // 2) + 1
        times = (torch.arange(self.n_taps) - self.n_taps // 2) / self.sfreq
        window = torch.hamming_window(self.n_taps, periodic=False)
        self.register_buffer("times", times, persistent=False)
        self.register_buffer("window", window, persistent=False)

    def compute_cutoffs(self) -> tuple[Tensor, Tensor]:
        """Return the low and the high cut-offs in Hz, each of shape (n_bands,)."""
        low = (self.low.abs() + _MIN_CUTOFF_HZ).clamp(
            max=self.max_cutoff - self.min_width
        )
        high = (low + self.width.abs() + self.min_width).clamp(max=self.max_cutoff)
        return low, high

    def forward(self) -> Tensor:
        """Return the analytic kernels, of shape (n_bands, n_taps), with a peak of 1.

        The real part is the difference of two sinc low-passes, which equals a sinc
        envelope times a cosine at the center frequency.
        """
        low, high = self.compute_cutoffs()
        envelopes = torch.outer(high - low, self.times).sinc() * self.window
        phases = torch.outer(high + low, math.pi * self.times)
        return envelopes * torch.exp(1j * phases)


class SincNet(nn.Module):
    """The base of networks that map trials to logits at each time step.

    The input has shape (n_trials, n_channels, n_times), and the output
    (n_trials, n_members, n_classes, n_steps). The ensemble members share the band-passes.
    """

    #: The samples that one step reads.
    min_times: int

    def __init__(self, architecture: Architecture, sinc: SincFilterBank) -> None:
        super().__init__()
        self.sinc = sinc
        self.stride = max(1, round(architecture.step * architecture.sfreq))
        shape = architecture.n_members * architecture.n_spatial, architecture.n_channels
        bound = 1 / math.sqrt(architecture.n_channels)
        self.spatial = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))

    @property
    def device(self) -> torch.device:
        return self.spatial.device

    def count_steps(self, n_times: int) -> int:
        """Return the length of the trajectory for a trial of ``n_times`` samples."""
        return (n_times - self.min_times) // self.stride + 1
