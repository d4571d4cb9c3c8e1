"""Warnings that name the line of the user's program."""

import os
import warnings
from importlib.util import find_spec

# A pipeline calls its steps through scikit-learn and joblib. The packages are located
# without importing them, to keep the command line fast.
_LIBRARY_PREFIXES = tuple(
    os.path.join(directory, "")
    for package in ("bttadg_sk", "sklearn", "joblib")
    if (spec := find_spec(package))
    for directory in spec.submodule_search_locations or ()
)


def emit_warning(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, and attribute the warning to the nearest caller outside the libraries."""
    warnings.warn(message, category, skip_file_prefixes=_LIBRARY_PREFIXES)
