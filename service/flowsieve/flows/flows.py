"""A checked batch of flows: the model's inputs, and why any record has none."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.arrays import Floats, Mask, Matrix
from flowsieve.flows.connections import Counters, Details, Endpoints, NameEvents
from flowsieve.flows.plan import Plan
from flowsieve.flows.portable import portable_features
from flowsieve.flows.table import Table


class Flows:
    """One row per record, in order. Only `scorable` rows of `features` mean anything."""

    def __init__(self, plan: Plan, table: Table) -> None:
        self.plan = plan
        self.table = table
        self.errors: dict[int, str] = dict(table.broken_rows)
        self.skipped: Mask | None = None
        if plan.feed.skipped and plan.target.view != "table":
            self.skipped = plan.feed.skipped.read(table)
            self.skipped[list(self.errors)] = False
        self.details = Details()
        self.name_events: NameEvents | None = None
        self._check_fields()
        # Faulty rows are converted with the rest, and then never scored.
        with np.errstate(all="ignore"):
            self.features = self._features()

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def scorable(self) -> Mask:
        scorable = np.ones(len(self), np.bool_) if self.skipped is None else ~self.skipped
        if self.errors:
            scorable[list(self.errors)] = False
        return scorable

    @property
    def all_scorable(self) -> bool:
        return not self.errors and (self.skipped is None or not self.skipped.any())

    @cached_property
    def counters(self) -> Counters | None:
        reading = self.plan.feed.counters
        with np.errstate(all="ignore"):
            return reading.read(self.table) if reading else None

    @cached_property
    def endpoints(self) -> Endpoints | None:
        reading = self.plan.feed.endpoints
        with np.errstate(all="ignore"):
            return reading.read(self.table) if reading else None

    def _refuse(self, row: int, field: str, problem: str) -> None:
        if row not in self.errors and (self.skipped is None or not self.skipped[row]):
            self.errors[row] = f"{self.plan.spelling(field)}: {problem}"

    def _refuse_all(self, faulty: Mask, field: str, problem: str) -> None:
        if np.count_nonzero(faulty):
            for row in self._flows_among(faulty):
                self._refuse(row, field, problem)

    def _flows_among(self, marked: Mask) -> list[int]:
        rows: list[int] = np.flatnonzero(
            marked if self.skipped is None else marked & ~self.skipped
        ).tolist()
        return rows

    def _check_fields(self) -> None:
        plan = self.plan
        for cell in self.table.bad_cells:
            if cell.field in plan.scored:
                self._refuse(cell.row, cell.field, f"expected a number, got {cell.shown}")
        for name in plan.absent:
            self._refuse_all(np.ones(len(self), np.bool_), name, "missing")
        self._check_ranges()
        for name in plan.texts:
            column = self.table.texts[name]
            if column.null_count and name in plan.required:
                self._refuse_all(column.is_null().to_numpy(zero_copy_only=False), name, "missing")

    def _check_ranges(self) -> None:
        names = self.plan.scored_numbers
        lowest, highest, may_be_blank = self.plan.bounds
        values = self.table.numbers[:, : len(names)]
        sound = (values >= lowest) & (values <= highest)
        if np.count_nonzero(sound) == sound.size:
            return
        if self.plan.has_blanks:
            sound |= may_be_blank & ~np.isfinite(values)
        rows = self._flows_among(np.asarray(~sound.all(axis=1)))
        for row, slot in zip(rows, sound[rows].argmin(axis=1).tolist(), strict=True):
            value = values[row, slot]
            problem = f"expected {lowest[slot]:g} to {highest[slot]:g}, got {value:g}"
            self._refuse(row, names[slot], "missing" if np.isnan(value) else problem)

    def _features(self) -> Matrix:
        plan, inputs = self.plan, self.plan.target.inputs
        if not len(self):
            return np.empty((0, len(inputs)), np.float32)
        if plan.target.view == "portable":
            assert self.counters is not None
            for check in plan.feed.checks:
                self._refuse_all(check.finds(self.table), check.field, check.problem)
            offered = portable_features(self.counters)
            features = _stack([offered[entry.name] for entry in inputs])
        elif len(plan.scored_numbers) == len(inputs):
            features = self.table.numbers[:, : len(inputs)].astype(np.float32, order="C")
        else:
            features = _stack(
                [
                    self.table.number(name)
                    if entry.vocabulary is None
                    else encode_text(self.table.text(name), entry.vocabulary)
                    for name, entry in zip(plan.scored, inputs, strict=True)
                ]
            )
        if plan.has_blanks:
            features[np.isinf(features)] = np.nan
        return features


def encode_text(column: pa.StringArray, vocabulary: tuple[str, ...]) -> Floats:
    """Give each text its place in the vocabulary, in any letter case, or -1. A blank is ''."""
    known = pc.utf8_lower(pa.array(vocabulary, pa.string()))
    codes = pc.index_in(pc.utf8_lower(column.fill_null("")), value_set=known)
    return np.asarray(codes.fill_null(-1), np.float64)


def _stack(columns: list[Floats]) -> Matrix:
    return np.ascontiguousarray(np.array(columns, np.float32).T)
