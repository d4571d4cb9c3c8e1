import copy

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks import baseline_runs, baselines, protocols
from benchmarks.networks import ARCHITECTURES, EEGNet
from benchmarks.training import Schedule, train_network
from bttadg_sk.datasets import make_motor_imagery


@pytest.fixture(scope="module")
def trials():
    data = make_motor_imagery(2, 40, sfreq=64, duration=1, random_state=0)
    labels = np.unique(data.y, return_inverse=True)[1]
    X, sessions = data.X.astype(np.float32), np.zeros_like(labels)
    return protocols.Trials(X, labels, data.subjects, sessions, 64.0, data.ch_names)


@pytest.fixture(scope="module")
def eegnet(trials):
    return baselines.train_eegnet(trials, 2, seed=0, reordered=True)


def test_eegnet_layer_order_changes_no_output():
    net, X = EEGNet(3, 128, 2, 64.0), 10 * torch.randn(8, 3, 128)
    outputs = []
    for net.reordered in (False, True):
        torch.manual_seed(0)
        outputs.append(net(X).detach())
    assert_allclose(*outputs, atol=1e-3)


@pytest.mark.parametrize("anneal", [False, True])
def test_training_matches_a_plain_loop(trials, anneal):
    schedule = Schedule(n_updates=6, anneal=anneal)
    (job,) = baselines.make_training_jobs(ARCHITECTURES["EEGNet"], trials, [3], schedule)
    actual = train_network(job)

    torch.manual_seed(3)
    expected = job.make_network()
    optimizer = torch.optim.Adam(expected.parameters(), lr=1e-3)
    rates = iter(1e-3 * np.cos(np.pi / 2 * anneal * np.arange(6) / 6) ** 2)
    for _ in range(3):
        for batch in torch.randperm(80)[:64].split(32):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(expected(job.X[batch]), job.y[batch])
            loss.backward()
            optimizer.param_groups[0]["lr"] = float(next(rates))
            optimizer.step()
    with torch.no_grad():
        assert_allclose(actual(job.X), expected.eval()(job.X), atol=1e-4)


def test_batched_alignment_matches_the_trial_by_trial_one(eegnet, trials):
    expected = baselines.OnlineEEGNet(eegnet, learn=False).replay(trials.X[:12])
    actual = baselines.decode_session(eegnet, trials.X[:12], adapt_batch_norm=False)
    assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("adapt_batch_norm", [False, True])
def test_decoding_is_causal_and_leaves_the_network_unchanged(
    eegnet, trials, adapt_batch_norm
):
    weights = copy.deepcopy(eegnet.state_dict())
    whole = baselines.decode_session(eegnet, trials.X[:40], adapt_batch_norm)
    start = baselines.decode_session(eegnet, trials.X[:12], adapt_batch_norm)
    assert_allclose(whole[:12], start, atol=1e-6)
    torch.testing.assert_close(eegnet.state_dict(), weights)


def test_otta_ignores_source_statistics_once_the_buffer_is_large_enough(eegnet, trials):
    shifted = copy.deepcopy(eegnet)
    shifted.head[0].running_mean += 1
    first, second = (
        baselines.decode_session(net, trials.X[:40], adapt_batch_norm=True)
        for net in (eegnet, shifted)
    )
    is_equal = np.isclose(first, second, atol=1e-6).all(axis=1)
    assert_array_equal(is_equal, np.arange(1, 41) >= baselines.MIN_BUFFER_SIZE)


def test_meta_learner_is_causal():
    probas = np.random.default_rng(0).dirichlet([1, 1], size=(3, 20))
    whole = baselines.apply_spectral_meta_learner(probas)
    assert_allclose(whole[:9], baselines.apply_spectral_meta_learner(probas[:, :9]))


def test_runs_replace_their_own_rows_only(trials, tmp_path, monkeypatch):
    protocol = (lambda: trials, protocols.split_by_subject)
    monkeypatch.setitem(protocols.PROTOCOLS, "simulated", protocol)
    path = tmp_path / "scores.csv"
    for model in ("pyriemann", "EEGNet --updates 2", "pyriemann --mirror", "pyriemann"):
        baseline_runs.main([*model.split(), "simulated", "--scores", str(path)])
    n_rows = pd.read_csv(path).value_counts(["method", "mirror"])
    assert set(n_rows) == {2}
    assert {
        ("pyriemann", False),
        ("pyriemann", True),
        ("T-TIME, three nets; 2 updates", False),
        ("EEGNet with OTTA; 2 updates", False),
    } <= set(n_rows.index)


def test_best_variant_is_chosen_by_its_mean_over_subjects(tmp_path):
    columns = {
        "protocol": ["first"] * 6 + ["second"] * 2,
        "condition": "no labels",
        "method": ["net", "net", "net; long", "net; long"] * 2,
        "mirror": [False] * 4 + [True] * 4,
        "accuracy": [90, 50, 70, 75, 60, 60, 99, 99],
    }
    pd.DataFrame(columns).to_csv(tmp_path / "scores.csv", index=False)
    best = baseline_runs.select_best_variants(["first"], tmp_path / "scores.csv")
    assert best[["method", "form", "accuracy"]].to_numpy().tolist() == [
        ["net", "net; long", 70],
        ["net", "net; long", 75],
    ]
