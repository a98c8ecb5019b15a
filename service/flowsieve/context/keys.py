"""64-bit keys for columns of values."""

from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowsieve.arrays import Mask

Keys = NDArray[np.uint64]

_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def mix(*columns: NDArray[Any]) -> Keys:
    """Hash each row of integer columns, alike in every process. A lone zero stays zero."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys ^= column.astype(np.uint64, copy=False)
        keys *= _ODD
        keys ^= keys >> _HALF
    keys *= _ODD
    return keys


def starts(ordered: NDArray[Any]) -> Mask:
    """Mark each value that differs from the one before."""
    first = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return first


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """Sort and drop repeats. On 64-bit keys this is several times faster than `np.unique`."""
    ordered = np.sort(values)
    kept: NDArray[Any] = ordered[starts(ordered)]
    return kept


def text_key(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest()) | 1
