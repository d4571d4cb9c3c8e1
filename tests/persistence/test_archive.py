import io
import os
import pickle
import stat
import zipfile

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

from bttadg_sk import (
    load,
)
from bttadg_sk._persistence import archive


@pytest.fixture
def path(pipe, tmp_path):
    pipe.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def test_failed_save_keeps_previous_file(pipe, path, monkeypatch):
    before = path.read_bytes()

    def raise_disk_full(file, **arrays):
        file.write(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(np, "savez", raise_disk_full)
    with pytest.raises(OSError, match="disk full"):
        pipe.save(path)
    pipe.steps.insert(3, ("scale", StandardScaler()))
    with pytest.raises(TypeError, match="pickle"):
        pipe.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes and links")
def test_save_keeps_file_mode_and_symlink(pipe, data, tmp_path):
    (private := tmp_path / "private.npz").touch(mode=0o600)
    (link := tmp_path / "link.npz").symlink_to(private)
    pipe.partial_fit(data.new[:3]).save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    assert load(private).status()["trials_seen"] == 3


def test_load_rejects_truncated_damaged_and_foreign_files(pipe, path):
    whole = path.read_bytes()
    other = io.BytesIO()
    np.savez(other, X=np.ones(3))
    middle = len(whole) // 2
    damaged = whole[:middle] + b"\xff" + whole[middle + 1 :]
    for content in (b"", whole[:middle], damaged, pickle.dumps(pipe), other.getvalue()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated, damaged or not a file"):
            load(path)


def test_load_checks_declared_sizes_before_allocating(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "MAX_BYTES", 1000)
        with pytest.raises(ValueError, match="the limit is 1000"):
            load(path)
    with zipfile.ZipFile(path, "w") as zipped, zipped.open("manifest.npy", "w") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ValueError, match="declares a size"):
        load(path)
