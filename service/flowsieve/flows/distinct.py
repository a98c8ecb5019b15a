"""Read a text column that repeats a few values, without Python for each row."""

import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from flowsieve.arrays import Floats


def map_distinct(column: pa.StringArray, read: Callable[[str], float]) -> Floats:
    """Call `read` once for each different text. A null gives NaN."""
    encoded = column.dictionary_encode(null_encoding="encode")
    values = [math.nan if text is None else read(text) for text in encoded.dictionary.to_pylist()]
    mapped: Floats = np.array(values, np.float64)[encoded.indices.to_numpy()]
    return mapped
