import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import Callback, EarlyStopping, EpochScoring, Freezer

from bttadg_sk import load


def get_generator_states():
    numpy_state = np.random.get_state()  # noqa: NPY002
    return (
        torch.get_rng_state().tolist(),
        numpy_state[1].tolist(),
        numpy_state[2],
        random.getstate(),
    )


def test_random_state_repeats_fit_and_keeps_global_generators(pipe, train, data):
    torch.manual_seed(123)
    before = get_generator_states()
    assert_array_equal(train().predict_proba(data.new), pipe.predict_proba(data.new))
    assert get_generator_states() == before
    other = train(net__random_state=1)
    assert not np.allclose(other.predict_proba(data.new), pipe.predict_proba(data.new))


class Interrupt(Callback):
    def on_epoch_end(self, net, **kwargs):
        raise KeyboardInterrupt


def test_interrupted_fit_raises_and_keeps_previous_model(pipe, data):
    expected = pipe.predict_proba(data.new)
    pipe.set_params(net__callbacks=[EarlyStopping("train_loss"), Interrupt()])
    with pytest.raises(KeyboardInterrupt):
        pipe.fit(data.new, data.new_y)
    assert_array_equal(pipe.predict_proba(data.new), expected)


def test_fit_stops_early_and_shows_progress(train, capsys):
    stopper = EarlyStopping("train_loss", patience=1, threshold=0.9)
    pipe = train(net__callbacks=[stopper], net__verbose=True)
    assert len(pipe["net"].net_.history) == 2
    assert "Training" in capsys.readouterr().err


def test_diverging_loss_raises(train):
    with pytest.raises(ValueError, match="not finite"):
        train(net__lr=1e30)


class WeightRecorder(Callback):
    def on_epoch_end(self, net, **kwargs):
        net.history.record("spatial", net.module_.spatial.flatten().tolist())
        net.history.record("cutoffs", net.module_.sinc.low.tolist())


@pytest.mark.parametrize("is_frozen", [False, True])
def test_freezer_callback_keeps_spatial_filters(train, is_frozen):
    callbacks = [WeightRecorder()] + [Freezer("spatial*")] * is_frozen
    history = train(net__max_epochs=6, net__callbacks=callbacks)["net"].net_.history
    assert np.diff(history[:, "spatial"], axis=0).any() != is_frozen
    assert np.diff(history[:, "cutoffs"], axis=0).all()


@pytest.mark.parametrize("use_caching", [True, False])
def test_epoch_scoring_callback_records_training_accuracy(train, use_caching):
    scoring = EpochScoring(
        "accuracy", on_train=True, name="accuracy", use_caching=use_caching
    )
    history = train(net__max_epochs=6, net__callbacks=[scoring])["net"].net_.history
    assert 0.7 < history[-1, "accuracy"] <= 1


needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@needs_gpu
@pytest.mark.parametrize("params", [{}, {"preset": "paper", "net__max_epochs": 2}])
def test_gpu_model_loads_on_cpu(train, data, tmp_path, params):
    pipe = train(net__device="cuda", **params)
    pipe.save(tmp_path / "model")
    on_cpu = load(tmp_path / "model").predict_proba(data.new)
    assert_allclose(on_cpu, pipe.predict_proba(data.new), atol=1e-5)
    assert_allclose(on_cpu, train(**params).predict_proba(data.new), atol=1e-3)


@needs_gpu
def test_default_network_needs_no_gpu_after_training(train, data):
    pipe = train(net__device="cuda")
    script = (
        "import pickle, sys; pipe, X, expected = pickle.load(sys.stdin.buffer);"
        "assert (pipe.predict_proba(X) == expected).all()"
    )
    subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps((pipe, data.new, pipe.predict_proba(data.new))),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        check=True,
    )


@needs_gpu
@pytest.mark.parametrize("device", ["cuda", torch.device("cuda:0"), 0])
def test_random_state_repeats_fit_on_gpu(train, data, device):
    layers = torch.nn.Conv1d(9, 8, 17), torch.nn.Dropout(), torch.nn.Conv1d(8, 2, 16, 16)
    params = {"net__module": torch.nn.Sequential(*layers), "net__max_epochs": 2}
    generator = torch.cuda.get_rng_state()
    first, second = (train(net__device=device, **params) for _ in range(2))
    assert_array_equal(first.predict_proba(data.new), second.predict_proba(data.new))
    assert torch.equal(torch.cuda.get_rng_state(), generator)
    assert not torch.backends.cudnn.deterministic
