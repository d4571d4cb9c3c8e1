"""The delay of the drawn feedback, and the error of the cues' timestamps.

python -m benchmarks.session

The amplifier is simulated. The reference for both figures is the time at which Chromium
presents a frame, from its Element Timing API. It is converted through the wall clock,
and so does not depend on the page's own estimate of the LSL clock.
"""

import argparse
import os
import tempfile
import threading
import time
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from mne_lsl import lsl

from benchmarks import browser
from benchmarks.scoring import print_table
from bttadg_sk import Decoder
from bttadg_sk.session.runs import END_OF_RUN
from bttadg_sk.session.simulation import SimulatedSubject

CH_NAMES = mne.channels.make_standard_montage("biosemi64").ch_names
SFREQ = 500
CHUNK_SAMPLES = 5
CLASSES = ["left_hand", "right_hand"]
NAME = "session-benchmark"

# Each change of interest gets a new text element in the same frame, since Element Timing
# reports only an element's first paint.
PROBE_SCRIPT = """
window.paints = [];
const addProbe = (label) => {
  const probe = document.createElement("p");
  probe.setAttribute("elementtiming", label);
  probe.textContent = ".";
  Object.assign(probe.style, { position: "fixed", bottom: 0, left: 0 });
  document.body.append(probe);
  setTimeout(() => probe.remove(), 2000);
};
new PerformanceObserver((list) => {
  for (const entry of list.getEntries()) {
    paints.push([entry.identifier, (performance.timeOrigin + entry.renderTime) / 1000]);
  }
}).observe({ type: "element" });
window.WebSocket = class extends WebSocket {
  constructor(url) {
    super(url);
    let phase;
    this.addEventListener("message", (event) => {
      const message = JSON.parse(event.data);
      const isDrawn = message.type === "feedback" && phase === "feedback";
      if (isDrawn) addProbe(message.timestamp);
      if (message.type !== "state") return;
      if (message.phase === "cue" && phase !== "cue") addProbe("cue");
      phase = message.phase;
    });
  }
};
"""


def train_model(path: Path) -> None:
    recordings = []
    names = CLASSES * 10
    for seed in (1, 2, 3):
        subject = SimulatedSubject(CH_NAMES, SFREQ, seed)
        samples = np.hstack([subject.generate_samples(5 * SFREQ, name) for name in names])
        raw = mne.io.RawArray(samples, mne.create_info(CH_NAMES, SFREQ, "eeg"))
        recordings.append(
            raw.set_annotations(mne.Annotations(5 * np.arange(20), 4, names))
        )
    Decoder(classes=CLASSES).fit(recordings, subjects=range(3)).save(path)


def stream_samples(outlet: lsl.StreamOutlet, is_done: threading.Event) -> None:
    """Send each chunk when its last sample is due, with the samples' true times."""
    samples = SimulatedSubject(CH_NAMES, SFREQ, 0).generate_samples(60 * SFREQ, None)
    samples = np.ascontiguousarray(samples.T, np.float32)
    indices = np.arange(CHUNK_SAMPLES)
    start_time = lsl.local_clock()
    while not is_done.wait(start_time + indices[-1] / SFREQ - lsl.local_clock()):
        outlet.push_chunk(samples[indices % len(samples)], start_time + indices / SFREQ)
        indices += CHUNK_SAMPLES


def measure_session(directory: Path, n_trials_per_class: int) -> dict[str, np.ndarray]:
    """Return each feedback's delay and each cue's timestamp error, in seconds."""
    arguments = ["model.npz", "--stream", NAME, "--publish", NAME, "--output", "output"]
    settings = {
        "n_trials_per_class": n_trials_per_class,
        "fixation_seconds": 0.5,
        "rest_seconds": 0.5,
    }
    with (
        browser.start_session(*arguments, cwd=directory) as (_, url),
        browser.launch_browser() as chromium,
    ):
        [cue_info] = lsl.resolve_streams(browser.TIMEOUT_SECONDS, name=f"{NAME}-cues")
        cue_inlet = lsl.StreamInlet(cue_info)
        cue_inlet.open_stream(browser.TIMEOUT_SECONDS)
        page = browser.open_page(chromium)
        page.add_init_script(PROBE_SCRIPT)
        page.goto(url)
        page.wait_for_selector("#electrodes g")
        browser.start_cued_run(page, settings)
        # Polling the page during the run would delay its frames.
        markers = [cue_inlet.pull_sample(browser.TIMEOUT_SECONDS)]
        while markers[-1][0] not in ([END_OF_RUN], []):
            markers.append(cue_inlet.pull_sample(browser.TIMEOUT_SECONDS))
        paints = page.evaluate("paints")
    clock_offset = lsl.local_clock() - time.time()
    cue_paints = [paint + clock_offset for label, paint in paints if label == "cue"]
    cue_stamps = np.array([stamp for [name], stamp in markers if name in CLASSES])
    # A window's timestamp is its end, which is one period after its last sample.
    delays = [
        paint + clock_offset - (float(label) - 1 / SFREQ)
        for label, paint in paints
        if label != "cue"
    ]
    return {
        "feedback delay": np.array(delays),
        "cue timestamp error": np.abs(cue_stamps - cue_paints),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials-per-class", type=int, default=25)
    args = parser.parse_args()
    os.environ["LSLAPICFG"] = str(browser.LSL_CONFIG)
    mne.set_log_level("error")
    stream_info = lsl.StreamInfo(NAME, "EEG", len(CH_NAMES), SFREQ, "float32", NAME)
    stream_info.set_channel_names(CH_NAMES)
    is_done = threading.Event()
    with tempfile.TemporaryDirectory() as directory:
        train_model(Path(directory, "model.npz"))
        outlet = lsl.StreamOutlet(stream_info)
        threading.Thread(target=stream_samples, args=(outlet, is_done)).start()
        try:
            measures = measure_session(Path(directory), args.trials_per_class)
        finally:
            is_done.set()
    rows = {
        name: {
            "count": len(seconds),
            "median, ms": 1000 * np.median(seconds),
            "99th percentile, ms": 1000 * np.quantile(seconds, 0.99),
            "maximum, ms": 1000 * seconds.max(),
        }
        for name, seconds in measures.items()
    }
    print_table("A simulated amplifier with 64 channels at 500 Hz", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
