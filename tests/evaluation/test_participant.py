import re
import subprocess
import sys

import mne
import numpy as np
import pandas as pd
import pytest
from conftest import EVENTS
from scipy import stats

from bttadg_sk._cli import outputs
from bttadg_sk._io.cues import CueMapper
from bttadg_sk._io.inventory import open_recordings
from bttadg_sk.evaluation.participant import write_participant_report
from bttadg_sk.evaluation.trial_signals import FREQS, measure_trial_signals
from tests.helpers import run_command


def test_predict_report_shows_scores_and_bad_channels(
    decoder, raw, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    raw.apply_function(lambda values: 0 * values, picks=["FC3"])
    raw.annotations.append(13, 1, "BAD_movement")
    raw.save("<b>_raw.fif")
    decoder.save("model.npz")
    run_command("predict model.npz <b>_raw.fif --output trials.csv --report report.html")
    scored = pd.read_csv("trials.csv").dropna()
    html = (tmp_path / "report.html").read_text("utf-8")
    assert len(scored) == 29
    accuracy = (scored["label"] == scored["predicted"]).mean()
    assert f'id="accuracy">{accuracy:.1%}<' in html
    chance = scored["label"].value_counts().max() / 29
    n_bound = next(n for n in range(30) if stats.binom.sf(n, 29, chance) <= 0.05)
    assert f'id="chance-bound">{n_bound / 29:.1%}<' in html
    counts = pd.crosstab(scored["label"], scored["predicted"]).to_numpy().ravel()
    assert re.findall(r"<strong>(\d+)</strong>", html) == list(map(str, counts))
    assert "Of the 30 trials, 1 had no usable signal" in html
    assert "as bad: <strong>FC3</strong>" in html
    assert "<th>FC3</th><td>flat</td><td>100%</td>" in html
    assert html.count('<img src="data:image/svg') == 2
    assert "&lt;b&gt;_raw.fif" in html
    assert not re.search("<b>|<script|https?:|Simulated", html)
    assert outputs.REPORT.has_content(tmp_path / "report.html")
    with pytest.raises(SystemExit, match="also uses it"):
        run_command("predict model.npz <b>_raw.fif --output a.html --report a.html")
    with pytest.raises(SystemExit, match="--continuous ignores the cues"):
        run_command("predict model.npz <b>_raw.fif --continuous --report report.html")


@pytest.mark.parametrize("is_epoched", [False, True])
def test_measure_trial_signals_recovers_known_erd(tmp_path, is_epoched):
    sfreq = 250
    times = np.arange(170 * sfreq) / sfreq
    onsets = 4 + 8 * np.arange(20)
    names = ["T1", "T2"] * 10
    gains = np.ones((3, len(times)))
    for onset in onsets[::2]:
        gains[2, onset * sfreq : (onset + 4) * sfreq] = 0.5
    noise = 0.1 * np.random.default_rng(0).standard_normal(gains.shape)
    samples = 1e-5 * (gains * np.sin(2 * np.pi * 11 * times) + noise)
    raw = mne.io.RawArray(samples, mne.create_info(["C3", "Cz", "C4"], sfreq, "eeg"))
    recording = raw.set_annotations(mne.Annotations(onsets, 0, names))
    if is_epoched:
        recording = tmp_path / "a-epo.fif"
        mne.Epochs(raw, tmin=0, tmax=4, baseline=None).save(recording)
    runs = open_recordings(recording)
    maps = measure_trial_signals(runs, CueMapper(EVENTS), 4, []).erd_maps
    assert maps.has_baseline != is_epoched
    in_task = (maps.times > 1) & (maps.times < 3)
    changes = [
        maps.changes[label][:, FREQS == 11][..., in_task].mean(axis=(1, 2))
        for label in ("left_hand", "right_hand")
    ]
    # Half the amplitude is a quarter of the power, and both classes' mean is 0.625.
    expected = [[0, 0, -60], [0, 0, 60]] if is_epoched else [[0, 0, -75], [0, 0, 0]]
    np.testing.assert_allclose(changes, expected, atol=3)


@pytest.mark.parametrize(
    ("label", "expected"),
    [("", "so there is no accuracy"), ("left_hand", "compared with chance")],
)
def test_participant_report_explains_missing_parts(
    decoder, raw, tmp_path, label, expected
):
    trials = decoder.decode(raw).assign(label=label)
    runs = open_recordings(raw.rename_channels(lambda name: f"{name} of an unknown cap"))
    write_participant_report(
        tmp_path / "report.html",
        "title",
        runs,
        CueMapper(EVENTS),
        task_seconds=4,
        trials=trials,
        bad_channels=[],
        settings={},
        notes=[],
    )
    html = (tmp_path / "report.html").read_text("utf-8")
    assert expected in html
    assert "an electrode at or near C3, Cz or C4" in html


def test_participant_report_needs_no_extra():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['pyriemann', 'mne_lsl']))\n"
        "import bttadg_sk.evaluation.participant"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
