import mne
import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.mark.parametrize("spelling", ["Stimulus/S  {}", "{}", "stim"])
def test_cue_mapper_matches_aliases_and_trigger_codes(decoder, raw, spelling):
    expected = decoder.predict_proba(raw)
    names = {f"T{n}": spelling.format(n) for n in range(3)}
    if spelling == "stim":
        codes = np.zeros((1, raw.n_times))
        for start, _, code in mne.events_from_annotations(raw, {"T1": 1, "T2": 2})[0]:
            codes[0, start : start + 5] = code
        info = mne.create_info(["Status"], 128, "stim")
        raw.set_annotations(None).add_channels([mne.io.RawArray(codes + 2**20, info)])
    else:
        raw.annotations.rename(names)
    with pytest.raises(ValueError, match=r"none of the cues.*1 \(1\d\)"):
        decoder.decode(raw)
    table = decoder.decode(raw, events={1: "left_hand", 2: "right_hand"})
    assert_array_equal(table.iloc[:, 4:], expected)
