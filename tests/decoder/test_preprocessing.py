import copy
import warnings
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bttadg_sk._io.inventory import open_recordings
from bttadg_sk.decoder.preprocessing import filter_run
from tests.helpers import transform_samples
from tests.io.writers import list_annotations


@pytest.mark.parametrize(
    ("change", "note", "tolerance"),
    [
        (lambda raw: raw.resample(500), "resampled from 500 to 128", 0.02),
        (lambda raw: raw.resample(100), "resampled from 100 to 128", 0.02),
        (lambda raw: transform_samples(raw, lambda X: X * 1e6), "other units", 1e-4),
        (lambda raw: raw.reorder_channels(raw.ch_names[::-1]), "another order", 1e-6),
        (
            lambda raw: raw.rename_channels(lambda n: f"EEG {n.upper()}-REF"),
            "spelling",
            1e-6,
        ),
        pytest.param(
            lambda raw: raw.drop_channels("C5"),
            "C5 are missing",
            0.3,
            marks=pytest.mark.xfail(
                strict=True, reason="one of the 30 trials changes by 0.39 without C5"
            ),
        ),
    ],
)
def test_preprocessing_converts_recording_and_warns(
    decoder, raw, change, note, tolerance
):
    expected = decoder.predict_proba(raw)
    with pytest.warns(UserWarning, match=note):
        assert_allclose(decoder.predict_proba(change(raw)), expected, atol=tolerance)


def test_preprocessing_handles_unit_change_between_files(decoder, raw):
    with pytest.warns(UserWarning, match="other units"):
        mixed = decoder.predict_proba([raw, transform_samples(raw, lambda X: X * 1e6)])
    assert_allclose(mixed, decoder.predict_proba([raw, raw]), atol=1e-4)


@pytest.mark.parametrize("fault", ["NaN", "one NaN", "marked"])
def test_bad_segment_affects_only_overlapping_trial(decoder, raw, fault):
    expected = decoder.predict_proba(raw)
    if fault == "marked":
        raw.annotations.append(85, 1, "BAD_jump")
    else:
        raw._data[slice(None) if fault == "NaN" else 3, 85 * 128 : 86 * 128] = np.nan
    with pytest.warns(UserWarning, match="uniform probabilities"):
        table = decoder.decode(raw)
    assert table.loc[10, "predicted"] == ""
    assert np.abs(table["p_left_hand"] - expected[:, 0]).drop(10).mean() < 0.02


@pytest.mark.parametrize("name", ["boundary", "New Segment/"])
def test_join_affects_only_overlapping_trial(decoder, raw, name):
    # EEGLAB's duration is that of the removed samples.
    raw.annotations.append(86, 30, name)
    with pytest.warns(UserWarning, match="uniform probabilities"):
        table = decoder.decode(raw)
    assert np.flatnonzero(table["predicted"] == "").tolist() == [10]


def test_cropped_cue_gets_no_prediction(decoder, raw):
    with pytest.warns(UserWarning, match="uniform probabilities"):
        table = decoder.decode(raw.crop(7))
    assert np.flatnonzero(table["predicted"] == "").tolist() == [0]


@pytest.mark.parametrize("fault", ["burst", "first sample"])
def test_unit_survives_artifact_at_start(decoder, raw, fault):
    raw.crop(0, 60)
    if fault == "burst":
        raw._data[:, 512:1024] += np.random.default_rng(0).normal(0, 2e-3, (9, 512))
    else:
        raw.crop(4)._data += 0.05
        raw._data[:, 0] /= 2
    stream = copy.deepcopy(decoder).open_stream(raw.info)
    cues = [(onset, name) for onset, _, name in list_annotations(raw)]
    assert not any("units" in text for text in stream.push(raw.get_data(), cues).messages)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*other units")
        assert len(decoder.decode([raw, raw])) == 14


def test_join_between_cue_and_window_spoils_trial(decoder, raw):
    raw.annotations.append([12, 20.2], 0, "boundary")
    config = replace(decoder._config, window=[0.5, 3], rest=None)
    [filtered] = filter_run(open_recordings(raw)[0], config)
    assert np.flatnonzero(filtered.extract_epochs().is_bad).tolist() == [2]


def test_missing_channel_keeps_decisions_and_lowers_confidence(decoder, raw):
    expected = decoder.predict_proba(raw)
    with pytest.warns(UserWarning, match="C5 are missing"):
        actual = decoder.predict_proba(raw.drop_channels("C5"))
    assert np.mean(actual.argmax(axis=1) == expected.argmax(axis=1)) >= 0.9
    assert actual.max(axis=1).mean() < expected.max(axis=1).mean()
