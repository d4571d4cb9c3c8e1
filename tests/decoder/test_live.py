"""A live run on scripted chunks, and the recording that it leaves."""

import copy
import tracemalloc
from types import SimpleNamespace

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bttadg_sk._io.channels import ChannelInfo
from bttadg_sk._io.runs import Cue
from bttadg_sk.decoder.live import LiveRun
from bttadg_sk.decoder.receiver import Chunk
from bttadg_sk.decoder.recorder import Recorder
from tests.io.writers import add_channels, make_trigger

START = 5000.0


class ScriptedRun:
    """Feeds a LiveRun in bursts of 0.25 s that are stamped on a simulated clock."""

    def __init__(self, info, stream, path, monkeypatch):
        self.messages = []
        self.published = []
        self._sfreq = info["sfreq"]
        self._now = START
        self._chunks = []
        monkeypatch.setattr("mne_lsl.lsl.local_clock", lambda: self._now)
        source = SimpleNamespace(
            description=SimpleNamespace(name="amplifier", sfreq=self._sfreq),
            is_connected=True,
            pull_chunks=lambda: [self._chunks.pop()],
        )
        recorder = Recorder(path, ChannelInfo.from_info(info), is_single_precision=False)
        self.run = LiveRun(
            source,
            stream=stream,
            publisher=None,
            recorder=recorder,
            on_message=self.messages.append,
        )

    def send_samples(self, samples, start, markers=(), delay=0):
        size = round(self._sfreq / 4)
        for index in range(0, samples.shape[1], size):
            burst = samples[:, index : index + size]
            begin = start + index / self._sfreq
            end = begin + burst.shape[1] / self._sfreq
            for time, name in markers:
                if begin <= time < end:
                    self.run.receiver.add_markers([Cue(START + time, name)], START + time)
            arrival = START + end - 1 / self._sfreq
            self._now = arrival + delay
            self._chunks.append(Chunk(burst, np.full(burst.shape[1], arrival), self._now))
            self.published += self.run.process_samples().commands


@pytest.mark.parametrize("cue_source", ["markers", "stimulus channel"])
def test_live_run_records_what_repeats_its_trials(
    decoder, raw, tmp_path, monkeypatch, cue_source
):
    raw.crop(0, 84, include_tmax=False).resample(512)
    markers = [(cue["onset"] + 0.004, cue["description"]) for cue in raw.annotations]
    raw.apply_function(lambda values: 1e6 * values)
    events = None
    if cue_source == "stimulus channel":
        raw = add_channels(raw, {"STI": np.roll(make_trigger(raw), 2)}, "stim")
        markers, events = [], {"1": "left_hand", "2": "right_hand"}
    samples = raw.get_data()
    original = copy.deepcopy(decoder)
    stream = decoder.open_stream(raw.info, events=events, learn=True)
    path = tmp_path / "day1_raw.fif"
    script = ScriptedRun(raw.info, stream, path, monkeypatch)
    script.send_samples(samples[:, : 21 * 512], 0, markers)
    script.send_samples(samples[:, 22 * 512 :], 22, markers)
    script.run.close()

    trials = script.run.trials
    assert [index for index, trial in enumerate(trials) if not trial.predicted] == [2]
    with pytest.warns(UserWarning, match="resampled|uniform"):
        table = original.decode(path, events=events, learn=True)
    assert list(table["label"]) == [trial.label for trial in trials]
    assert len(table) == 10
    assert_allclose(table.iloc[:, 4:], [trial.proba for trial in trials], atol=1e-5)

    recording = mne.io.read_raw_fif(path)
    samples[:, 21 * 512 : 22 * 512] = np.nan
    assert_allclose(recording.get_data("eeg"), 1e-6 * samples[:9], rtol=1e-7)
    annotations = recording.annotations
    [gap] = annotations[annotations.description == "BAD_gap"]
    assert (gap["onset"], gap["duration"]) == (21, 1)
    assert [name for name in annotations.description if "/" in name] == [
        f"command/{command.name}" for command in script.published
    ]
    assert len(script.published) == 9
    assert sum("gap" in text or "NaN" in text for text in script.messages) == 1


def test_live_run_records_what_repeats_its_commands(decoder, raw, tmp_path, monkeypatch):
    samples = raw.get_data()[:, : 60 * 128]
    original = copy.deepcopy(decoder.set_params(false_commands=4))
    path = tmp_path / "day1_raw.fif"
    stream = decoder.open_stream(raw.info, free=True)
    script = ScriptedRun(raw.info, stream, path, monkeypatch)
    script.send_samples(samples[:, : 20 * 128], 0)
    script.run.bad_annotation = "BAD_paused"
    script.send_samples(samples[:, 20 * 128 : 33 * 128], 20)
    script.run.bad_annotation = ""
    script.send_samples(samples[:, 33 * 128 :], 33)
    script.run.close()
    table, _ = original.replay(path)
    assert list(zip(table["time"], table["command"])) == script.published != []
    assert not table["time"].between(20.1, 37).any()
    assert_array_equal(mne.io.read_raw_fif(path).get_data(), samples)


def test_live_run_publishes_no_late_command(decoder, raw, tmp_path, monkeypatch):
    samples = raw.get_data()
    path = tmp_path / "day1_raw.fif"
    script = ScriptedRun(raw.info, decoder.open_stream(raw.info), path, monkeypatch)
    script.send_samples(samples[:, : 6 * 128], 0, [(4, "T1")])
    script.send_samples(samples[:, 6 * 128 : 9 * 128], 6, delay=3)
    script.run.close()
    [trial] = script.run.trials
    assert script.published == []
    assert ["is 3.0 s late" in message for message in script.messages] == [True]
    descriptions = mne.io.read_raw_fif(path).annotations.description
    assert list(descriptions) == ["T1", f"late_command/{trial.predicted}"]


def test_live_run_records_in_constant_memory(raw, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    script = ScriptedRun(raw.info, None, tmp_path / "day1_raw.fif", monkeypatch)
    samples = raw.get_data()[:, : 120 * 128]
    sizes = []
    tracemalloc.start()
    try:
        for start in range(0, 480, 120):
            script.send_samples(samples.copy(), start)
            script.run._recorder._executor.submit(int).result()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    script.run.close()
    assert sizes[-1] - sizes[0] < samples.nbytes / 20
