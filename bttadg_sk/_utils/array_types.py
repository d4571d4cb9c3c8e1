"""Array type aliases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type BoolArray = NDArray[np.bool_]
type FloatArray = NDArray[np.floating]
type IntArray = NDArray[np.integer]
type StrArray = NDArray[np.str_]
#: Class labels or group names, which may be strings or numbers.
type LabelArray = NDArray[Any]
#: An array, Epochs or a list of Epochs. Epochs are duck-typed, so that users of arrays do
#: not wait for the import of MNE.
type TrialsLike = Any
