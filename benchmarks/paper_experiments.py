"""The paper's experiments on one fold with one seed, and those that explain our gap."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any
from unittest import mock

import numpy as np
from sklearn.base import clone
from skorch import NeuralNet
from skorch.callbacks import Callback

from benchmarks.protocols import Trials, fit_pipeline, subsample_class
from bttadg_sk import AdaptivePipeline, GMMBayesCalibrator, make_bttadg_pipeline
from bttadg_sk._calibration import memory_bank
from bttadg_sk._utils.array_types import BoolArray, FloatArray, IntArray
from bttadg_sk._utils.batch import attach_metadata, get_batch

ABLATION, SENSITIVITY, IMBALANCE = "ablation", "sensitivity", "imbalance"
RULE_START, AUTHORS_CHOICES = "start of the rule", "the authors' choices"

#: The components of each ablation row. As in a Gray code, neighbors differ in one.
ABLATION_ROWS = (
    (),
    ("projection",),
    ("projection", "GMM"),
    ("GMM",),
    ("alignment", "GMM"),
    ("alignment",),
    ("alignment", "projection"),
    ("alignment", "projection", "GMM"),
)
SENSITIVITY_GRID = {
    "n_components": (2, 4, 8, 12),
    "tau_conf": (0.53, 0.57, 0.61, 0.65),
    "tau_ent": (0.65, 0.67, 0.70),
}
CLASS_RATIOS = (1, 0.75, 0.5, 0.25)
#: Bank sizes from which a mixture is fitted. The first is the published one.
MIN_BANK_SIZES = (32, 16, 8)
RULE_VARIANTS: dict[str, dict[str, Any]] = {
    "the preset's mixtures and gates": {},
    "one Gaussian": {"n_components": 1},
    "open gates": {"tau_conf": None, "tau_ent": None},
}
# With α this large, digamma(α) less its mean equals the centered log probabilities.
_LARGE_CONCENTRATION = 1e6


@dataclass(frozen=True)
class Outcome:
    """The probabilities that one variant of an experiment gives to some trials."""

    experiment: str
    variant: str
    subjects: IntArray
    y: IntArray
    proba: FloatArray
    #: The probabilities with closed gates, in experiments that count the rule's effect.
    prior: FloatArray | None = None


@dataclass(frozen=True)
class AblationModel:
    """A fitted pipeline, and a calibrator that was fitted without the projection."""

    pipe: AdaptivePipeline
    mean_calibrator: GMMBayesCalibrator


class WeightHistory(Callback):
    """Keep the network's weights after each epoch."""

    def initialize(self) -> WeightHistory:
        self.checkpoints_: list[dict[str, Any]] = []
        return self

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.checkpoints_.append(copy.deepcopy(net.module_.state_dict()))


def run_experiments(
    source: Trials, test: Trials, seed: int, params: dict[str, Any]
) -> Iterator[Outcome]:
    """Run the ablation, the sensitivity, the imbalance and the start of the rule."""
    rng = np.random.default_rng(seed)
    # Without screening, the step does nothing but align, as in the paper.
    aligned = fit_ablation_model(source, seed, **params, ea__screening=False)
    unaligned = fit_ablation_model(source, seed, **params, ea="passthrough")
    for session in test.iter_sessions():
        yield from run_ablation(aligned, unaligned, session)
        yield from run_sensitivity(aligned.pipe, session)
        yield from run_imbalance(aligned.pipe, session, rng)
        if params["preset"] == "paper":
            yield from run_rule_start(aligned.pipe, session)


def run_choice_experiment(
    source: Trials, test: Trials, seed: int, params: dict[str, Any]
) -> Iterator[Outcome]:
    """Train one network with its checkpoints, and measure the authors' choices."""
    history = WeightHistory()
    pipe = fit_pipeline(
        source, seed, **params, ea__screening=False, net__callbacks=[history]
    )
    for session in test.iter_sessions():
        yield from run_authors_choices(pipe, history, session)


def fit_ablation_model(source: Trials, seed: int, **params: Any) -> AblationModel:
    """Train one network, and fit the calibrator with and without the projection."""
    pipe = make_bttadg_pipeline(
        source.sfreq, source.ch_names, random_state=seed, **params
    )
    features = pipe[:-1].fit_transform(
        source.X, source.y, subjects=source.subjects, sessions=source.sessions
    )
    gmm = pipe["gmm"].fit(features, source.y)
    return AblationModel(pipe, clone(gmm).fit(remove_projection(features, gmm), source.y))


def remove_projection(features: FloatArray, gmm: GMMBayesCalibrator) -> FloatArray:
    """Replace α so that ``gmm`` models the mean probabilities; keep the metadata."""
    _, prior = np.hsplit(np.asarray(features), 2)
    alpha = prior * (_LARGE_CONCENTRATION if gmm.anchor else 1) + 1e-12
    return attach_metadata(replace(get_batch(features), data=np.hstack([alpha, prior])))


def run_ablation(
    aligned: AblationModel, unaligned: AblationModel, session: Trials
) -> Iterator[Outcome]:
    """Decode with each subset of the alignment, the projection and the GMM."""
    for components in ABLATION_ROWS:
        model = aligned if "alignment" in components else unaligned
        features = model.pipe[:-1].transform(session.X)
        alpha, prior = np.hsplit(np.asarray(features), 2)
        match "projection" in components, "GMM" in components:
            case False, False:
                proba = prior
            case True, False:
                proba = alpha / alpha.sum(axis=1, keepdims=True)
            case False, True:
                gmm = model.mean_calibrator
                proba = gmm.predict_proba(remove_projection(features, gmm))
            case True, True:
                proba = model.pipe["gmm"].predict_proba(features)
        variant = " + ".join(components) or "network alone"
        yield Outcome(ABLATION, variant, session.subjects, session.y, proba)


def run_sensitivity(pipe: AdaptivePipeline, session: Trials) -> Iterator[Outcome]:
    """Vary one parameter of the calibrator at a time."""
    features = pipe[:-1].transform(session.X)
    prior = _copy_calibrator(pipe, tau_conf=1).predict_proba(features)
    for name, values in SENSITIVITY_GRID.items():
        for value in values:
            proba = _copy_calibrator(pipe, **{name: value}).predict_proba(features)
            variant = f"{name}={value}"
            yield Outcome(SENSITIVITY, variant, session.subjects, session.y, proba, prior)


def run_imbalance(
    pipe: AdaptivePipeline, session: Trials, rng: np.random.Generator
) -> Iterator[Outcome]:
    """Thin each class in turn, and score the two classes together and apart."""
    for ratio in CLASS_RATIOS:
        for minority in (0, 1):
            trials = session[subsample_class(session.y, minority, ratio, rng)]
            features = pipe[:-1].transform(trials.X)
            proba = pipe["gmm"].predict_proba(features)
            _, prior = np.hsplit(np.asarray(features), 2)
            is_minority = trials.y == minority
            groups: dict[str, tuple[BoolArray | slice, FloatArray]] = {
                "all trials": (slice(None), proba),
                "larger class": (~is_minority, proba),
                "smaller class": (is_minority, proba),
                "all trials, uncalibrated": (slice(None), prior),
            }
            for name, (index, values) in groups.items():
                columns = trials.subjects[index], trials.y[index], values[index]
                yield Outcome(IMBALANCE, f"1:{ratio}, {name}", *columns)


def run_rule_start(pipe: AdaptivePipeline, session: Trials) -> Iterator[Outcome]:
    """Start the published rule earlier: from smaller banks, or with open gates."""
    features = pipe[:-1].transform(session.X)
    prior = _copy_calibrator(pipe, tau_conf=1).predict_proba(features)
    yield Outcome(RULE_START, "never", session.subjects, session.y, prior, prior)
    for (name, params), bank_size in product(RULE_VARIANTS.items(), MIN_BANK_SIZES):
        # The size is part of the published method, so no parameter exposes it.
        with mock.patch.object(memory_bank, "_MIN_BANK_SIZE", bank_size):
            proba = _copy_calibrator(pipe, **params).predict_proba(features)
        variant = f"{bank_size} entries, {name}"
        yield Outcome(RULE_START, variant, session.subjects, session.y, proba, prior)


def run_authors_choices(
    pipe: AdaptivePipeline, history: WeightHistory, session: Trials
) -> Iterator[Outcome]:
    """Decode without calibration, with and without two choices that are not causal.

    Alignment by the whole session reads future trials, and the choice of a checkpoint
    reads the test labels. They are here only to measure what they add.
    """
    net = copy.deepcopy(pipe["net"])
    for mode, alignment in {"online": "online", "batch": "whole-session"}.items():
        X = copy.deepcopy(pipe["ea"]).set_params(mode=mode).transform(session.X)
        probas = []
        for weights in history.checkpoints_:
            net.module_.load_state_dict(weights)
            probas.append(net.predict_proba(X))
        accuracies = [np.mean(proba.argmax(axis=1) == session.y) for proba in probas]
        epochs = {"last epoch": -1, "best epoch on the target": np.argmax(accuracies)}
        for checkpoint, epoch in epochs.items():
            variant = f"{alignment} alignment, {checkpoint}"
            yield Outcome(
                AUTHORS_CHOICES, variant, session.subjects, session.y, probas[epoch]
            )


def average_networks(runs: list[list[Outcome]]) -> Iterator[Outcome]:
    """Add the authors' third choice: the mean probabilities of the runs' networks."""
    for outcomes in zip(*runs):
        first = outcomes[0]
        if first.experiment == AUTHORS_CHOICES:
            proba = np.mean([outcome.proba for outcome in outcomes], axis=0)
            variant = f"{first.variant}, networks averaged"
            yield replace(first, variant=variant, proba=proba)


def _copy_calibrator(pipe: AdaptivePipeline, **params: Any) -> GMMBayesCalibrator:
    return copy.copy(pipe["gmm"]).set_params(**params).reset()
