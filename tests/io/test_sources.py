import numpy as np
import pytest

from bttadg_sk._io.indexing import index_inputs
from bttadg_sk._io.sources import select_subjects
from bttadg_sk.datasets import read_folder


def test_select_subjects_rejects_ambiguous_number(data, tmp_path):
    for name in ("patient1", "control01", "control02"):
        np.savez(tmp_path / name, X=data.X[:9], y=data.y[:9], sfreq=data.sfreq)
    sources = index_inputs(tmp_path)
    assert list(select_subjects(sources, ["2"])[0].subjects) == ["control02"]
    with pytest.raises(ValueError, match="could be control01, patient1"):
        select_subjects(sources, ["1"])
    with pytest.raises(ValueError, match="could be control01, patient1"):
        read_folder(tmp_path, [1])
