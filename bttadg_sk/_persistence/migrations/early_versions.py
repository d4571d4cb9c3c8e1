"""The migrations from versions 1 to 4, which supply what that from version 5 reads."""

import numpy as np

from bttadg_sk._persistence.archive import Tree
from bttadg_sk._persistence.migrations.traversal import get_control, list_states


def migrate_version_1(tree: Tree) -> None:
    """Unpack the arrays in which version 1 kept its online state."""
    tree["decoder"] = None
    steps = [step for step in tree["steps"] if step["class"] is not None]
    for step in steps:
        step["state"] = {key.strip("_"): value for key, value in step["state"].items()}
    networks = list_states(tree, "SincAdaptNetClassifier")
    n_times = networks[0]["architecture"]["n_times"] if networks else None
    for step in steps:
        state = step["state"]
        if "sfreq" in state:
            state |= {"tmin": None, "n_times": n_times}
        if step["class"] == "EuclideanAlignment":
            _unpack_alignment(state)
        elif step["class"] == "SincAdaptNetClassifier":
            state["weights"] = step.pop("weights")
        elif step["class"] == "GMMBayesCalibrator":
            _unpack_calibrator(state, step["params"]["anchor"])


def _unpack_alignment(state: Tree) -> None:
    stream, source = state["stream"], state["source_reference"]
    n_seen, n_rejected, _, _, weight, log_power, source_weight = stream["tally"]
    # Version 1 screened no channels, so it knew neither their spread nor the spectrum.
    levels = np.log(source.diagonal())
    norms = {
        "levels": levels - np.median(levels),
        "level_limits": [np.inf],
        "bridged": 1e-4,
    }
    state["source"] = {
        "reference": source,
        "standard": {"norms": norms, "loudness": None},
        "spectrum": None,
    }
    no_channels = np.zeros(len(source), bool)
    state["stream"] = {
        "reference": {
            "shape": stream["shape"],
            "log_power": log_power,
            "weight": weight,
            "source_weight": source_weight,
        },
        "watched": None,
        "screen": {"history": None, "n_seen": int(n_seen), "n_rejected": int(n_rejected)},
        "bad": no_channels,
        "ever_bad": no_channels,
    }


def _unpack_calibrator(state: Tree, anchor: float) -> None:
    state["source"] = {"scale": state["scale"], "separation": state["separation"]}
    for key, old_key in {"stream": "banks", "stream_before": "banks_before"}.items():
        banks = state[old_key]
        state["is_published"] = not len(banks["totals"])
        if state["is_published"]:
            rule = _unpack_memory_banks(banks)
        else:
            rule = _unpack_mixtures(banks, state["separation"], anchor)
        state[key] = {"rule": rule, "n_seen": int(banks["seen"][0])}
    projections = state["last_input"]
    alpha = projections[:, : len(state["classes"])]
    is_usable = (np.ptp(alpha, axis=1) > 0) | (alpha[:, 0] <= 1e6)
    last_trials = {"projections": projections, "usable": is_usable}
    state["last_trials"] = last_trials if len(projections) else None


def _unpack_mixtures(banks: Tree, separation: float, anchor: float) -> Tree:
    """Split the mixtures' means into the session's offset and the class means."""
    n_classes, memory_size = banks["entries"].shape[:2]
    class_means = separation * banks["means"].mean(axis=1)
    offset = class_means.mean(axis=0)
    # Version 1 had no component for non-responders.
    effect_weights = np.r_[1e-3, banks["weights"][0]]
    return {
        "anchor": float(anchor),
        "memory_size": memory_size,
        "session": {
            "features": offset,
            "centre": offset,
            "explained": np.zeros(n_classes),
            "n_trials": float(np.minimum(banks["inserted"], memory_size).sum()),
        },
        "person": {
            "means": class_means - offset,
            "weights": np.zeros((n_classes, n_classes)),
            "covariance": None,
            "strength_weights": effect_weights / effect_weights.sum(),
            "inserted": banks["inserted"],
        },
    }


def _unpack_memory_banks(banks: Tree) -> Tree:
    memory_size, unpacked = banks["entries"].shape[1], []
    for k, n_inserted in enumerate(banks["inserted"].tolist()):
        # Version 1 kept each bank in a ring buffer.
        slots = np.arange(max(n_inserted - memory_size, 0), n_inserted) % memory_size
        mixture = {
            "weights": banks["weights"][k],
            "means": banks["means"][k],
            "covariances": banks["factors"][k] @ banks["factors"][k].mT,
        }
        unpacked.append(
            {
                "entries": banks["entries"][k, slots],
                "n_inserted": n_inserted,
                "mixture": mixture if mixture["weights"].any() else None,
            }
        )
    n_components = banks["weights"].shape[1]
    return {"banks": unpacked, "n_components": n_components, "memory_size": memory_size}


def migrate_version_2(tree: Tree) -> None:
    """Pack the alignment's counts and the subject's covariance, and add decimation."""
    for state in list_states(tree, "EuclideanAlignment"):
        stream, screen = state["stream"], state["stream"]["screen"]
        references = [r for r in (stream["reference"], stream["watched"]) if r]
        # Version 2 left out the counts that were still zero.
        counts = {"n_rejected": 0, "n_filtered": 0} | stream | screen
        counts["usual_distance"] = stream.get("novelty", {}).get("usual", 0.0)
        counts["n_compared"] = stream.get("novelty", {}).get("n_trials", 0)
        state["stream"] = stream | {
            "tally": [counts],
            "history": screen["history"],
            "references": {
                "shapes": [r["shape"] for r in references],
                "totals": references,
            },
            "n_seen": screen["n_seen"],
        }
    for state in list_states(tree, "SincAdaptNetClassifier"):
        state["architecture"]["top_hz"] = state["architecture"]["sfreq"] / 2
        state["n_halvings"] = 0
    for rule in _list_default_rules(tree):
        person = rule["person"]
        covariance = (
            np.empty((0, 0)) if person["covariance"] is None else person["covariance"]
        )
        person["covariance"] = covariance[np.tril_indices(len(covariance))]
        person["weights"] = person["weights"].T


def migrate_version_3(tree: Tree) -> None:
    """Do nothing: version 4 added only a threshold that version 6 no longer has."""


def migrate_version_4(tree: Tree) -> None:
    """Add the weight of a session's mean, and the duration of the held-out rest."""
    for rule in _list_default_rules(tree):
        n_trials = rule["session"]["n_trials"]
        rule["session"]["weight"] = n_trials / (n_trials + rule["anchor"] / 2)
    if control := get_control(tree):
        # An infinite duration leaves the thresholds as they were.
        control["rest_minutes"] = np.inf


def _list_default_rules(tree: Tree) -> list[Tree]:
    states = list_states(tree, "GMMBayesCalibrator")
    return [
        state[key]["rule"]
        for state in states
        if not state["is_published"]
        for key in ("stream", "stream_before")
    ]
