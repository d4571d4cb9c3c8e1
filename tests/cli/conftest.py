import shutil

import pytest

from tests.helpers import make_small_data


@pytest.fixture(scope="module")
def lab(raws, tmp_path_factory):
    directory = tmp_path_factory.mktemp("lab")
    for number, raw in enumerate(raws[:3], 1):
        (directory / f"P{number}").mkdir()
        raw.save(directory / f"P{number}" / "run1_raw.fif")
    return directory


@pytest.fixture
def paths(lab, decoder, raw, tmp_path):
    paths = {"MODEL": tmp_path / "model.npz", "RAW": tmp_path / "=new_raw.fif"}
    decoder.save(paths["MODEL"])
    raw.save(paths["RAW"])
    lab = shutil.copytree(lab, tmp_path / "lab")
    return paths | {"LAB": lab, "CSV": tmp_path / "out.csv", "OUT": tmp_path / "out.npz"}


@pytest.fixture(scope="module")
def small_data():
    return make_small_data()
