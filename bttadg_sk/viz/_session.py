"""Figures of how a pipeline decodes the trials of one session."""

import copy
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from numpy.typing import ArrayLike
from scipy import stats

from bttadg_sk._calibration.estimator import GMMBayesCalibrator
from bttadg_sk._network.sinc import SincNet
from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.batch import get_batch
from bttadg_sk._utils.validation import encode_labels
from bttadg_sk.viz._models import Events, Model, SessionLike, resolve_session
from bttadg_sk.viz._style import add_legend, escape_label, get_color, prepare_axes

# The fraction of the axes' height that the densities take, above the scatter plot.
_MARGINAL_HEIGHT = 0.28


def _project_session(
    model: Model, X: SessionLike, y: ArrayLike | None, events: Events
) -> tuple[GMMBayesCalibrator, FloatArray, IntArray]:
    """Return a copy of the calibrator, and the input and class of each usable trial."""
    pipeline, X, y = resolve_session(model, X, y, events)
    if y is None:
        raise ValueError(
            "y is required, unless X is a recording whose cues have classes."
        )
    features, gmm = pipeline[:-1].transform(X), copy.copy(pipeline[-1])
    labels = encode_labels(y, gmm.classes_, len(features))
    reliability = get_batch(features).reliability
    if reliability is None:
        return gmm, features, labels
    if not reliability.any():
        raise ValueError("X has no trial with a usable signal.")
    return gmm, features[reliability > 0], labels[reliability > 0]


def plot_trajectory(
    pipeline: Model,
    X: SessionLike,
    trial: int = -1,
    *,
    events: Events = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot one trial's class probabilities over time, with their means dashed.

    ``X`` and ``events`` are as for :func:`plot_alpha`. The earlier trials of ``X`` align
    the one at index ``trial``.
    """
    pipeline, X, _ = resolve_session(pipeline, X, None, events)
    fig, ax = prepare_axes(ax)
    net = pipeline[1]
    aligned = pipeline[0].transform(X)
    trajectory = net.transform(aligned)[trial]
    steps = np.arange(trajectory.shape[1])
    n_times = aligned.shape[2]
    times = (steps + 0.5) * n_times / len(steps) / net.sfreq_
    module = getattr(net, "module_", None)
    if isinstance(module, SincNet):
        times = (module.min_times / 2 + steps * module.stride) / module.sinc.sfreq
    for k, (label, proba) in enumerate(zip(net.classes_, trajectory)):
        ax.plot(times, proba, ".-", color=get_color(k), label=escape_label(label))
        ax.axhline(proba.mean(), color=get_color(k), linestyle="--", linewidth=0.8)
    ax.plot([], [], "k--", linewidth=0.8, label="mean over the trial")
    ax.set(xlabel="Time in trial (s)", ylabel="Probability")
    ax.set(xlim=(0, n_times / net.sfreq_), ylim=(0, 1))
    add_legend(ax, n_columns=3)
    return fig


def plot_alpha(
    pipeline: Model,
    X: SessionLike,
    y: ArrayLike | None = None,
    *,
    events: Events = None,
    classes: Sequence[object] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Scatter α by true class, with the calibrator's mixtures after adapting to ``X``.

    The default calibrator models the contrast between two classes' α. That is drawn
    against the sum of α, under each class's histogram and mixture density. The published
    calibrator models α itself, so each Gaussian is an ellipse of one standard deviation.
    Until a memory bank is large enough for its mixture, the Gaussian of its entries is
    drawn dashed.

    Parameters
    ----------
    pipeline : AdaptivePipeline or Decoder
    X : filtered trials or, for a decoder, recordings
        One session. The calibrator adapts to it without labels, on a copy. Rejected
        trials are left out.
    y : array of shape (n_trials,), optional
        The true classes. For recordings, by default those of the cues.
    events : dict, optional
        The class of each cue of the recordings, if not as in training.
    classes : pair of labels, optional
        The classes to show. By default the first two.
    ax : Axes, optional
    """
    gmm, features, labels = _project_session(pipeline, X, y, events)
    fig, ax = prepare_axes(ax)
    gmm.partial_fit(features)
    plotted_classes = gmm.classes_[:2] if classes is None else classes
    if len(plotted_classes) != 2:
        raise ValueError(f"classes must hold two labels; got {classes}.")
    pair = encode_labels(plotted_classes, gmm.classes_, 2)
    plot_mixtures = _plot_contrast_mixtures if gmm.anchor else _plot_alpha_mixtures
    plot_mixtures(ax, gmm, features, labels, pair)
    return fig


def _plot_class_points(
    ax: Axes,
    gmm: GMMBayesCalibrator,
    points: FloatArray,
    labels: IntArray,
    pair: IntArray,
) -> None:
    for k, marker in zip(pair, "o^"):
        x, y = points[labels == k].T
        name = escape_label(gmm.classes_[k])
        ax.scatter(x, y, 14, get_color(k), marker=marker, alpha=0.6, label=name)


def _plot_contrast_mixtures(
    ax: Axes,
    gmm: GMMBayesCalibrator,
    features: FloatArray,
    labels: IntArray,
    pair: IntArray,
) -> None:
    direction = np.eye(len(gmm.classes_))[pair].T @ [-1, 1] / np.sqrt(2)
    contrasts = gmm.embed(features) @ direction
    concentrations = np.asarray(features)[:, : len(gmm.classes_)].sum(axis=1)
    _plot_class_points(
        ax, gmm, np.column_stack([contrasts, concentrations]), labels, pair
    )

    marginal = ax.inset_axes((0, 1 - _MARGINAL_HEIGHT, 1, _MARGINAL_HEIGHT), sharex=ax)
    limits = contrasts.min() - 1, contrasts.max() + 1
    grid, bins = np.linspace(*limits, 200), np.histogram_bin_edges(contrasts, "sqrt")
    for k in pair:
        stds = np.sqrt(gmm.covariances_[k] @ direction @ direction)
        densities = stats.norm.pdf(grid[:, None], gmm.means_[k] @ direction, stds)
        marginal.plot(grid, densities @ gmm.weights_[k], color=get_color(k))
        if (values := contrasts[labels == k]).size:
            marginal.hist(
                values, bins.tolist(), density=True, color=get_color(k), alpha=0.3
            )
    marginal.set_axis_off()

    first, second = map(escape_label, gmm.classes_[pair])
    ax.plot([], [], color="black", label="mixture density")
    ax.set(xlabel=f"Standardized logit: {second} against {first}", xlim=limits)
    ax.set(ylabel="Concentration (sum of α)", yscale="log")
    low, high = ax.get_ylim()
    ax.set_ylim(low, low * (high / low) ** (1 / (1 - _MARGINAL_HEIGHT)))
    # Ticks beside the densities would read as their scale.
    for minor in (False, True):
        ax.set_yticks(
            [t for t in ax.get_yticks(minor=minor) if low <= t <= high], minor=minor
        )
    add_legend(ax, n_columns=3)


def _plot_alpha_mixtures(
    ax: Axes,
    gmm: GMMBayesCalibrator,
    features: FloatArray,
    labels: IntArray,
    pair: IntArray,
) -> None:
    _plot_class_points(ax, gmm, gmm.embed(features)[:, pair], labels, pair)
    legend = {}
    for k in pair:
        entries = gmm._get_bank_entries(k)[:, pair]
        if gmm.weights_[k].any():
            covariances = gmm.covariances_[k][:, pair][..., pair]
            gaussians = zip(gmm.weights_[k], gmm.means_[k][:, pair], covariances)
            linestyle, legend["-"] = "-", "mixture component, 1 SD"
        elif len(entries) > 2:
            gaussians = zip([0.5], [entries.mean(axis=0)], [np.cov(entries.T)])
            linestyle, legend["--"] = "--", "bank too small for a mixture, 1 SD"
        else:
            continue
        for weight, mean, covariance in gaussians:
            variances, axes = np.linalg.eigh(covariance)
            width, height = 2 * np.sqrt(variances.clip(min=0))
            angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
            ellipse = Ellipse(mean, width, height, angle=angle, linestyle=linestyle)
            ellipse.set(fill=False, color=get_color(k), linewidth=0.5 + 3 * weight)
            ax.add_patch(ellipse)
    for linestyle, label in legend.items():
        ax.plot([], [], linestyle, color="black", label=label)
    first, second = map(escape_label, gmm.classes_[pair])
    ax.set(xlabel=f"α of {first}", ylabel=f"α of {second}")
    add_legend(ax, n_columns=2)


def plot_stream(
    pipeline: Model,
    X: SessionLike,
    y: ArrayLike | None = None,
    *,
    events: Events = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the running accuracy, and the fraction of trials that the gates accepted.

    ``X``, ``y`` and ``events`` are as for :func:`plot_alpha`.
    """
    gmm, features, labels = _project_session(pipeline, X, y, events)
    fig, ax = prepare_axes(ax)
    n_initially_accepted = gmm.n_accepted_
    predictions = np.empty(len(features), int)
    n_accepted = np.empty(len(features), int)
    for index in range(len(features)):
        predictions[index] = gmm.adapt(features[[index]]).argmax()
        n_accepted[index] = gmm.n_accepted_ - n_initially_accepted
    network_proba = np.hsplit(features, 2)[1]
    n_seen = np.arange(1, len(labels) + 1)
    curves = {
        "correct, full pipeline": np.cumsum(predictions == labels),
        "correct, aligned network": np.cumsum(network_proba.argmax(axis=1) == labels),
        "accepted by the gates": n_accepted,
    }
    for index, (label, counts) in enumerate(curves.items()):
        linestyle = ["-", "--", "-."][index]
        ax.plot(
            n_seen, 100 * counts / n_seen, linestyle, color=get_color(index), label=label
        )
    ax.axhline(100 / network_proba.shape[1], color="0.5", linestyle=":", label="chance")
    ax.set(xlabel="Trial", ylabel="Fraction of trials so far (%)", ylim=(0, 102))
    add_legend(ax, n_columns=2)
    return fig
