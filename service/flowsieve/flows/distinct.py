"""Read a text column that repeats a few values, without Python for each row."""

import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from flowsieve.arrays import Floats, Indexes, as_indexes
from flowsieve.flows.text_loops import distinct_texts

# Up to here, Python for each row costs less than one call into Arrow.
FEW_ROWS = 4


def map_distinct(column: pa.StringArray, read: Callable[[str], float]) -> Floats:
    """Call `read` once for each different text. A null gives NaN."""
    if len(column) <= FEW_ROWS:
        return _map(column.to_pylist(), read)
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    texts, places = distinct_texts(column) or _encoded(column)
    mapped: Floats = _map(texts, read).take(places)
    return mapped


def _encoded(column: pa.StringArray) -> tuple[list[str | None], Indexes]:
    encoded = column.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), as_indexes(encoded.indices)


def _map(texts: list[str | None], read: Callable[[str], float]) -> Floats:
    values = [math.nan if text is None else read(text) for text in texts]
    return np.array(values, np.float64)
