"""Live frames from Linux's packet ring (TPACKET_V3; see packet(7) and packet_mmap.rst)."""

import errno
import mmap
import socket
import struct
import sys
from collections.abc import Iterator

from flowsieve.errors import FlowsieveError
from flowsieve.flows.sources.metering.links import ETHERNET_LINK, RAW_LINK
from flowsieve.flows.sources.metering.pcap import Frame

EVERY_INTERFACE = "any"
BLOCK_TIMEOUT_MS = 100

_SOL_PACKET, _ADD_MEMBERSHIP, _RX_RING, _STATISTICS, _VERSION = 263, 1, 5, 6, 10
_TPACKET_V3, _PROMISCUOUS, _ALL_PROTOCOLS = 2, 1, 3
_ETHERNET, _LOOPBACK = 1, 772
_BLOCK_SIZE, _BLOCKS, _FRAME_SIZE = 1 << 19, 128, 2048
_BLOCK = struct.Struct("8xIII")  # status, packets, the first one's offset
# The next packet's offset, seconds, nanoseconds, bytes captured, offsets of the link and network
# headers, and from the address that follows: the kind of hardware and of packet.
_PACKET = struct.Struct("IIII8xHH28xHB")


def open_socket(name: str) -> socket.socket:
    """Packets gather in the ring from here on."""
    if sys.platform != "linux":
        raise FlowsieveError("--interface needs Linux; elsewhere, send NetFlow or a sensor's logs")
    try:
        index = 0 if name == EVERY_INTERFACE else socket.if_nametoindex(name)
    except OSError:
        known = ", ".join(known for _, known in socket.if_nameindex())
        raise FlowsieveError(f"there is no interface {name!r}; this machine has {known}") from None
    try:
        # A socket that names a protocol receives from every interface until it is bound.
        protocol = 0 if index else socket.htons(_ALL_PROTOCOLS)
        listener = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, protocol)
        listener.setsockopt(_SOL_PACKET, _VERSION, _TPACKET_V3)
        frames = _BLOCK_SIZE * _BLOCKS // _FRAME_SIZE
        ring = struct.pack("5I8x", _BLOCK_SIZE, _BLOCKS, _FRAME_SIZE, frames, BLOCK_TIMEOUT_MS)
        listener.setsockopt(_SOL_PACKET, _RX_RING, ring)
        if index:
            listener.bind((name, _ALL_PROTOCOLS))
            membership = struct.pack("iH10x", index, _PROMISCUOUS)
            listener.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, membership)
    except OSError as error:
        advice = (
            ". It takes root or CAP_NET_RAW (for systemd: AmbientCapabilities=CAP_NET_RAW)"
            if error.errno == errno.EPERM
            else ""
        )
        raise FlowsieveError(f"cannot capture on {name}: {error.strerror}{advice}") from error
    return listener


class Ring:
    def __init__(self, descriptor: int, name: str) -> None:
        self.socket = socket.socket(fileno=descriptor)
        self._name = name
        self._memory = mmap.mmap(descriptor, _BLOCK_SIZE * _BLOCKS)
        self._block = 0

    def next_block(self) -> list[Frame] | None:
        """None while the kernel still fills it."""
        start = self._block * _BLOCK_SIZE
        status, count, first = _BLOCK.unpack_from(self._memory, start)
        if not status & 1:
            return None
        frames = list(self._frames(start + first, count))
        self._memory[start + 8 : start + 12] = bytes(4)
        self._block = (self._block + 1) % _BLOCKS
        return frames

    def take_dropped(self) -> int:
        """The packets that found the ring full since the last call."""
        dropped: int = struct.unpack("3I", self.socket.getsockopt(_SOL_PACKET, _STATISTICS, 12))[1]
        return dropped

    def check(self) -> None:
        """An interface that goes down is heard again when it is up, but not one that is removed."""
        self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if self._name != EVERY_INTERFACE and not self.socket.getsockname()[0]:
            raise FlowsieveError("the interface was removed")

    def _frames(self, at: int, count: int) -> Iterator[Frame]:
        memory = self._memory
        for _ in range(count):
            step, seconds, nanoseconds, size, link, network, hardware, kind = _PACKET.unpack_from(
                memory, at
            )
            time, end = seconds * 1_000_000 + nanoseconds // 1000, at + link + size
            if hardware not in (_ETHERNET, _LOOPBACK):
                yield time, RAW_LINK, memory[at + network : end]
            elif hardware == _ETHERNET or kind != socket.PACKET_OUTGOING:  # Loopback shows both.
                yield time, ETHERNET_LINK, memory[at + link : end]
            at += step
