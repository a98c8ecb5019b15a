"""Hash tables of fixed size, whose rows are summaries. When one is full, a row is evicted.

Rows are appended, so a table takes memory only as it fills. The index is open-addressed; each
entry has the top half of a key and a row number.
"""

import mmap
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowsieve.compiled import helper
from flowsieve.context.keys import Keys
from flowsieve.context.records import DAY, Records, Row
from flowsieve.instructions import prefetch

BLANK, SCRATCH, FIRST_ROW = 0, 1, 2
USED, NEXT_CANDIDATE, FORGOTTEN = 0, 1, 2
_CANDIDATES = 12
_WAYS = 8
_LONGEST_KEPT = 60 * DAY

_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_LOW = np.uint64(0xFFFFFFFF)
_ONE = np.uint64(1)


class Table(NamedTuple):
    slots: Keys
    rows: Records
    counts: NDArray[np.int64]


def row_type(*fields: str | tuple[object, ...]) -> np.dtype[np.void]:
    """A field given by its name alone is a float32. Times are float64 seconds since the epoch."""
    common = [("key", np.uint64), *((name, np.float64) for name in ("first", "last", "expiry"))]
    own = [(each, np.float32) if isinstance(each, str) else each for each in fields]
    return np.dtype([*common, *own], align=True)


def untouched(count: int, kind: np.dtype[Any]) -> NDArray[Any]:
    """Zeros in small pages. NumPy's own would take 2 MB for each row that a small file touches."""
    return np.ndarray(count, kind, mmap.mmap(-1, count * kind.itemsize, mmap.MAP_PRIVATE))


def use_huge_pages(array: NDArray[Any]) -> None:
    """In a large table, most of a look-up's time goes on finding the page."""
    if hasattr(mmap, "MADV_HUGEPAGE") and isinstance(array.base, mmap.mmap):
        with suppress(OSError):
            array.base.madvise(mmap.MADV_HUGEPAGE)


def new_table(kind: np.dtype[np.void], capacity: int) -> Table:
    """`capacity` is a power of two."""
    counts = np.array([FIRST_ROW, FIRST_ROW, 0], np.int64)
    return Table(untouched(2 * capacity, np.dtype(np.uint64)), untouched(capacity, kind), counts)


def fill_table(table: Table, rows: Records) -> None:
    """Put saved rows into an empty table."""
    rows = rows[np.sort(np.unique(rows["key"], return_index=True)[1])]
    rows = rows[rows["key"] != 0][: len(table.rows) - FIRST_ROW]
    table.rows[FIRST_ROW : FIRST_ROW + len(rows)] = rows
    table.counts[USED] = FIRST_ROW + len(rows)
    entries = rows["key"] & ~_LOW | np.arange(FIRST_ROW, table.counts[USED], dtype=np.uint64)
    homes = (entries >> _HALF).astype(np.int64) & (len(table.slots) - 1)
    order, rank = np.argsort(homes), np.arange(len(rows))
    places = np.maximum.accumulate(homes[order] - rank) + rank
    inside = places < len(table.slots)
    table.slots[places[inside]] = entries[order[inside]]
    if wrapped := np.count_nonzero(~inside):
        table.slots[np.flatnonzero(table.slots == 0)[:wrapped]] = entries[order[~inside]]


@helper
def combine(key: np.uint64, value: np.uint64) -> np.uint64:
    mixed = (key ^ value) * _ODD
    return (mixed ^ (mixed >> _HALF)) * _ODD | _ONE


@helper
def _slot_of(table: Table, key: np.uint64) -> int:
    """Where the key is, or the empty slot where it would go."""
    slots, mask = table.slots, len(table.slots) - 1
    slot = int(np.int64(key >> _HALF)) & mask
    while slots[slot] != 0:
        entry = slots[slot]
        if entry >> _HALF == key >> _HALF and table.rows[entry & _LOW]["key"] == key:
            break
        slot = (slot + 1) & mask
    return slot


@helper
def find(table: Table, key: np.uint64) -> int:
    """The key's row number, or `BLANK`, whose row is all zeros and must not be written."""
    return int(np.int64(table.slots[_slot_of(table, key)] & _LOW))


@helper
def prefetch_key(table: Table, key: np.uint64, row_too: bool) -> None:
    """The row can be asked for only once its slot has arrived."""
    slot = int(np.int64(key >> _HALF)) & (len(table.slots) - 1)
    if row_too:
        prefetch(table.rows, int(np.int64(table.slots[slot] & _LOW)))
    else:
        prefetch(table.slots, slot)


@helper
def row_for(table: Table, key: np.uint64, now: float, keep: bool) -> Row:
    """The key's row. A new one is stored only if `keep` is true."""
    number = find(table, key)
    if number == BLANK:
        number = _free_row(table, now) if keep else SCRATCH
        table.rows[number] = table.rows[BLANK]
        row = table.rows[number]
        row["first"] = row["last"] = now
        if keep:
            table.slots[_slot_of(table, key)] = key & ~_LOW | np.uint64(number)
            row["key"] = key
    return table.rows[number]


@helper
def _free_row(table: Table, now: float) -> int:
    """An unused row, or of the next few the one that expires first."""
    rows, counts = table.rows, table.counts
    if counts[USED] < len(rows):
        counts[USED] += 1
        return int(counts[USED] - 1)
    chosen, earliest = FIRST_ROW, np.inf
    for _ in range(_CANDIDATES):
        number = counts[NEXT_CANDIDATE]
        counts[NEXT_CANDIDATE] = number + 1 if number + 1 < len(rows) else FIRST_ROW
        expiry = rows[number]["expiry"]
        if expiry > now + _LONGEST_KEPT:
            expiry = 0.0
        if expiry < earliest:
            chosen, earliest = number, expiry
    if earliest > now:
        counts[FORGOTTEN] += 1
    _remove(table.slots, _slot_of(table, rows[chosen]["key"]))
    return chosen


@helper
def _remove(slots: Keys, hole: int) -> None:
    """Close the gap, so that later entries can still be reached from their home slots."""
    mask = len(slots) - 1
    slot = (hole + 1) & mask
    while slots[slot] != 0:
        home = int(np.int64(slots[slot] >> _HALF)) & mask
        if (slot - home) & mask >= (slot - hole) & mask:
            slots[hole] = slots[slot]
            hole = slot
        slot = (slot + 1) & mask
    slots[hole] = 0


@helper
def bucket_of(recent: Keys, key: np.uint64) -> int:
    return (int(np.int64(key >> _HALF)) * _WAYS) & (len(recent) - 1)


@helper
def was_seen(recent: Keys, key: np.uint64) -> bool:
    """Add a key to a set of recent ones, in which each bucket drops its oldest."""
    bucket = bucket_of(recent, key)
    for way in range(_WAYS):
        if recent[bucket + way] == key:
            return True
    for way in range(_WAYS):
        older = recent[bucket + way]
        recent[bucket + way] = key
        key = older
    return False
