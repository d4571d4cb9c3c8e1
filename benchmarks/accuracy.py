"""Every protocol against the baselines and release 0.2.0, and the risks of adaptation.

python -m benchmarks.accuracy
"""

import argparse
import copy
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.baseline_runs import (
    EACH_TRIAL,
    EARLIER_DAYS,
    NO_LABELS,
    select_best_variants,
)
from benchmarks.protocols import (
    PROTOCOLS,
    Trials,
    fit_pipeline,
    iter_folds,
    read_protocol_data,
    subsample_class,
)
from benchmarks.scoring import (
    Result,
    average_scores,
    compute_advantages,
    print_table,
    score_results,
)
from bttadg_sk import AdaptivePipeline

RELEASE_SCORES_PATH = Path(__file__).with_name("release_scores.csv")
FULL, NETWORK, FROZEN = "full pipeline", "aligned network", "frozen alignment"
N_CALIBRATION_TRIALS = 40


def run_without_labels(pipe: AdaptivePipeline, session: Trials) -> Iterator[Result]:
    balanced = copy.deepcopy(pipe).set_params(ea__imbalance=0)
    features = pipe[:3].transform(session.X)
    _, prior = np.hsplit(np.asarray(features), 2)
    yield NO_LABELS, NETWORK, session, prior
    yield NO_LABELS, "imbalance=0", session, balanced.predict_proba(session.X)
    yield NO_LABELS, FULL, session, pipe["gmm"].predict_proba(features)


def run_imbalanced(
    pipe: AdaptivePipeline, session: Trials, rng: np.random.Generator
) -> Iterator[Result]:
    """Make each class in turn the rare one, the last one and the missing one."""
    frozen = copy.deepcopy(pipe).set_params(ea__mode="frozen")
    for minority in (0, 1):
        selections = {
            "1:0.25": subsample_class(session.y, minority, 0.25, rng),
            "sorted": (session.y == minority).argsort(stable=True),
            "one class": session.y != minority,
        }
        for condition, indices in selections.items():
            trials = session[indices]
            features = pipe[:3].transform(trials.X)
            yield condition, NETWORK, trials, np.hsplit(np.asarray(features), 2)[1]
            yield condition, FULL, trials, pipe["gmm"].predict_proba(features)
            yield condition, FROZEN, trials, frozen.predict_proba(trials.X)


def run_with_labels(
    pipe: AdaptivePipeline, session: Trials, rng: np.random.Generator
) -> Iterator[Result]:
    """Give labels to the calibrator, whose ``adapt`` decodes a trial before it learns."""
    features, gmm = pipe[:3].transform(session.X), copy.deepcopy(pipe["gmm"])
    yield EACH_TRIAL, FULL, session, gmm.adapt(features, session.y)
    if len(session.y) < 2 * N_CALIBRATION_TRIALS:
        return
    first, rest = slice(N_CALIBRATION_TRIALS), slice(N_CALIBRATION_TRIALS, None)
    label_sets = {
        "no labels": None,
        "their labels": session.y[first],
        "random labels": rng.permutation(session.y[first]),
    }
    for method, labels in label_sets.items():
        proba = gmm.reset().partial_fit(features[first], labels).adapt(features[rest])
        yield f"after {N_CALIBRATION_TRIALS} trials", method, session[rest], proba


def run_returning_2b(pipe: AdaptivePipeline, subject: Trials) -> Iterator[Result]:
    sessions = list(subject.iter_sessions())
    for session in sessions[3:]:
        yield EARLIER_DAYS, "no labels", session, pipe.predict_proba(session.X)
    for session in sessions[:3]:
        pipe.partial_fit(session.X, session.y).new_session()
    for session in sessions[3:]:
        yield EARLIER_DAYS, FULL, session, pipe.predict_proba(session.X)
    pipe.reset()
    for session in sessions:
        proba = pipe["gmm"].adapt(pipe[:3].transform(session.X), session.y)
        yield EACH_TRIAL, "keeping the person", session, proba
        pipe.new_session()
    pipe.reset()


def run_returning_2a(
    pipe: AdaptivePipeline, first_session: Trials, protocol: str
) -> Iterator[Result]:
    data = read_protocol_data(protocol)
    second = data[(data.subjects == first_session.subjects[0]) & (data.sessions == 1)]
    pipe.partial_fit(first_session.X, first_session.y).new_session()
    yield "returning", FULL, second, pipe.predict_proba(second.X)
    pipe.reset()


def run_short_windows(
    pipe: AdaptivePipeline, session: Trials, rng: np.random.Generator
) -> Iterator[Result]:
    """Decode one window at a random position in each trial, then adapt on the trial."""
    outputs: dict[int, list[np.ndarray]] = {1: [], 2: []}
    for trial in session.X[:, None]:
        for seconds, output in outputs.items():
            n_times = round(seconds * session.sfreq)
            start = rng.integers(trial.shape[2] - n_times + 1)
            output.append(pipe.predict_proba(trial[..., start : start + n_times])[0])
        pipe.adapt(trial)
    pipe.reset()
    for seconds, output in outputs.items():
        yield "window", f"{seconds} s", session, np.array(output)


def run_protocol(protocol: str, seed: int) -> Iterator[Result]:
    """Run all conditions. The controls and the short windows use the first seed only."""
    rng = np.random.default_rng(seed)
    for source, test in iter_folds(protocol):
        pipe = fit_pipeline(
            source, seed, net__slow_waves=protocol == "physionet-slow-waves"
        )
        controls = {}
        if seed == 0 and not protocol.startswith("2a"):
            shuffled = replace(source, y=rng.permutation(source.y))
            controls["shuffled source labels", FULL] = fit_pipeline(shuffled, seed)
        if seed == 0 and protocol == "physionet-slow-waves":
            controls[NO_LABELS, "without slow waves"] = fit_pipeline(source, seed)
        for session in test.iter_sessions():
            yield from run_without_labels(pipe, session)
            yield from run_with_labels(pipe, session, rng)
            for (condition, method), model in controls.items():
                yield condition, method, session, model.predict_proba(session.X)
            if protocol in (
                "2b-subject",
                "physionet-mixed",
                "physionet-imagery",
                "2a-subject",
            ):
                yield from run_imbalanced(pipe, session, rng)
            if seed == 0 and protocol in ("2b-subject", "physionet-mixed"):
                yield from run_short_windows(pipe, session, rng)
        if protocol == "2b-subject":
            yield from run_returning_2b(pipe, test)
        elif protocol.startswith("2a-subject"):
            yield from run_returning_2a(pipe, test, protocol)


def score_protocol(protocol: str, seed: int) -> pd.DataFrame:
    # The real recordings have bad channels, and shuffled labels show no signal.
    warnings.simplefilter("ignore", RuntimeWarning)
    return score_results(run_protocol(protocol, seed), protocol=protocol, seed=seed)


def print_scores(scores: pd.DataFrame) -> None:
    protocols = list(scores["protocol"].unique())
    baselines = select_best_variants(protocols)
    everything = pd.concat([baselines, scores]).sort_values("condition", kind="stable")
    for value, digits in {
        "accuracy": 1,
        "confidence": 1,
        "log loss": 3,
        "ECE": 3,
    }.items():
        print_table(
            value, average_scores(everything, ["condition", "method"], value), digits
        )
    for condition in (NO_LABELS, EACH_TRIAL, EARLIER_DAYS):
        if len(subset := everything[everything["condition"] == condition]):
            title = f"The full pipeline's advantage, {condition}"
            print_table(title, compute_advantages(subset, FULL))

    current = average_scores(scores[scores["method"] == FULL], ["condition"])
    release = pd.read_csv(RELEASE_SCORES_PATH).query("method == @FULL")
    change = (current - average_scores(release, ["condition"])).dropna(how="all")[
        protocols
    ]
    print_table(
        "Accuracy less that of release 0.2.0", change.assign(mean=change.mean(axis=1))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--protocols", nargs="+", default=list(PROTOCOLS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    tables = Parallel(args.jobs)(
        delayed(score_protocol)(protocol, seed)
        for protocol in args.protocols
        for seed in range(args.seeds)
    )
    print_scores(pd.concat(tables))


if __name__ == "__main__":
    main()
