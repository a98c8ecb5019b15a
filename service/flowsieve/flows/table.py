"""The columns that a container read, under their feed's names for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from flowsieve.arrays import Floats


class BadCell(NamedTuple):
    """Something other than a number where one belongs."""

    row: int
    field: str
    shown: str


@dataclass(slots=True)
class Table:
    """One row per record. A blank, absent or unreadable cell is NaN or null."""

    numbers: Floats  # one column per entry of `slots`
    slots: Mapping[str, int]
    texts: Mapping[str, pa.StringArray]
    ids: Sequence[str | int | float | None] | None = None
    bad_cells: list[BadCell] = field(default_factory=list)
    broken_rows: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.numbers)

    def number(self, name: str) -> Floats:
        slot = self.slots.get(name)
        return np.full(len(self), np.nan) if slot is None else self.numbers[:, slot]

    def text(self, name: str) -> pa.StringArray:
        column = self.texts.get(name)
        return pa.nulls(len(self), pa.string()) if column is None else column
