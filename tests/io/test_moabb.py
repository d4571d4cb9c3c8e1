import pytest

from tests.helpers import NO_MOABB

pytest.importorskip("moabb", reason=NO_MOABB)

from moabb.datasets import Ofner2017, PhysionetMI
from moabb.datasets.base import BaseDataset

from bttadg_sk._io.moabb import index_moabb
from bttadg_sk._utils.batch import get_batch
from bttadg_sk.evaluation import load_study
from tests.io.writers import make_noise


class TwoCaps(BaseDataset):
    """Its task interval starts a second before the cue."""

    def __init__(self):
        super().__init__([1, 2], 1, {"T1": 1, "T2": 2}, "TwoCaps", [-1, 3], "imagery")

    def _get_single_subject_data(self, subject):
        ch_names = ["C3", "C4", "Cz" if subject == 1 else "Oz"]
        return {"0": {"0": make_noise(30, ch_names, seed=subject)}}

    def data_path(self, subject, *args, **kwargs):
        return []


def test_load_study_uses_common_channels_and_true_times():
    with pytest.warns(UserWarning, match=r"lack the channels Cz, Oz.* 2 remain: C3, C4"):
        whole, cropped = (
            load_study(TwoCaps(), ["T1", "T2"], window=window)
            for window in (None, (1, 3))
        )
    assert get_batch(whole.X).info.ch_names == ["C3", "C4"]
    assert (whole.epochs.tmin, cropped.epochs.tmin) == (-1, 0)
    assert (whole.X[..., 128:384] == cropped.X).all()


def test_index_moabb_refuses_to_pool_tasks_by_default():
    with pytest.raises(ValueError, match=r"tasks imagined and executed.*--task"):
        index_moabb(Ofner2017())
    selected = index_moabb(Ofner2017(), ["imagined"]).sources[0].load_runs.args[0]
    assert (selected.imagined, selected.executed) == (True, False)
    assert len(index_moabb(Ofner2017(executed=False)).subjects) == 15
    assert index_moabb(PhysionetMI(executed=True)).subjects
