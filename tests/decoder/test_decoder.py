import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import butter, sosfilt
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from bttadg_sk import Decoder, load
from tests.helpers import transform_samples


def test_decode_equals_pipeline_on_causally_filtered_trials(decoder, raw):
    sos = butter(4, (8, 32), "bandpass", fs=128, output="sos")
    filtered = sosfilt(sos, raw.get_data() - raw.get_data()[:, :1])
    trials = np.array(np.split(filtered, 61, axis=1))[1::2]
    expected = decoder.pipeline_.predict_proba(trials)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        table = decoder.decode(raw)
    assert_allclose(table[["p_left_hand", "p_right_hand"]], expected, atol=1e-4)
    assert_array_equal(table["onset"], 4 + 8 * np.arange(30))
    assert (table["label"] == table["predicted"]).mean() > 0.65


def test_predict_proba_ignores_future_samples_and_labels(decoder, raw):
    expected = decoder.predict_proba(raw)
    later = transform_samples(raw, lambda X: X * np.where(raw.times < 80, 1, 3))
    later.annotations.rename({"T1": "T2", "T2": "T1"})
    with warnings.catch_warnings(action="ignore"):
        assert_array_equal(decoder.predict_proba(later)[:10], expected[:10])
    assert decoder.status()["trials_seen"] == 0


def test_decode_learns_labels_after_predicting_and_saves_them(
    decoder, raw, raws, tmp_path
):
    unsupervised = decoder.predict_proba(raw)
    supervised = decoder.decode(raw, learn=True)
    assert supervised["p_left_hand"][0] == pytest.approx(unsupervised[0, 0], abs=1e-5)
    assert np.abs(supervised["p_left_hand"] - unsupervised[:, 0]).max() > 0.02
    decoder.save(tmp_path / "person.npz")
    loaded = load(tmp_path / "person.npz")
    assert_array_equal(loaded.predict_proba(raw), decoder.predict_proba(raw))
    assert loaded.replay(raw)[0].equals(decoder.replay(raw)[0])
    assert_array_equal(loaded.reset().predict_proba(raw), unsupervised)
    refitted = clone(loaded).set_params(rest=None).fit(raws[:6], range(6))
    assert_array_equal(refitted.predict_proba(raw), unsupervised)


def test_decode_starts_new_session_on_new_date(decoder, raw):
    first, same, other = (raw.copy().set_meas_date(day * 86400) for day in (1, 1.2, 2))
    for second, n_seen in ((same, 60), (other, 30)):
        decoder.reset().decode([first, second])
        assert decoder.status()["trials_seen"] == n_seen


def test_decode_reports_invalid_input_and_keeps_state(decoder, raw, tmp_path):
    (tmp_path / "cut.edf").write_bytes(b"0" * 300)
    for recording, message in [
        (
            raw.copy().pick(["C3", "Cz", "C4"]),
            "lacks 6 of the model's 9 channels.*FC3, FC4, C5, C6, CP3, CP4",
        ),
        (raw.copy().resample(50), "At 50 Hz"),
        (tmp_path / "cut.edf", "cut.edf"),
        (tmp_path / "none.fif", "none.fif"),
        (raw.get_data(), "must be an MNE Raw"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            decoder.decode([raw, recording])
    with pytest.raises(ValueError, match="no class"):
        decoder.decode(raw, events={"T1": "feet"})
    assert decoder.status()["trials_seen"] == 0
    with pytest.raises(NotFittedError):
        Decoder().decode(raw)
