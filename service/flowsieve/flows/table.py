"""The columns that a container read, under their feed's names for them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np
import pyarrow as pa

from flowsieve.arrays import Floats, Mask

RecordId = str | int | float | None


class BadCell(NamedTuple):
    """Something other than a number where one belongs."""

    row: int
    field: str
    shown: str


class Ids(Sequence[RecordId]):
    """Record ids that stay in one buffer until somebody asks for them as Python objects."""

    def __init__(self, text: pa.StringArray, is_integer: Mask) -> None:
        self.text, self.is_integer = text, is_integer

    def __len__(self) -> int:
        return len(self.text)

    @overload
    def __getitem__(self, index: int) -> RecordId: ...
    @overload
    def __getitem__(self, index: slice) -> Ids: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Ids(self.text[index], self.is_integer[index])
        cell = self.text[index].as_py()
        return int(cell) if cell and self.is_integer[index] else cell

    def __iter__(self) -> Iterator[RecordId]:
        return iter(self._objects)

    @cached_property
    def _objects(self) -> list[RecordId]:
        cells = self.text.to_pylist()
        for row in self.is_integer.nonzero()[0].tolist():
            cells[row] = cells[row] and int(cells[row])
        return cells  # type: ignore[no-any-return]


@dataclass(slots=True)
class Table:
    """One row per record. A blank, absent or unreadable cell is NaN or null."""

    numbers: Floats  # one column per entry of `slots`
    slots: Mapping[str, int]
    texts: Mapping[str, pa.StringArray]
    ids: Sequence[RecordId] | None = None
    bad_cells: list[BadCell] = field(default_factory=list)
    broken_rows: dict[int, str] = field(default_factory=dict)
    derived: dict[Hashable, Any] = field(default_factory=dict, init=False)
    """What a feed has worked out from the cells and will need again."""

    def __len__(self) -> int:
        return len(self.numbers)

    def number(self, name: str) -> Floats:
        slot = self.slots.get(name)
        return np.full(len(self), np.nan) if slot is None else self.numbers[:, slot]

    def text(self, name: str) -> pa.StringArray:
        column = self.texts.get(name)
        return pa.nulls(len(self), pa.string()) if column is None else column


def concatenate(tables: Sequence[Table]) -> Table:
    """Join tables that were read with one plan."""
    first = tables[0]
    if len(tables) == 1:
        return first
    texts = {name: pa.concat_arrays([each.text(name) for each in tables]) for name in first.texts}
    whole = Table(np.concatenate([each.numbers for each in tables]), first.slots, texts)
    if first.ids is not None:
        whole.ids = _joined_ids([each.ids or [None] * len(each) for each in tables])
    start = 0
    for each in tables:
        whole.bad_cells += (cell._replace(row=start + cell.row) for cell in each.bad_cells)
        whole.broken_rows |= {start + row: problem for row, problem in each.broken_rows.items()}
        start += len(each)
    return whole


def _joined_ids(parts: Sequence[Sequence[RecordId]]) -> Sequence[RecordId]:
    packed = [part for part in parts if isinstance(part, Ids)]
    if len(packed) < len(parts):
        return [cell for part in parts for cell in part]
    text = pa.concat_arrays([part.text for part in packed])
    return Ids(text, np.concatenate([part.is_integer for part in packed]))
