"""What the compiled decoders share: bytes, eight-byte words and numbers.

Input is read through `byte` and `word`, which give zeros past its end. No token holds a zero, so
every scan stops there. A position of -1 means that the text was not what was expected.
"""

import math
from fractions import Fraction

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from flowsieve.compiled import helper
from flowsieve.flows.cells import BLANKS
from flowsieve.instructions import trailing_zeros

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int32]

FAILED = -1
SHORTEST_INPUT = 8  # `word` needs one whole word
NEWLINE, RETURN, TAB, SPACE, QUOTE, BACKSLASH = b'\n\r\t "\\'
COMMA, MINUS, PLUS, DOT, ZERO = b",-+.0"


def as_word(text: bytes) -> np.uint64:
    return uint64(int.from_bytes(text, "little"))


ONES, HIGH_BITS = as_word(b"\x01" * 8), as_word(b"\x80" * 8)
_ZEROS, _PAST_NINE, _SPACES = as_word(b"0" * 8), as_word(b"\x76" * 8), as_word(b" " * 8)
_FIRST_BYTES = np.array([as_word(b"\xff" * count) for count in range(9)])
_BLANKS = tuple(as_word(blank.encode()) for blank in BLANKS)
_INFINITY, _INF, _NAN = map(as_word, (b"Infinity", b"inf", b"nan"))
_LETTER_E = ord("e")

_TENS = 10 ** np.arange(9)
_MOST_BEFORE = np.iinfo(np.int64).max // _TENS - 1
_LONGEST_NUMBER = 100
# Each power of ten as the nearest double, and what that leaves over.
_LARGEST_EXPONENT, _LARGEST_EXACT_EXPONENT = 60, 22
_EXACT = [Fraction(10) ** power for power in range(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + 1)]
_POWERS = np.array([float(power) for power in _EXACT])
_POWER_ERRORS = np.array([float(power - Fraction(float(power))) for power in _EXACT])


def example_input() -> Bytes:
    return np.frombuffer(bytes(SHORTEST_INPUT), np.uint8)


# Unsigned indexes spare Numba a test for negative ones.
@helper
def byte(data: Bytes, at: int) -> int:
    return int(data[uint64(at)]) if uint64(at) < uint64(len(data)) else 0


@helper
def word(data: Bytes, at: int) -> np.uint64:
    if uint64(at) <= uint64(len(data) - 8):
        return load(data, uint64(at))
    beyond = uint64(at) - uint64(len(data) - 8)
    if beyond >= uint64(8):
        return uint64(0)
    return load(data, uint64(len(data) - 8)) >> (beyond * uint64(8))


@helper
def load(data: Bytes, at: np.uint64) -> np.uint64:
    """A word that the caller knows to be within the input. The compiler makes one load of it."""
    return (
        uint64(data[at])
        | uint64(data[at + uint64(1)]) << uint64(8)
        | uint64(data[at + uint64(2)]) << uint64(16)
        | uint64(data[at + uint64(3)]) << uint64(24)
        | uint64(data[at + uint64(4)]) << uint64(32)
        | uint64(data[at + uint64(5)]) << uint64(40)
        | uint64(data[at + uint64(6)]) << uint64(48)
        | uint64(data[at + uint64(7)]) << uint64(56)
    )


@helper
def store(out: Bytes, at: int, value: np.uint64) -> None:
    """Write eight bytes. The caller leaves room for them."""
    for index in range(8):
        out[uint64(at) + uint64(index)] = np.uint8(value >> uint64(8 * index) & uint64(255))


@helper
def first_bytes(value: np.uint64, count: int) -> np.uint64:
    return value & uint64(_FIRST_BYTES[uint64(min(count, 8))])


# In the marks that these give, the first marked byte is right. Later ones may be false.
@helper
def mark_equal(value: np.uint64, character: int) -> np.uint64:
    difference = value ^ (ONES * uint64(character))
    return (difference - ONES) & ~difference & HIGH_BITS


@helper
def mark_unusual(value: np.uint64) -> np.uint64:
    """Control characters, and bytes that are not ASCII."""
    return ((value - _SPACES) | value) & HIGH_BITS


@helper
def mark_special(value: np.uint64) -> np.uint64:
    """The bytes that a JSON string cannot simply be copied through."""
    return mark_equal(value, QUOTE) | mark_equal(value, BACKSLASH) | mark_unusual(value)


@helper
def first_marked(marks: np.uint64) -> int:
    """Its place in the word, or 8."""
    return trailing_zeros(marks) >> 3


@helper
def is_blank(data: Bytes, at: int, length: int) -> bool:
    if length >= 8:
        return False
    cell = first_bytes(word(data, at), length)
    found = False
    for blank in _BLANKS:
        found |= cell == blank
    # A cell may end in zero bytes of its own.
    return found and (length == 0 or byte(data, at + length - 1) != 0)


@helper
def count_digits(text: np.uint64) -> int:
    values = text ^ _ZEROS
    return first_marked(((values + _PAST_NINE) | values) & HIGH_BITS)


@helper
def as_integer(text: np.uint64, count: int) -> int:
    """The value of a word's first one to eight digits."""
    digits = (text ^ _ZEROS) << uint64(64 - 8 * count)
    digits = (digits * uint64(10) + (digits >> uint64(8))) & uint64(0x00FF00FF00FF00FF)
    digits = (digits * uint64(100) + (digits >> uint64(16))) & uint64(0x0000FFFF0000FFFF)
    digits = (digits * uint64(10_000) + (digits >> uint64(32))) & uint64(0xFFFFFFFF)
    return np.int64(digits)  # type: ignore[return-value]


@helper
def short_integer(text: np.uint64) -> tuple[float, int]:
    """Most numbers are under eight digits and nothing else. Give the value and length, or -1."""
    count = count_digits(text)
    after = text >> uint64(8 * count & 63) & uint64(255)
    is_padded = (text & uint64(255) == uint64(ZERO)) & (count > 1)
    if (
        (count & 7 == 0)
        | is_padded
        | (after == uint64(DOT))
        | (after | uint64(32) == uint64(_LETTER_E))
    ):
        return 0.0, FAILED
    return float(as_integer(text, count)), count


@helper
def _digits(data: Bytes, at: int, value: int) -> tuple[int, int]:
    """Append a run of digits to `value`, eight at a time. A value that overflows becomes -1."""
    while True:
        text = word(data, at)
        count = count_digits(text)
        if count == 0:
            return value, at
        fits = uint64(value) <= uint64(_MOST_BEFORE[uint64(count)])
        value = value * _TENS[uint64(count)] + as_integer(text, count) if fits else -1
        at += count
        if count < 8:
            return value, at


@helper
def scan_number(data: Bytes, start: int) -> tuple[int, int, int]:
    """A number in JSON's grammar, without its sign: its digits, its power of ten, and its end."""
    digits, end = _digits(data, start, 0)
    if end == start or (end > start + 1 and byte(data, start) == ZERO):
        return 0, 0, FAILED
    exponent = 0
    if byte(data, end) == DOT:
        at = end + 1
        digits, end = _digits(data, at, digits)
        if end == at:
            return 0, 0, FAILED
        exponent = at - end
    if byte(data, end) | 32 == _LETTER_E:
        sign = byte(data, end + 1)
        at = end = end + 1 + (sign in (MINUS, PLUS))
        power = 0
        while end < at + 3 and 0 <= byte(data, end) - ZERO <= 9:
            power, end = 10 * power + byte(data, end) - ZERO, end + 1
        if end == at:
            return 0, 0, FAILED
        exponent += -power if sign == MINUS else power
    return digits, exponent, end if end - start <= _LONGEST_NUMBER else FAILED


@helper
def to_float(digits: int, exponent: int) -> float:
    """The nearest double, as `float` gives it, or -1 where that is not certain."""
    if exponent == 0 or digits < 0:
        return float(digits)
    if digits < 1 << 53 and -_LARGEST_EXACT_EXPONENT <= exponent < 0:
        return float(digits) / float(_POWERS[uint64(_LARGEST_EXPONENT - exponent)])
    if abs(exponent) > _LARGEST_EXPONENT:
        return -1.0
    # Multiply in twice a double's precision (Dekker, 1971), and round once.
    high, low = float(digits & ~0x7FF), float(digits & 0x7FF)
    high, low = high + low, low - ((high + low) - high)
    power = float(_POWERS[uint64(_LARGEST_EXPONENT + exponent)])
    product = high * power
    (a, b), (c, d) = _halves(high), _halves(power)
    rest = ((a * c - product) + a * d + b * c) + b * d
    rest += high * float(_POWER_ERRORS[uint64(_LARGEST_EXPONENT + exponent)]) + low * power
    below, above = product + rest * (1 - 1e-9), product + rest * (1 + 1e-9)
    return below if below == above else -1.0


@helper
def _halves(value: float) -> tuple[float, float]:
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high


@helper
def read_number(data: Bytes, start: int) -> tuple[float, int]:
    """A cell's value and its end. It may also be `Infinity`, `inf` or `nan`."""
    is_negative = byte(data, start) == MINUS
    at = start + is_negative
    digits, exponent, end = scan_number(data, at)
    if end != FAILED:
        value = to_float(digits, exponent)
    elif word(data, at) == _INFINITY:
        value, end = math.inf, at + 8
    elif first_bytes(word(data, at) | _SPACES, 3) == _INF:
        value, end = math.inf, at + 3
    elif first_bytes(word(data, start) | _SPACES, 3) == _NAN:
        return math.nan, start + 3
    else:
        return 0.0, FAILED
    return (-value if is_negative else value), (FAILED if value < 0 else end)
