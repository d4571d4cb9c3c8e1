"""Whole sessions in Chromium, with mock amplifiers on the loopback address."""

import itertools
import os
import signal
import sys
import threading
from contextlib import contextmanager

import mne
import numpy as np
import pandas as pd
import pytest
from mne_lsl import lsl
from numpy.testing import assert_allclose

from benchmarks import browser
from bttadg_sk import load
from tests.decoder.senders import (
    make_stream_name,
    open_cue_outlet,
    open_inlet,
    open_outlet,
    push_samples,
)
from tests.helpers import HAND_CLASSES, run_command

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

SHORT_RUN = {"n_trials_per_class": 1, "fixation_seconds": 0.5, "rest_seconds": 0.5}
MARKUP = "<img src=x>"


@pytest.fixture(scope="module")
def chromium():
    # .ci/run sets the variable, so that these tests can't be skipped there.
    if not (browser.find_chromium() or os.environ.get("BTTADG_REQUIRE_BROWSER")):
        pytest.skip("chromium is not on the PATH")
    with browser.launch_browser() as chromium:
        yield chromium


@pytest.fixture
def page(chromium, tmp_path, monkeypatch):
    """A page that must end without a script error or a request to another host."""
    monkeypatch.chdir(tmp_path)
    page = browser.open_page(chromium)
    errors = []
    urls = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: urls.append(request.url))
    yield page
    page.close()
    assert errors == []
    assert all(url.startswith(("http://127.0.0.1:", "data:")) for url in urls)


@contextmanager
def start_amplifier(name, ch_names, samples):
    """Repeat ``samples`` at 128 Hz, in real time."""

    def stream_samples():
        outlet = open_outlet(name, ch_names, 128, source_id="amplifier")
        start_time = lsl.local_clock()
        for first in itertools.count(0, 4):
            indices = first + np.arange(4)
            timestamps = start_time + indices / 128
            if is_closed.wait(timestamps[-1] - lsl.local_clock()):
                return
            push_samples(outlet, samples[:, indices % samples.shape[1]], timestamps)

    is_closed = threading.Event()
    thread = threading.Thread(target=stream_samples)
    thread.start()
    try:
        yield
    finally:
        is_closed.set()
        thread.join()


def wait_in_run(page, selector):
    """Wait for an element, and resume a run that a loaded machine has paused."""
    while not page.is_visible(selector):
        page.locator(f"{selector}, #resume:enabled").locator(
            "visible=true"
        ).first.wait_for()
        if not page.is_visible(selector) and page.is_visible("#resume:enabled"):
            page.keyboard.press("Space")
            page.wait_for_timeout(200)


def run_at_next_feedback(page, statements):
    """Run JavaScript from within the page, so that it can't miss the trial."""
    page.evaluate(
        """() => new MutationObserver(([{ target }], observer) => {
          if (target.dataset.currentPhase !== "feedback") return;
          observer.disconnect();
          STATEMENTS
        }).observe(document.getElementById("stage"), { attributes: true })""".replace(
            "STATEMENTS", statements
        )
    )


def test_simulated_session_gives_feedback_and_report(page, tmp_path):
    name = make_stream_name()
    arguments = ["--simulate", "--publish", name, "--output", "day1"]
    with browser.start_session(*arguments, cwd=tmp_path) as (process, url):
        page.goto(url)
        page.wait_for_selector("#head-legend li:has-text('Mains: P4')")
        assert page.is_visible("#simulated")
        browser.start_cued_run(page, SHORT_RUN | {"feedback_seconds": 1})
        page.wait_for_selector("#error:has-text('must together last at least 4 s')")
        browser.start_cued_run(page, SHORT_RUN | {"feedback_seconds": 3})
        # Before the first result, the bar has already left the level of chance.
        wait_in_run(page, "#bar:not([aria-valuenow='0.50'])")
        page.wait_for_function("() => document.fullscreenElement")
        wait_in_run(page, "#runs li")
        page.click("#start-free")
        wait_in_run(page, ".meter.rest span[style]")
        page.keyboard.press("Escape")
        page.click("#finish")
        report = page.frame_locator("#report-frame")
        assert "Simulated" in report.locator(".notice").first.inner_text()
        accuracy = report.locator("#accuracy").inner_text()
        assert report.locator(".erd img").evaluate(
            "image => image.decode().then(() => 1)"
        )
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    assert sorted(os.listdir("day1")) == [
        *["commands.csv", "model.npz", "report.html"],
        *["run-01_raw.fif", "run-02_raw.fif", "trials.csv"],
    ]
    trials = pd.read_csv("day1/trials.csv").dropna()
    assert sorted(trials["label"]) == HAND_CLASSES
    assert accuracy == f"{(trials['label'] == trials['predicted']).mean():.1%}"


def test_session_survives_hidden_tab_and_reload(page, decoder, raw, tmp_path):
    name = make_stream_name()
    decoder.save("source.npz")
    arguments = ["source.npz", "--stream", name, "--publish", name, "--output", "day1"]
    with (
        start_amplifier(name, raw.ch_names, 1e6 * raw.get_data()),
        browser.start_session(*arguments, cwd=tmp_path) as (process, url),
    ):
        cue_inlet = open_inlet(f"{name}-cues")
        page.goto(url)
        page.wait_for_selector("#signal")
        # A headless tab is never hidden, so the browser's event is imitated.
        run_at_next_feedback(
            page,
            """const descriptor = { value: true, configurable: true };
            Object.defineProperty(document, "hidden", descriptor);
            document.dispatchEvent(new Event("visibilitychange"));
            delete document.hidden;""",
        )
        browser.start_cued_run(page, SHORT_RUN)
        wait_in_run(page, "#pause-reason:has-text('The tab was hidden')")
        run_at_next_feedback(page, "location.reload();")
        with page.expect_event("load"):
            page.keyboard.press("Space")
        page.wait_for_selector("#resume")
        wait_in_run(page, "#runs li")
        markers, timestamps = cue_inlet.pull_chunk()
        # Without the operator's Finish, the signal must save everything.
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    trials = pd.read_csv("day1/trials.csv")
    assert trials["predicted"][:2].isna().all()
    assert sorted(trials.dropna()["label"]) == HAND_CLASSES
    cues = [(name, time) for [name], time in zip(markers, timestamps) if "hand" in name]
    assert [name for name, _ in cues] == list(trials["label"])
    assert_allclose(
        np.diff([time for _, time in cues]), np.diff(trials["onset"]), atol=0.01
    )
    assert "no usable signal" in (tmp_path / "day1/report.html").read_text("utf-8")

    run_command("predict source.npz day1 --learn --output replay.csv --save replay.npz")
    pd.testing.assert_frame_equal(trials, pd.read_csv("replay.csv"), atol=1e-5)
    # Both models have learned the same labels.
    session_proba, replay_proba, source_proba = (
        load(path).new_session().predict_proba(raw)
        for path in ("day1/model.npz", "replay.npz", "source.npz")
    )
    assert_allclose(session_proba, replay_proba, atol=1e-4)
    assert np.abs(session_proba - source_proba).max() > 1e-3


def test_session_without_model_records_for_train(page, raw, tmp_path):
    name = make_stream_name()
    samples = raw.get_data()
    samples[0] = 0
    samples[1] *= 20
    ch_names = [*raw.ch_names[:-1], "P3"]
    buttons = open_cue_outlet(f"{name} buttons")
    amplifier = (f"{name} {MARKUP}", ch_names, samples)
    arguments = [
        "--classes",
        "=1+1",
        MARKUP,
        "--publish",
        name,
        "--output",
        "lab/P1/day1",
    ]
    settings = SHORT_RUN | {"n_trials_per_class": 2, "cue_seconds": 0.5}
    with browser.start_session(*arguments, cwd=tmp_path) as (process, url):
        page.goto(url)
        with start_amplifier(*amplifier):
            page.check(f"#eeg-streams label:has-text('{name} {MARKUP}') input")
            option = page.wait_for_selector(
                f"option:has-text('{name}')", state="attached"
            )
            page.select_option("#marker-stream", element=option)
            page.click("#connect")
            page.wait_for_selector(f"#head-legend li:has-text('Flat: {ch_names[0]}')")
            page.wait_for_selector(f"#electrodes .noisy:has-text('{ch_names[1]}')")
            assert page.inner_text("#stream-name") == amplifier[0]
            browser.start_cued_run(page, settings | {"feedback_seconds": 1})
            wait_in_run(page, "#cue")
            buttons.push_sample(["=1+1"])
            assert not page.is_visible("#bar")
        page.wait_for_selector("#pause-reason:has-text('amplifier is not sending')")
        assert page.is_disabled("#resume")
        with start_amplifier(amplifier[0], ch_names, samples[:, 60 * 128 :]):
            wait_in_run(page, "#runs li")
            assert page.locator("img").count() == 0
            page.click("#finish")
            page.frame_locator("#report-frame").get_by_text("without a model").wait_for()
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    trials = pd.read_csv("lab/P1/day1/trials.csv")
    assert sorted(trials["label"]) == ["'=1+1", "'=1+1", MARKUP, MARKUP]
    annotations = mne.io.read_raw_fif("lab/P1/day1/run-01_raw.fif").annotations
    assert {"BAD_gap", "external/=1+1"} <= set(annotations.description)

    run_command("train --data lab --output trained.npz")
    trained = load("trained.npz")
    assert (list(trained.classes_), trained.window_) == ([MARKUP, "=1+1"], [0, 1.5])
