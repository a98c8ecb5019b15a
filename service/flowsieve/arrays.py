"""Names for the array types that pass between modules."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Matrix = NDArray[np.float32]
Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]


def as_indexes(column: Any) -> Indexes:
    """View an Arrow array of integers. Its own `to_numpy` would import pandas."""
    return cast(Indexes, np.from_dlpack(column))
