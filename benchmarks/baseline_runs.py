"""Run a baseline, and replace its rows in the file of scores.

python -m benchmarks.baseline_runs ATCNet 2a-subject --mirror --updates 1000 --networks 1
"""

import argparse
import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from torch import nn

from benchmarks import baselines
from benchmarks.networks import ARCHITECTURES
from benchmarks.protocols import PROTOCOLS, Trials, iter_folds
from benchmarks.scoring import Result, average_scores, print_table, score_results
from benchmarks.training import Schedule, train_network
from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk.evaluation.baselines import (
    TANGENT_SPACE,
    add_reflected_vectors,
    compute_tangent_vectors,
    fit_baseline,
    recenter_covariances,
)

SCORES_PATH = Path(__file__).with_name("baseline_scores.csv")
NO_LABELS = "no labels"
EACH_TRIAL = "a label after each trial"
EARLIER_DAYS = "after three labelled days"
# Each baseline with labels runs at all of these settings, and its best one is reported.
SUBJECT_WEIGHTS = (3, 30, 300)
FINE_TUNING_RATES = (3e-4, 1e-3)
#: The columns that identify a variant. What follows a semicolon in a method names one.
VARIANT_KEYS = ["protocol", "condition", "method", "mirror"]


def run_pyriemann(protocol: str, mirror: bool) -> Iterator[Result]:
    """Run the baseline of ``bttadg evaluate``. ``Trials.X`` holds tangent vectors."""
    read_data, split_data = PROTOCOLS[protocol]
    data = read_data()
    n_trials, n_channels, _ = data.X.shape
    covs = np.empty((n_trials, n_channels, n_channels))
    for indices in replace(data, X=np.arange(n_trials)).iter_sessions():
        covs[indices.X] = recenter_covariances(data.X[indices.X])
    reflection = baselines.make_hand_reflection(data) if mirror else None
    for source, test in split_data(replace(data, X=compute_tangent_vectors(covs))):
        model = fit_baseline(
            TANGENT_SPACE, source.X, source.y, source.subjects, reflection
        )
        sessions = list(test.iter_sessions())
        for session in sessions:
            yield NO_LABELS, TANGENT_SPACE, session, model.predict_proba(session.X)
        if protocol == "2b-subject" and reflection:
            augmented = add_reflected_vectors(source.X, source.y, reflection)
            yield from run_pyriemann_with_labels(model, *augmented, test)


def run_pyriemann_with_labels(
    model: LogisticRegression, source_X: FloatArray, source_y: IntArray, subject: Trials
) -> Iterator[Result]:
    """Refit on the source and on the subject's labeled trials, which weigh more."""

    def refit_model(labeled: Trials, weight: float) -> LogisticRegression:
        refitted = copy.deepcopy(model).set_params(warm_start=True)
        return refitted.fit(
            np.concatenate([source_X, labeled.X]),
            np.concatenate([source_y, labeled.y]),
            sample_weight=np.repeat([1, weight], [len(source_y), len(labeled.y)]),
        )

    for weight in SUBJECT_WEIGHTS:
        method = f"pyriemann, refitted; weight {weight}"
        for session in subject.iter_sessions():
            proba = [
                refit_model(session[:index], weight).predict_proba(session.X[[index]])
                for index in range(len(session.y))
            ]
            yield EACH_TRIAL, method, session, np.vstack(proba)
        earlier, later = subject[subject.sessions < 3], subject[subject.sessions >= 3]
        proba = refit_model(earlier, weight).predict_proba(later.X)
        yield EARLIER_DAYS, method, later, proba


def run_networks(
    name: str,
    protocol: str,
    mirror: bool,
    n_updates: int | None,
    n_networks: int,
    device: str,
) -> Iterator[Result]:
    """Train the networks of each fold, and decode with each kind of adaptation."""
    if n_updates:
        schedule, suffix = (
            Schedule(n_updates=n_updates, anneal=True),
            f"; {n_updates} updates",
        )
    else:
        # On 2b, 24 epochs are the number of updates that T-TIME's authors use.
        schedule, suffix = Schedule(n_epochs=24 if protocol == "2b-subject" else 100), ""
    for source, test in iter_folds(protocol):
        jobs = baselines.make_training_jobs(
            ARCHITECTURES[name], source, range(n_networks), schedule, mirror, device
        )
        nets = [train_network(job) for job in jobs]
        sessions = list(test.iter_sessions())
        results = [r for s in sessions for r in run_without_labels(name, nets, s)]
        if name == "EEGNet" and protocol == "2b-subject" and mirror:
            results += run_fine_tuning([net.cpu() for net in nets], sessions)
        for condition, method, trials, proba in results:
            yield condition, method + suffix, trials, proba


def run_without_labels(
    name: str, nets: list[nn.Module], session: Trials
) -> Iterator[Result]:
    """Yield the output of each network, and of their ensemble, for each method."""

    def replay_t_time(net: nn.Module, X: FloatArray) -> FloatArray:
        return baselines.OnlineEEGNet(net, learn=True).replay(X)

    decoders = {
        name: partial(baselines.decode_session, adapt_batch_norm=False),
        f"{name} with OTTA": partial(baselines.decode_session, adapt_batch_norm=True),
    }
    if name == "EEGNet":
        decoders["T-TIME"] = replay_t_time
    for method, decode in decoders.items():
        probas = np.array([decode(net, session.X) for net in nets])
        for proba in probas:
            yield NO_LABELS, method, session, proba
        if len(nets) == 1:
            continue
        yield NO_LABELS, f"{method}, three nets", session, probas.mean(axis=0)
        combined = baselines.apply_spectral_meta_learner(probas)
        yield NO_LABELS, f"{method}, three nets; meta-learner", session, combined


def run_fine_tuning(nets: list[nn.Module], sessions: list[Trials]) -> Iterator[Result]:
    method = "EEGNet, three nets, fine-tuned"
    for session in sessions:
        for lr in FINE_TUNING_RATES:
            probas = [baselines.fine_tune_online(net, session, lr) for net in nets]
            yield EACH_TRIAL, f"{method}; rate {lr}", session, np.mean(probas, axis=0)
    tuned_nets = [baselines.fine_tune_offline(net, sessions[:3]) for net in nets]
    for session in sessions[3:]:
        probas = [baselines.decode_session(net, session.X, False) for net in tuned_nets]
        yield EARLIER_DAYS, method, session, np.mean(probas, axis=0)


def save_scores(scores: pd.DataFrame, path: Path) -> None:
    """Add ``scores`` to the file, in place of any earlier rows of the same variants."""
    if path.exists():
        saved = pd.read_csv(path)
        new_variants = scores.set_index(VARIANT_KEYS).index
        is_replaced = saved.set_index(VARIANT_KEYS).index.isin(new_variants)
        scores = pd.concat([saved[~is_replaced], scores])
    scores.round(4).to_csv(path, index=False)


def select_best_variants(protocols: list[str], path: Path = SCORES_PATH) -> pd.DataFrame:
    """Return each baseline's most accurate saved variant on each protocol.

    The choice reads the test scores, which favors the baselines. The column ``method``
    loses its variant, and the new column ``form`` keeps it.
    """
    table = pd.read_csv(path)
    table = table[table["protocol"].isin(protocols)]
    table = table.assign(
        mean=table.groupby(VARIANT_KEYS)["accuracy"].transform("mean"),
        form=table["method"],
        method=table["method"].str.split(";").str[0],
    )
    best_rows = table.groupby(["protocol", "condition", "method"])["mean"].idxmax()
    return table.merge(table.loc[best_rows, [*VARIANT_KEYS, "form"]])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["pyriemann", *ARCHITECTURES])
    parser.add_argument("protocols", nargs="+", choices=list(PROTOCOLS))
    parser.add_argument(
        "--mirror", action="store_true", help="add left-right reflections to the source"
    )
    parser.add_argument(
        "--updates",
        type=int,
        help="train for this many updates at a falling rate, and not for 100 epochs",
    )
    parser.add_argument(
        "--networks", type=int, choices=(1, 3), default=3, help="for each fold"
    )
    parser.add_argument("--device", default="cpu", help="the device for the networks")
    parser.add_argument("--scores", type=Path, default=SCORES_PATH, help="a CSV file")
    args = parser.parse_args(argv)
    for protocol in args.protocols:
        if args.model == "pyriemann":
            results = run_pyriemann(protocol, args.mirror)
        else:
            results = run_networks(
                args.model,
                protocol,
                args.mirror,
                args.updates,
                args.networks,
                args.device,
            )
        scores = score_results(results, protocol=protocol, mirror=args.mirror)
        save_scores(scores, args.scores)
        print_table("accuracy, %", average_scores(scores, ["condition", "method"]))


if __name__ == "__main__":
    main()
