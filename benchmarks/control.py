"""Asynchronous control on new subjects, against a tangent-space detector.

python -m benchmarks.control --figure doc/control.svg
"""

import argparse
import statistics
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from pyriemann.geometry.base import invsqrtm
from pyriemann.geometry.tangentspace import tangent_space
from sklearn.linear_model import LogisticRegression

from benchmarks.protocols import DATA
from benchmarks.scoring import print_table
from bttadg_sk import Decoder
from bttadg_sk._alignment.estimator import BadChannelWarning
from bttadg_sk._io.inventory import open_recordings
from bttadg_sk._io.runs import Cue
from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.channel_names import find_contralateral_channels
from bttadg_sk.decoder.commands import (
    RESPONSE_DELAY_SECONDS,
    STEP_SECONDS,
    CommandMetrics,
    EvidenceTrace,
    combine_metrics,
    compute_evidence,
    detect_commands,
    score_commands,
)
from bttadg_sk.decoder.control_windows import compute_run_periods
from bttadg_sk.decoder.preprocessing import FilteredRun, filter_run

CLASSES = ["left_hand", "right_hand"]
REST = "T0"
EVENTS = dict(zip(("T1", "T2"), CLASSES))
THRESHOLDS = np.linspace(-1, 4, 101).tolist()
# The baseline runs with each of these window lengths, and its best one is reported.
BASELINE_WINDOW_SECONDS = (2, 3.5)
FALSE_RATE = "false a minute"


@dataclass(frozen=True)
class Replay:
    """One run's evidence at each step, and its true periods."""

    evidence: EvidenceTrace
    periods: list[Cue]


class TangentDetector:
    """Recentered window covariances in the tangent space, with rest as a class.

    It trains with channel reflection, and its probabilities go through `Trigger`.
    """

    def __init__(self, window_seconds: float, ch_names: list[str]) -> None:
        self.window_seconds = window_seconds
        self.contralateral = find_contralateral_channels(ch_names)

    def iter_covariances(
        self, runs: list[FilteredRun]
    ) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield each run's window end times, and their recentered covariances."""
        covariance_sum = 0
        n_seen = 0
        for run in runs:
            sfreq = run.preprocessor.config.sfreq
            n_times = round(self.window_seconds * sfreq)
            step = round(STEP_SECONDS * sfreq)
            stops = np.arange(n_times, run.samples.shape[1] + 1, step)
            covs = []
            for index, stop in enumerate(stops):
                cov = np.cov(run.samples[:, stop - n_times : stop].astype(float))
                cov += 0.01 * np.trace(cov) / len(cov) * np.eye(len(cov))
                # Only non-overlapping windows update the running mean.
                if index % (n_times // step) == 0:
                    covariance_sum = covariance_sum + cov
                    n_seen += 1
                    whitener = invsqrtm(covariance_sum / n_seen)
                covs.append(whitener @ cov @ whitener)
            yield stops / sfreq, np.array(covs)

    def fit(self, subject_runs: list[list[FilteredRun]]) -> Self:
        covs = []
        labels = []
        for runs in subject_runs:
            for run, (times, run_covs) in zip(runs, self.iter_covariances(runs)):
                for period in compute_run_periods(run, REST):
                    elapsed = times - RESPONSE_DELAY_SECONDS - period.time
                    min_elapsed = 0 if period.name == REST else 1
                    in_period = (elapsed >= min_elapsed) & (elapsed < period.duration)
                    indices = np.flatnonzero(in_period)[::4]
                    covs.append(run_covs[indices])
                    labels += [[*CLASSES, REST].index(period.name)] * len(indices)
        X = np.concatenate(covs)
        X = np.concatenate([X, X[:, self.contralateral][:, :, self.contralateral]])
        y = np.concatenate([labels, np.array([1, 0, 2])[labels]])
        self.model = LogisticRegression(alpha=10, class_weight="balanced", max_iter=1000)
        self.model.fit(tangent_space(X, np.eye(X.shape[1])), y)
        return self

    def replay_runs(self, runs: list[FilteredRun]) -> Iterator[Replay]:
        for run, (times, covs) in zip(runs, self.iter_covariances(runs)):
            proba = self.model.predict_proba(tangent_space(covs, np.eye(covs.shape[1])))
            evidence = list(zip(times.tolist(), map(compute_evidence, proba)))
            yield Replay(evidence, compute_run_periods(run, REST))


def replay_decoder(
    decoder: Decoder, paths: list[Path], filtered_runs: list[FilteredRun]
) -> Iterator[Replay]:
    """Replay one subject's runs from a reset."""
    decoder.reset()
    for run, filtered in zip(open_recordings(paths), filtered_runs):
        update = decoder.open_stream(run.raw.info, free=True).push(run.raw.get_data())
        evidence = [(time, compute_evidence(proba)) for time, proba in update.feedback]
        yield Replay(evidence, compute_run_periods(filtered, REST))


def score_threshold(threshold: float, replays: list[Replay]) -> CommandMetrics:
    return combine_metrics(
        score_commands(
            detect_commands(replay.evidence, threshold, CLASSES), replay.periods, REST
        )
        for replay in replays
    )


def summarize_metrics(metrics: CommandMetrics) -> dict[str, float]:
    return {
        FALSE_RATE: metrics.false_rate,
        "right, %": 100 * metrics.right / metrics.n_cued,
        "wrong, %": 100 * metrics.wrong / metrics.n_cued,
        "median delay, s": statistics.median(metrics.delays or [np.nan]),
    }


def simulate_long_rest(decoder: Decoder, paths: list[Path]) -> CommandMetrics:
    """Reset the decoder, and push ten minutes of concatenated rest segments."""
    runs = open_recordings(paths)
    segments = []
    for run in runs:
        samples = run.raw.get_data()
        sfreq = run.raw.info["sfreq"]
        for cue in run.cues:
            if cue.name == REST:
                # The end of a period is furthest from the preceding attempt.
                start = round((cue.time + 1.5) * sfreq)
                stop = round((cue.time + 4) * sfreq)
                segment = samples[:, start:stop]
                # Zero endpoints avoid filter transients at the joins.
                trend = np.linspace(segment[:, 0], segment[:, -1], segment.shape[1]).T
                segments.append(segment - trend)
    stream = decoder.reset().open_stream(runs[-1].raw.info, free=True)
    indices = np.random.default_rng(0).integers(len(segments), size=240)
    n_false = sum(len(stream.push(segments[index]).commands) for index in indices)
    return CommandMetrics(false=n_false, rest_minutes=stream.time / 60)


def compute_curve(replays: list[Replay]) -> pd.DataFrame:
    """Score decreasing thresholds, as far as the highest false-positive rate."""
    scores = [score_threshold(threshold, replays) for threshold in THRESHOLDS[::-1]]
    curve = pd.DataFrame(map(summarize_metrics, scores))
    return curve.iloc[: curve[FALSE_RATE].idxmax()]


def plot_curves(curves: dict[str, pd.DataFrame], path: str) -> None:
    fig, ax = plt.subplots(figsize=(5.5, 3.6), layout="constrained")
    for index, (method, curve) in enumerate(curves.items()):
        rates = curve[FALSE_RATE].cummax()
        for outcome, linestyle in (("right", "-"), ("wrong", "--")):
            label = f"{method}: {outcome}"
            ax.plot(
                rates, curve[f"{outcome}, %"], linestyle, color=f"C{index}", label=label
            )
    ax.set(xlabel="False commands a minute of rest", ylabel="Cued periods (%)")
    ax.set(xlim=(0, 4), ylim=(0, 45))
    ax.legend(fontsize=8)
    fig.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", help="write the curves to this file")
    args = parser.parse_args()
    warnings.simplefilter("ignore", BadChannelWarning)
    paths = {
        int(directory.name[1:]): sorted(directory.glob("*.edf"))
        for directory in sorted((DATA / "physionet_raw").glob("S*"))
    }
    recorded_names = open_recordings(paths[1])[0].raw.ch_names
    ch_names = [name for name in recorded_names if name not in ("F7..", "F8..")]

    replays: defaultdict[str, list[Replay]] = defaultdict(list)
    default_scores = []
    rest_scores = []
    after_rest_scores = []
    for fold in range(3):
        train_subjects = [subject for subject in paths if subject % 3 != fold]
        test_subjects = [subject for subject in paths if subject % 3 == fold]
        decoder = Decoder(EVENTS, rest=REST, ch_names=ch_names).fit(
            [path for subject in train_subjects for path in paths[subject]],
            [subject for subject in train_subjects for _ in paths[subject]],
        )
        threshold = decoder.expected_control()["threshold"]
        filtered = {
            subject: [
                filter_run(run, decoder._config)[0] for run in open_recordings(files)
            ]
            for subject, files in paths.items()
        }
        train_runs = [filtered[subject] for subject in train_subjects]
        baselines = {
            f"tangent space, {seconds:g} s": TangentDetector(seconds, ch_names).fit(
                train_runs
            )
            for seconds in BASELINE_WINDOW_SECONDS
        }
        for subject in test_subjects:
            subject_replays = list(
                replay_decoder(decoder, paths[subject], filtered[subject])
            )
            default_scores.append(score_threshold(threshold, subject_replays))
            replays["bttadg_sk"] += subject_replays
            for method, baseline in baselines.items():
                replays[method] += baseline.replay_runs(filtered[subject])
            if subject % 9 < 3:
                rest_scores.append(simulate_long_rest(decoder, paths[subject]))
                _, metrics = decoder.replay(paths[subject][-1])
                after_rest_scores.append(metrics)

    ranked = sorted(default_scores, key=lambda metrics: metrics.right, reverse=True)
    best_third = ranked[: len(ranked) // 3]
    rows = {
        "default setting": summarize_metrics(combine_metrics(ranked)),
        "the best third of the people": summarize_metrics(combine_metrics(best_third)),
        "simulated: ten minutes of joined rest": {
            FALSE_RATE: combine_metrics(rest_scores).false_rate
        },
        "simulated: a run after that rest": summarize_metrics(
            combine_metrics(after_rest_scores)
        ),
    }
    curves = {method: compute_curve(replays[method]) for method in replays}
    for method, curve in curves.items():
        rates = curve[FALSE_RATE].cummax()
        for rate in (0.5, rows["default setting"][FALSE_RATE], 3):
            rows[f"{method}, at {rate:.2f}"] = {
                column: np.interp(rate, rates, curve[column]) for column in curve
            }
    print_table("Asynchronous control", pd.DataFrame(rows).T, digits=2)
    if args.figure:
        plot_curves(curves, args.figure)


if __name__ == "__main__":
    main()
