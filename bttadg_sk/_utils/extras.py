"""The error for an optional dependency that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal


@contextmanager
def require_extra(extra: Literal["live", "moabb", "session"]) -> Iterator[None]:
    """Add the command that installs ``extra`` to a ModuleNotFoundError in the block."""
    try:
        yield
    except ModuleNotFoundError as error:
        # MOABB needs h5py, which has no build for Python 3.15.
        requirement = " with Python 3.14" if extra == "moabb" else ""
        raise ModuleNotFoundError(
            f"This part of bttadg_sk needs {error.name}. In a clone of the project, "
            f'run{requirement}: pip install ".[{extra}]"',
            name=error.name,
        ) from error
