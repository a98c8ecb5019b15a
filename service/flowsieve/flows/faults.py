"""Which records of a table cannot be scored, and why."""

import numpy as np

from flowsieve.arrays import Floats, Mask
from flowsieve.compiled import Loop
from flowsieve.flows.plan import Plan
from flowsieve.flows.table import Table

_SECONDS_A_NUMBER = 1e-9


def _all_within(numbers: Floats, lowest: Floats, highest: Floats) -> bool:
    """Of the first columns, which have these bounds."""
    within = True
    for row in range(len(numbers)):
        for slot in range(len(lowest)):
            within &= (numbers[row, slot] >= lowest[slot]) & (numbers[row, slot] <= highest[slot])
    return within


ALL_WITHIN = Loop(_all_within, lambda: (np.zeros((1, 1)), np.zeros(1), np.zeros(1)))


class Faults:
    """A record keeps the first fault found. A skipped record has none."""

    def __init__(self, plan: Plan, table: Table) -> None:
        self._plan, self._table = plan, table
        self.errors: dict[int, str] = dict(table.broken_rows)
        self.skipped: Mask | None = None
        self.sampled: Mask | None = None
        if plan.feed.skipped and plan.target.view != "table":
            self.skipped = plan.feed.skipped.read(table)
            self.skipped[list(self.errors)] = False
        self._check_fields()
        self._check_ranges()
        self._check_texts()
        if plan.target.view == "portable" and len(table):
            self._check_counters()

    def _refuse(self, row: int, field: str, problem: str) -> None:
        if row not in self.errors and (self.skipped is None or not self.skipped[row]):
            self.errors[row] = f"{self._plan.spelling(field)}: {problem}"

    def _refuse_all(self, faulty: Mask, field: str, problem: str) -> None:
        if np.count_nonzero(faulty):
            error = f"{self._plan.spelling(field)}: {problem}"
            for row in self._flows_among(faulty):
                self.errors.setdefault(row, error)

    def _flows_among(self, marked: Mask) -> list[int]:
        rows: list[int] = np.flatnonzero(
            marked if self.skipped is None else marked & ~self.skipped
        ).tolist()
        return rows

    def _check_fields(self) -> None:
        for cell in self._table.bad_cells:
            if cell.field in self._plan.scored:
                self._refuse(cell.row, cell.field, f"expected a number, got {cell.shown}")
        for name in self._plan.absent:
            self._refuse_all(np.ones(len(self._table), np.bool_), name, "missing")

    def _check_ranges(self) -> None:
        names = self._plan.scored_numbers
        lowest, highest, may_be_blank = self._plan.bounds
        numbers = self._table.numbers
        quick = numbers.flags.carray and ALL_WITHIN.ready(numbers.size * _SECONDS_A_NUMBER)
        if quick and quick(numbers, lowest, highest):
            return
        values = numbers[:, : len(names)]
        sound = (values >= lowest) & (values <= highest)
        if np.count_nonzero(sound) == sound.size:
            return
        if self._plan.has_blanks:
            sound |= may_be_blank & ~np.isfinite(values)
        rows = self._flows_among(np.asarray(~sound.all(axis=1)))
        for row, slot in zip(rows, sound[rows].argmin(axis=1).tolist(), strict=True):
            value = values[row, slot]
            problem = f"expected {lowest[slot]:g} to {highest[slot]:g}, got {value:g}"
            self._refuse(row, names[slot], "missing" if np.isnan(value) else problem)

    def _check_texts(self) -> None:
        for name in self._plan.required:
            column = self._table.texts.get(name)
            if column is not None and column.null_count:
                self._refuse_all(column.is_null().to_numpy(zero_copy_only=False), name, "missing")

    def _check_counters(self) -> None:
        feed = self._plan.feed
        for check in feed.checks:
            self._refuse_all(check.finds(self._table), check.field, check.problem)
        if feed.sampled and (sampled := feed.sampled.finds(self._table)).any():
            sampled[list(self.errors)] = False
            self.sampled = sampled if self.skipped is None else sampled & ~self.skipped
            self._refuse_all(self.sampled, feed.sampled.field, feed.sampled.problem)
