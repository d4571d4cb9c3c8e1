"""The migration from version 5, whose screening and calibration had other models.

The networks convert exactly. The online state is expressed in the new models' terms.
Names such as ``lean`` and ``tally`` are keys of version 5.
"""

import math

import numpy as np
from scipy.linalg import block_diag

from bttadg_sk._persistence.archive import Tree
from bttadg_sk._persistence.migrations.traversal import list_pipelines

# Version 5 left out the calibrator's fields that had these values.
_SOURCE_DEFAULTS = {"mix_map": None, "person_variance": 0.0, "n_details": 0, "lean": 0.0}
# Version 5 had no subject head. It starts empty, with this prior on its weight.
_HEAD_WEIGHT_PRIOR = np.array([16, 4, 2, 1]) / 23
_EMPTY_HEAD = {
    "type": "subject_head",
    "covariances": [],
    "labels": [],
    "n_unfitted": 0,
    "projection": None,
    "mean_features": None,
    "coef": None,
}
_INTERCEPT_VARIANCE = 0.05
_TRIALS_DEFAULTS = dict.fromkeys(("trust", "ages", "details", "mix", "coverage"))


def migrate_version_5(tree: Tree) -> None:
    """Convert every step of the pipeline and of any detector."""
    if tree["decoder"] is not None:
        tree["decoder"] |= {
            "session_location": "",
            "recorded_ch_names": [],
            "stim_channel": None,
            "min_cue_interval": None,
        }
    for steps in list_pipelines(tree):
        imbalance = None
        for step in steps:
            if step["class"] == "EuclideanAlignment":
                imbalance, step["params"]["screening"] = step["params"]["imbalance"], True
                _convert_alignment(step["state"])
            elif step["class"] == "SincAdaptNetClassifier":
                _convert_network(step)
            elif step["class"] == "GMMBayesCalibrator":
                _convert_calibrator(step["state"], imbalance)


def _convert_alignment(state: Tree) -> None:
    source, stream = state["source"], state["stream"]
    norms, counts = source["standard"]["norms"], stream["tally"][0]
    spectrum, loudness = source["spectrum"], source["standard"]["loudness"]
    # The level limits were about 4.5 standard deviations, and infinite in version 1.
    baseline_std = min(float(np.median(norms["level_limits"])) / 4.5, 1.0)
    state["source_reference"] = source["reference"]
    state["source"] = {
        "type": "source_statistics",
        "covariance": source["reference"],
        # The loudness was the mean log power of six bands.
        "log_power": (loudness or 0.0) + math.log(6),
        "baseline": norms["levels"],
        "baseline_std": baseline_std,
        "bridge_threshold": norms["bridged"],
        # A spectrum of six bands came from a source without a sampling rate.
        "spectrum": None if spectrum is None or len(spectrum) == 6 else spectrum,
        "pattern": None,
    }

    # Trials were whitened by the first reference, and screened against the last.
    totals = stream["references"]["totals"]
    covariances = [
        shape * math.exp(total["log_power"]) if total["weight"] else source["reference"]
        for shape, total in zip(stream["references"]["shapes"], totals)
    ]
    power = np.median(covariances[-1].diagonal() / source["reference"].diagonal())
    n_trials = math.ceil(totals[-1]["weight"])
    expected = (n_trials * covariances[-1] / power + source["reference"]) / (n_trials + 1)
    regularized = expected + 0.01 * np.eye(len(expected))
    state["state"] = {
        "type": "alignment_state",
        "reference": {
            "type": "reference",
            "covariance": covariances[0],
            "weight": totals[0]["weight"],
            "source_weight": totals[0]["source_weight"],
            "whitener": None,
            "staleness": 0.0,
        },
        "recording": {
            "type": "recording_state",
            "covariance": expected,
            "model": {
                "type": "covariance_model",
                "covariance": regularized,
                "precision": np.linalg.inv(regularized),
                "compatibility": 1.0,
            },
            "staleness": 0.0,
            "log_power": math.log(power),
            "channels": _convert_channels(stream["history"], covariances[-1], n_trials),
            "detector": {
                "type": "change_detector",
                "n_trials": n_trials,
                # Two trials were not compared. Without a mean, no trial is an outlier.
                "mean_log_distance": counts["usual_distance"]
                if counts["n_compared"] > 2
                else 1.0,
                "statistic": 0.0,
            },
        },
        "bad_channel_mask": stream["bad"],
        "warned_channel_mask": stream["ever_bad"],
        "n_seen": stream["n_seen"],
        "n_rejected": counts["n_rejected"],
        "n_filtered": counts["n_filtered"],
    }


def _convert_channels(
    history: Tree | None, covariance: np.ndarray, n_trials: int
) -> Tree:
    zeros = np.zeros(len(covariance))
    if history is None:
        # Version 1 had no history, so the reference stands for it.
        levels = np.log(np.maximum(covariance.diagonal(), 1e-100))
        history = {
            "level": levels - np.median(levels),
            "stray": zeros,
            "count": zeros + n_trials,
        }
        history |= {"shift": zeros, "strikes": zeros.astype(int), "named": zeros > 0}
    return {
        "type": "channel_state",
        "baseline": history["level"].copy(),
        # The stray was a mean absolute deviation.
        "variance": math.pi / 2 * history["stray"] ** 2,
        "n_good_trials": history["count"].copy(),
        "log_gain": history["shift"].copy(),
        "bad_probability": zeros,
        "fault_count": history["strikes"].copy(),
        "is_reported": history["named"].copy(),
    }


def _convert_network(step: Tree) -> None:
    state = step["state"]
    sizes, weights = state["architecture"], state.pop("weights")
    sizes |= {"type": "architecture", "max_cutoff": sizes["top_hz"]}
    state |= {
        "decimation_factor": 2 ** min(state["n_halvings"], 64),
        "heads": None,
        "stacking_weights": np.ones(1),
    }
    if step["own_module"]:
        step["weights"] = weights
    elif sizes["features"] == "waveform":
        del weights["sinc.times"], weights["sinc.window"]
        step["weights"] = {key.removeprefix("readout."): w for key, w in weights.items()}
    else:
        # Version 5 kept some weights in larger units, in place of larger learning rates.
        step["weights"] = {
            "spatial": min(1, 1.5 / math.sqrt(sizes["n_channels"])) * weights["spatial"],
            "sinc.low": 10 * weights["sinc.low"],
            "sinc.width": 10 * weights["sinc.width"],
            "time_weights": 3 * weights["readout.time_course"].ravel(),
            "weight": weights["readout.weight"].mT,
            "bias": weights["readout.bias"].reshape(sizes["n_members"], -1, 1),
            "norm.running_mean": weights["readout.mean"],
            "norm.running_var": weights["readout.variance"],
            "norm.num_batches_tracked": np.array(0),
        }
        if "readers.blend" in weights:
            state["heads"] = _convert_heads(weights)
            state["stacking_weights"] = weights["readers.blend"]


def _convert_heads(weights: Tree) -> Tree:
    def make_map(coef: np.ndarray, intercept: np.ndarray) -> Tree:
        return {
            "type": "linear_map",
            "coef": np.ascontiguousarray(coef),
            "intercept": intercept,
        }

    classifier, quantifier = map(
        make_map,
        np.hsplit(weights["readers.rhythm_matrix"], 2),
        np.hsplit(weights["readers.rhythm_bias"], 2),
    )
    slow_coef = weights["readers.wave_matrix"]
    return {
        "type": "linear_heads",
        "spatial_filters": weights["readers.filters"],
        "mean_features": weights["readers.usual"],
        "classifier": classifier,
        "quantifier": quantifier,
        "temporal_basis": weights["readers.courses"],
        "pair_basis": weights["readers.personal_pairs"],
        "slow_classifier": make_map(slow_coef, weights["readers.wave_bias"])
        if slow_coef.size
        else None,
        "slow_limit": float(weights["readers.wave_limit"]),
    }


def _convert_calibrator(state: Tree, imbalance: float | None) -> None:
    old_source, n_classes = _SOURCE_DEFAULTS | state["source"], len(state["classes"])
    state["source"] = source = _convert_source(
        old_source, n_classes, imbalance is not None
    )
    for key, old_key in {"state": "stream", "previous_state": "stream_before"}.items():
        rule = state[old_key]["rule"]
        if state["is_published"]:
            model = _convert_memory_banks(rule)
        else:
            model = {
                "type": "online_bayes",
                "source": source,
                "anchor": rule["anchor"],
                "memory_size": rule["memory_size"],
                "session": _convert_session(rule["session"], old_source, n_classes),
                "subject": _convert_subject(rule["person"], old_source, n_classes),
                "head": _EMPTY_HEAD,
                "n_accepted": rule["person"]["inserted"],
            }
        state[key] = {
            "type": "calibrator_state",
            "model": model,
            "n_seen": state[old_key]["n_seen"],
        }
    trials = state["last_trials"]
    state["last_batch"] = trials and _convert_batch(_TRIALS_DEFAULTS | trials, imbalance)


def _get_evidence_gain(source: Tree, n_classes: int) -> float:
    """Return the factor from class-prior evidence to the logits that it explains."""
    return max(np.trace(source["mix_map"]) / (n_classes - 1), 1e-12)


def _convert_source(source: Tree, n_classes: int, is_aligned: bool) -> Tree:
    separation = source["separation"]
    effects = np.array([separation * (0.5 if is_aligned else 1)])
    within = np.array([[1 + separation**2 / n_classes]])
    between = 0.4 * within
    if source["mix_map"] is not None:
        gain = _get_evidence_gain(source, n_classes)
        variances = np.array(source["mix_variances"]) / ((n_classes - 1) * gain**2) + 1e-7
        effects = np.append(effects, min(separation**2 / gain, 1))
        within = np.diag([within[0, 0], variances[1]])
        between = np.diag([between[0, 0], (variances[0] + 0.4 * variances[1]) / 2])
    return {
        "type": "source_model",
        "weighting": {
            "type": "concentration_weighting",
            "exponent": 0.0,
            "min_concentration": 1.0,
            "max_concentration": 1.0,
        },
        "scale": source["scale"],
        "separation": separation,
        "proportion_effects": effects,
        "between_covariance": between,
        "within_covariance": within,
        "is_aligned": is_aligned,
        "n_subject_features": source["n_details"],
    }


def _convert_session(session: Tree, source: Tree, n_classes: int) -> Tree:
    # The running means had been multiplied by the weight, which is 0 before any trial.
    weight = session["weight"] or 1
    logit_mean, feature_mean = np.split(session["features"] / weight, [n_classes])
    means = [
        logit_mean / source["separation"] + source["scale"] * np.asarray(source["lean"])
    ]
    if source["mix_map"] is not None:
        means.append(
            session["explained"] / (weight * _get_evidence_gain(source, n_classes))
        )
    return {
        "type": "session_state",
        "n_trials": session["n_trials"],
        "measurement_mean": np.array(means),
        "feature_mean": feature_mean,
        "label_counts": np.zeros(n_classes),
    }


def _convert_subject(person: Tree, source: Tree, n_classes: int) -> Tree:
    """Fold the class means, which were learned without labels, into the weights."""
    separation, identity = source["separation"], np.eye(n_classes) - 1 / n_classes
    logit_means, feature_means = np.hsplit(identity @ person["means"], [n_classes])
    logit_means /= separation**2
    logit_means *= min(
        2 * math.sqrt(n_classes - 1) / (np.linalg.norm(logit_means) + 1e-100), 1
    )
    feature_means *= 8 * source["person_variance"] / (n_classes - 1)
    weights = person["weights"] + np.hstack([logit_means - identity, feature_means])

    # The inputs were calibrated logits, and are now standardized ones.
    scales = np.r_[[separation] * n_classes, np.ones(feature_means.shape[1])]
    intercepts = -np.square(separation * logit_means).sum(axis=1) / 2
    covariance = None
    if person["covariance"].size:
        lower = np.zeros((len(scales), len(scales)))
        lower[np.tril_indices(len(scales))] = person["covariance"]
        covariance = (lower + np.tril(lower, -1).T) * np.outer(scales, scales)
        covariance = block_diag(covariance, _INTERCEPT_VARIANCE)
    return {
        "type": "subject_state",
        "weights": np.column_stack([weights * scales, identity @ intercepts]),
        "covariance": covariance,
        "factor_probabilities": np.outer(person["strength_weights"], _HEAD_WEIGHT_PRIOR),
    }


def _convert_memory_banks(rule: Tree) -> Tree:
    banks = []
    for bank in rule["banks"]:
        if mixture := bank["mixture"]:
            roots = np.linalg.inv(np.linalg.cholesky(mixture["covariances"]))
            mixture |= {
                "type": "gaussian_mixture",
                "precisions_cholesky": roots.mT.copy(),
            }
        banks.append(bank | {"type": "memory_bank", "n_accepted": bank["n_inserted"]})
    return rule | {"type": "memory_bank_gmm", "banks": banks}


def _convert_batch(trials: Tree, imbalance: float | None) -> Tree:
    """Convert the trials of the latest call, which ``label_last`` may still label."""

    def get_column(key: str, default: np.ndarray) -> np.ndarray:
        return default if trials[key] is None else trials[key]

    projections, ones = trials["projections"], np.ones(len(trials["usable"]))
    return {
        "type": "trial_batch",
        "data": projections,
        "reliability": get_column("trust", ones) * trials["usable"],
        "reference_weight": get_column("ages", np.inf * ones).astype(float),
        "imbalance": 0.15 if imbalance is None else imbalance,
        "subject_features": get_column("details", np.empty((len(ones), 0))),
        "class_prior_evidence": get_column("mix", 0 * np.hsplit(projections, 2)[0]),
        "window_scale": float(get_column("coverage", ones)[0]),
        "is_whole_trial": True,
        "band_covariances": None,
    }
