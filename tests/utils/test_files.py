import os
import stat
import sys

import pytest

from bttadg_sk._utils.files import open_atomic

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX file modes")


def write_bytes(path, content):
    with open_atomic(path) as file:
        file.write(content)


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_open_atomic_keeps_previous_file_on_error(tmp_path, error):
    def write_and_raise():
        with open_atomic(path) as file:
            file.write(b"partial")
            raise error

    path = tmp_path / "table.csv"
    path.write_bytes(b"previous")
    with pytest.raises(error):
        write_and_raise()
    assert path.read_bytes() == b"previous"
    assert list(tmp_path.iterdir()) == [path]


def test_open_atomic_follows_symlink_and_keeps_mode(tmp_path):
    target = tmp_path / "target"
    target.write_bytes(b"previous")
    target.chmod(0o640)
    link = tmp_path / "link"
    link.symlink_to(target)
    write_bytes(link, b"new")
    assert link.is_symlink()
    assert target.read_bytes() == b"new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def test_open_atomic_gives_new_file_default_mode(tmp_path):
    (tmp_path / "reference").touch()
    write_bytes(tmp_path / "new", b"")
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "reference").stat().st_mode


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda path: os.mkfifo(path), "not a regular file"),
        (lambda path: path.mkdir(), "is a directory"),
        (lambda path: path.touch(0o444), "read-only"),
        (lambda path: path.symlink_to("missing/file"), "does not exist"),
        (lambda path: path.symlink_to(path), "symbolic links"),
    ],
)
def test_open_atomic_rejects_unwritable_path(tmp_path, create, message):
    path = tmp_path / "output"
    create(path)
    inode = path.lstat().st_ino
    with pytest.raises(OSError, match=message):
        write_bytes(path, b"new")
    assert path.lstat().st_ino == inode
