"""Every DNS query among the packets, with its answers.

NFStream keeps one name for a flow, and a tunnel is one flow with thousands. dpkt refuses the
binary labels and the record types that tunnels use.
"""

import re
import socket
import struct
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress

from flowsieve.flows.sources.metering.records import Record
from flowsieve.flows.sources.metering.tunnels import TCP, UDP, Packet

PORT = 53

_PORT_BYTES = PORT.to_bytes(2)
_ANSWER_WAIT_MS = 5_000
_MOST_WAITING = 50_000
_LONGEST_NAME = 255
_HEADER, _ANSWER = struct.Struct("!2xHHH4x"), struct.Struct("!H6xH")
_ADDRESS_RECORDS = {(1, 4), (28, 16)}  # A and AAAA, with their sizes
_UNPRINTABLE = re.compile(rb"[^!-~]")


class Queries:
    """Hands each query to `emit` once it is answered, or has waited too long."""

    def __init__(self, emit: Callable[[Record], None]) -> None:
        self._emit = emit
        self._waiting: OrderedDict[tuple[object, ...], Record] = OrderedDict()

    def see(self, time: int, packet: Packet) -> None:
        data, protocol, at = packet
        if protocol not in (TCP, UDP) or _PORT_BYTES not in (
            data[at : at + 2],
            data[at + 2 : at + 4],
        ):
            return
        with suppress(IndexError, ValueError, struct.error):
            # Over TCP, a message starts with its length, which some clients send by itself.
            message = data[at + (8 if protocol == UDP else (data[at + 12] >> 4) * 4) :]
            if protocol == TCP and int.from_bytes(message[:2]) >= len(message) - 2 > 0:
                with suppress(IndexError, ValueError, struct.error):
                    self._read(time, packet, message[2:])
                    return
            self._read(time, packet, message)

    def expire(self, now: float) -> None:
        waiting = self._waiting
        while waiting and (
            len(waiting) > _MOST_WAITING
            or next(iter(waiting.values())).time < now - _ANSWER_WAIT_MS
        ):
            self._emit(waiting.popitem(last=False)[1])

    def _read(self, time: int, packet: Packet, message: bytes) -> None:
        flags, questions, answers = _HEADER.unpack_from(message)
        if questions != 1 or flags & 0x7800:  # not a standard query
            raise ValueError
        name, end = _question(message)
        is_reply = flags >> 15
        client, server = map(_address, packet.addresses)
        ports = struct.unpack_from("!HH", packet.data, packet.transport)
        if is_reply:
            client, server, ports = server, client, ports[::-1]
        key = (client, server, ports, message[:2], name)
        query = Record(time, True, client, server, ports[0], ports[1], name)
        earlier = self._waiting.pop(key, None)
        if is_reply:
            self._emit((earlier or query)._replace(answers=_answers(message, end, answers)))
            return
        if earlier:
            self._emit(earlier)
        self._waiting[key] = query


def _question(message: bytes) -> tuple[str, int]:
    """The name, escaped as Zeek does it, and where the question ends."""
    labels, at = [], _HEADER.size
    while size := message[at]:
        if size > 63 or at > _HEADER.size + _LONGEST_NAME:
            raise ValueError
        labels.append(message[at + 1 : at + 1 + size])
        at += 1 + size
    name = _UNPRINTABLE.sub(lambda byte: b"\\x%02x" % ord(byte[0]), b".".join(labels).lower())
    return name.decode(), at + 5


def _answers(message: bytes, at: int, count: int) -> tuple[str, ...]:
    addresses = []
    with suppress(IndexError, ValueError, struct.error):  # Keep those before the packet ends.
        for _ in range(count):
            while 0 < message[at] < 64:
                at += 1 + message[at]
            at += 2 if message[at] else 1  # A name ends with a pointer or an empty label.
            kind, size = _ANSWER.unpack_from(message, at)
            at += _ANSWER.size + size
            if (kind, size) in _ADDRESS_RECORDS and at <= len(message):
                addresses.append(_address(message[at - size : at]))
    return tuple(addresses)


def _address(packed: bytes) -> str:
    return socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed)
