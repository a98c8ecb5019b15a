"""Rewrite frames of any link type as the plain Ethernet capture that NFStream reads well."""

import math
import struct
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import BinaryIO

from flowsieve.errors import UnreadableInputError, UnsupportedFormatError
from flowsieve.flows.sources.metering.dns import Queries
from flowsieve.flows.sources.metering.links import (
    ETHERNET_LINK,
    LINKS,
    LeftOutError,
    describe_link,
)
from flowsieve.flows.sources.metering.pcap import Frame
from flowsieve.flows.sources.metering.records import Record
from flowsieve.flows.sources.metering.tunnels import MALFORMED, UDP, innermost

IDLE_MS, ACTIVE_MS = 120_000, 1_800_000
TICK_ADDRESS = "0.0.0.0"

_FILE_HEADER = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 1 << 18, ETHERNET_LINK)
_RECORD = struct.Struct("<IIII12x2s")
_ETHER_TYPES = {4: b"\x08\x00", 6: b"\x86\xdd"}
_TICK = struct.Struct("!BxH5xB10xH2xH2x")
_SORTED_BYTES = 16 << 20
_LAST_MS = 1 << 43


class Clock:
    """A time that never goes back, which NFStream needs.

    Where the packets' time jumps, as in captures that were joined, this clock moves on just far
    enough to end every flow.
    """

    def __init__(self) -> None:
        self.now = 0
        self._jumps = [(0, 0)]  # from which time on, and what to add for the epoch's

    def advance(self, epoch_ms: int) -> int:
        time = epoch_ms - self._jumps[-1][1]
        if not -1000 <= time - self.now <= ACTIVE_MS:
            self.now += 2 * IDLE_MS
            self._jumps.append((self.now, epoch_ms - self.now))
        elif time > self.now:
            self.now = time
        return self.now

    def epoch_seconds(self, time: int) -> float | None:
        epoch = time + self._jumps[bisect_right(self._jumps, time, key=itemgetter(0)) - 1][1]
        return epoch / 1000 if 0 < epoch < _LAST_MS else None


class Feeder:
    def __init__(self, capture: BinaryIO) -> None:
        self.clock = Clock()
        self.queries: deque[Record] = deque()
        self.left_out: Counter[str] = Counter()
        self.packets = 0
        self._capture = capture
        self._dns = Queries(self.queries.append)
        self._unread_links: Counter[int] = Counter()
        self._ticks = 0
        capture.write(_FILE_HEADER)

    def feed(self, frames: Iterable[Frame]) -> None:
        for microseconds, link_type, frame in frames:
            self.packets += 1
            if link_type not in LINKS:
                self._unread_links[link_type] += 1
                continue
            try:
                packet = innermost(link_type, frame)
            except LeftOutError as reason:
                self.left_out[str(reason)] += 1
                continue
            time = self.clock.advance(microseconds // 1000)
            self._dns.see(time, packet)
            self._dns.expire(time)
            self._write(time, packet.data)

    def feed_file(self, frames: Iterable[Frame]) -> None:
        try:
            self.feed(_in_time_order(frames))
        except EOFError:
            self.packets += 1
            self.left_out[MALFORMED] += 1
        if self._unread_links:
            links = ", ".join(
                f"{count:,} of link type {describe_link(link_type)}"
                for link_type, count in self._unread_links.most_common(8)
            )
            raise UnsupportedFormatError(
                f"it has packets that flowsieve does not read: {links}. "
                "Capture on an Ethernet or IP interface, or with `tcpdump -i any`"
            )

    def tick(self, time: int) -> None:
        """NFStream's time moves with packets only, so send it a flow that is later thrown away."""
        self._ticks += 1
        self._dns.expire(time)
        self._write(time, _TICK.pack(0x45, _TICK.size, UDP, self._ticks % 65536, 8))
        self._capture.flush()

    def close(self) -> None:
        self._dns.expire(math.inf)
        # NFStream brings its count of unread packets up to date once a second.
        self.tick(self.clock.now + 1000)
        self._capture.close()

    def _write(self, time: int, packet: bytes) -> None:
        size, kind = len(packet) + 14, _ETHER_TYPES[packet[0] >> 4]
        self._capture.write(
            _RECORD.pack(time // 1000, time % 1000 * 1000, size, size, kind) + packet
        )


def _in_time_order(frames: Iterable[Frame]) -> Iterator[Frame]:
    """A capture of several interfaces has each one's packets in bursts."""
    held: list[Frame] = []
    size = 0
    try:
        for frame in frames:
            held.append(frame)
            size += len(frame[2]) + 200
            if size > _SORTED_BYTES:
                held.sort(key=itemgetter(0))
                early, held, size = held[: len(held) // 2], held[len(held) // 2 :], 0
                yield from early
    except EOFError, UnreadableInputError:
        yield from sorted(held, key=itemgetter(0))
        raise
    yield from sorted(held, key=itemgetter(0))
