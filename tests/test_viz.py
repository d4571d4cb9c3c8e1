from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats
from sklearn.model_selection import ParameterGrid

from bttadg_sk import viz


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_plots_use_given_axes_and_keep_state(any_pipe, data):
    X, y = data.new, data.new_y
    proba = any_pipe.predict_proba(X)
    fig, axes = plt.subplots(5)
    assert viz.plot_bands(any_pipe, ax=axes[0]) is fig
    assert viz.plot_trajectory(any_pipe, X, ax=axes[1]) is fig
    assert viz.plot_alpha(any_pipe, X, y, ax=axes[2]) is fig
    assert viz.plot_stream(any_pipe, X, y, ax=axes[3]) is fig
    assert viz.plot_reliability(y, {"ours": proba}, ax=axes[4]) is fig
    fig.canvas.draw()
    assert any_pipe["gmm"].n_seen_ == any_pipe["ea"].n_seen_ == 0
    assert all(ax.get_xlabel() and ax.get_ylabel() for ax in axes)
    assert_allclose(axes[1].lines[0].get_ydata(), any_pipe[:2].transform(X)[-1, 0])
    assert axes[3].lines[0].get_ydata()[-1] == pytest.approx(100 * any_pipe.score(X, y))


def test_plot_patterns_shows_contralateral_erd_in_blue(pipe):
    left_hand, right_hand, _ = viz.plot_patterns(pipe).axes
    for ax, side in ((left_hand, 1), (right_hand, -1)):
        image = ax.images[0].get_array()
        column = np.unravel_index(np.nanargmin(image), image.shape)[1]
        assert side * (column - image.shape[1] / 2) > 5
        red, _, blue, _ = ax.images[0].to_rgba(np.nanmin(image))
        assert blue > 2 * red


def test_plot_patterns_rejects_unknown_positions(pipe):
    pipe["net"].ch_names_ = list("abcdefghi")
    with pytest.raises(ValueError, match="pass an info"):
        viz.plot_patterns(pipe)


def get_tick_labels(figure):
    return [label.get_text() for label in figure.axes[0].get_xticklabels()]


def get_legend_texts(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def test_plot_patterns_clips_to_electrodes(pipe):
    ax = viz.plot_patterns(pipe).axes[0]
    shown = ax.images[0].get_clip_path().get_fully_transformed_path().get_extents()
    assert shown.height < 0.7 * ax.get_window_extent().height


def test_plot_bands_excludes_absent_frequencies(train, data):
    sos = signal.butter(4, (8, 26), "bandpass", fs=data.sfreq, output="sos")
    entries = get_legend_texts(viz.plot_bands(train(signal.sosfiltfilt(sos, data.X))))
    assert "little power in the data" in entries
    assert not any(entry.startswith("gamma") for entry in entries)


def test_plot_scores_shows_percentages_names_and_chance():
    table = {
        "subject": list("aabb"),
        "pipeline": list("xyxy"),
        "accuracy": [0.6, 0.7, 0.8, 0.9],
    }
    figure = viz.plot_scores(pd.DataFrame(table).assign(chance=0.5, chance_bound=0.62))
    assert get_legend_texts(figure) == [
        "x: 70.0",
        "y: 80.0",
        "chance",
        "chance bound (p = 0.05)",
    ]
    assert get_tick_labels(figure)[:-1] == ["a", "b"]


def test_plot_scores_separates_datasets_and_methods_and_gives_intervals():
    table = {
        "dataset": list("AAAABB"),
        "subject": [1, 1, 2, 2, 1, 1],
        "pipeline": list("xyxyxy"),
        "score": [0.6, 0.6, 0.7, 0.7, 0.8, 0.8],
    }
    figure = viz.plot_scores(pd.DataFrame(table), "score")
    assert get_tick_labels(figure)[:-1] == ["A 1", "A 2", "B 1"]
    ax = figure.axes[0]
    first, second = ax.get_legend_handles_labels()[0]
    assert_allclose(first.get_ydata(), [60, 70, 80])
    assert (second.get_xdata() - first.get_xdata() > 0.3).all()
    [interval] = ax.containers[0].lines[2][0].get_segments()
    assert_allclose(interval[:, 1], [45.16, 94.84], atol=0.01)


def test_plot_alpha_draws_the_default_mixture_densities(pipe, data):
    [marginal] = viz.plot_alpha(pipe, data.new, data.new_y).axes[0].child_axes
    gmm = pipe.partial_fit(data.new)["gmm"]
    assert len(marginal.lines) == 2
    for k, line in enumerate(marginal.lines):
        grid, density = line.get_data()
        means = np.diff(gmm.means_[k]).ravel() / np.sqrt(2)
        expected = stats.norm.pdf(grid[:, None], means) @ gmm.weights_[k]
        assert_allclose(density, expected, atol=1e-5)


@pytest.mark.parametrize(("memory_size", "n_ellipses"), [(8, 4), (1000, 2)])
def test_plot_alpha_draws_the_published_mixtures_or_banks(
    train, data, memory_size, n_ellipses
):
    pipe = train(gmm__anchor=0, gmm__n_components=2, gmm__memory_size=memory_size)
    X, y = data.new[:40], data.new_y[:40]
    ellipses = viz.plot_alpha(pipe, X, y).axes[0].patches
    assert len(ellipses) == n_ellipses
    gmm = pipe.partial_fit(X)["gmm"]
    if gmm.weights_.any():
        assert_allclose(ellipses[0].center, gmm.means_[0, 0], rtol=1e-4)
        variances = np.square([ellipses[0].width, ellipses[0].height]) / 4
        assert_allclose(variances, np.linalg.eigvalsh(gmm.covariances_[0, 0]), rtol=1e-3)


def test_plot_stream_has_its_legend_outside_the_axes(pipe, data):
    figure = viz.plot_stream(pipe, data.new, data.new_y)
    figure.canvas.draw()
    ax = figure.axes[0]
    assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())


def test_plots_accept_a_decoder_and_its_recordings(decoder, raws):
    assert viz.plot_bands(decoder).axes[0].lines
    assert viz.plot_patterns(decoder).axes[0].images
    assert viz.plot_trajectory(decoder, raws[2]).axes[0].lines
    assert viz.plot_alpha(decoder, raws[2]).axes[0].collections
    running_accuracy = viz.plot_stream(decoder, raws[2]).axes[0].lines[0].get_ydata()
    assert decoder.status()["trials_seen"] == 0
    table = decoder.decode(raws[2])
    is_correct = table["predicted"] == table["label"]
    assert_allclose(running_accuracy, 100 * is_correct.expanding().mean())


def test_plot_stream_requires_labels_for_trials(pipe, data):
    with pytest.raises(ValueError, match="y is required"):
        viz.plot_stream(pipe, data.new)


def test_plot_search_has_minimum_color_range():
    settings = list(ParameterGrid({"a": [1, 2], "b": [1, 2]}))
    results = {"params": settings, "mean_test_score": [-0.5, -0.51, -0.5, -0.505]}
    figure = viz.plot_search(SimpleNamespace(cv_results_=results, scoring="neg_log_loss"))
    assert_allclose(figure.axes[0].collections[0].get_clim(), (-0.6, -0.5))


def test_plot_confusion_has_true_classes_in_rows():
    figure = viz.plot_confusion(list("aaaab"), np.eye(2)[[0, 0, 0, 1, 1]])
    assert [t.get_text() for t in figure.axes[0].texts] == [
        "75%\n3",
        "25%\n1",
        "0%\n0",
        "100%\n1",
    ]


def test_plot_stream_leaves_out_rejected_trials(decoder, raw):
    raw.annotations.append(0, 100, "BAD_movement")
    raw.annotations.rename({"T1": "left", "T2": "right"})
    events = {"left": "left_hand", "right": "right_hand"}
    with pytest.warns(UserWarning, match="marked as bad"):
        figure = viz.plot_stream(decoder, raw, events=events)
    with pytest.warns(UserWarning, match="marked as bad"):
        table = decoder.decode(raw, events=events)
    decoded = table[table["predicted"].isin(decoder.classes_)]
    running_accuracy = figure.axes[0].lines[0].get_ydata()
    assert len(running_accuracy) == len(decoded) < len(table)
    accuracy = np.mean(decoded["predicted"] == decoded["label"])
    assert running_accuracy[-1] == pytest.approx(100 * accuracy)


def test_plots_name_the_cause_of_a_wrong_argument(pipe, data):
    with pytest.raises(TypeError, match=r"got str.*load\(path\)"):
        viz.plot_bands("model.npz")
    with pytest.raises(TypeError, match="needs a Decoder"):
        viz.plot_stream(pipe, "run.edf")
    with pytest.raises(ValueError, match="two labels"):
        viz.plot_alpha(pipe, data.new, data.new_y, classes=["left_hand"])
    with pytest.raises(ValueError, match="2 Axes"):
        viz.plot_patterns(pipe, ax=plt.subplots()[1])
    with pytest.raises(ValueError, match=r"not among the columns.*'score'"):
        viz.plot_scores(pd.DataFrame({"subject": [1], "pipeline": "a", "score": 0.5}))
