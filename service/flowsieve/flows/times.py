"""Read the ways exporters and spreadsheets write a time, as seconds since the epoch."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pyarrow as pa

from flowsieve.arrays import Floats
from flowsieve.flows.cells import as_floats

# Each step is a thousand times finer a unit: 1e11 is the year 5138 in seconds, and 1973 in ms.
_UNIT_STEPS = np.array([1e11, 1e14, 1e17])
_UNITS_A_SECOND = np.array([1, 1e3, 1e6, 1e9])
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+(Z|[+-]\d\d:?\d\d)?")
_NUMERIC_DATE = re.compile(
    r"(\d{1,4})([/.-])(\d\d?)\2(\d{1,4}),?[ T]+(\d\d?):(\d\d)(?::(\d\d)([.,]\d+)?)?\s*([AP]M)?",
    re.IGNORECASE,
)


def read_times(column: pa.StringArray, *, day_first: bool = False) -> Floats:
    """NaN where there is no time. A time with no zone is taken as UTC.

    `07/05/2017` is read only if the exporter is known to write the `day_first`.
    """
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    first = (column.drop_null() if column.null_count else column)[0].as_py()
    # A column usually has one spelling, and Arrow reads the two common ones.
    with suppress(pa.ArrowInvalid):
        if iso := _ISO.fullmatch(first):
            nanoseconds = column.cast(pa.timestamp("ns", "UTC" if iso[1] else None))
            seconds: Floats = nanoseconds.view(pa.int64()).fill_null(0).to_numpy() // 1000 / 1e6
            if column.null_count:
                seconds[column.is_null().to_numpy(zero_copy_only=False)] = np.nan
            return seconds
        if ":" not in first:
            return epoch_seconds(as_floats(column))
    return map_distinct(column, partial(_read_time, day_first=day_first))


def epoch_seconds(values: Floats) -> Floats:
    """Tell seconds, milliseconds, microseconds and nanoseconds apart by their size."""
    seconds = values / _UNITS_A_SECOND[_UNIT_STEPS.searchsorted(values)]
    return np.where((seconds >= 0) & (seconds <= _UNIT_STEPS[0]), seconds, np.nan)


def map_distinct(column: pa.StringArray, read: Callable[[str], float]) -> Floats:
    """Call `read` once for each different text. A null gives NaN."""
    encoded = column.dictionary_encode(null_encoding="encode")
    values = [math.nan if text is None else read(text) for text in encoded.dictionary.to_pylist()]
    mapped: Floats = np.array(values, np.float64)[encoded.indices.to_numpy()]
    return mapped


def _read_time(text: str, *, day_first: bool) -> float:
    with suppress(ValueError):
        return float(epoch_seconds(np.array([float(text)]))[0])
    try:
        text = text.upper().removesuffix("UTC").rstrip()
        match = _NUMERIC_DATE.fullmatch(text)
        moment = _from_parts(match, day_first) if match else datetime.fromisoformat(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return math.nan


def _from_parts(match: re.Match[str], day_first: bool) -> datetime:
    first, separator, second, third, hour, minute, whole, fraction, half = match.groups()
    if len(first) == 4:
        year, month, day = int(first), int(second), int(third)
    else:
        year, month, day = int(third) + 2000 * (len(third) <= 2), int(second), int(first)
        if month > 12:
            month, day = day, month
        elif day <= 12 and day != month and not day_first and separator != ".":
            raise ValueError("either number could be the month")
    hours = int(hour) % 12 + 12 * (half == "PM") if half else int(hour)
    microseconds = int((fraction or ".")[1:7].ljust(6, "0"))
    return datetime(year, month, day, hours, int(minute), int(whole or 0), microseconds)
