"""Figures of a model's learned parameters and of its performance.

Each function draws on ``ax``, or on a new figure, and returns the figure. A model is a
pipeline or a :class:`~bttadg_sk.Decoder`, and no function changes its state.
"""

from bttadg_sk.viz._network import plot_bands, plot_patterns
from bttadg_sk.viz._scores import (
    plot_confusion,
    plot_reliability,
    plot_scores,
    plot_search,
)
from bttadg_sk.viz._session import plot_alpha, plot_stream, plot_trajectory

__all__ = [
    "plot_alpha",
    "plot_bands",
    "plot_confusion",
    "plot_patterns",
    "plot_reliability",
    "plot_scores",
    "plot_search",
    "plot_stream",
    "plot_trajectory",
]
