"""Copy the text cells that a decoder found into Arrow columns, tidied as `tidy_text` does."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import uint64

from flowsieve.arrays import Floats, Mask
from flowsieve.compiled import Loop
from flowsieve.flows.plan import ID, Plan
from flowsieve.flows.scanning import (
    SPACE,
    Bytes,
    Integers,
    byte,
    example_input,
    first_bytes,
    is_blank,
    mark_unusual,
    store,
    word,
)
from flowsieve.flows.table import Ids, Table

# A row of spans has a pair for each column: the cell's start, and its length or -1 if it is absent.
START, LENGTH, ABSENT = 0, 1, -1
_UNTIDIED = 1 << 16
_STRING = pa.string()


def _pack(
    data: Bytes, spans: Integers, wanted: Integers, out: Bytes, offsets: Integers, valid: Bytes
) -> bool:
    """Give False if a cell is not printable ASCII, or if `out` is too small."""
    filled, unusual = 0, uint64(0)
    for index in range(len(wanted)):
        column, tidies = 2 * (wanted[index] % _UNTIDIED), wanted[index] < _UNTIDIED
        first = filled
        offsets[index, 0] = 0
        for row in range(len(spans)):
            start = int(spans[row, uint64(column + START)])
            length = int(spans[row, uint64(column + LENGTH)])
            if tidies and length != ABSENT:
                while length and byte(data, start) == SPACE:
                    start, length = start + 1, length - 1
                while length and byte(data, start + length - 1) == SPACE:
                    length -= 1
                if is_blank(data, start, length):
                    length = ABSENT
            if length != ABSENT:
                if filled + length + 8 > len(out):
                    return False
                done = 0
                while done < length:
                    piece = word(data, start + done)
                    unusual |= first_bytes(mark_unusual(piece), length - done)
                    store(out, filled + done, piece)
                    done += 8
                filled += length
                valid[index, row >> 3] |= 1 << (row & 7)
            offsets[index, row + 1] = filled - first
    return bool(unusual == 0)


def _example() -> tuple[Any, ...]:
    spans, offsets = np.zeros((1, 2), np.int32), np.zeros((1, 2), np.int32)
    out, valid = np.zeros(8, np.uint8), np.zeros((1, 1), np.uint8)
    return example_input(), spans, np.zeros(1, np.int32), out, offsets, valid


PACK = Loop(_pack, _example)


def text_columns(plan: Plan, columns: Mapping[str, int], *, tidies_ids: bool) -> Integers:
    """Which column of the spans has each of the plan's texts, and then its ids."""
    wanted = [columns[name] for name in plan.texts]
    if ID in plan.columns:
        wanted.append(columns[ID] + (0 if tidies_ids else _UNTIDIED))
    return np.array(wanted, np.int32)


def table_of(
    plan: Plan,
    numbers: Floats,
    data: Bytes,
    spans: Integers,
    wanted: Integers,
    integer_ids: Mask,
) -> Table | None:
    """None if the general path must read some cell."""
    rows, columns = len(numbers), []
    if len(wanted):
        sizes = (np.einsum("rc->c", spans) if rows > 1 else spans[0])[LENGTH::2].tolist()
        room = sum(sizes[column % _UNTIDIED] + rows for column in wanted.tolist()) + 8
        out = np.empty(room, np.uint8)
        offsets = np.empty((len(wanted), rows + 1), np.int32)
        valid = np.zeros((len(wanted), (rows + 7) // 8), np.uint8)
        if not PACK.choose(math.inf)(data, spans, wanted, out, offsets, valid):
            return None
        text, start = pa.py_buffer(out), 0
        for index, size in enumerate(offsets[:, rows].tolist()):
            buffers = pa.py_buffer(valid[index]), pa.py_buffer(offsets[index])
            cells = text.slice(start, size)
            columns.append(pa.Array.from_buffers(_STRING, rows, (*buffers, cells)))
            start += size
    ids = Ids(columns.pop(), integer_ids) if ID in plan.columns else None
    return Table(numbers, plan.slots, dict(zip(plan.texts, columns, strict=True)), ids)
