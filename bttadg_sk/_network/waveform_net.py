"""SincAdaptNet as the paper defines it, with the sizes of the authors' code."""

import torch
from torch import Tensor, nn

from bttadg_sk._network.sinc import Architecture, SincFilterBank, SincNet

N_HIDDEN_UNITS = 32
_KERNEL_SECONDS = 0.2
_LOW_CUTOFF_RANGE_HZ = (0.5, 50.0)
_MIN_BANDWIDTH_HZ = 4.0
# The loss is a mean over steps, so steps this far apart give an unbiased gradient.
_TRAINING_STEP_SECONDS = 0.125


class WaveformNet(SincNet):
    """Spat-Conv, Sinc-Conv, IncCh-Conv and Cls-Conv, applied at each time step."""

    def __init__(self, architecture: Architecture) -> None:
        first, last = _LOW_CUTOFF_RANGE_HZ
        last = min(last, architecture.max_cutoff - _MIN_BANDWIDTH_HZ - first)
        sinc = SincFilterBank(
            low=torch.linspace(first, last, architecture.n_bands),
            width=torch.full((architecture.n_bands,), _MIN_BANDWIDTH_HZ),
            min_width=_MIN_BANDWIDTH_HZ,
            duration=_KERNEL_SECONDS,
            architecture=architecture,
        )
        super().__init__(architecture, sinc)
        self.min_times = sinc.n_taps
        n_features = architecture.n_spatial * architecture.n_bands
        self.heads = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(n_features),
                nn.Linear(n_features, N_HIDDEN_UNITS),
                nn.ELU(),
                nn.LayerNorm(N_HIDDEN_UNITS),
                nn.Linear(N_HIDDEN_UNITS, architecture.n_classes),
            )
            for _ in range(architecture.n_members)
        )

    def forward(self, X: Tensor) -> Tensor:
        """Return logits of shape (n_trials, n_members, n_classes, n_steps)."""
        stride = self.stride
        if self.training:
            stride = max(stride, round(_TRAINING_STEP_SECONDS * self.sinc.sfreq))
            n_offsets = min(stride, X.shape[2] - self.min_times + 1)
            X = X[..., int(torch.randint(n_offsets, ())) :]

        sources = torch.bmm(self.spatial.expand(len(X), -1, -1), X)
        # A convolution at every stride-th sample: (n_trials, n_steps, n_sources, n_bands)
        windows = sources.unfold(2, self.sinc.n_taps, stride).transpose(1, 2)
        filtered = windows.contiguous() @ self.sinc().real.T
        features = filtered.flatten(2).chunk(len(self.heads), dim=2)
        logits = [head(member) for head, member in zip(self.heads, features)]
        return torch.stack(logits, dim=1).mT
