"""Files of every format version, which hold simulated data and are never regenerated."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bttadg_sk import load
from bttadg_sk._persistence import archive
from bttadg_sk._persistence.model_file import VERSION

MODELS = Path(__file__).parents[1] / "models"
VERSIONS = range(1, VERSION + 1)


def assert_decisions_agree(actual, expected):
    is_confident = expected.max(axis=1) >= min(0.6, np.median(expected.max(axis=1)))
    assert (
        np.mean((actual.argmax(axis=1) == expected.argmax(axis=1))[is_confident]) >= 0.9
    )


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("version", VERSIONS)
def test_saved_pipeline_continues_its_session(version, preset, tmp_path):
    name, stream = f"v{version}-{preset}", np.load(MODELS / f"v{version}-stream.npz")
    load(MODELS / f"{name}.npz").save(tmp_path / "again.npz")
    actual = load(MODELS / f"{name}.npz").adapt(stream["X"])
    assert_array_equal(load(tmp_path / "again.npz").adapt(stream["X"]), actual)
    assert_decisions_agree(actual, stream[name])
    # The default calibration of versions 1 to 5 was another model.
    tolerance = 2e-3 if version > 5 else 0.05
    assert np.abs(actual - stream[name]).mean() < tolerance


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_saved_decoder_continues_asynchronous_control(version):
    name, stream = f"v{version}-decoder", np.load(MODELS / f"v{version}-stream.npz")
    decoder = load(MODELS / f"{name}.npz")
    update = decoder.open_stream(["C3", "Cz", "C4"], 128, free=True).push(
        stream["samples"]
    )
    actual = np.array([proba for _, proba in update.feedback])
    assert_decisions_agree(actual, stream[name])
    if version > 5:
        assert_allclose(actual, stream[name], atol=2e-3)
    # Earlier versions took other windows for outliers, which the median ignores.
    assert np.median(np.abs(actual - stream[name])) < 0.05


@pytest.mark.parametrize("version", VERSIONS)
def test_saved_pipeline_accepts_pending_labels_and_faults(version):
    pipe, X = (
        load(MODELS / f"v{version}-default.npz"),
        np.load(MODELS / f"v{version}-stream.npz")["X"],
    )
    n_seen, n_pending = pipe["gmm"].n_seen_, len(pipe["gmm"]._last_batch)
    pipe.label_last(np.resize(pipe.classes_, n_pending))
    assert pipe["gmm"].n_seen_ == pipe["ea"].n_seen_ == n_seen
    with pytest.warns(RuntimeWarning, match="have failed"):
        pipe.new_session().adapt(X * (np.arange(X.shape[1]) > 0)[:, None])
    assert pipe.status()["bad_channels"] == pipe["ea"].ch_names_[:1]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_version_1_keeps_reference_and_banks(preset):
    steps = archive.read_tree(MODELS / f"v1-{preset}.npz")["steps"]
    stream, banks = steps[0]["state"]["_stream"], steps[3]["state"]["_banks"]
    pipe = load(MODELS / f"v1-{preset}.npz")
    assert pipe["ea"].n_seen_ == pipe["gmm"].n_seen_ == stream["tally"][0] > 0
    assert_allclose(pipe["ea"].reference_, stream["shape"] * np.exp(stream["tally"][5]))
    assert pipe["gmm"].n_accepted_ == banks["inserted"].sum() > 0
    if preset == "paper":
        assert_allclose(pipe["gmm"].means_, banks["means"], atol=1e-9)


def test_version_5_network_converts_exactly():
    stream = np.load(MODELS / "v5-subject-stream.npz")
    actual = load(MODELS / "v5-subject.npz")["net"].transform(stream["aligned"])
    assert_allclose(actual, stream["trajectories"], atol=1e-4)


def test_version_5_keeps_subject():
    stream = np.load(MODELS / "v5-subject-stream.npz")
    actual = load(MODELS / "v5-subject.npz").adapt(stream["X"])
    assert_decisions_agree(actual, stream["proba"])
    with_labels, without_labels = (
        np.abs(actual - stream[key]).mean() for key in ("proba", "proba_without_labels")
    )
    assert with_labels < 0.6 * without_labels
