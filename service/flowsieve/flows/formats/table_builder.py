"""Gather cells that arrive a record at a time into a table."""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from numbers import Integral, Real
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from flowsieve.flows.cells import as_json_text, parse_further, show, tidy_text
from flowsieve.flows.plan import ID, Plan
from flowsieve.flows.table import BadCell, Table

_PLAIN_TEXTS = frozenset((str, type(None)))
_PLAIN_IDS = frozenset((str, int, type(None)))


@cache
def _packer(width: int) -> Callable[..., bytes]:
    return struct.Struct(f"{width}d").pack


class TableBuilder:
    """Takes each record's numbers in the plan's slot order, and its texts by field."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.rows = 0
        self.texts: dict[str, list[Any]] = {name: [] for name in plan.texts}
        if ID in plan.columns:
            self.texts[ID] = []
        self._pack = _packer(len(plan.slots))
        self._packed: list[bytes] = []
        self._spelt_out: dict[int, dict[int, str]] = {}
        self.broken: dict[int, str] = {}

    def __len__(self) -> int:
        return self.rows

    def add_anything(self, rows: Sequence[Sequence[Any]]) -> None:
        for row in rows:
            try:
                self._add_row(msgspec.convert(row, list[float | None], strict=False))
            except ValueError, OverflowError:
                self._add_row([self._number(slot, cell) for slot, cell in enumerate(row)])

    def add_broken(self, problem: str) -> None:
        self.broken[self.rows] = problem
        self._add_row([math.nan] * len(self.plan.slots))
        for column in self.texts.values():
            column.append(None)

    def _add_row(self, row: Sequence[float | None]) -> None:
        try:
            self._packed.append(self._pack(*row))
        except struct.error:
            self._packed.append(self._pack(*[math.nan if cell is None else cell for cell in row]))
        self.rows += 1

    def _number(self, slot: int, cell: object) -> float | None:
        if cell is None or isinstance(cell, float):
            return cell
        if isinstance(cell, Real | Decimal) and not isinstance(cell, bool):
            try:
                return float(cell)
            except OverflowError, ValueError:
                cell = "a number out of range"
        self._spelt_out.setdefault(slot, {})[self.rows] = _text(cell)
        return None

    def build(self) -> Table:
        plan = self.plan
        numbers = np.frombuffer(bytearray().join(self._packed)).reshape(self.rows, len(plan.slots))
        texts = {name: self._text_column(name) for name in plan.texts}
        table = Table(numbers, plan.slots, texts, broken_rows=self.broken)
        if ID in self.texts:
            table.ids = _ids(self.texts[ID])
        for name, slot in plan.slots.items():
            if spelt_out := self._spelt_out.get(slot):
                rows, cells = list(spelt_out), list(spelt_out.values())
                parse = plan.fields[name].parse
                numbers[rows, slot], bad = parse_further(pa.array(cells, pa.string()), parse)
                table.bad_cells += (BadCell(rows[i], name, show(cells[i])) for i in bad)
        return table

    def _text_column(self, name: str) -> pa.StringArray:
        cells = self.texts[name]
        if self.plan.fields[name].listed:
            cells = [as_json_text(cell) if isinstance(cell, list) else cell for cell in cells]
        with suppress(UnicodeError):
            if _PLAIN_TEXTS.issuperset(map(type, cells)):
                return tidy_text(pa.array(cells, pa.string()))
        return tidy_text(pa.array(list(map(_text_cell, cells)), pa.string()))


def _text(cell: object) -> str:
    if isinstance(cell, list | dict):
        return "[...]" if isinstance(cell, list) else "{...}"
    # A lone surrogate is legal in JSON and in Python, but not in UTF-8.
    return str(cell).encode(errors="replace").decode()


def _is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, float) and not math.isfinite(cell))


def _text_cell(cell: object) -> str | None:
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if _is_blank(cell):
        return None
    return _text(cell).removesuffix(".0") if isinstance(cell, float) else _text(cell)


def _ids(cells: list[Any]) -> list[str | int | float | None]:
    if _PLAIN_IDS.issuperset(map(type, cells)) and _encodes(cells):
        return cells
    return list(map(_id, cells))


def _encodes(cells: Iterable[object]) -> bool:
    try:
        msgspec.json.encode(cells)
    except ValueError:
        return False
    return True


def _id(cell: object) -> str | int | float | None:
    if _is_blank(cell):
        return None
    if isinstance(cell, Integral) and not isinstance(cell, bool):
        return int(cell)
    return float(cell) if isinstance(cell, float) else _text(cell)
