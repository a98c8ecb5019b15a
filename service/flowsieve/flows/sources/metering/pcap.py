"""The frames in a pcap or pcapng file. libpcap stops at a second link type, so it is not used."""

import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from flowsieve.errors import UnreadableInputError

Frame = tuple[int, int, bytes]
"""Microseconds since the epoch, the link type, and the bytes that were captured."""

_LONGEST_RECORD = 1 << 24
_SECTION = b"\n\r\r\n"
_INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 1, 2, 3, 6
_RESOLUTION_OPTION, _OFFSET_OPTION = 9, 14
_NANOSECOND_MAGIC = 0xA1B23C4D


class _Interface(NamedTuple):
    link_type: int
    ticks_a_second: int
    offset: int  # seconds


def read_frames(file: BinaryIO) -> Iterator[Frame]:
    """Raises EOFError if the last record is cut short, as when tcpdump is killed."""
    is_pcapng = file.read(4) == _SECTION
    file.seek(0)
    try:
        yield from _pcapng(file) if is_pcapng else _pcap(file)
    except (struct.error, IndexError) as error:
        raise _damaged(file) from error


def _damaged(file: BinaryIO) -> UnreadableInputError:
    return UnreadableInputError(f"it is damaged near byte {file.tell():,}")


def _read(file: BinaryIO, size: int) -> bytes:
    if not 0 <= size <= _LONGEST_RECORD:
        raise _damaged(file)
    data = file.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _pcap(file: BinaryIO) -> Iterator[Frame]:
    head = file.read(24)
    order = ">" if head[0] == 0xA1 else "<"
    magic, link = struct.unpack(order + "I16xI", head)
    link_type = link & 0xFFFF  # The upper bits describe the frames' checksums.
    ticks = 1000 if magic == _NANOSECOND_MAGIC else 1
    header = struct.Struct(order + "III4x")
    while record := file.read(header.size):
        if len(record) < header.size:
            raise EOFError
        seconds, fraction, size = header.unpack(record)
        yield seconds * 1_000_000 + fraction // ticks, link_type, _read(file, size)


def _pcapng(file: BinaryIO) -> Iterator[Frame]:
    order, time = "<", 0
    interfaces: list[_Interface] = []
    while head := file.read(12):
        if len(head) < 12:
            raise EOFError
        if head.startswith(_SECTION):
            order, interfaces = ">" if head[8] == 0x1A else "<", []
        kind, length = struct.unpack_from(order + "II", head)
        block = head + _read(file, length - 12)
        if block[-4:] != block[4:8]:
            raise _damaged(file)
        if kind in (_PACKET, _OLD_PACKET):
            layout = "IIII" if kind == _PACKET else "H2xIII"
            index, high, low, size = struct.unpack_from(order + layout, block, 8)
            link_type, ticks_a_second, offset = interfaces[index]
            time = (high << 32 | low) * 1_000_000 // ticks_a_second + offset * 1_000_000
            yield time, link_type, block[28 : 28 + size]
        elif kind == _SIMPLE_PACKET:  # It has no time of its own.
            yield time, interfaces[0].link_type, block[12:-4]
        elif kind == _INTERFACE:
            interfaces.append(_interface(block, order))


def _interface(block: bytes, order: str) -> _Interface:
    (link_type,) = struct.unpack_from(order + "H", block, 8)
    ticks_a_second, offset, at = 1_000_000, 0, 16
    while at < len(block) - 4:
        option, size = struct.unpack_from(order + "HH", block, at)
        if option == _RESOLUTION_OPTION:
            is_binary, exponent = divmod(block[at + 4], 128)
            ticks_a_second = (2 if is_binary else 10) ** exponent
        elif option == _OFFSET_OPTION:
            (offset,) = struct.unpack_from(order + "q", block, at + 4)
        at += 4 + size + -size % 4
    return _Interface(link_type, ticks_a_second, offset)
