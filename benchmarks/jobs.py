"""Whole jobs: the commands against an earlier release, and a MOABB evaluation of 2a.

python -m benchmarks.jobs --release ../release-0.2.0/.venv/bin/python
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import psutil
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks import baselines
from benchmarks.protocols import DATA, HANDS, Trials, read_trial_files
from benchmarks.scoring import print_table
from bttadg_sk import datasets, make_bttadg_pipeline
from bttadg_sk._utils.array_types import FloatArray, IntArray

RAW = DATA / "physionet_raw"
SOURCE = ["--data", RAW, "--events", "T1=left_hand", "T2=right_hand"]
#: The arguments of each command. ``predict`` reads the model that ``train`` wrote.
COMMANDS = {
    "train": ["train", *SOURCE, "--output", "model.npz"],
    "predict": ["predict", "model.npz", *sorted(RAW.glob("S007/*.edf"))],
    "train --rest": ["train", *SOURCE, "--rest", "T0", "--output", "rest.npz"],
    "evaluate": ["evaluate", *SOURCE],
    "evaluate, simulated": ["evaluate"],
}
# Reading the memory of a large process takes about 10 ms of a core.
_MEMORY_INTERVAL_SECONDS = 0.5
_EEGNET_EPOCHS, _TIMED_EEGNET_EPOCHS = 100, 3


def measure_command(python: str, arguments: list, directory: Path) -> tuple[float, float]:
    """Return the seconds of a command, and the peak gigabytes of all its processes."""
    start, peak_bytes = time.perf_counter(), 0
    process = psutil.Popen(
        [python, "-m", "bttadg_sk", *arguments],
        cwd=directory,
        # A cache directory of its own keeps a study from resuming.
        env=os.environ | {"XDG_CACHE_HOME": str(directory)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    while True:
        with contextlib.suppress(psutil.TimeoutExpired):
            if exit_status := process.wait(_MEMORY_INTERVAL_SECONDS):
                raise subprocess.CalledProcessError(exit_status, process.args)
            return time.perf_counter() - start, peak_bytes / 1e9
        with contextlib.suppress(psutil.NoSuchProcess):
            # The proportional set size counts a page once, however many share it.
            tree = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(p.memory_full_info().pss for p in tree))


def measure_commands(names: list[str], release_python: str | None) -> pd.DataFrame:
    """Run each command with this version and then with the release."""
    versions = {"ours": sys.executable, "release": release_python}
    rows: dict[str, dict[str, float]] = {name: {} for name in names}
    with tempfile.TemporaryDirectory() as root:
        for name in names:
            for version, python in versions.items():
                if python:
                    (directory := Path(root, version)).mkdir(exist_ok=True)
                    seconds, size = measure_command(python, COMMANDS[name], directory)
                    rows[name] |= {f"{version}, s": seconds, f"{version}, GB": size}
    return pd.DataFrame(rows).T


class EEGNetEnsemble(ClassifierMixin, BaseEstimator):
    """Three EEGNets with online alignment, as an estimator for MOABB."""

    __metadata_request__fit = {"subjects": True}  # noqa: RUF012

    def __init__(self, sfreq: float, n_epochs: int) -> None:
        self.sfreq, self.n_epochs = sfreq, n_epochs

    def fit(self, X: FloatArray, y: IntArray, subjects: IntArray) -> Self:
        self.classes_, labels = np.unique(y, return_inverse=True)
        sessions = np.zeros_like(labels)
        source = Trials(X.astype(np.float32), labels, subjects, sessions, self.sfreq, [])
        self.nets_ = [
            baselines.train_eegnet(source, self.n_epochs, seed, reordered=True)
            for seed in range(3)
        ]
        return self

    def predict_proba(self, X: FloatArray) -> FloatArray:
        return np.mean(
            [baselines.decode_session(n, X, False) for n in self.nets_], axis=0
        )

    def predict(self, X: FloatArray) -> IntArray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def measure_moabb() -> pd.DataFrame:
    """Time the cross-subject evaluation of both sessions. EEGNet's time is scaled up."""
    from moabb.evaluations import CrossSubjectEvaluation
    from moabb.paradigms import LeftRightImagery

    data = read_trial_files(DATA / "graz_2a", HANDS)
    dataset = datasets.ArrayDataset(
        data.X,
        np.array(HANDS)[data.y],
        data.subjects,
        data.sfreq,
        data.ch_names,
        data.sessions,
    )

    def run_evaluation(pipeline: BaseEstimator) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as directory:
            start = time.perf_counter()
            results = CrossSubjectEvaluation(
                LeftRightImagery(), [dataset], hdf5_path=directory
            ).process({"pipeline": pipeline})
            return time.perf_counter() - start, 100 * results["score"].mean()

    untrained, _ = run_evaluation(EEGNetEnsemble(data.sfreq, 0))
    trained, _ = run_evaluation(EEGNetEnsemble(data.sfreq, _TIMED_EEGNET_EPOCHS))
    epoch_seconds = (trained - untrained) / _TIMED_EEGNET_EPOCHS
    rows = {
        "ours": run_evaluation(
            make_bttadg_pipeline(data.sfreq, data.ch_names, random_state=0)
        ),
        "tangent space": run_evaluation(
            make_pipeline(Covariances("oas"), TangentSpace(), LogisticRegression())
        ),
        "three EEGNets": (untrained + _EEGNET_EPOCHS * epoch_seconds, np.nan),
    }
    return pd.DataFrame(rows, index=["seconds", "AUC, %"]).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = [*COMMANDS, "MOABB"]
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--release", help="a Python that has another version installed")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if names := [name for name in COMMANDS if name in args.jobs]:
        print_table("Commands", measure_commands(names, args.release), digits=2)
    if "MOABB" in args.jobs:
        print_table("MOABB", measure_moabb())


if __name__ == "__main__":
    main()
