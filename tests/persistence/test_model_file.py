import pickle
import subprocess
import sys
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from bttadg_sk import load
from bttadg_sk._persistence import archive, keys
from bttadg_sk._utils.batch import TrialBatch


@pytest.fixture
def path(pipe, tmp_path):
    pipe.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def test_loaded_model_continues_exactly_in_new_process(any_pipe, data, tmp_path):
    any_pipe.partial_fit(data.new[:50]).save(tmp_path / "model")
    np.save(tmp_path / "rest.npy", data.new[50:])
    script = (
        "import sys, bttadg_sk, numpy as np;"
        "assert not {'moabb', 'matplotlib'} & set(sys.modules);"
        "np.save('out.npy', bttadg_sk.load('model').adapt(np.load('rest.npy')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "out.npy"), any_pipe.adapt(data.new[50:]))


def test_load_restores_parameters_names_and_pending_label(pipe, data, path):
    pipe.set_params(gmm__tau_conf=np.float64(0.7), ea__ch_names=np.array(data.ch_names))
    pipe.adapt(data.new[:1])
    pipe.save(path)
    loaded = load(path)
    assert loaded["gmm"].get_params() == pipe["gmm"].get_params()
    assert loaded["net"].get_params() == pipe["net"].get_params()
    assert loaded["ea"].ch_names_ == data.ch_names
    results = [p.label_last("left_hand").predict_proba(data.new) for p in (pipe, loaded)]
    assert_array_equal(*results)


def test_load_does_not_import_torch_compiler(pipe, tmp_path):
    pipe.save(tmp_path / "model.npz")
    script = (
        "import sys, torch, bttadg_sk; before = torch.get_rng_state();"
        "bttadg_sk.load('model.npz');"
        "assert 'torch._dynamo' not in sys.modules;"
        "assert torch.equal(before, torch.get_rng_state())"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_copied_trainer_loads_weights_only(pipe, tmp_path):
    torch.save({"spatial": Path()}, tmp_path / "params.pt")
    with pytest.raises(pickle.UnpicklingError, match="Weights only"):
        pipe["net"].net_.load_params(f_params=tmp_path / "params.pt")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda tree: tree.update(version=99), "version 99.*upgrade"),
        (
            lambda tree: tree["steps"][1]["state"]["architecture"].update(n_bands=10**10),
            "memory",
        ),
        (
            lambda tree: tree["steps"][1]["state"]["architecture"].update(n_times=10**12),
            "memory",
        ),
        (
            lambda tree: tree["steps"][1]["state"]["architecture"].update(
                n_classes=10**9
            ),
            "memory",
        ),
        (
            lambda tree: tree["steps"][1]["state"].update(decimation_factor=2**99),
            "decimation_factor",
        ),
        (
            lambda tree: tree["steps"][0]["state"].update(n_features_in=10**9),
            "n_features_in",
        ),
    ],
)
def test_load_rejects_newer_version_and_excessive_sizes(path, edit, message):
    tree = archive.read_tree(path)
    edit(tree)
    archive.write_tree(tree, path)
    with pytest.raises(ValueError, match=message):
        load(path)


def test_saved_model_holds_no_trials(pipe, data, path):
    """The file's size does not depend on the trials, once the banks are full."""
    sizes = []
    pipe.set_params(gmm__memory_size=5)
    for X in (data.new[:20], data.X):
        pipe.reset().partial_fit(X).partial_fit(data.new[:1]).save(path)
        sizes.append(sum(array.nbytes for array in np.load(path).values()))
    assert abs(sizes[1] - sizes[0]) < data.new[0].nbytes / 50
    # Nor does it hold one trial, in any shape: no array has a run of its samples.
    samples = data.new[0, 0] - data.new[0, 0].mean()
    for array in np.load(path).values():
        if array.dtype.kind == "f" and array.size >= len(samples):
            windows = np.lib.stride_tricks.sliding_window_view(
                array.ravel(), len(samples)
            )
            norms = np.linalg.norm(windows, axis=1) * np.linalg.norm(samples) + 1e-30
            assert (np.abs(windows @ samples) / norms).max() < 0.5
    assert sizes[0] < data.X.nbytes / 100
    assert len(pickle.dumps(pipe)) < data.X.nbytes / 20


def test_key_table_covers_every_field():
    for record_class, table in keys.RECORDS.values():
        if is_dataclass(record_class) and record_class is not TrialBatch:
            assert set(table.values()) == {field.name for field in fields(record_class)}


@pytest.mark.parametrize(
    ("step", "keys"),
    [(0, ["state", "recording", "channels", "variance"]), (3, ["source", "scale"])],
)
def test_load_raises_on_missing_key(path, step, keys):
    tree = archive.read_tree(path)
    node = tree["steps"][step]["state"]
    for key in keys[:-1]:
        node = node[key]
    del node[keys[-1]]
    archive.write_tree(tree, path)
    with pytest.raises(ValueError, match=f"damaged.*{keys[-1]}"):
        load(path)
