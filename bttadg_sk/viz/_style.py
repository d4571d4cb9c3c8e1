"""The colors, labels and axes that all figures share."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# The Okabe-Ito palette, which is safe for color-blind readers.
_COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]


def get_color(index: int) -> str:
    return _COLORS[index % len(_COLORS)]


def escape_label(name: object) -> str:
    """Keep matplotlib from parsing a name as mathtext, or omitting it from a legend."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def get_figure(ax: Axes) -> Figure:
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure


def prepare_axes(ax: Axes | None, width: float = 6) -> tuple[Figure, Axes]:
    if ax is not None:
        return get_figure(ax), ax
    figure, ax = plt.subplots(figsize=(width, 4), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return figure, ax


def add_legend(ax: Axes, n_columns: int) -> None:
    """Put the legend above the axes, where it covers no data."""
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=n_columns,
        frameon=False,
        fontsize="small",
    )
