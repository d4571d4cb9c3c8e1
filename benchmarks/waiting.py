"""The time of the first run, of ``inspect`` and of a live chunk.

python -m benchmarks.waiting
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import psutil

from benchmarks.jobs import RAW
from benchmarks.scoring import print_table
from benchmarks.speed import measure_seconds
from bttadg_sk import Decoder
from bttadg_sk.datasets import make_motor_imagery

PACKAGE = Path(__file__).parents[1] / "bttadg_sk"
QUICK_START = """
from bttadg_sk import make_bttadg_pipeline
from bttadg_sk.datasets import make_motor_imagery
d = make_motor_imagery(random_state=0)
pipe = make_bttadg_pipeline(d.sfreq, d.ch_names)
pipe.fit(d.X, d.y, subjects=d.subjects).adapt(d.X[:1])
"""


def make_python_call(*args: object, **env: str) -> Callable[[], object]:
    command = [sys.executable, *map(str, args)]
    return lambda: subprocess.run(
        command, check=True, capture_output=True, env=os.environ | env
    )


def time_first_run() -> dict[str, float]:
    """Return the median times of the first and the second run of five fresh copies."""
    times = []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as directory:
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(PACKAGE, Path(directory, PACKAGE.name), ignore=ignore)
            quick_start = make_python_call("-P", "-c", QUICK_START, PYTHONPATH=directory)
            times.append(measure_seconds(quick_start, quick_start))
    names = "import, fit and one trial: the first time", "the second time"
    return dict(zip(names, np.median(times, axis=0)))


def time_inspect() -> dict[str, float]:
    """Inspect PhysioNet's files, and ten times as many that are no copies of them."""
    with tempfile.TemporaryDirectory() as directory:
        for path in RAW.glob("*/*.edf"):
            for shift in range(10):
                target = Path(directory, f"{path.parent.name}x{shift}", path.name)
                target.parent.mkdir(exist_ok=True)
                target.write_bytes(rotate_edf_samples(path.read_bytes(), 7 * shift))
        calls = {
            "inspect, 162 files": make_python_call("-m", "bttadg_sk", "inspect", RAW),
            "inspect, 1620 files": make_python_call(
                "-m", "bttadg_sk", "inspect", directory
            ),
        }
        return dict(zip(calls, measure_seconds(*calls.values())))


def rotate_edf_samples(content: bytes, n_records: int) -> bytes:
    """Shift the signals of an EDF file against its annotations, which come last."""
    n_header_bytes = int(content[184:192])
    records = np.frombuffer(content, np.uint8, offset=n_header_bytes)
    records = records.reshape(int(content[236:244]), -1).copy()
    signals = records[:, : 2 * 160 * (int(content[252:256]) - 1)]
    signals[:] = np.roll(signals, n_records, axis=0)
    return content[:n_header_bytes] + records.tobytes()


def time_live_chunks(hours: float = 8) -> dict[str, float]:
    """Push simulated chunks of 32 ms, at 64 channels and 500 Hz, asynchronously."""
    classes = ["left_hand", "right_hand", "tongue"]
    data = make_motor_imagery(
        3,
        60,
        n_channels=64,
        sfreq=500,
        duration=4,
        drift=0,
        classes=classes,
        random_state=0,
    )
    info = mne.create_info(data.ch_names, 500, "eeg")
    raws = [
        mne.io.RawArray(np.hstack(list(X)) * 1e-6, info, verbose="error").set_annotations(
            mne.Annotations(4 * np.arange(60), 4, y)
        )
        for X, y in zip(np.split(data.X, 3), np.split(data.y, 3))
    ]
    decoder = Decoder(classes=classes[:2], rest=classes[2]).fit(raws[:2], [1, 2])
    stream = decoder.open_stream(info, free=True)
    chunks = np.split(raws[2].get_data(), 7500, axis=1)
    times = np.ones(round(hours * 3600 / 0.032))
    memory_sizes = []
    for index in range(len(times)):
        start = time.thread_time()
        stream.push(chunks[index % len(chunks)])
        times[index] = time.thread_time() - start
        if index in (len(times) // 8, len(times) - 1):
            memory_sizes.append(psutil.Process().memory_info().rss)
    first, *_, last = np.array_split(times, 8)
    return {
        "a chunk: median, ms of CPU time": 1e3 * np.median(times),
        "99th percentile": 1e3 * np.quantile(times, 0.99),
        "mean time, last hour / first": last.mean() / first.mean(),
        "process memory, last hour / first": memory_sizes[1] / memory_sizes[0],
    }


def main() -> None:
    parts = {
        "first": time_first_run,
        "inspect": time_inspect,
        "live": time_live_chunks,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    warnings.simplefilter("ignore")
    for name in parser.parse_args().parts:
        print_table(name, pd.DataFrame({"": parts[name]()}), digits=3)


if __name__ == "__main__":
    main()
