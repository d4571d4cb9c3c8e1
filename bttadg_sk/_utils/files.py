"""Atomic replacement of output files."""

import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO

_WRITE_PERMISSIONS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def check_writable(path: str | PathLike[str]) -> None:
    """Raise OSError unless `open_atomic` can create or replace ``path``."""
    directory = Path(path).resolve().parent
    if not directory.is_dir():
        raise FileNotFoundError(
            f"Can't write {path}: the directory {directory} does not exist."
        )
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        pass
    else:
        if stat.S_ISDIR(mode):
            raise IsADirectoryError(f"Can't write {path}: it is a directory.")
        if not stat.S_ISREG(mode):
            raise OSError(f"Can't write {path}: it is not a regular file.")
        # os.access ignores the permission bits for the superuser.
        if not (mode & _WRITE_PERMISSIONS and os.access(path, os.W_OK)):
            raise PermissionError(f"Can't write {path}: it is read-only.")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise PermissionError(
            f"Can't write {path}: the directory {directory} is read-only."
        )


@contextmanager
def open_atomic(path: str | PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary binary file that replaces ``path`` if the block succeeds.

    A symbolic link is followed, and an existing file keeps its mode.
    """
    check_writable(path)
    target = Path(path).resolve()
    # tempfile would restrict a new file to its owner, regardless of the umask and of
    # the directory's access control list.
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
