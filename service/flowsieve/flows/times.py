"""Read the ways exporters and spreadsheets write a time, as seconds since the epoch."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.arrays import Floats
from flowsieve.flows.cells import as_floats
from flowsieve.flows.distinct import FEW_ROWS, map_distinct
from flowsieve.flows.table import Table
from flowsieve.flows.text_loops import READ_DECIMALS, READ_ISO_TIMES, read_cells

# Each step is a thousand times finer a unit: 1e11 is the year 5138 in seconds, and 1973 in ms.
_LAST_SECOND = 1e11
_UNIT_STEPS = np.array([_LAST_SECOND, 1e14, 1e17])
_UNITS_A_SECOND = np.array([1, 1e3, 1e6, 1e9])
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+(Z|[+-]\d\d:?\d\d)?")
_WRITTEN_DATE = re.compile(
    r"(\w{1,9})([/. -])(\w{1,9}),?\2(\d{1,4}),?[ T@]+"
    r"(\d\d?):(\d\d)(?::(\d\d)([.,]\d+)?)?\s*([AP]M)?"
)
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
# Spreadsheets count days from 1900. These are their numbers for 1970 and for 2100.
_EPOCH_DAY, _LAST_DAY = 25_569, 73_051
_SECONDS_A_DAY = 86_400
# A date before 1971 is a clock that was never set, or an epoch time read in the wrong unit.
_FIRST_DATE = 365 * _SECONDS_A_DAY
_WITHOUT_SECONDS = re.compile(r"[ T@]\d\d?:\d\d(?![:\d])")
# A spreadsheet shows an epoch time as `1.76757E+12`, and saves what it shows.
_FEW_DIGITS = re.compile(r"\d(?:\.(\d{1,5}))?[eE]\+?\d+")
_FEW_DIGITS_STEP = 10_000


@dataclass(frozen=True, slots=True)
class Clock:
    """What is known of how an exporter writes times. A time with no zone is taken as UTC."""

    writes_dates: bool = False
    """Then a small number is a spreadsheet's day, and not the seconds since a capture began."""
    day_first: bool = False
    """Otherwise `07/05/2017` is not read."""

    def read(self, column: pa.StringArray) -> Floats:
        """Give NaN where there is no time."""
        return _without_1970(self._read(column), column)

    def field(self, table: Table, name: str) -> Floats:
        return _without_1970(self._parsed(table, name), table.text(name))

    def _parsed(self, table: Table, name: str) -> Floats:
        if ("time", name) not in table.derived:
            table.derived["time", name] = self._read(table.text(name))
        seconds: Floats = table.derived["time", name]
        return seconds

    def _read(self, column: pa.StringArray) -> Floats:
        if (numbers := read_cells(READ_DECIMALS, column)) is not None:
            return self._from_numbers(numbers)
        if (moments := read_cells(READ_ISO_TIMES, column)) is not None:
            return moments
        if len(column) <= FEW_ROWS or column.null_count == len(column):
            return map_distinct(column, self._read_one)
        first = (column.drop_null() if column.null_count else column)[0].as_py()
        if first[4:5] == "/":  # Argus's 2024/07/25
            column, first = pc.replace_substring(column, "/", "-"), first.replace("/", "-")
        # A column usually has one spelling, and Arrow reads the two common ones.
        try:
            if iso := _ISO.fullmatch(first):
                ticks = column.cast(pa.timestamp("ns", "UTC" if iso[1] else None)).view(pa.int64())
                seconds: Floats = pc.divide(ticks, 1000).to_numpy(zero_copy_only=False) / 1e6
                return seconds
            if ":" not in first:
                return self._from_numbers(as_floats(column))
        except pa.ArrowInvalid:
            pass
        return map_distinct(column, self._read_one)

    def start(self, table: Table) -> Floats:
        return self.field(table, "start")

    def duration(self, table: Table) -> Floats:
        return self._parsed(table, "end") - self._parsed(table, "start")

    def or_duration(self, seconds: Floats, table: Table) -> Floats:
        """Fill in, from a start and an end, the durations that are not stated."""
        unstated = np.isnan(seconds)
        return np.where(unstated, self.duration(table), seconds) if unstated.any() else seconds

    def _from_numbers(self, values: Floats) -> Floats:
        """Tell seconds, milliseconds, microseconds and nanoseconds apart by their size."""
        if not np.count_nonzero(~((values >= _LAST_DAY) & (values <= _LAST_SECOND))):
            return values
        seconds = values / _UNITS_A_SECOND[_UNIT_STEPS.searchsorted(values)]
        if self.writes_dates:
            days = np.round((np.minimum(values, _LAST_DAY) - _EPOCH_DAY) * _SECONDS_A_DAY, 3)
            seconds = np.where(values < _LAST_DAY, days, seconds)
        return np.where((seconds >= 0) & (seconds <= _LAST_SECOND), seconds, np.nan)

    def _read_one(self, text: str) -> float:
        try:
            text = text.upper().removesuffix("UTC").rstrip()
            if ":" not in text:
                return float(self._from_numbers(np.array([float(text)]))[0])
            match = None if _ISO.fullmatch(text) else _WRITTEN_DATE.fullmatch(text)
            moment = self._from_parts(match) if match else datetime.fromisoformat(text)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except ValueError, OverflowError:
            return math.nan

    def _from_parts(self, match: re.Match[str]) -> datetime:
        first, separator, second, third, hour, minute, whole, fraction, half = match.groups()
        if first.isdigit() and len(first) == 4:
            year, month, day = first, second, third
        elif first.isalpha() or (second.isdigit() and int(second) > 12):
            year, month, day = third, first, second
        else:
            year, month, day = third, second, first
            is_open = month.isdigit() and 12 >= int(day) != int(month)
            if is_open and not self.day_first and separator != ".":
                raise ValueError("either number could be the month")
        return datetime(
            int(year) + 2000 * (len(year) <= 2),
            _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month),
            int(day),
            int(hour) % 12 + 12 * (half == "PM") if half else int(hour),
            int(minute),
            int(whole or 0),
            int((fraction or ".")[1:7].ljust(6, "0")),
        )


def _without_1970(seconds: Floats, written: pa.StringArray) -> Floats:
    early = (seconds < _FIRST_DATE).nonzero()[0]
    if len(early):
        # A small number counts from the start of a capture, as in Zeek's logs of old sandboxes.
        dated = pc.match_substring(written.take(early), ":").to_numpy(zero_copy_only=False)
        seconds = seconds.copy()
        seconds[early[dated | (seconds[early] == 0)]] = np.nan
    return seconds


def known(seconds: Floats) -> Floats:
    """An exporter with no time to give writes zero."""
    return np.where(seconds > 0, seconds, np.nan)


def time_steps(start: Floats, written: pa.StringArray | None) -> Floats | None:
    """The seconds that each start is rounded to, NaN if one or less, or None if all are that fine.

    `written` is the starts' text, where the exporter's field is not a number.
    """
    (rows,) = (np.rint(start / 20) * 20 == start).nonzero()  # as both steps are multiples of 20
    if not len(rows):
        return None
    steps = np.full(len(start), np.nan)
    if written is None:
        rows = rows[np.isfinite(start[rows])]
        steps[rows] = np.where(start[rows] % _FEW_DIGITS_STEP == 0, _FEW_DIGITS_STEP, np.nan)
    else:
        steps[rows] = map_distinct(written.take(rows), _step)
    return None if np.isnan(steps[rows]).all() else steps


def _step(text: str) -> float:
    if short := _FEW_DIGITS.fullmatch(text):
        return float(10 ** (9 - len(short[1] or "")))
    return 60 if _WITHOUT_SECONDS.search(text) else math.nan


EPOCH = Clock()
CALENDAR = Clock(writes_dates=True)
