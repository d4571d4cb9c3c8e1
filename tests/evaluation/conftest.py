import pytest

from bttadg_sk import evaluation, make_bttadg_pipeline
from tests.helpers import HAND_CLASSES, make_small_data, write_subject_files


@pytest.fixture(scope="module")
def study(small_data, tmp_path_factory):
    directory = write_subject_files(tmp_path_factory.mktemp("study"), small_data, "123")
    return evaluation.load_study(directory, HAND_CLASSES)


@pytest.fixture
def quick_pipeline():
    return make_bttadg_pipeline(random_state=0, net__max_epochs=3)


@pytest.fixture(scope="module")
def small_data():
    return make_small_data()
