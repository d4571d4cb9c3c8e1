import copy
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

from bttadg_sk import (
    load,
)
from bttadg_sk._quality import measures
from bttadg_sk._utils.signals import compute_covariances


def test_calls_from_threads_are_serialized(pipe, data, tmp_path):
    def save_and_count(index):
        pipe.save(path := tmp_path / f"{index}.npz")
        saved = load(path)
        return saved["ea"].n_seen_ - saved["gmm"].n_seen_

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            saves = [pool.submit(save_and_count, index) for index in range(1)]
            for index, trial in enumerate(data.new):
                pool.submit(pipe.adapt, trial[None])
                saves += (
                    [pool.submit(save_and_count, index + 1)] if index % 10 == 5 else []
                )
    finally:
        sys.setswitchinterval(interval)
    assert pipe["ea"].n_seen_ == pipe["gmm"].n_seen_ == 80
    assert not any(save.result() for save in saves)


def test_pipelines_in_threads_are_independent(pipe, data):
    def decode_shuffled(seed):
        X = np.random.default_rng(seed).permutation(data.new)
        return copies[seed].predict_proba(X)

    copies = [copy.deepcopy(pipe) for _ in range(4)]
    expected = list(map(decode_shuffled, range(4)))
    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            assert_array_equal(list(pool.map(decode_shuffled, range(4))), expected)


def get_blas_thread_counts():
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}


def test_blas_limit_is_applied_and_restored_in_worker(pipe, data, monkeypatch):
    seen = []

    def adapt_trials():
        with threadpool_limits(2, "blas"):
            seen.append(get_blas_thread_counts())
            pipe.adapt(data.new[:2])
            seen.append(get_blas_thread_counts())

    with threadpool_limits(2, "blas"):
        clone(pipe["ea"]).fit(data.new)
    monkeypatch.setattr(
        measures,
        "compute_covariances",
        lambda X: seen.append(get_blas_thread_counts()) or compute_covariances(X),
    )
    (worker := threading.Thread(target=adapt_trials)).start()
    worker.join()
    assert seen == [{2}, {1}, {2}]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_pipeline_fits_in_forked_child_with_one_thread():
    """The FAQ gives this remedy, since a child does not inherit OpenMP's threads."""
    script = """
import os, torch
from bttadg_sk import make_bttadg_pipeline
from bttadg_sk.datasets import make_motor_imagery
data = make_motor_imagery(3, random_state=0)
pipe = make_bttadg_pipeline(data.sfreq, random_state=0, net__max_epochs=2)
expected = pipe.fit(data.X, data.y).predict_proba(data.X)
if not os.fork():
    torch.set_num_threads(1)
    actual = pipe.fit(data.X, data.y).predict_proba(data.X)
    os._exit(int(abs(actual - expected).max() > 1e-3))
assert os.wait()[1] == 0
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    subprocess.run(
        [sys.executable, "-c", script], env=environment, check=True, timeout=120
    )
