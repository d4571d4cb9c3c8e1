"""Simulated motor imagery, and users' own recordings as a MOABB data set."""

from typing import TYPE_CHECKING, Any

from bttadg_sk.datasets._simulator import make_motor_imagery
from bttadg_sk.datasets._trial_files import read_folder

if TYPE_CHECKING:
    from bttadg_sk.datasets._moabb import ArrayDataset

__all__ = ["ArrayDataset", "make_motor_imagery", "read_folder"]


def __getattr__(name: str) -> Any:
    # MOABB is optional and slow to import, and the simulator doesn't need it.
    if name == "ArrayDataset":
        from bttadg_sk.datasets import _moabb

        return _moabb.ArrayDataset
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
