"""Compiled readers of the usual text columns. Each gives None to leave one to the general path."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy import uint64

from flowsieve.arrays import Floats
from flowsieve.compiled import Loop, helper
from flowsieve.flows.scanning import (
    DOT,
    FAILED,
    MINUS,
    PLUS,
    SHORTEST_INPUT,
    SPACE,
    ZERO,
    Bytes,
    Integers,
    as_integer,
    byte,
    count_digits,
    example_input,
    first_bytes,
    to_float,
    word,
)

# What the general path would take longer.
_SECONDS_A_CELL = 3e-8
_LONGEST_REPEATED, _MOST_DISTINCT, _SLOT_BITS = 16, 100, 8
_ODD = uint64(0x9E3779B97F4A7C15)
_COLON, _LETTER_T, _LETTER_Z = b":TZ"
_DAYS_IN_MONTH = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_MONTH = _DAYS_IN_MONTH.cumsum() - _DAYS_IN_MONTH
_TENS = 10 ** np.arange(9)
_MOST_BEFORE_EIGHT_DIGITS = 2**63 // 10**8 - 1
_NO_DIGITS = -(10**6)
_ALL_VALID = np.frombuffer(b"", np.uint8)


def cells_of(column: pa.StringArray) -> tuple[Bytes, Integers] | None:
    """The text, and where each cell starts and the last one ends."""
    if not isinstance(column, pa.StringArray):
        return None
    _, offsets, text = column.buffers()
    if text is None or text.size < SHORTEST_INPUT:
        return None
    ends = np.frombuffer(_read_only(offsets), np.int32, len(column) + 1, 4 * column.offset)
    return np.frombuffer(_read_only(text), np.uint8), ends


def example_cells() -> tuple[Bytes, Integers]:
    return example_input(), np.frombuffer(bytes(4), np.int32)


def _read_only(buffer: pa.Buffer) -> memoryview:
    """To Numba, an array that may be written is of another type."""
    return memoryview(buffer).toreadonly()


def _number_texts(
    text: Bytes, ends: Integers, valid: Bytes, offset: int, places: Any, firsts: Integers
) -> int:
    """Give each row its text's place among the distinct ones, from 1, and count those."""
    known, count = np.zeros((1 << _SLOT_BITS, 4), np.uint64), 0
    for row in range(len(places)):
        if len(valid) and not byte(valid, offset + row >> 3) >> (offset + row & 7) & 1:
            places[row] = 0
            continue
        start, length = int(ends[row]), int(ends[row + 1] - ends[row])
        if length > _LONGEST_REPEATED:
            return FAILED
        head = first_bytes(word(text, start), length)
        tail = first_bytes(word(text, start + 8), max(length - 8, 0))
        slot = (head + tail) * _ODD >> uint64(64 - _SLOT_BITS)
        while known[slot, 0] and (
            known[slot, 1] != head or known[slot, 2] != tail or known[slot, 3] != uint64(length)
        ):
            slot = (slot + uint64(1)) % uint64(len(known))
        if not known[slot, 0]:
            if count == len(firsts):
                return FAILED
            firsts[count], count = row, count + 1
            known[slot, 0], known[slot, 1], known[slot, 2] = count, head, tail
            known[slot, 3] = length
        places[row] = known[slot, 0]
    return count


NUMBER_TEXTS = Loop(
    _number_texts,
    lambda: (*example_cells(), _ALL_VALID, 0, np.zeros(0, np.intp), np.zeros(0, np.int32)),
)


def distinct_texts(column: pa.StringArray) -> tuple[list[str | None], Any] | None:
    """A few short texts, and each row's place among them."""
    loop = NUMBER_TEXTS.ready(len(column) * _SECONDS_A_CELL)
    if loop is None or (cells := cells_of(column)) is None:
        return None
    text, ends = cells
    valid = _ALL_VALID
    if column.null_count:
        valid = np.frombuffer(_read_only(column.buffers()[0]), np.uint8)
    places, firsts = np.empty(len(column), np.intp), np.empty(_MOST_DISTINCT, np.int32)
    count = loop(text, ends, valid, column.offset, places, firsts)
    if count == FAILED:
        return None
    found = (text[ends[row] : ends[row + 1]].tobytes().decode() for row in firsts[:count].tolist())
    return [None, *found], places


def _read_decimals(text: Bytes, ends: Integers, values: Floats) -> bool:
    for row in range(len(values)):
        start, end = int(ends[row]), int(ends[row + 1])
        digits, dot = _digits_until(text, start, end, 0)
        stop = dot
        if dot < end and byte(text, dot) == DOT:
            digits, stop = _digits_until(text, dot + 1, end, digits)
        value = to_float(digits, min(dot + 1 - stop, 0))
        if stop != end or dot == start or value < 0:
            return False
        values[row] = value
    return True


@helper
def _digits_until(text: Bytes, at: int, end: int, value: int) -> tuple[int, int]:
    """Append a run of digits to `value`. Cells lie end to end, so the run stops at `end`."""
    while at < end and value < _MOST_BEFORE_EIGHT_DIGITS:
        piece = word(text, at)
        count = min(count_digits(piece), end - at)
        if count == 0:
            break
        value, at = value * _TENS[count] + as_integer(piece, count), at + count
    return value, at


@helper
def _two_digits(text: Bytes, at: int, most: int) -> int:
    """Their value, or else a negative one that outweighs whatever is added to it."""
    tens, ones = byte(text, at) - ZERO, byte(text, at + 1) - ZERO
    value = 10 * tens + ones
    return value if (0 <= tens <= 9) & (0 <= ones <= 9) & (value <= most) else _NO_DIGITS


@helper
def _days(text: Bytes, at: int) -> int:
    """From 1970 to a date before 2100, which is the next exception to a leap year in four."""
    years = 100 * _two_digits(text, at, 20) + _two_digits(text, at + 2, 99) - 1970
    month, day = _two_digits(text, at + 5, 12) - 1, _two_digits(text, at + 8, 31) - 1
    if years < 1 or month < 0 or day < 0:
        return FAILED
    is_leap = years % 4 == 2
    if day >= _DAYS_IN_MONTH[month] + (is_leap and month == 1):
        return FAILED
    leap_days = (years + 1) // 4 + (is_leap and month > 1)
    return int(365 * years + leap_days + _DAYS_BEFORE_MONTH[month] + day)


@helper
def _zone_seconds(text: Bytes, at: int, end: int) -> int:
    """How far the zone is ahead of UTC, or a large negative number."""
    sign, length = byte(text, at), end - at
    if length == 0 or (length == 1 and sign == _LETTER_Z):
        return 0
    minutes = 60 * _two_digits(text, at + 1, 23) + _two_digits(text, end - 2, 59)
    is_whole = length == 5 or (length == 6 and byte(text, at + 3) == _COLON)
    if not is_whole or minutes < 0 or sign not in (PLUS, MINUS):
        return _NO_DIGITS
    return 60 * minutes if sign == PLUS else -60 * minutes


def _read_iso_times(text: Bytes, ends: Integers, seconds: Floats) -> bool:
    for row in range(len(seconds)):
        at, end = int(ends[row]), int(ends[row + 1])
        marks = (byte(text, at + 4) == MINUS) & (byte(text, at + 7) == MINUS)
        marks &= (byte(text, at + 13) == _COLON) & (byte(text, at + 16) == _COLON)
        marks &= byte(text, at + 10) in (_LETTER_T, SPACE)
        days, minutes = _days(text, at), 60 * _two_digits(text, at + 11, 23)
        clock = 60 * (minutes + _two_digits(text, at + 14, 59)) + _two_digits(text, at + 17, 59)
        at, fraction, places = at + 19, 0, 0
        if at < end and byte(text, at) == DOT:
            fraction, stop = _digits_until(text, at + 1, end, 0)
            at, places = stop, stop - at - 1
            marks &= 0 < places <= 9
        zone = _zone_seconds(text, at, end)
        if not marks or days < 0 or clock < 0 or zone == _NO_DIGITS:
            return False
        # Like `datetime`, it drops what is finer than a microsecond.
        fraction = fraction * _TENS[6 - places] if places <= 6 else fraction // _TENS[places - 6]
        seconds[row] = ((86_400 * days + clock - zone) * 10**6 + fraction) / 1e6
    return True


READ_DECIMALS = Loop(_read_decimals, lambda: (*example_cells(), np.zeros(0)))
READ_ISO_TIMES = Loop(_read_iso_times, lambda: (*example_cells(), np.zeros(0)))


def read_cells(
    loop: Loop[[Bytes, Integers, Floats], bool], column: pa.StringArray
) -> Floats | None:
    """Every cell of a column without nulls, by `READ_DECIMALS` or `READ_ISO_TIMES`."""
    read = None if column.null_count else loop.ready(len(column) * _SECONDS_A_CELL)
    if read is None or (cells := cells_of(column)) is None:
        return None
    values = np.empty(len(column))
    return values if read(*cells, values) else None
