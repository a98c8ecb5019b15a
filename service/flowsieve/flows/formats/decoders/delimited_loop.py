"""The compiled decoder of delimited text. It reads a whole block of plain rows, or none of it."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import uint64

from flowsieve.arrays import Floats
from flowsieve.compiled import Loop, helper
from flowsieve.flows.formats.decoders.texts import LENGTH, START, table_of, text_columns
from flowsieve.flows.formats.dialect import ZEEK_FIELDS, Dialect
from flowsieve.flows.plan import Plan
from flowsieve.flows.scanning import (
    FAILED,
    NEWLINE,
    QUOTE,
    RETURN,
    SHORTEST_INPUT,
    SPACE,
    Bytes,
    Integers,
    as_word,
    byte,
    example_input,
    first_bytes,
    is_blank,
    read_number,
    short_integer,
    word,
)
from flowsieve.flows.table import Table
from flowsieve.instructions import BLOCK, equal_bytes, trailing_zeros

_GENERAL_SECONDS_A_BYTE = 6e-9
# What a byte is to the splitter.
_ORDINARY, _DELIMITER, _SPECIAL = 0, 1, 2
_HASH, _FIELDS = ord("#"), as_word(ZEEK_FIELDS.encode())


@helper
def _split_blocks(
    data: Bytes, at: int, cell: int, delimiter: int, special: int, ends: Integers
) -> tuple[int, int]:
    """Go on up to a line break or quote. `ends` has room for a block of cells beyond a row's."""
    while cell + BLOCK <= len(ends) and at + BLOCK <= len(data):
        breaks = equal_bytes(data, at, NEWLINE) | equal_bytes(data, at, RETURN)
        breaks |= equal_bytes(data, at, special) | equal_bytes(data, at, 0)
        marks = equal_bytes(data, at, delimiter) & (breaks - uint64(1)) & ~breaks
        while marks:
            ends[uint64(cell)] = at + trailing_zeros(marks)
            marks, cell = marks & (marks - uint64(1)), cell + 1
        at += trailing_zeros(breaks)
        if breaks:
            break
    return at, cell


@helper
def _split(data: Bytes, at: int, delimiter: int, kinds: Bytes, ends: Integers) -> tuple[int, int]:
    """Note where each cell ends, from `ends[1]`. Give their number, and the next line's start."""
    last, line = len(ends) - 1, at
    quote = QUOTE if kinds[QUOTE] == _SPECIAL else NEWLINE
    ends[0], cell = at - 1, 1
    while True:
        at, cell = _split_blocks(data, at, cell, delimiter, quote, ends)
        kind = int(kinds[uint64(byte(data, at))])
        ends[uint64(min(cell, last))] = at
        if kind != _SPECIAL:
            cell, at = cell + kind, at + 1
        elif byte(data, at) == NEWLINE:
            return cell, at + 1
        elif byte(data, at) == RETURN and byte(data, at + 1) == NEWLINE:
            return cell, at + 2
        elif byte(data, at) == QUOTE and (at == line or kinds[byte(data, at - 1)] == _DELIMITER):
            at += 1
            while kinds[byte(data, at)] != _SPECIAL:
                at += 1
            after = byte(data, at + 1)
            if byte(data, at) != QUOTE or after == QUOTE or kinds[after] == _ORDINARY:
                return 0, FAILED
            at += 1
        else:
            return 0, FAILED


@helper
def _trimmed(data: Bytes, start: int, end: int, is_quoted: bool) -> tuple[int, int]:
    if is_quoted and byte(data, start) == QUOTE:
        start, end = start + 1, end - 1
    while start < end and byte(data, start) == SPACE:
        start += 1
    while start < end and byte(data, end - 1) == SPACE:
        end -= 1
    return start, end


def _decode(
    data: Bytes,
    delimiter: int,
    kinds: Bytes,
    number_columns: Integers,
    text_columns: Integers,
    ends: Integers,
    numbers: Floats,
    spans: Integers,
) -> int:
    """Give the number of rows, or -1. `ends` has room for a block of cells more than a row has."""
    is_quoted = kinds[QUOTE] == _SPECIAL
    row = at = 0
    while at < len(data):
        line = at
        cells, at = _split(data, line, delimiter, kinds, ends)
        if cells != len(ends) - BLOCK - 1:
            is_comment = not is_quoted and byte(data, line) == _HASH
            is_comment = is_comment and first_bytes(word(data, line), len(ZEEK_FIELDS)) != _FIELDS
            if at != FAILED and (is_comment or (ends[1] == line and cells == 1)):
                continue
            return FAILED
        if row == len(numbers):
            return FAILED
        filled = 0
        for slot in range(len(number_columns)):
            column = uint64(number_columns[slot])
            start, end = ends[column] + 1, int(ends[column + uint64(1)])
            value, length = short_integer(word(data, start))
            if length != end - start:
                start, end = _trimmed(data, start, end, is_quoted)
                value, stop = read_number(data, start)
                if stop != end:
                    if not is_blank(data, start, end - start):
                        return FAILED
                    value = math.nan
            numbers[uint64(row), slot] = value
            filled |= end - start
        for index in range(len(text_columns)):
            column = uint64(text_columns[index])
            start, end = _trimmed(data, ends[column] + 1, ends[column + uint64(1)], is_quoted)
            spans[uint64(row), uint64(2 * index + START)] = start
            spans[uint64(row), uint64(2 * index + LENGTH)] = end - start
            filled |= end - start
        if not filled:  # Whether an empty row is a record is for the general path to say.
            return FAILED
        row += 1
    return row


def _example() -> tuple[Any, ...]:
    columns, spans = np.zeros(1, np.int32), np.zeros((1, 2), np.int32)
    return example_input(), 0, _kinds(",", True), columns, columns, columns, np.zeros((1, 1)), spans


DECODE = Loop(_decode, _example)


@lru_cache(maxsize=16)
def _kinds(delimiter: str, is_quoted: bool) -> Bytes:
    kinds = np.full(256, _ORDINARY, np.uint8)
    kinds[[0, NEWLINE, RETURN, *[QUOTE] * is_quoted]] = _SPECIAL
    kinds[ord(delimiter)] = _DELIMITER
    return kinds


@lru_cache(maxsize=32)
def _columns(plan: Plan) -> tuple[Integers, Integers, Integers]:
    texts = [name for name in plan.columns if name not in plan.slots]
    places = {name: index for index, name in enumerate(texts)}
    return (
        np.array([plan.columns[name] for name in plan.slots], np.int32),
        np.array([plan.columns[name] for name in texts], np.int32),
        text_columns(plan, places, tidies_ids=True),
    )


def decode_rows(block: bytes, lines: int, dialect: Dialect, plan: Plan) -> Table | None:
    """`block` has at most this many whole lines. None leaves it to the general path."""
    if len(block) < SHORTEST_INPUT or dialect.delimiter not in ",;\t| ":
        return None
    decode = DECODE.ready(len(block) * _GENERAL_SECONDS_A_BYTE)
    if decode is None:
        return None
    data, kinds = np.frombuffer(block, np.uint8), _kinds(dialect.delimiter, dialect.quoted)
    of_numbers, of_texts, wanted = _columns(plan)
    ends = np.empty(len(dialect.header) + BLOCK + 1, np.int32)
    numbers = np.empty((lines, len(of_numbers)))
    spans = np.empty((lines, 2 * len(of_texts)), np.int32)
    rows = decode(data, ord(dialect.delimiter), kinds, of_numbers, of_texts, ends, numbers, spans)
    if rows <= 0:
        return None
    return table_of(plan, numbers[:rows], data, spans[:rows], wanted, np.zeros(rows, np.bool_))
