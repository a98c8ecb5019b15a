"""Count what compact columns stand for, before any memory is spent on it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from flowsieve.errors import InputTooLargeError
from flowsieve.flows.limits import MAX_BYTES_AT_ONCE, MAX_EXPANSION_RATIO

NUMBER_BYTES = 8


class Limit(NamedTuple):
    """The bytes that an input may expand to, and how many of them may be held at one time."""

    total: float
    at_once: int

    @classmethod
    def of_file(cls, size: int) -> Limit:
        # A table may well be written as one batch, compressed a few times over.
        return cls(MAX_BYTES_AT_ONCE + MAX_EXPANSION_RATIO * size, MAX_BYTES_AT_ONCE + 8 * size)

    @classmethod
    def of_pipe(cls) -> Limit:
        return cls(math.inf, MAX_BYTES_AT_ONCE)


class Allowance:
    """Counts bytes against a limit."""

    def __init__(self, limit: Limit) -> None:
        self._limit = limit
        self._spent = self._held = 0

    def spend(self, size: int, *, held: bool = True) -> None:
        self._spent += max(size, 0)
        self._held += max(size, 0) * held
        total, at_once = self._limit
        if self._spent > total:
            raise InputTooLargeError(f"the columns expand to more than {total:,} bytes")
        if self._held > at_once:
            raise InputTooLargeError(
                f"the columns expand to more than {at_once:,} bytes at once; "
                "write smaller batches or row groups"
            )

    @contextmanager
    def for_a_while(self) -> Iterator[None]:
        """What is spent inside is let go again."""
        held = self._held
        yield
        self._held = held


def written_out(column: pa.Array, allowance: Allowance) -> pa.Array:
    """Check a column, and undo the encodings that let one stored value fill many cells."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return written_out(column.storage, allowance)
    if pa.types.is_dictionary(kind):
        return _repeated(column.dictionary, column.indices, allowance)
    if pa.types.is_run_end_encoded(kind):
        first, count = column.find_physical_offset(), column.find_physical_length()
        ends = column.run_ends.slice(first, count).to_numpy()
        runs = np.searchsorted(ends, np.arange(len(column)) + column.offset, side="right")
        return _repeated(column.values.slice(first, count), pa.array(runs), allowance)
    if pa.types.is_nested(kind):
        # No field is read from a list or the like, so only its type matters, for the message.
        return pa.nulls(len(column), pa.list_(pa.null()))
    is_view = pa.types.is_string_view(kind) or pa.types.is_binary_view(kind)
    allowance.spend(int(_view_lengths(column).sum()) if is_view else 0)
    column.validate(full=True)
    if is_view:
        return column.cast(pa.string())
    allowance.spend(column.nbytes)
    return column


def _repeated(values: pa.Array, positions: pa.Array, allowance: Allowance) -> pa.Array:
    positions.validate(full=True)
    values = written_out(values, allowance)
    try:
        size = pc.sum(pc.binary_length(values).take(positions)).as_py() or 0
    except pa.ArrowNotImplementedError:
        size = NUMBER_BYTES * len(positions)
    allowance.spend(size)
    return values.take(positions)


def _view_lengths(column: pa.Array) -> NDArray[Any]:
    """A view is four 32-bit words, its length first. Arrow has no kernel that gives them."""
    if not len(column):
        return np.empty(0, np.uint32)
    return np.frombuffer(column.buffers()[1], np.uint32, 4 * len(column), 16 * column.offset)[::4]
