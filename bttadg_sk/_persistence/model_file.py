"""Writing and reading a model: each step's class, parameters and fitted attributes."""

import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from numbers import Integral
from os import PathLike
from typing import Any

import torch
from torch import nn

from bttadg_sk._network.decimation import choose_decimation_factor
from bttadg_sk._network.estimator import SincAdaptNetClassifier
from bttadg_sk._network.training import seed_torch
from bttadg_sk._network.waveform_net import N_HIDDEN_UNITS
from bttadg_sk._persistence.archive import FORMAT, MAX_BYTES, Tree, read_tree, write_tree
from bttadg_sk._persistence.keys import OPTIONAL_KEYS, RECORDS, STEPS
from bttadg_sk._persistence.migrations import MIGRATIONS
from bttadg_sk._utils.nested import Estimator
from bttadg_sk._utils.trials import MAX_CHANNELS, MAX_SFREQ
from bttadg_sk._utils.validation import check_fitted, check_number

VERSION = len(MIGRATIONS) + 1

_STEP_NAMES = {step_class: name for name, (step_class, _) in STEPS.items()}
_RECORD_NAMES = {record_class: name for name, (record_class, _) in RECORDS.items()}
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    RuntimeError,
)


class MissingModuleError(ValueError):
    """The file has the weights of a user's module, and no instance was given."""


def write_model(
    path: str | PathLike[str],
    steps: Sequence[tuple[str, Estimator]],
    decoder: Tree | None = None,
) -> None:
    """Write the steps of a pipeline, and what a decoder adds to them."""
    tree = {"steps": export_steps(steps), "decoder": decoder}
    write_tree({"format": FORMAT, "version": VERSION} | tree, path)


def read_model[Model](path: str | PathLike[str], build: Callable[[Tree], Model]) -> Model:
    """Migrate a file's tree to the current version, and return ``build`` of it."""
    try:
        tree = read_tree(path)
        if tree["format"] != FORMAT:
            raise ValueError(f"its format is {tree['format']!r}")
        if tree["version"] > VERSION:
            raise ValueError(
                f"it has format version {tree['version']}, newer than this release's "
                f"{VERSION}; upgrade bttadg_sk"
            )
        for migrate in MIGRATIONS[tree["version"] - 1 :]:
            migrate(tree)
        return build(tree)
    except ValueError as error:
        raise ValueError(f"Can't load {path}: {error}") from error
    except _CORRUPTION_ERRORS as error:
        raise ValueError(
            f"Can't load {path}: it is truncated, damaged or not a file that "
            f"save wrote ({error!r})."
        ) from error


def export_steps(steps: Sequence[tuple[str, Estimator]]) -> list[Tree]:
    """Return a tree of plain values and arrays for each named step."""
    return [{"name": name} | _export_step(name, step) for name, step in steps]


def import_steps(
    trees: list[Tree], module: nn.Module | None
) -> list[tuple[str, Estimator]]:
    """Rebuild the named steps. ``module`` takes the weights of a user's network."""
    return [(tree["name"], _import_step(tree, module)) for tree in trees]


def _export_step(name: str, step: Estimator) -> Tree:
    if step is None or isinstance(step, str):
        return {"class": None}
    if type(step) not in _STEP_NAMES:
        raise TypeError(
            f"Step {name!r}, a {type(step).__name__}, can't be saved without code. "
            "Use pickle for this pipeline."
        )
    check_fitted(step)
    class_name, params = _STEP_NAMES[type(step)], step.get_params(deep=False)
    tree = {
        "class": class_name,
        "params": params,
        "state": _export_attributes(step, STEPS[class_name][1]),
    }
    if params.get("ch_names") is not None:
        params["ch_names"] = list(params["ch_names"])
    if isinstance(step, SincAdaptNetClassifier):
        seed = step.random_state if isinstance(step.random_state, Integral) else None
        params.update(callbacks=None, device="cpu", random_state=seed)
        tree["own_module"] = params.pop("module") is not None
        tensors = step.module_.state_dict().items()
        tree["weights"] = {key: tensor.numpy(force=True) for key, tensor in tensors}
    return tree


def _import_step(tree: Tree, module: nn.Module | None) -> Estimator:
    if tree["class"] is None:
        return "passthrough"
    step_class, keys = STEPS[tree["class"]]
    step = step_class(**tree["params"])
    for name, value in _import_attributes(tree["state"], keys).items():
        setattr(step, name, value)
    check_number("n_features_in", getattr(step, "n_features_in_", 1), 1, MAX_CHANNELS)
    if isinstance(step, SincAdaptNetClassifier):
        if tree["own_module"] and module is None:
            raise MissingModuleError(
                "it was trained with your own module; pass one as module="
            )
        step.module = module if tree["own_module"] else None
        _check_network_size(step)
        with seed_torch(0, "cpu"):
            step.module_ = step._build_module()
        tensors = {key: torch.from_numpy(array) for key, array in tree["weights"].items()}
        step.module_.load_state_dict(tensors)
    return step


def _export_attributes(instance: object, keys: dict[str, str]) -> Tree:
    return {key: _export_value(getattr(instance, name)) for key, name in keys.items()}


def _export_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_export_value(item) for item in value]
    if name := _RECORD_NAMES.get(type(value)):
        return {"type": name} | _export_attributes(value, RECORDS[name][1])
    return value


def _import_attributes(tree: Tree, keys: dict[str, str]) -> dict[str, Any]:
    return {
        name: _import_value(tree[key])
        for key, name in keys.items()
        if key in tree or key not in OPTIONAL_KEYS
    }


def _import_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_import_value(item) for item in value]
    if not isinstance(value, dict):
        return value
    record_class, keys = RECORDS[value["type"]]
    attributes = _import_attributes(value, keys)
    if is_dataclass(record_class):
        return record_class(**attributes)
    estimator = record_class()
    vars(estimator).update(attributes)
    return estimator


def _check_network_size(step: SincAdaptNetClassifier) -> None:
    """Refuse the architecture in a file before any memory is allocated for it."""
    sizes, factor = step._architecture, step._decimation_factor
    for name in (
        "n_channels",
        "n_times",
        "n_classes",
        "n_members",
        "n_spatial",
        "n_bands",
    ):
        check_number(name, getattr(sizes, name), 1, integer=True)
    check_number("sfreq", sizes.sfreq, 0, MAX_SFREQ)
    check_number("step", sizes.step, 1e-4, 2)
    check_number(
        "decimation_factor", factor, 1, choose_decimation_factor(MAX_SFREQ), integer=True
    )
    n_sources = sizes.n_members * sizes.n_spatial
    n_outputs = max(sizes.n_classes, N_HIDDEN_UNITS)
    n_weights = n_sources * (sizes.n_channels + sizes.n_bands * n_outputs)
    check_number("the memory for the weights", 4 * n_weights, 1, MAX_BYTES)
    n_values = (sizes.n_channels + n_sources / sizes.step) * sizes.n_times * factor
    check_number("the memory for one trial", n_values, 1, MAX_BYTES)
