"""The live command from end to end, with mock senders on the loopback address."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from xml.etree import ElementTree

import mne
import numpy as np
import pandas as pd
import pytest
from mne_lsl import lsl
from numpy.testing import assert_allclose, assert_array_equal

from bttadg_sk import load
from bttadg_sk.decoder.lsl import run_live
from tests.decoder.senders import (
    TIMEOUT,
    make_stream_name,
    open_cue_outlet,
    open_inlet,
    open_outlet,
    push_samples,
    wait_until,
)
from tests.helpers import run_command

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


@pytest.fixture
def samples(raw):
    return raw.get_data()[:, : 40 * 128].astype(np.float32)


@pytest.fixture(autouse=True)
def model(decoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    decoder.set_params(false_commands=4).save("model.npz")


@contextmanager
def start_live(arguments, max_file_bytes=None):
    def prepare_process():
        import resource

        # A background job inherits an ignored SIGINT from its shell.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if max_file_bytes:
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    command = [sys.executable, "-m", "bttadg_sk", "live", "model.npz", *arguments.split()]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=prepare_process
    ) as process:
        try:
            assert "Decoding" in (line := process.stderr.readline()), line
            yield process
        finally:
            process.kill()


def send_ahead(outlet, samples, start, chunk_size=None):
    """Future timestamps keep every sample on time, however slow this machine is."""
    timestamps = start + np.arange(samples.shape[1]) / 128
    edges = range(chunk_size, len(timestamps), chunk_size) if chunk_size else []
    for part, stamps in zip(np.split(samples, edges, 1), np.split(timestamps, edges)):
        push_samples(outlet, part, stamps)


def pull_samples(inlet, n_samples):
    rows = []

    def has_all_rows():
        rows.extend(np.array(inlet.pull_chunk()[0]).tolist())
        return len(rows) >= n_samples

    wait_until(has_all_rows)
    return rows


@pytest.mark.parametrize("free", [True, False])
def test_live_publishes_records_and_saves(decoder, raw, samples, free):
    name = make_stream_name()
    cues = [(cue["onset"], cue["description"]) for cue in raw.annotations[:10]]
    expected = decoder.open_stream(raw.info, free=free).push(samples, cues)
    names = [c.name for c in expected.commands] or [t.predicted for t in expected.trials]
    eeg = open_outlet(
        name, raw.ch_names if free else [f"A{n}" for n in range(1, 10)], 128
    )
    markers = open_cue_outlet(f"{name}-cues")
    line = f"--stream {name} --publish {name} --save person.npz --record day1_raw.fif"
    line += " --output live.csv"
    line += "" if free else f" --markers {name}-cues --ch-names {' '.join(raw.ch_names)}"
    with start_live(line) as process:
        probabilities = open_inlet(f"{name}-probabilities")
        commands = open_inlet(f"{name}-commands")
        start = lsl.local_clock() + 1000
        for onset, cue in [*cues, (30, "space bar")]:
            markers.push_sample([cue], start + onset)
        send_ahead(eeg, samples, start)
        received_proba = pull_samples(probabilities, len(expected.feedback))
        received_names = [row[0] for row in pull_samples(commands, len(names))]
        description = ElementTree.fromstring(probabilities.get_sinfo(TIMEOUT).as_xml)
        log = ""
        while "is lost" not in log.partition("bad channels")[2] and (
            text := process.stderr.readline()
        ):
            log += text
        process.send_signal(signal.SIGINT)
        log += process.stderr.read()
        assert process.wait() == 0
    assert_allclose(received_proba, [proba for _, proba in expected.feedback], atol=1e-3)
    assert received_names == names != []
    assert description.findtext("desc/synchronization/can_drop_samples") == "true"
    assert "bad channels: none" in log
    if not free:
        n_correct = sum(trial.label == trial.predicted for trial in expected.trials)
        last = expected.trials[-1]
        assert (
            f"(cue {last.label}; accuracy {n_correct / 5:.0%}, {n_correct} of 5)" in log
        )
        assert "'space bar' is ignored, because the model's cues are T1, T2" in log
        assert "'T0'" not in log
    saved = load("person.npz").status()["trials_seen"]
    assert saved == decoder.status()["trials_seen"]
    mode = "--continuous" if free else ""
    run_command(f"predict model.npz day1_raw.fif {mode} --output replay.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv("live.csv"), pd.read_csv("replay.csv"), atol=1e-5
    )


def test_live_leaves_recording_after_kill(raw, samples):
    name = make_stream_name()
    eeg = open_outlet(name, raw.ch_names, 128)

    def has_recorded_all():
        try:
            return mne.io.read_raw_fif("day1_raw.fif").n_times == samples.shape[1]
        except Exception:  # The file is empty during the first second.
            return False

    with start_live(f"--stream {name} --publish {name} --record day1_raw.fif"):
        send_ahead(eeg, samples, lsl.local_clock() + 1000, chunk_size=16)
        wait_until(has_recorded_all)
    recording = mne.io.read_raw_fif("day1_raw.fif")
    assert_array_equal(recording.get_data(), samples)


def test_live_stops_and_keeps_recording_on_full_disk(raw, samples):
    name = make_stream_name()
    eeg = open_outlet(name, raw.ch_names, 128)
    line = f"--stream {name} --publish {name} --record day1_raw.fif --output live.csv"
    with start_live(line, max_file_bytes=100_000) as process:
        send_ahead(eeg, samples, lsl.local_clock() + 1000)
        log = process.stderr.read()
        assert process.wait() == 1
    recording = mne.io.read_raw_fif("day1_raw.fif")
    seconds = recording.n_times / 128
    assert (
        f"error: Can't write to day1_raw.fif: File too large. Its first {seconds:.1f} s"
        in log
    )
    # Two seconds take 9216 bytes, and the header under 2000.
    assert recording.n_times * 9 * 4 > 100_000 - 9216 - 2000
    assert_array_equal(recording.get_data(), samples[:, : recording.n_times])
    assert list(pd.read_csv("live.csv")) == ["file", "time", "command"]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("--record old_raw.fif", "a recording is never replaced"),
        ("--record day1.edf", "name of a raw FIF file"),
        ("--record day1-epo.fif", "name of a raw FIF file"),
        ("--record missing/day1_raw.fif", "does not exist"),
        ("--output old_raw.fif", "suffix of a recording"),
        ("--output model.npz", "also uses it"),
        ("--duration -1", "duration must be"),
    ],
)
def test_live_checks_options_before_connecting(tmp_path, options, error):
    (tmp_path / "old_raw.fif").write_text("a recording")
    with pytest.raises(SystemExit, match=error):
        run_command(f"live model.npz --stream {make_stream_name()} {options}")
    assert (tmp_path / "old_raw.fif").read_text() == "a recording"


def test_run_live_reports_amplifier_that_does_not_return(decoder, raw, monkeypatch):
    monkeypatch.setattr("bttadg_sk.decoder.lsl._RECONNECT_TIMEOUT", 0)
    name = make_stream_name()
    eeg = open_outlet(name, raw.ch_names, 128)
    messages = []
    with ThreadPoolExecutor() as executor:
        future = executor.submit(
            run_live, decoder, name, publish=name, record="a_raw.fif", say=messages.append
        )
        wait_until(lambda: messages or future.done())
        del eeg
        with pytest.raises(ConnectionError, match="has sent nothing"):
            future.result(TIMEOUT)
    # A recording without samples could not be opened, and would block its name.
    with pytest.raises(FileNotFoundError):
        mne.io.read_raw_fif("a_raw.fif")
