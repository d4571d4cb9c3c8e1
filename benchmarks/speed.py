"""Each public call beside its baseline in one run, on one thread and on two.

python -m benchmarks.speed
"""

import argparse
import copy
import itertools
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import mne
import numpy as np
import pandas as pd
import torch
from pyriemann.geometry.covariance import covariances
from pyriemann.geometry.geodesic import geodesic_riemann
from pyriemann.geometry.tangentspace import tangent_space
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from threadpoolctl import threadpool_limits

from benchmarks import baselines
from benchmarks.protocols import Trials, fit_pipeline, iter_folds
from benchmarks.scoring import print_table
from bttadg_sk import AdaptivePipeline, search_thresholds
from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk.datasets import make_motor_imagery
from bttadg_sk.viz._style import get_color

# The channels, the sampling rate and the classes of simulated trials of 4 s.
SHAPES = [
    (3, 250, 2),
    (8, 125, 2),
    (8, 1000, 2),
    (22, 160, 2),
    (22, 250, 4),
    (32, 500, 2),
    (48, 600, 2),
    (64, 160, 2),
    (64, 512, 4),
    (128, 1000, 2),
]
BLOCK_SIZE = 120


class OnlineTangentSpace:
    """pyriemann, recentered online: its three functions and a logistic regression."""

    def __init__(self, source: Trials) -> None:
        source_covariances = covariances(source.X.astype(float))
        self.center, self.n_seen = source_covariances.mean(axis=0), 1
        vectors = tangent_space(source_covariances, self.center)
        self.classifier = LogisticRegression().fit(vectors, source.y)

    def adapt(self, X: FloatArray) -> FloatArray:
        vectors = []
        for covariance in covariances(X):
            self.n_seen += 1
            self.center = geodesic_riemann(self.center, covariance, 1 / self.n_seen)
            vectors.append(tangent_space(covariance[None], self.center)[0])
        return self.classifier.predict_proba(np.array(vectors))


def measure_seconds(*calls: Callable[[], Any], repeats: int = 1) -> FloatArray:
    """Return each call's median time. The calls alternate, to share any slow period."""
    n_rounds = min(repeats, 5)
    times: list[list[float]] = [[] for _ in calls]
    for _, (call, call_times) in itertools.product(range(n_rounds), zip(calls, times)):
        for _ in range(repeats // n_rounds):
            start = time.perf_counter()
            call()
            call_times.append(time.perf_counter() - start)
    return np.median(times, axis=1)


def bind_inputs(call: Callable[[Any], Any], inputs: Iterable[Any]) -> Callable[[], Any]:
    """Return a function that passes the next of ``inputs`` to ``call``, in a cycle."""
    cycle = itertools.cycle(inputs)
    return lambda: call(next(cycle))


def bind_labels(pipe: AdaptivePipeline) -> Callable[[Any], Any]:
    labels = itertools.cycle(pipe.classes_[:, None])
    return lambda trial: pipe.partial_fit(trial, next(labels))


def measure_fits(source: Trials, n_epochs: int) -> tuple[float, float]:
    """Return the time of our fit, and of EEGNet's 100 epochs, scaled up from a few."""
    float32_source = replace(source, X=source.X.astype(np.float32))
    train = partial(baselines.train_eegnet, float32_source, seed=0, reordered=True)
    ours, alignment, training = measure_seconds(
        lambda: fit_pipeline(source, 0),
        lambda: train(0),
        lambda: train(n_epochs),
        repeats=3,
    )
    return ours, alignment + (training - alignment) * 100 / n_epochs


def measure_real_trials() -> Iterator[tuple[str, float, float]]:
    """Yield the work, our time and the baseline's, on a fold of physionet-mixed."""
    source, test = next(iter_folds("physionet-mixed"))
    X = next(test.iter_sessions()).X.astype(float)
    pipe, riemann = fit_pipeline(source, 0), OnlineTangentSpace(source)
    mains = 5 * X.std() * np.sin(2 * np.pi * 60 * np.arange(X.shape[2]) / source.sfreq)
    variants = {
        "adapt": X,
        "adapt, with a flat channel": X * (np.arange(X.shape[1]) > 0)[:, None],
        "adapt, with mains": X + mains,
    }
    for work, trials in variants.items():
        ours = bind_inputs(pipe.reset().adapt, trials[:, None])
        times = measure_seconds(ours, bind_inputs(riemann.adapt, X[:, None]), repeats=500)
        yield f"{work} / pyriemann on clean trials", *times

    eegnet = baselines.train_eegnet(source[:64], 1, 0, reordered=True)
    t_time = bind_inputs(baselines.OnlineEEGNet(eegnet, learn=True).adapt, test.X)
    ours = bind_inputs(pipe.reset().adapt, X[:, None])
    yield "adapt / T-TIME", *measure_seconds(ours, t_time, repeats=100)
    yield "fit / EEGNet's 100 epochs", *measure_fits(source, 10)

    source, cv = next(iter_folds("physionet-mixed-4"))[0], GroupKFold(3)
    grid = {
        "gmm__tau_conf": np.linspace(0.25, 0.45, 5),
        "gmm__tau_ent": np.linspace(1.2, 1.4, 5),
    }
    data, params = (source.X, source.y), {"subjects": source.subjects}
    times = measure_seconds(
        lambda: search_thresholds(pipe, grid, *data, cv=cv, **params),
        lambda: cross_val_score(
            pipe, *data, groups=source.subjects, cv=cv, params=params
        ),
    )
    yield "5 x 5 search on four classes / one setting", *times


def simulate_trials(
    n_channels: int, sfreq: int, n_classes: int, n_subjects: int, n_trials: int
) -> Trials:
    data = make_motor_imagery(
        n_subjects,
        n_trials,
        n_classes,
        n_channels=n_channels,
        sfreq=sfreq,
        duration=4,
        random_state=0,
    )
    labels = np.unique(data.y, return_inverse=True)[1]
    return Trials(data.X, labels, data.subjects, data.sessions, data.sfreq, data.ch_names)


def measure_shape(shape: tuple[int, int, int]) -> dict[str, FloatArray]:
    """Return our time and the baseline's for each trial, for each kind of call."""
    source, block = (
        simulate_trials(*shape, 3, 40),
        simulate_trials(*shape, 1, BLOCK_SIZE).X,
    )
    pipe, riemann = fit_pipeline(source, 0), OnlineTangentSpace(source)
    info = mne.create_info(source.ch_names, source.sfreq, "eeg")
    epochs = [mne.EpochsArray(trial[None], info, verbose="error") for trial in block]

    def copy_adapted() -> AdaptivePipeline:
        return copy.deepcopy(pipe).partial_fit(block)

    baseline = bind_inputs(riemann.adapt, block[:, None])
    trial_calls = {
        "adapt": (bind_inputs(copy_adapted().adapt, block[:, None]), baseline),
        "with a label": (
            bind_inputs(bind_labels(copy_adapted()), block[:, None]),
            baseline,
        ),
        "adapt, Epochs": (
            bind_inputs(copy_adapted().adapt, epochs),
            bind_inputs(lambda trial: riemann.adapt(trial.get_data(copy=False)), epochs),
        ),
    }
    times = {
        name: measure_seconds(*calls, repeats=300) for name, calls in trial_calls.items()
    }
    block_calls = partial(pipe.predict_proba, block), partial(riemann.adapt, block)
    times[f"block of {BLOCK_SIZE}"] = (
        measure_seconds(*block_calls, repeats=10) / BLOCK_SIZE
    )
    return times


def plot_ratios(times: dict[str, dict[str, FloatArray]], path: Path) -> None:
    """Draw the baseline's time over ours, for each shape and each kind of call."""
    ratios = pd.DataFrame(times).T.map(lambda pair: pair[1] / pair[0])
    labels = [
        f"{shape} ({1e3 * calls['adapt'][0]:.1f} ms)" for shape, calls in times.items()
    ]
    figure, ax = plt.subplots(figsize=(7.5, 4), layout="constrained")
    for index, (call, values) in enumerate(ratios.items()):
        ax.plot(values, labels, "os^D"[index], color=get_color(index), label=call)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlabel="pyriemann's time over ours (above 1, we are faster)")
    ax.set_xticks([0.25, 0.5, 1, 2], ["0.25", "0.5", "1", "2"])
    ax.minorticks_off()
    ax.grid(axis="y", color="0.9")
    ax.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=4, frameon=False)
    figure.savefig(path, metadata={"Date": None})


def format_times(ours: float, baseline: float) -> str:
    text = f"{ours:.2f} s" if ours > 0.1 else f"{1e3 * ours:.2f} ms"
    return f"{text}, {baseline / ours:.{1 if baseline > 2 * ours else 2}f}x"


def measure_peak_bytes(call: Callable[[], Any]) -> int:
    """Return the peak memory of NumPy and Python; torch holds only one batch."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure_growth() -> dict[str, float]:
    small, large = (simulate_trials(22, 160, 2, n_subjects, 40) for n_subjects in (8, 80))
    pipe = fit_pipeline(small, 0)
    fits = [partial(fit_pipeline, trials, 0) for trials in (small, large)]
    predictions = [partial(pipe.predict_proba, trials.X) for trials in (small, large)]
    fit_times, predict_times = (
        measure_seconds(*fits),
        measure_seconds(*predictions, repeats=3),
    )
    return {
        "fit time at 10x the trials": fit_times[1] / fit_times[0],
        "predict time at 10x the trials": predict_times[1] / predict_times[0],
        "fit memory / input": measure_peak_bytes(fits[1]) / large.X.nbytes,
        "predict memory / input": measure_peak_bytes(predictions[1]) / large.X.nbytes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["real", "shapes", "growth"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--figure", type=Path, help="an SVG file for the first threads")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for n_threads in args.threads:
        torch.set_num_threads(n_threads)
        title = f"Threads: {n_threads}. Our time, and the baseline's time over ours"
        with threadpool_limits(n_threads):
            if "real" in args.parts:
                cells = {
                    work: format_times(*times) for work, *times in measure_real_trials()
                }
                print_table(title, pd.DataFrame({"22 channels, 640 samples": cells}))
            if "shapes" in args.parts:
                rows = {
                    "{} channels, {} Hz, {} classes".format(*s): measure_shape(s)
                    for s in SHAPES
                }
                cells = pd.DataFrame(rows).T.map(lambda pair: format_times(*pair))
                print_table(title, cells)
                if args.figure and n_threads == args.threads[0]:
                    plot_ratios(rows, args.figure)
            if "growth" in args.parts and n_threads == args.threads[0]:
                print_table("Growth", pd.DataFrame({"ratio": measure_growth()}), digits=2)


if __name__ == "__main__":
    main()
