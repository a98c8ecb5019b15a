"""A program that empties a UDP socket: `SOCKET PARENT NETWORK...`, the first two as descriptors.

Exporters send in bursts, which the kernel's buffer would drop while the server judges flows or
waits for the GIL. This uses the standard library only, and so starts at once.
"""

import marshal
import select
import socket
import sys
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address, ip_network
from threading import Thread
from typing import Any

Datagram = tuple[bytes, str, int]
"""With its sender's address and port."""
Message = tuple[list[Datagram], dict[str, int], str]
"""What the parent gets, after its length: datagrams, running totals, the last address refused."""

LENGTH_BYTES = 4

_MOST_QUEUED_BYTES = 64 << 20
_MESSAGE_BYTES = 1 << 20
_OVERHEAD = 200
_PAUSE_SECONDS = 0.05
_LARGEST_DATAGRAM = 65_535
# At this rate, a pause would fill the socket's buffer.
_FASTEST_BYTES_A_SECOND = 4e9
_LONGEST_GATHERING_SECONDS = 0.005


def _datagrams(listener: socket.socket) -> Iterator[tuple[bytes, Any]]:
    """Waking for each datagram costs more than decoding it, so a few are left to gather."""
    room = listener.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
    pause = min(room / _FASTEST_BYTES_A_SECOND, _LONGEST_GATHERING_SECONDS)
    while True:
        yield listener.recvfrom(_LARGEST_DATAGRAM)
        time.sleep(pause)
        with suppress(BlockingIOError):
            while True:
                yield listener.recvfrom(_LARGEST_DATAGRAM, socket.MSG_DONTWAIT)


class Receiver:
    def __init__(self, networks: list[str]) -> None:
        self._networks = [ip_network(network) for network in networks]
        self._queue: deque[Datagram] = deque()
        self._bytes_in = self._bytes_out = 0  # each written by one thread
        self._counts: Counter[str] = Counter(refused_datagrams=0, dropped_datagrams=0)
        self._last_refused = ""

    def receive(self, listener: socket.socket) -> None:
        is_allowed = lru_cache(maxsize=4096)(self._is_allowed)
        for datagram, sender in _datagrams(listener):
            address = sender[0].removeprefix("::ffff:") if "." in sender[0] else sender[0]
            if not is_allowed(address):
                self._counts["refused_datagrams"] += 1
                self._last_refused = address
            elif self._bytes_in - self._bytes_out > _MOST_QUEUED_BYTES:
                self._counts["dropped_datagrams"] += 1
            else:
                self._bytes_in += len(datagram) + _OVERHEAD
                self._queue.append((datagram, address, sender[1]))

    def forward(self, parent: socket.socket) -> None:
        """Until the parent says to stop, and what had come by then is sent."""
        while True:
            is_behind = self._bytes_in - self._bytes_out >= _MESSAGE_BYTES
            if select.select([parent], [], [], 0 if is_behind else _PAUSE_SECONDS)[0]:
                break
            self._send(parent)
        time.sleep(2 * _LONGEST_GATHERING_SECONDS)  # for what is still in the socket
        end = self._bytes_in
        while self._bytes_out < end:
            self._send(parent)

    def _send(self, parent: socket.socket) -> None:
        datagrams, end = [], self._bytes_out + _MESSAGE_BYTES
        while self._queue and self._bytes_out < end:
            datagrams.append(self._queue.popleft())
            self._bytes_out += len(datagrams[-1][0]) + _OVERHEAD
        message = marshal.dumps((datagrams, dict(self._counts), self._last_refused))
        parent.sendall(len(message).to_bytes(LENGTH_BYTES) + message)

    def _is_allowed(self, address: str) -> bool:
        return any(ip_address(address) in network for network in self._networks)


if __name__ == "__main__":
    receiver = Receiver(sys.argv[3:])
    udp, channel = (socket.socket(fileno=int(number)) for number in sys.argv[1:3])
    Thread(target=receiver.receive, args=(udp,), daemon=True).start()
    with suppress(ConnectionError):
        receiver.forward(channel)
