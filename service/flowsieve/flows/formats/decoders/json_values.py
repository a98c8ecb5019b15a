"""JSON values, for the compiled decoder: where they end, and their numbers and text."""

import math

import numpy as np

from flowsieve.compiled import helper
from flowsieve.flows.scanning import (
    BACKSLASH,
    COMMA,
    DOT,
    FAILED,
    MINUS,
    NEWLINE,
    QUOTE,
    RETURN,
    SPACE,
    TAB,
    ZERO,
    Bytes,
    as_word,
    byte,
    first_bytes,
    first_marked,
    is_blank,
    mark_special,
    read_number,
    scan_number,
    short_integer,
    word,
)

OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY, COLON = b"{}[]:"
_TRUE, _FALSE, _NULL, _NAN, _INFINITY = map(
    as_word, (b"true", b"false", b"null", b"NaN", b"Infinity")
)
# Python writes smaller and larger fractions with an exponent.
_TINY, _LONGEST_WHOLE_PART = as_word(b"0.0000"), 16
_ESCAPED, _HEX_DIGIT = 1, 2
_CLASSES = np.zeros(256, np.uint8)
_CLASSES[list(b'"\\/bfnrt')] |= _ESCAPED
_CLASSES[list(b"0123456789abcdefABCDEF")] |= _HEX_DIGIT
_LETTER_U = ord("u")
_DEEPEST = 32
# Kinds of value.
_STRING, _ODD_STRING, _NUMERAL, _CONSTANT, _TRUTH, NOTHING, _ARRAY, _ODD_ARRAY = range(8)


@helper
def after_space(data: Bytes, at: int) -> int:
    while True:
        found = byte(data, at)
        if found > SPACE or found not in (SPACE, NEWLINE, RETURN, TAB):
            return at
        at += 1


@helper
def _string(data: Bytes, at: int) -> tuple[int, int]:
    """From after the opening quote to after the closing one. An odd string needs decoding."""
    kind = _STRING
    while True:
        plain = first_marked(mark_special(word(data, at)))
        at += plain
        if plain == 8:
            continue
        found = byte(data, at)
        if found == QUOTE:
            return kind, at + 1
        if found < SPACE:
            return kind, FAILED
        kind, at = _ODD_STRING, at + 1
        if found == BACKSLASH:
            at = _escape(data, at)
            if at == FAILED:
                return kind, FAILED


@helper
def _escape(data: Bytes, at: int) -> int:
    if byte(data, at) != _LETTER_U:
        return at + 1 if _CLASSES[byte(data, at)] & _ESCAPED else FAILED
    for index in range(1, 5):
        if not _CLASSES[byte(data, at + index)] & _HEX_DIGIT:
            return FAILED
    return at + 5


@helper
def _scalar(data: Bytes, at: int) -> tuple[int, int]:
    """The kind of a value that is no object or array, and its end."""
    first = byte(data, at)
    if first == QUOTE:
        return _string(data, at + 1)
    end = scan_number(data, at + (first == MINUS))[2]
    if end != FAILED:
        return _NUMERAL, end
    found = word(data, at)
    if first_bytes(found, 4) == _NULL:
        return NOTHING, at + 4
    if first_bytes(found, 4) == _TRUE:
        return _TRUTH, at + 4
    if first_bytes(found, 5) == _FALSE:
        return _TRUTH, at + 5
    if first_bytes(found, 3) == _NAN:
        return _CONSTANT, at + 3
    if word(data, at + (first == MINUS)) == _INFINITY:
        return _CONSTANT, at + 8 + (first == MINUS)
    return NOTHING, FAILED


@helper
def scan_value(data: Bytes, at: int) -> tuple[int, int]:
    """Check any value but an object. An odd array is not written as `as_json_text` writes it."""
    # A bit for each open container, the innermost lowest: 1 for an object.
    objects = depth = 0
    is_odd = wants_key = False
    while True:
        first = byte(data, at)
        if not wants_key and (first == OPEN_ARRAY or (first == OPEN_OBJECT and depth > 0)):
            if depth == _DEEPEST:
                return NOTHING, FAILED
            wants_key = first == OPEN_OBJECT
            objects, depth, end = 2 * objects + wants_key, depth + 1, at + 1
            at = after_space(data, end)
            is_odd |= at != end
            if byte(data, at) != (CLOSE_OBJECT if wants_key else CLOSE_ARRAY):
                continue
            wants_key, end = False, at
        else:
            kind, end = _scalar(data, at)
            if depth == 0 or end == FAILED:
                return kind, end
            if wants_key and first != QUOTE:
                return kind, FAILED
            is_odd |= kind == _ODD_STRING
            if kind == _NUMERAL:
                is_odd |= short_integer(word(data, at))[1] != end - at
        while True:
            at = after_space(data, end)
            is_odd |= at != end
            mark, end = byte(data, at), at + 1
            if mark == (COLON if wants_key else COMMA):
                wants_key = not wants_key and objects & 1 == 1
                break
            if wants_key or mark != (CLOSE_OBJECT if objects & 1 else CLOSE_ARRAY):
                return NOTHING, FAILED
            objects, depth = objects >> 1, depth - 1
            if depth == 0:
                return _ODD_ARRAY if is_odd else _ARRAY, end
        at = after_space(data, end)
        is_odd |= at != end


@helper
def number_value(data: Bytes, start: int) -> tuple[float, int]:
    """Some shippers send every number as a string."""
    is_quoted = byte(data, start) == QUOTE
    at = start + is_quoted
    value, end = read_number(data, at)
    if not is_quoted:
        if end == FAILED:
            return math.nan, at + 4 if first_bytes(word(data, at), 4) == _NULL else FAILED
        # JSON as Python writes it has `Infinity` and `NaN`, and no other spelling of them.
        is_word = byte(data, end - 1) > ZERO + 9
        is_python = word(data, end - 8) == _INFINITY or first_bytes(word(data, at), 3) == _NAN
        return value, end if not is_word or is_python else FAILED
    if end == FAILED:
        value, end = math.nan, at + first_marked(mark_special(word(data, at)))
        if not is_blank(data, at, end - at):
            return value, FAILED
    return value, end + 1 if byte(data, end) == QUOTE else FAILED


@helper
def _numeral_as_text(data: Bytes, start: int, end: int) -> tuple[int, bool]:
    """Its end without closing zeros, as Python writes it, and whether it is an integer."""
    is_integer, at = True, start + (byte(data, start) == MINUS)
    if (at > start and byte(data, at) == ZERO) or first_bytes(word(data, at), 6) == _TINY:
        return FAILED, False
    while at < end:
        found, at = byte(data, at), at + 1
        if found > ZERO + 9 or (found == DOT and at - start > _LONGEST_WHOLE_PART):
            return FAILED, False
        is_integer &= found != DOT
    if not is_integer:
        while byte(data, end - 1) == ZERO:
            end -= 1
        end -= byte(data, end - 1) == DOT
    return end, is_integer


@helper
def text_value(
    data: Bytes, start: int, end: int, kind: int, is_id: bool, is_list: bool
) -> tuple[int, int, bool]:
    """Where a value's text starts, where it ends or else -1, and whether it is an integer."""
    if kind == _STRING:
        return start + 1, end - 1, False
    if kind == _NUMERAL:
        end, is_integer = _numeral_as_text(data, start, end)
        return start, end if is_integer or not is_id else FAILED, is_integer
    is_copied = (kind == _TRUTH and not is_id) or (kind == _ARRAY and is_list)
    return start, end if is_copied else FAILED, False
