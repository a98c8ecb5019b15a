"""64-bit keys for columns of values, and a bounded set of them."""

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


class RecentKeys:
    """Remembers at least the last `capacity` distinct keys, and about twice that at most."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._older: Keys = np.empty(0, np.uint64)
        self._newer: Keys = np.empty(0, np.uint64)
        self._added: list[Keys] = []
        self._added_count = 0

    def add(self, keys: Keys) -> None:
        if len(keys):
            self._added.append(keys)
            self._added_count += len(keys)
            if self._added_count > self._capacity // 4:
                self._absorb()

    def generations(self) -> tuple[Keys, Keys]:
        """The older keys and the newer ones, each sorted."""
        self._absorb()
        return self._older, self._newer

    def restore(self, older: Keys, newer: Keys) -> None:
        self._older, self._newer, self._added, self._added_count = older, newer, [], 0

    def any_between(self, low: Keys, high: Keys) -> Mask:
        """For each range, ends included, say whether a key lies in it."""
        found = np.zeros(len(low), np.bool_)
        generations = [keys for keys in self.generations() if len(keys)]
        if generations:
            # Searching in order keeps the large arrays in the processor's cache.
            order = np.argsort(low)
            low, high = low[order], high[order]
            for keys in generations:
                nearest = keys.take(keys.searchsorted(low), mode="clip")
                found[order] |= (nearest >= low) & (nearest <= high)
        return found

    def between(self, low: np.uint64, high: np.uint64) -> Keys:
        return np.concatenate(
            [
                keys[keys.searchsorted(low) : keys.searchsorted(high, "right")]
                for keys in self.generations()
            ]
        )

    def _absorb(self) -> None:
        if self._added:
            merged = self._newer = np.concatenate([self._newer, *self._added])
            self._added, self._added_count = [], 0
            merged.sort()
            self._newer = merged[starts(merged)]
            if len(self._newer) >= self._capacity:
                self._older, self._newer = self._newer, np.empty(0, np.uint64)
