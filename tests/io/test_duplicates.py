import mne
import numpy as np
import pytest

from bttadg_sk._io.duplicates import FingerprintIndex, compute_fingerprints
from bttadg_sk._io.inventory import open_recordings


def make_fingerprints(raw):
    return compute_fingerprints(open_recordings(raw)[0])


@pytest.fixture(scope="module")
def index(raws):
    index = FingerprintIndex()
    for number, raw in enumerate(raws[:6]):
        index.add_run(number, make_fingerprints(raw))
    return index


@pytest.mark.parametrize(
    "change",
    [
        lambda raw: raw.apply_function(lambda x: np.rint(1e6 * x)),
        lambda raw: raw.crop(50, 90),
        lambda raw: raw.resample(200),
        lambda raw: raw.filter(8, 30, method="iir", phase="forward"),
        lambda raw: raw.set_eeg_reference().drop_channels("Cz"),
        lambda raw: mne.preprocessing.compute_current_source_density(
            raw.set_montage("colin27_1005"), sphere=(0, 0, 0.04, 0.09)
        ),
    ],
)
def test_fingerprint_index_finds_transformed_copy(index, raws, change):
    assert index.find_originals(make_fingerprints(change(raws[2].copy()))) == [2]


def test_fingerprint_index_ignores_shared_cues_and_artifacts(index, raws):
    def add_artifacts(raw):
        mains = 1e-4 * np.sin(2 * np.pi * 16.7 * raw.times)
        spikes = 1e-3 * (np.arange(raw.n_times) % 512 == 30)
        return raw.copy().apply_function(lambda x: x + mains + spikes)

    assert index.find_originals(make_fingerprints(raws[6])) == []
    noisy_index = FingerprintIndex()
    noisy_index.add_run(0, make_fingerprints(add_artifacts(raws[0])))
    assert noisy_index.find_originals(make_fingerprints(add_artifacts(raws[1]))) == []
