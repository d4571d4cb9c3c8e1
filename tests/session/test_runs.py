"""The phases of a cued run, on a simulated clock and without a page."""

from collections import Counter
from types import SimpleNamespace

import mne
import numpy as np
import pytest

from bttadg_sk._io.channels import ChannelInfo
from bttadg_sk.decoder.live import LiveRun
from bttadg_sk.decoder.receiver import Chunk
from bttadg_sk.decoder.recorder import Recorder
from bttadg_sk.session.runs import CuedRun
from bttadg_sk.session.schedule import RunSettings, plan_trials

START = 5000.0
STEP = 0.1
DRAW_DELAY = 0.03
SETTINGS = RunSettings(n_trials_per_class=2)


class SimulatedSession:
    def __init__(self, path, classes=("left_hand", "right_hand"), eeg_clock_error=0):
        self.now = START
        self.markers = []
        self.is_drawing = self.is_sending = True
        self._path = path
        self._eeg_clock_error = eeg_clock_error
        info = ChannelInfo.from_info(mne.create_info(["C3"], 100, "eeg"))
        source = SimpleNamespace(
            description=SimpleNamespace(sfreq=100),
            is_connected=True,
            pull_chunks=self._pull_chunks,
        )
        live = LiveRun(
            source,
            stream=None,
            publisher=None,
            recorder=Recorder(path, info, is_single_precision=True),
            on_message=print,
        )
        self.run = CuedRun(
            live,
            self.markers.append,
            self.now,
            trials=plan_trials(classes, SETTINGS, 1),
            settings=SETTINGS,
            window=(0, 4),
        )

    def run_until(self, get_result):
        while not get_result():
            assert self.now < START + 200
            if self.is_drawing:
                drawn = self.now + DRAW_DELAY
                self.run.confirm_phase(self.run.get_state()["phase_id"], drawn, drawn)
            self.now += STEP
            self.run.process_update(self.run.live.process_samples())
            self.run.update_phase(self.now)

    def run_for(self, seconds):
        end = self.now + seconds
        self.run_until(lambda: self.now >= end)

    def read_annotations(self):
        self.run.close()
        return mne.io.read_raw_fif(self._path).annotations

    def _pull_chunks(self):
        timestamps = self.now - STEP + np.arange(10) / 100 + self._eeg_clock_error
        return [Chunk(np.ones((1, 10)), timestamps, self.now)] * self.is_sending


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    return tmp_path / "run_raw.fif"


@pytest.mark.parametrize("eeg_clock_error", [0, 1.8e9])
def test_cued_run_records_markers_at_drawn_times(path, eeg_clock_error):
    session = SimulatedSession(path, eeg_clock_error=eeg_clock_error)
    session.run_until(lambda: session.run.is_finished)
    annotations = session.read_annotations()
    labels = [
        trial.label for trial in plan_trials(["left_hand", "right_hand"], SETTINGS, 1)
    ]
    names = [name for label in labels for name in ("fixation", label, "rest")]
    assert [marker.name for marker in session.markers] == names
    assert list(annotations.description) == names
    times = np.array([marker.time - START for marker in session.markers])
    np.testing.assert_allclose(times % STEP, DRAW_DELAY, atol=1e-6)
    # On another clock, the EEG's latency of one sample can't be told from the offset.
    tolerance = 0.011 if eeg_clock_error else 1e-5
    np.testing.assert_allclose(annotations.onset, times, atol=tolerance)
    # Each phase ends at the first step after its time.
    np.testing.assert_allclose(np.diff(times)[0::3], 2.1)
    np.testing.assert_allclose(np.diff(times)[1::3], 1.1 + 3.1)


@pytest.mark.parametrize(
    ("phase", "fault", "n_broken"),
    [("feedback", "pause", 1), ("feedback", "gap", 1), ("fixation", "pause", 0)],
)
def test_cued_run_repeats_broken_trial(path, phase, fault, n_broken):
    session = SimulatedSession(path)
    run = session.run
    session.run_until(lambda: run.phase == "rest")
    session.run_until(lambda: run.phase == phase)
    session.run_for(0.5)
    if fault == "pause":
        run.pause_run("A reason.", session.now)
    session.is_sending = fault != "gap"
    session.run_for(0.95)
    session.is_sending = True
    run.resume_run(session.now)
    session.run_until(lambda: run.is_finished)
    assert run.n_broken == n_broken
    assert Counter(cue.name for cue in run.completed) == {"left_hand": 2, "right_hand": 2}
    annotations = session.read_annotations()
    [bad] = [item for item in annotations if item["description"].startswith("BAD")]
    assert bad["description"] == ("BAD_paused" if fault == "pause" else "BAD_gap")
    assert bad["duration"] == pytest.approx(1)
    assert sum(name.endswith("hand") for name in annotations.description) == 4 + n_broken


def test_cued_run_pauses_without_marker_if_cue_is_not_drawn(path):
    session = SimulatedSession(path)
    session.run_until(lambda: session.run.phase == "cue")
    cue_id = session.run.get_state()["phase_id"]
    session.is_drawing = False
    session.run_until(lambda: session.run.phase == "paused")
    session.run.confirm_phase(cue_id, session.now, session.now)
    assert [marker.name for marker in session.markers] == ["fixation", "BAD_paused"]
    session.run.close()


def test_cued_run_marks_trial_that_is_stopped(path):
    session = SimulatedSession(path, classes=["feet", "rest"])
    session.run_until(
        lambda: session.markers and session.markers[-1].name == "phase_rest"
    )
    session.run_until(lambda: session.run.phase == "feedback")
    *_, cue, bad = sorted(session.read_annotations(), key=lambda item: item["onset"])
    assert {cue["description"], bad["description"]} - {"feet", "rest"} == {"BAD_stopped"}
    assert bad["onset"] == cue["onset"]
    assert (len(session.run.completed), session.run.n_broken) == (1, 1)
