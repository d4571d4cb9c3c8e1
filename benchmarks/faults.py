"""Failing electrodes and interference, added to real test sessions.

python -m benchmarks.faults
"""

import argparse
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal

from benchmarks.protocols import Trials, fit_pipeline, iter_folds, read_physionet_runs
from benchmarks.scoring import compute_calibration_error, print_table
from bttadg_sk import AdaptivePipeline
from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.batch import get_batch

N_SCORED_TRIALS = 30
# Each channel that fails, with the neighbor that it may be bridged to.
CHANNELS = {
    "2b-subject": {"C3": "Cz", "C4": "Cz", "Cz": "C3"},
    "physionet-imagery": {"C3": "C1", "C4": "CP4", "CP3": "CP1", "Cz": "FCz", "C6": "C4"},
}
# The trial at which a fault begins, and the one at which it ends, if it does.
SPANS = {
    "2b-subject": [(0, None), (15, None), (60, None), (0, 40), (52, 60), (30, 70)],
    "physionet-imagery": [(0, None), (6, None), (15, None), (0, 15), (7, 15)],
}
FILTER_MISMATCHES = {
    "band-passed at 8-13 Hz": ((8, 13), "bandpass"),
    "low-passed at 15 Hz": (15, "lowpass"),
    "high-passed at 16 Hz": (16, "highpass"),
}


def make_noise(
    x: FloatArray,
    sfreq: float,
    band: tuple[float, float] | None,
    rng: np.random.Generator,
) -> FloatArray:
    """Return noise in ``band`` that is as large as ``x``."""
    noise = rng.normal(size=x.shape)
    if band:
        sos = signal.butter(4, band, "bandpass", fs=sfreq, output="sos")
        noise = signal.sosfiltfilt(sos, noise)
    return noise * x.std() / noise.std()


def make_bursts(x: FloatArray, sfreq: float, rng: np.random.Generator) -> FloatArray:
    """Return 1 s of muscle noise at five times the size of ``x``, in half the trials."""
    times = np.arange(x.shape[1]) / sfreq - rng.uniform(0, 3, (len(x), 1))
    is_active = (times > 0) & (times < 1) & (rng.random((len(x), 1)) < 0.5)
    return 5 * is_active * make_noise(x, sfreq, (20, 45), rng)


# Each maps a channel's trials, its neighbor's, the rate and a generator to new trials.
FAULTS: dict[str, Callable[..., FloatArray]] = {
    "flat": lambda x, *_: 0 * x,
    "stuck, with amplifier noise": lambda x, _, fs, rng: (
        400 + make_noise(x, fs, None, rng) / 200
    ),
    "bridged": lambda _, neighbor, *__: neighbor,
    "bridged, both to their mean": lambda x, neighbor, *_: (x + neighbor) / 2,
    "noisy, 8-32 Hz": lambda x, _, fs, rng: x + make_noise(x, fs, (8, 32), rng),
    "noisy, white": lambda x, _, fs, rng: x + make_noise(x, fs, None, rng),
    "gain doubles": lambda x, *_: 2 * x,
    "gain halves": lambda x, *_: x / 2,
    "30 times louder": lambda x, *_: 30 * x,
    "every fourth trial 3 times louder": lambda x, *_: (
        x * np.resize([3, 1, 1, 1], (len(x), 1))
    ),
    "muscle bursts": lambda x, _, fs, rng: x + make_bursts(x, fs, rng),
}


def inject_fault(
    X: FloatArray,
    fault: str,
    span: slice,
    channels: tuple[int, int],
    sfreq: float,
    rng: np.random.Generator,
) -> FloatArray:
    """Return a copy with a fault in ``channels[0]``; ``channels[1]`` is its neighbor."""
    X, (channel, neighbor) = X.copy(), channels
    X[span, channel] = FAULTS[fault](X[span, channel], X[span, neighbor], sfreq, rng)
    if "both" in fault:
        X[span, neighbor] = X[span, channel]
    return X


def compute_outcome(y: IntArray, proba: FloatArray) -> dict[str, float]:
    return {
        "accuracy": 100 * np.mean(proba.argmax(axis=1) == y),
        "confidence": 100 * proba.max(axis=1).mean(),
    }


def run_channel_faults(
    pipe: AdaptivePipeline, session: Trials, protocol: str, rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    """Score each fault and span on one channel, which is drawn for each session."""
    clean = pipe.predict_proba(session.X)
    name = rng.choice(list(CHANNELS[protocol]))
    channels = (
        session.ch_names.index(name),
        session.ch_names.index(CHANNELS[protocol][name]),
    )
    for fault in FAULTS:
        for begin, end in SPANS[protocol]:
            scored = slice(end or begin, (end or begin) + N_SCORED_TRIALS)
            X = inject_fault(
                session.X[: scored.stop],
                fault,
                slice(begin, end),
                channels,
                session.sfreq,
                rng,
            )
            proba = pipe.adapt(X)[scored]
            is_named = name in pipe["ea"].bad_channels_
            pipe.reset()
            yield {
                "fault": fault,
                "when": "ends" if end else "begins" if begin else "from the start",
                "clean": compute_outcome(session.y[scored], clean[scored])["accuracy"],
                "named": 100.0 * is_named,
                **compute_outcome(session.y[scored], proba),
            }


def run_mismatches(
    pipe: AdaptivePipeline,
    session: Trials,
    other_subject: Trials,
    rng: np.random.Generator,
) -> Iterator[tuple[str, IntArray, FloatArray]]:
    """Yield the labels and probabilities under each change of the whole recording."""
    X, times = session.X, np.arange(session.X.shape[2]) / session.sfreq
    amplitudes = 5 * 2**0.5 * X.std() * rng.uniform(0.5, 1.5, (X.shape[1], 1))
    phases = rng.uniform(0, 2 * np.pi, (*X.shape[:2], 1))
    variants = {
        "none": X,
        "mains": X + amplitudes * np.sin(2 * np.pi * 50 * times + phases[:, :1]),
        "drift": X + amplitudes * np.sin(2 * np.pi * 0.3 * times + phases),
    }
    for name, (cutoff, kind) in FILTER_MISMATCHES.items():
        sos = signal.butter(4, cutoff, kind, fs=session.sfreq, output="sos")
        variants[name] = signal.sosfiltfilt(sos, X)
    # Only PhysioNet has unfiltered recordings, and enough channels for the other two.
    if len(session.ch_names) > 3:
        unfiltered = read_physionet_runs(None)
        variants["unfiltered"] = unfiltered.X[unfiltered.subjects == session.subjects[0]]
        variants["average reference"] = X - X.mean(axis=1, keepdims=True)
        variants["shuffled channels"] = rng.permutation(X, axis=1)
    for name, variant in variants.items():
        yield name, session.y, pipe.predict_proba(variant)
    proba = pipe.partial_fit(other_subject.X).predict_proba(X[:N_SCORED_TRIALS])
    pipe.reset()
    yield "a new person, with no reset", session.y[:N_SCORED_TRIALS], proba


def list_reported_channels(pipe: AdaptivePipeline, session: Trials) -> list[str]:
    """Return the channels that are reported as bad at any trial of the session."""
    mask = get_batch(pipe["ea"].transform(session.X)).get_bad_channel_mask()
    return np.array(session.ch_names)[mask.any(axis=0)].tolist()


def summarize_faults(rows: Iterable[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    table["lost"] = table["clean"] - table["accuracy"]
    table["excess"] = table["confidence"] - table["accuracy"]
    means = table.groupby(["fault", "when"], sort=False)[
        ["excess", "lost", "named"]
    ].mean()
    cells = means.apply(lambda row: "{:+.1f} / {:.1f} / {:.0f}".format(*row), axis=1)
    return cells.unstack(sort=False)


def run_protocol(protocol: str, seed: int) -> None:
    rng, rows, mismatches = np.random.default_rng(seed), [], {}
    reported, n_sessions = {}, 0
    for source, test in iter_folds(protocol):
        pipe, source_sessions = fit_pipeline(source, seed), list(source.iter_sessions())
        for session in test.iter_sessions():
            rows += run_channel_faults(pipe, session, protocol, rng)
            n_sessions += 1
            if names := list_reported_channels(pipe, session):
                reported[f"{session.subjects[0]}, session {session.sessions[0]}"] = names
            other_subject = source_sessions[rng.integers(len(source_sessions))]
            for name, *result in run_mismatches(pipe, session, other_subject, rng):
                mismatches.setdefault(name, []).append(result)
    title = "confidence less accuracy / points lost / % of sessions that name the channel"
    print_table(f"{protocol}: {title}", summarize_faults(rows))
    outcomes = {}
    for name, results in mismatches.items():
        y, proba = map(np.concatenate, zip(*results))
        outcomes[name] = compute_outcome(y, proba) | {
            "ECE": compute_calibration_error(y, proba)
        }
    print_table(f"{protocol}: mismatches", pd.DataFrame(outcomes).T, digits=3)
    print(f"\nOf {n_sessions} sessions as recorded, these name a channel: {reported}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--protocols", nargs="+", default=["2b-subject", "physionet-imagery"]
    )
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)
    for protocol in args.protocols:
        run_protocol(protocol, args.seed)


if __name__ == "__main__":
    main()
