"""IP addresses as columns of integers. IPv4 is held in its IPv6-mapped form."""

from collections.abc import Buffer
from ipaddress import IPv6Address
from socket import AF_INET, AF_INET6, inet_pton
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flowsieve.arrays import as_indexes
from flowsieve.compiled import Loop
from flowsieve.context.keys import Keys, mix
from flowsieve.context.networks import MAPPED
from flowsieve.context.networks import Network as Network
from flowsieve.flows.connections import PACKED_ADDRESS
from flowsieve.flows.scanning import (
    DOT,
    ZERO,
    Bytes,
    Integers,
    as_integer,
    byte,
    count_digits,
    word,
)
from flowsieve.flows.text_loops import cells_of, example_cells

_SECONDS_AN_ADDRESS = 2e-7


class Addresses(NamedTuple):
    """`key` alone tells hosts apart, and is 0 for none. With `high` it gives the address back."""

    key: Keys
    high: Keys

    def texts(self) -> list[str | None]:
        pairs = zip(self.high.tolist(), (self.key ^ mix(self.high)).tolist(), strict=True)
        addresses = (IPv6Address(high << 64 | low) for high, low in pairs)
        return [str(each.ipv4_mapped or each) if int(each) else None for each in addresses]


def parse_addresses(texts: list[str | None]) -> Addresses:
    """Text that is no address gives none."""
    return _unpacked(b"".join(map(_packed, texts)))


def _unpacked(packed: Buffer) -> Addresses:
    high, low = np.frombuffer(packed, ">u8").reshape(-1, 2).T.astype(np.uint64, order="C")
    return Addresses(low ^ mix(high) if high.any() else low, high)


def read_addresses(column: pa.StringArray) -> Addresses:
    size = len(column)
    if column.type == PACKED_ADDRESS:
        width = PACKED_ADDRESS.byte_width
        return _unpacked(column.buffers()[1].slice(column.offset * width, size * width))
    keys, high = np.zeros(size, np.uint64), np.zeros(size, np.uint64)
    if column.null_count == size:
        return Addresses(keys, high)
    others: slice | NDArray[np.intp] = slice(None)
    loop = None if column.null_count else _ipv4.ready(size * _SECONDS_AN_ADDRESS)
    if loop and (cells := cells_of(column)):
        if loop(*cells, keys) == size:
            return Addresses(keys, high)
        others = np.flatnonzero(keys == 0)
        column = column.take(
            pa.Array.from_buffers(pa.int64(), len(others), [None, pa.py_buffer(others)])
        )
    encoded = column.dictionary_encode(null_encoding="encode")
    places = as_indexes(encoded.indices)
    known = parse_addresses(encoded.dictionary.to_pylist())
    keys[others], high[others] = known.key[places], known.high[places]
    return Addresses(keys, high)


def _read_ipv4(text: Bytes, ends: Integers, keys: Keys) -> int:
    """Fill in the keys of plain IPv4 addresses, and count them."""
    done = 0
    for row in range(len(keys)):
        at, end = int(ends[row]), int(ends[row + 1])
        address, is_plain = 0, True
        for part in range(4):
            piece = word(text, at)
            digits = min(count_digits(piece), end - at)
            value = as_integer(piece, max(digits, 1))
            is_plain &= (digits > 0) & (value <= 255) & ((digits == 1) | (byte(text, at) != ZERO))
            is_plain &= byte(text, at + digits) == DOT if part < 3 else at + digits == end
            address, at = address << 8 | value, at + digits + 1
        if is_plain:
            keys[row] = MAPPED | address
            done += 1
    return done


_ipv4 = Loop(_read_ipv4, lambda: (*example_cells(), np.zeros(0, np.uint64)))


def _packed(text: str | None) -> bytes:
    text = (text or "").strip()
    try:
        if ":" in text:
            return inet_pton(AF_INET6, text.partition("%")[0])
        return bytes(10) + b"\xff\xff" + inet_pton(AF_INET, text)
    except OSError, ValueError:
        return bytes(16)
