"""Read a text column that repeats a few values, without Python for each row."""

import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from flowsieve.arrays import Floats

# Up to here, Python for each row costs less than one call into Arrow.
FEW_ROWS = 4


def map_distinct(column: pa.StringArray, read: Callable[[str], float]) -> Floats:
    """Call `read` once for each different text. A null gives NaN."""
    if len(column) <= FEW_ROWS:
        return _map(column, read)
    encoded = column.dictionary_encode(null_encoding="encode")
    mapped: Floats = _map(encoded.dictionary, read)[encoded.indices.to_numpy()]
    return mapped


def _map(column: pa.StringArray, read: Callable[[str], float]) -> Floats:
    values = [math.nan if text is None else read(text) for text in column.to_pylist()]
    return np.array(values, np.float64)
