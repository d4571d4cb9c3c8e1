import warnings

import mne
import mne_bids
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bttadg_sk._cli import main
from tests.helpers import EVENT_OPTIONS, run_command


def export_run(raw, root, subject, number, kind):
    if kind == "bids":
        path = mne_bids.BIDSPath(subject, task="imagery", run=number, root=root)
        return mne_bids.write_raw_bids(
            raw, path, format="BrainVision", allow_preload=True
        ).fpath
    (root / subject).mkdir(parents=True, exist_ok=True)
    path = root / subject / f"run{number}_raw.{kind}"
    if kind == "fif":
        raw.save(path)
    else:
        raw.export(path)
    return path


def predict_in_format(shared, directory, kind):
    """Convert four subjects' runs, train on three, and decode the fourth."""
    root = directory / "data"
    files = []
    for subject in ("S007", "S029", "S034", "S002"):
        originals = sorted((shared / "physionet_raw" / subject).glob("*.edf"))
        for number, path in enumerate(originals, 1):
            with warnings.catch_warnings(action="ignore"):
                raw = mne.io.read_raw_edf(path, preload=True)
                files.append(export_run(raw, root, subject, number, kind))
    model = directory / "model.npz"
    csv = directory / "trials.csv"
    run_command(
        f"train --data D {EVENT_OPTIONS} --subjects 7 29 34 --output M", D=root, M=model
    )
    main(["predict", str(model), *map(str, files[-3:]), "--output", str(csv)])
    return pd.read_csv(csv)


@pytest.fixture(scope="module")
def expected(shared, tmp_path_factory):
    return predict_in_format(shared, tmp_path_factory.mktemp("fif"), "fif")


@pytest.mark.parametrize("kind", ["edf", "bdf", "vhdr", "set", "bids"])
def test_predict_gives_same_result_for_every_format(shared, tmp_path, expected, kind):
    table = predict_in_format(shared, tmp_path, kind)
    assert len(table) == 45
    assert (table["label"] == table["predicted"]).mean() > 0.65
    assert_array_equal(table["label"], expected["label"])
    assert_allclose(table["onset"], expected["onset"], atol=1 / 160)
    assert_allclose(table["p_left_hand"], expected["p_left_hand"], atol=0.02)
