"""The compiled JSON decoder. It takes only records whose keys, in order, have been seen before.

Those key sequences form a trie. Each edge is a punctuation mark, the key that follows it, and what
to do with that key's value. The loop stops before any record that leaves the trie, is malformed, or
has a value that the general path might read differently.
"""

import math
from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from flowsieve.arrays import Floats, Mask
from flowsieve.compiled import Loop, helper
from flowsieve.flows.formats.decoders.json_values import (
    CLOSE_ARRAY,
    COLON,
    NOTHING,
    OPEN_ARRAY,
    OPEN_OBJECT,
    after_space,
    number_value,
    scan_value,
    text_value,
)
from flowsieve.flows.formats.decoders.texts import ABSENT, LENGTH, START
from flowsieve.flows.scanning import (
    COMMA,
    FAILED,
    NEWLINE,
    Bytes,
    Integers,
    byte,
    example_input,
    first_bytes,
    load,
    short_integer,
    word,
)

Words = NDArray[np.uint64]

# An edge's entries. Edge 0 is the root; as a child or a sibling, 0 means none. So does column 0 of
# the numbers and of the texts, which is left blank and so stands for any field that is absent.
MARK, FIRST_WORD, KEY_LENGTH, ACTION, NUMBER, TEXT, CHILD, SIBLING = range(8)
EDGE_WIDTH = 8
# An edge's pattern is its mark and key as senders usually space them: so many words, as many masks,
# and the length. It can be compared with no loop over the key. A longer key has no pattern.
PATTERN_WORDS = 5
PATTERN_WIDTH = 2 * PATTERN_WORDS + 1
# Actions. After END, NUMBER holds the key set. END_ALONE is for one that needs no other's company.
SKIP, READ_NUMBER, READ_TEXT, READ_LIST, READ_ID, NO_VALUE, END, END_ALONE = range(8)
# The form of the input: records one after another, an array's elements, or several whole bodies.
LINES, ELEMENTS, BODIES = range(3)

LONGEST_RECORD = 1 << 19


@helper
def _entry(edges: Integers, edge: int, entry: int) -> int:
    return int(edges[uint64(edge * EDGE_WIDTH + entry)])


@helper
def _after_pattern(data: Bytes, at: int, patterns: Words, edge: int) -> int:
    """Where the value starts, with a whole word of input from there, if the pattern matches."""
    if at + 8 * (PATTERN_WORDS + 1) > len(data):
        return FAILED
    first, difference = edge * PATTERN_WIDTH, uint64(0)
    for index in range(PATTERN_WORDS):
        found = load(data, uint64(at + 8 * index)) & patterns[uint64(first + PATTERN_WORDS + index)]
        difference |= found ^ patterns[uint64(first + index)]
    if difference:
        return FAILED
    return at + np.int64(patterns[uint64(first + 2 * PATTERN_WORDS)])  # type: ignore[return-value]


@helper
def _next_edge(data: Bytes, at: int, edges: Integers, words: Words, parent: int) -> tuple[int, int]:
    """The child that matches, however it is spaced, and the end of its colon or its mark."""
    at = after_space(data, at)
    mark, key = byte(data, at), after_space(data, at + 1)
    edge = _entry(edges, parent, CHILD)
    while edge:
        if _entry(edges, edge, MARK) == mark:
            place, probe = _entry(edges, edge, FIRST_WORD), key
            end = key + _entry(edges, edge, KEY_LENGTH)
            while end - probe > 8 and word(data, probe) == words[uint64(place)]:
                place, probe = place + 1, probe + 8
            if end - probe <= 8 and first_bytes(word(data, probe), end - probe) == words[place]:
                if end == key:
                    return edge, at + 1
                colon = after_space(data, end)
                return edge, colon + 1 if byte(data, colon) == COLON else FAILED
        edge = _entry(edges, edge, SIBLING)
    return 0, FAILED


@helper
def _record(
    data: Bytes,
    at: int,
    edges: Integers,
    words: Words,
    patterns: Words,
    numbers: Floats,
    spans: Integers,
) -> tuple[int, int, bool]:
    """Fill one row. Give the record's end, the trie's last edge, and if the id is an integer."""
    for column in range(len(numbers)):
        numbers[column] = math.nan
    for column in range(len(spans)):
        spans[column] = ABSENT
    edge, has_integer_id = 0, False
    while True:
        child = _entry(edges, edge, CHILD)
        start = _after_pattern(data, at, patterns, child)
        if start != FAILED and _entry(edges, child, ACTION) <= READ_NUMBER:
            value, length = short_integer(load(data, uint64(start)))
            if length != FAILED:
                # What is skipped goes to column 0, which is cheaper than a branch.
                numbers[uint64(_entry(edges, child, NUMBER))] = value
                edge, at = child, start + length
                continue
        edge, at = (child, start) if start != FAILED else _next_edge(data, at, edges, words, edge)
        action = _entry(edges, edge, ACTION)
        if at == FAILED or action >= END:
            numbers[0] = math.nan
            return at, edge, has_integer_id
        start = at = after_space(data, at)
        number, text = _entry(edges, edge, NUMBER), _entry(edges, edge, TEXT)
        if number:
            numbers[uint64(number)], at = number_value(data, start)
        if at != FAILED and (text or action == SKIP):
            kind, at = scan_value(data, start)
            if at != FAILED and text and kind != NOTHING:
                is_id, is_list = action == READ_ID, action == READ_LIST
                start, end, is_integer = text_value(data, start, at, kind, is_id, is_list)
                if end == FAILED:
                    return FAILED, edge, False
                spans[uint64(2 * text + START)] = start
                spans[uint64(2 * text + LENGTH)] = end - start
                has_integer_id |= is_integer and is_id
        if at == FAILED:
            return FAILED, edge, False


@helper
def _next_record(data: Bytes, end: int, in_array: bool, last: int) -> int:
    """Where to go on from after a record, if what follows it is in order."""
    at = after_space(data, end)
    found = byte(data, at)
    if in_array:
        if found == COMMA and byte(data, after_space(data, at + 1)) == OPEN_OBJECT:
            return at + 1
        return at if found == CLOSE_ARRAY else FAILED
    ends_line = byte(data, end) == NEWLINE or byte(data, at - 1) == NEWLINE
    return at if at == last or found == OPEN_OBJECT or ends_line else FAILED


def _decode(
    data: Bytes,
    at: int,
    form: int,
    ends: Integers,
    edges: Integers,
    words: Words,
    patterns: Words,
    numbers: Floats,
    spans: Integers,
    integer_ids: Mask,
    key_sets: Integers,
) -> int:
    """Give where decoding stopped. Each of `ends`, a body's end, becomes its number of records.

    Whole bodies have a zero byte between them, and one that is not read whole counts no record.
    """
    row = 0
    for body in range(len(ends)):
        first_row, last, in_array = row, int(ends[body]), form == ELEMENTS
        if form == BODIES:
            at = after_space(data, at)
            in_array = byte(data, at) == OPEN_ARRAY
            at += in_array
        while row < len(numbers):
            cells = numbers[row], spans[row]
            end, edge, integer_ids[row] = _record(data, at, edges, words, patterns, *cells)
            if end == FAILED or end - at > LONGEST_RECORD:
                break
            end = _next_record(data, end, in_array, last)
            if end == FAILED or (form == BODIES and _entry(edges, edge, ACTION) != END_ALONE):
                break
            key_sets[row], row, at = _entry(edges, edge, NUMBER), row + 1, end
        if form == BODIES:
            is_closed = byte(data, at) == CLOSE_ARRAY
            if is_closed != in_array or after_space(data, at + in_array) != last:
                row = first_row
            at = last + 1
        ends[body] = row - first_row
    return at


def _example() -> tuple[Any, ...]:
    row, words = np.zeros(1, np.int32), np.zeros(1, np.uint64)
    cells = np.zeros((1, 1)), np.zeros((1, 2), np.int32), np.zeros(1, np.bool_), row
    return example_input(), 0, LINES, row, row, words, words, *cells


DECODE = Loop(_decode, _example)
