"""Figures of what the network has learned."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import mne
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.transforms import offset_copy

from bttadg_sk._network.estimator import SincAdaptNetClassifier
from bttadg_sk._network.sinc import SincNet
from bttadg_sk._quality.spectrum import is_in_passband
from bttadg_sk._utils.channel_names import STANDARD_MONTAGE, get_standard_labels
from bttadg_sk._utils.linalg import compute_inverse_sqrt
from bttadg_sk._utils.trials import find_channel_indices
from bttadg_sk._utils.validation import check_fitted
from bttadg_sk.pipeline import AdaptivePipeline
from bttadg_sk.viz._models import Model, get_pipeline
from bttadg_sk.viz._style import (
    add_legend,
    escape_label,
    get_color,
    get_figure,
    prepare_axes,
)

_ANNOTATED_CHANNELS = ("c3", "cz", "c4")
_BANDS_HZ = {"mu": (8, 13), "beta": (13, 30), "gamma": (30, np.inf)}


def _get_sinc_network(pipeline: AdaptivePipeline) -> SincAdaptNetClassifier:
    net = pipeline[1]
    check_fitted(net)
    if not isinstance(getattr(net, "module_", None), SincNet):
        raise ValueError("This figure needs SincAdaptNet as the second step's network.")
    return net


def plot_bands(pipeline: Model, *, ax: Axes | None = None) -> Figure:
    """Plot the learned band-pass filters and their summed response.

    The legend gives the fractions of that response in the mu, beta and gamma bands,
    over the passband of the training data. Frequencies at which their power density is
    under a quarter of that near 25 Hz are hatched.
    """
    pipeline = get_pipeline(pipeline)
    net = _get_sinc_network(pipeline)
    fig, ax = prepare_axes(ax)
    kernels = net.module_.sinc().real.numpy(force=True)
    sfreq = net.module_.sinc.sfreq
    n_fft = int(16 * sfreq)
    freqs = np.fft.rfftfreq(n_fft, 1 / sfreq)
    gains = np.abs(np.fft.rfft(kernels, n_fft))
    gains /= gains.max(axis=1, keepdims=True)
    total = gains.sum(axis=0)
    ax.plot(freqs, gains.T, color="0.55", linewidth=0.8)
    ax.plot(freqs, total, color="black", label="sum")
    spectrum = getattr(getattr(pipeline[0], "_source", None), "spectrum", None)
    has_signal = np.ones(len(freqs), bool)
    if spectrum is not None:
        has_signal = is_in_passband(spectrum, freqs)
    for index, (name, (low, high)) in enumerate(_BANDS_HZ.items()):
        in_band = has_signal & (freqs >= low) & (freqs < high)
        if in_band.any():
            label = f"{name}: {total[in_band].sum() / total[has_signal].sum():.0%}"
            ax.fill_between(
                freqs,
                total,
                where=in_band.tolist(),
                color=get_color(index),
                alpha=0.3,
                label=label,
            )
    if not has_signal.all():
        ax.fill_between(
            freqs,
            total,
            where=(~has_signal).tolist(),
            label="little power in the data",
            facecolor="none",
            edgecolor="0.75",
            hatch="///",
            linewidth=0,
        )
    max_freq = min(sfreq / 2, net.bands_.max() + 12)
    ax.set(xlabel="Frequency (Hz)", ylabel="Gain (each band's peak is 1)")
    ax.set(xlim=(0, max_freq), ylim=(0, None))
    add_legend(ax, n_columns=3)
    return fig


def _make_standard_info(net: SincAdaptNetClassifier) -> mne.Info:
    montage = mne.channels.make_standard_montage(STANDARD_MONTAGE)
    spellings = {name.casefold(): name for name in montage.ch_names}
    labels = get_standard_labels(net.ch_names_ or [])
    if not labels or not set(labels) <= set(spellings):
        raise ValueError(
            "Topomaps need channel positions: fit with 10-05 names, or pass an info "
            f"with a montage. The names are {net.ch_names_}."
        )
    names = [spellings[label] for label in labels]
    return mne.create_info(names, net.sfreq_, "eeg").set_montage(montage)


def plot_patterns(
    pipeline: Model,
    *,
    info: mne.Info | None = None,
    ax: Sequence[Axes] | None = None,
) -> Figure:
    """Plot, for each class, the learned component with the largest drop in power (ERD).

    A map shows where on the scalp that power is lost, in blue as is usual for ERD. It is
    the square of the component's pattern, projected back through the alignment. The
    filter's weights would mislead, since they also cancel noise.
    After ``adapt`` or ``partial_fit`` the maps are the target's.

    Parameters
    ----------
    pipeline : AdaptivePipeline or Decoder
    info : mne.Info, optional
        With the channels' positions. By default they come from the 10-05 names.
    ax : list of Axes, optional
        One for each class.
    """
    pipeline = get_pipeline(pipeline)
    ea = pipeline[0]
    net = _get_sinc_network(pipeline)
    if info is None:
        info = _make_standard_info(net)
    elif net.ch_names_:
        picks = find_channel_indices(tuple(net.ch_names_), tuple(info.ch_names))
        info = mne.pick_info(info, picks)
    if ax is None:
        n_classes = len(net.classes_)
        ax = plt.subplots(
            1, n_classes, figsize=(3.2 * n_classes, 3.2), layout="constrained"
        )[1]
    if np.array(ax).shape != net.classes_.shape:
        raise ValueError(f"ax must hold {len(net.classes_)} Axes, one for each class.")
    fig = get_figure(ax[0])
    powers = np.einsum(
        "fi,kij,fj->kf", net.filters_, net.class_covariances_, net.filters_
    )
    changes = powers / powers.mean(axis=0) - 1
    whitener = compute_inverse_sqrt(ea.reference_, float(ea.reg))
    names = [
        label.capitalize() if label in _ANNOTATED_CHANNELS else ""
        for label in get_standard_labels(info.ch_names)
    ]
    for axes, label, change in zip(ax, net.classes_, changes, strict=True):
        pattern = np.linalg.solve(whitener, net.patterns_[change.argmin()])
        power = np.square(pattern)
        image, _ = mne.viz.plot_topomap(
            -power / power.max(),
            info,
            axes=axes,
            names=names,
            cmap="Blues_r",
            vlim=(-1, 0),
            # Don't extrapolate beyond the electrodes.
            extrapolate="local",
            border=0,
            contours=0,
            res=256,
            show=False,
        )
        for text in axes.texts:
            text.set_transform(offset_copy(axes.transData, fig, y=7, units="points"))
            text.set_path_effects([withStroke(linewidth=2, foreground="white")])
        axes.set_title(f"{escape_label(label)}\npower {change.min():+.0%}")
    fig.colorbar(image, ax=list(ax), label="Power change (peak is -1)", shrink=0.7)
    return fig
