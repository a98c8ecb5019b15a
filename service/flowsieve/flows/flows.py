"""A checked batch of flows: the model's inputs, and why any record has none."""

import builtins
from dataclasses import replace
from functools import cached_property
from ipaddress import ip_address

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.arrays import Floats, Mask, Matrix
from flowsieve.flows.connections import (
    PACKED_ADDRESS,
    Counters,
    Details,
    Endpoints,
    NameEvents,
    rows_of,
)
from flowsieve.flows.faults import Faults
from flowsieve.flows.feeds.common import text_is
from flowsieve.flows.feeds.direction import turned
from flowsieve.flows.plan import NO_EXPORTER, Plan
from flowsieve.flows.portable import portable_features
from flowsieve.flows.table import Table
from flowsieve.flows.times import time_steps

_UNSET = ("1970-01-01", "1969-12-31")  # time zero, in any zone
_NOT_SIMULTANEOUS = "Such flows are never counted as simultaneous."


class Flows:
    """One row per record, in order. Only `scorable` rows of `features` mean anything."""

    def __init__(self, plan: Plan, table: Table) -> None:
        self.plan = plan
        self.table = table
        self.notes: list[str] = []
        """What the source has to say of its input. They are the first of the warnings."""
        self._turned: Mask | None = None
        # Faulty rows are converted with the rest, and then never scored.
        with np.errstate(all="ignore"):
            faults = Faults(plan, table)
            if plan.target.view == "portable":
                self._orient()
            self.features = self._features()
        self.errors = faults.errors
        self.skipped = faults.skipped
        self.sampled = faults.sampled
        """The records that are unscored only because they were sampled, if there are any."""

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
        if reading is None:
            return None
        with np.errstate(all="ignore"):
            counters = reading.read(self.table)
        if self._turned is not None:
            # A record that listed the responder first is two-way, even if that sent nothing.
            silent = self._turned & np.isnan(counters.packets_back)
            counters = replace(
                counters,
                packets_back=np.where(silent, 0, counters.packets_back),
                bytes_back=np.where(silent, 0, counters.bytes_back),
            )
        if "end" in self.plan.fields:
            counters = replace(counters, duration=self._known_durations(counters.duration))
        return counters

    @cached_property
    def endpoints(self) -> Endpoints | None:
        reading, columns = self.plan.feed.endpoints, self.plan.columns
        if self.plan.feed is NO_EXPORTER and not ("source" in columns or "destination" in columns):
            return None
        with np.errstate(all="ignore"):
            return reading.read(self.table) if reading else None

    @cached_property
    def details(self) -> Details:
        reading = self.plan.feed.details
        with np.errstate(all="ignore"):
            details = reading.read(self.table) if reading else Details()
        return details if self._time_steps is None else replace(details, time_step=self._time_steps)

    @cached_property
    def names(self) -> pa.StringArray | None:
        """The domain that each flow's own record names, in lower case. For DNS it is the query."""
        column = self.table.texts.get("name")
        return None if column is None else pc.utf8_lower(column)

    @cached_property
    def name_events(self) -> NameEvents | None:
        reading = self.plan.feed.name_events
        if reading is None or self.skipped is None or not self.skipped.any():
            return None
        rows = np.flatnonzero(self.skipped)
        texts = {name: column.take(rows) for name, column in self.table.texts.items()}
        with np.errstate(all="ignore"):
            events = reading.read(Table(self.table.numbers[rows], self.table.slots, texts))
        return None if events is None else replace(events, rows=rows[events.rows])

    @property
    def is_other_log(self) -> bool:
        """Whether the fields are those of a log with no flows, such as Zeek's dns.log."""
        has_others = self.skipped is not None and bool(self.skipped.any())
        return has_others and self.plan.feed.has_other_fields(self.plan.header)

    def slice(self, start: int, stop: int) -> Flows:
        """Some of the records, read exactly as they were among the rest."""
        rows, stop = np.s_[start:stop], min(stop, len(self))
        part = object.__new__(Flows)
        # Taken from the whole batch, since a sampling rate may show only there.
        part.details = rows_of(self.details, rows)
        part.counters = self.counters and rows_of(self.counters, rows)
        part.endpoints = self.endpoints and rows_of(self.endpoints, rows)
        table = self.table
        texts = {name: column[rows] for name, column in table.texts.items()}
        part.table = Table(table.numbers[rows], table.slots, texts, table.ids and table.ids[rows])
        part.plan, part.features = self.plan, self.features[rows]
        part.errors = {row - start: why for row, why in self.errors.items() if start <= row < stop}
        part.skipped = None if self.skipped is None else self.skipped[rows]
        part.sampled = None if self.sampled is None else self.sampled[rows]
        part.notes = self.notes if stop == len(self) else []
        part.name_events = self.name_events and _events_in(self.name_events, start, stop, len(self))
        return part

    @property
    def warnings(self) -> list[str]:
        """What the user should know of the batch. The same cause always gives the same sentence."""
        return self.warnings_about(np.s_[:])

    def warnings_about(self, rows: builtins.slice) -> list[str]:
        # Addresses are text, and reading endpoints that are not there would slow a small request.
        ends = self.endpoints if self.plan.texts else None
        if ends is None or ends.source.null_count == len(self):
            return [*self.notes]
        return [*self.notes, *self._address_warnings(ends, rows), *self._time_warnings(ends, rows)]

    def _address_warnings(self, ends: Endpoints, rows: builtins.slice) -> list[str]:
        """An exporter that resolves or masks addresses does so throughout, so one record tells."""
        scored = self.scorable[rows]
        if not scored.any() or ends.source.type == PACKED_ADDRESS:
            return []
        first = (rows.start or 0) + int(scored.argmax())
        return [
            f"{self.plan.spelling(end)}: some values are not IP addresses, so those flows have no "
            "context and name no host. Export plain addresses, without names or ports."
            for end, column in (("source", ends.source), ("destination", ends.destination))
            if not _is_address_or_blank(column[first].as_py())
        ]

    def _time_warnings(self, ends: Endpoints, rows: builtins.slice) -> list[str]:
        found: list[str] = []
        unknown, steps = np.isnan(ends.start[rows]), self._time_steps
        if steps is None and not unknown.any():
            return []
        scored, field = self.scorable[rows], self.plan.spelling("start")
        if np.any(unknown & scored):
            found.append(
                f"{field}: some start times are missing, unreadable, in 1970, or ambiguous as to "
                f"day and month. {_NOT_SIMULTANEOUS} Write them as 2024-07-05 13:00:00."
            )
        # A few exact times are round by chance.
        if steps is not None and np.sum(scored & (steps[rows] > 1)) > np.sum(scored & ~unknown) / 2:
            found.append(
                f"{field}: the start times are rounded to a minute or more, as a spreadsheet "
                f"leaves them. {_NOT_SIMULTANEOUS} Use the exporter's own file."
            )
        return found

    @cached_property
    def _time_steps(self) -> Floats | None:
        ends = self.endpoints
        return None if ends is None else time_steps(ends.start, self.table.texts.get("start"))

    def _known_durations(self, seconds: Floats) -> Floats:
        """Where a duration is an end less a start, it is only as good as those times."""
        assert self.endpoints is not None
        lost = np.isnan(self.endpoints.start) & (seconds == 0)
        if self._time_steps is None and not lost.any():
            return seconds
        unstated = np.isnan(self.table.number("duration"))
        # nfdump states a duration, but works it out from its own times of 1970.
        lost &= unstated | text_is(self.table, "start", lambda text: text.startswith(_UNSET))
        if self._time_steps is not None:
            lost |= unstated & (seconds % self._time_steps == 0)
        return np.where(lost, np.nan, seconds)

    def _orient(self) -> None:
        finds = self.plan.feed.backwards
        if finds and (backwards := finds(self.table)).any():
            self.table, self._turned = turned(self.table, backwards), backwards

    def _features(self) -> Matrix:
        plan, inputs = self.plan, self.plan.target.inputs
        if not len(self):
            return np.empty((0, len(inputs)), np.float32)
        if plan.target.view == "portable":
            assert self.counters is not None
            offered = portable_features(self.counters)
            features = _stack([offered[entry.name] for entry in inputs])
            for column, entry in enumerate(inputs):
                if entry.name == "duration" and not entry.may_be_blank:
                    np.fmax(features[:, column], 0, out=features[:, column])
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


def _is_address_or_blank(text: str | None) -> bool:
    try:
        ip_address((text or "").strip() or "::")
    except ValueError:
        return False
    return True


def _events_in(events: NameEvents, start: int, stop: int, records: int) -> NameEvents | None:
    """An event that comes after every record goes with the last of them."""
    first, end = np.searchsorted(events.rows, [start, stop + (stop == records)])
    if first == end:
        return None
    part = rows_of(events, np.s_[first:end])
    return replace(part, rows=part.rows - start)


def encode_text(column: pa.StringArray, vocabulary: tuple[str, ...]) -> Floats:
    """Give each text its place in the vocabulary, in any letter case, or -1. A blank is ''."""
    known = pc.utf8_lower(pa.array(vocabulary, pa.string()))
    codes = pc.index_in(pc.utf8_lower(column.fill_null("")), value_set=known)
    return np.asarray(codes.fill_null(-1), np.float64)


def _stack(columns: list[Floats]) -> Matrix:
    return np.ascontiguousarray(np.array(columns, np.float32).T)
