"""One recording gives the same table in every format, with any harmless differences."""

import copy
import tempfile
from pathlib import Path

import mne
import numpy as np
import pytest
from conftest import EVENTS
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.io import writers

pytestmark = pytest.mark.filterwarnings("ignore")

CODES = {"T1": 1, "T2": 3}
DIFFERENCES = [
    "channel order",
    "channel spelling",
    "status channels",
    "unit",
    "offset",
    "repeated cues",
    "other markers",
    "trigger channel",
    "trigger transitions",
    "button",
    "initial code",
    "pause",
]
FORMATS = ["fif", "edf", "bdf", "vhdr", "set", "gdf", "xdf", "txt", "dat"]


@pytest.fixture(scope="module")
def clean(raws):
    return raws[6].copy().crop(0, 66, include_tmax=False)


@pytest.fixture(scope="module")
def expected(fitted_decoder, clean):
    return copy.deepcopy(fitted_decoder).decode(clean)


def make_trigger(raw, differences):
    trigger = writers.make_trigger(raw, CODES, width=32)
    onsets = np.flatnonzero(np.diff(trigger) > 0) + 1
    if "trigger transitions" in differences:
        for index in onsets[trigger[onsets] == 3]:
            trigger[[index - 1, index + 32]] = 1
    if "button" in differences:
        trigger[onsets[:, None] + np.arange(16, 22)] += 128
    if "initial code" in differences:
        trigger[:99] = 1
    return trigger


def write_recording(raw, file_format, differences, directory):
    """Return the path, and the decoder's parameters that the file needs."""
    if "channel order" in differences:
        raw.reorder_channels(raw.ch_names[::-1])
    if "channel spelling" in differences:
        raw.rename_channels(lambda name: f"EEG-{name.upper()}")
    if "offset" in differences:
        raw.apply_function(lambda values: values - 3e-4)
    if "unit" in differences and file_format in ("fif", "set", "xdf"):
        raw.apply_function(lambda values: values * 1e3)
    raw.annotations.delete(raw.annotations.description == "T0")
    if "repeated cues" in differences:
        raw.annotations.append(raw.annotations.onset + 3, 0, raw.annotations.description)
    trigger = make_trigger(raw, differences)
    path = directory / f"run_raw.{file_format}"
    if file_format == "txt":
        return writers.write_openbci(path, raw, trigger), {
            "recorded_ch_names": raw.ch_names
        }

    if "status channels" in differences:
        names = ["COUNTER", "RAW_CQ", *(f"CQ_{name}" for name in raw.ch_names)]
        raw = writers.add_channels(raw, dict.fromkeys(names, 1e-6 * (raw.times % 4)))
    if file_format == "dat":
        return writers.write_bci2000(path, raw, trigger=trigger), {}
    has_trigger = "trigger channel" in differences
    spelling = "Stimulus/S  {}" if file_format == "vhdr" else "{}"
    raw.annotations.rename({cue: spelling.format(code) for cue, code in CODES.items()})
    if has_trigger:
        raw.set_annotations(mne.Annotations([0], [0], ["32766"]))
    if "other markers" in differences and file_format != "gdf":
        raw.annotations.append(
            [9, 17, 25], 0, ["left_hand", "Comment/1", "Pause für Zoë"]
        )
    if file_format == "edf":
        extra = {"MarkerValueInt": trigger} if has_trigger else None
        pauses = [(32, 5)] if "pause" in differences else []
        return writers.write_edf(path, raw, extra, pauses, encoding="latin1"), {}

    if has_trigger:
        raw = writers.add_channels(raw, {"TRG": 1e-6 * trigger})
    if file_format == "xdf":
        eeg, markers = writers.make_xdf_streams(raw)
        if "pause" in differences:
            eeg["timestamps"] += 5 * (raw.times >= 32)
            markers["timestamps"] += 5 * (raw.annotations.onset >= 32)
        writers.write_xdf(path, [eeg, markers])
    elif file_format == "gdf":
        writers.write_gdf(path, raw)
    elif file_format == "fif":
        raw.save(path)
    else:
        raw.export(path)
    return path, {}


@pytest.mark.parametrize("file_format", FORMATS)
@settings(max_examples=6)
@given(flags=st.tuples(*[st.booleans()] * len(DIFFERENCES)))
def test_decode_gives_clean_table_in_any_format(
    fitted_decoder, clean, expected, file_format, flags
):
    differences = {name for name, flag in zip(DIFFERENCES, flags) if flag}
    with tempfile.TemporaryDirectory() as directory:
        path, params = write_recording(
            clean.copy(), file_format, differences, Path(directory)
        )
        decoder = copy.deepcopy(fitted_decoder).set_params(**params)
        table = decoder.decode(path, events={CODES[cue]: EVENTS[cue] for cue in CODES})
    assert_array_equal(table["label"], expected["label"])
    assert_allclose(table["onset"], expected["onset"], atol=1e-3)
    assert_allclose(table["p_left_hand"], expected["p_left_hand"], atol=2e-3)
