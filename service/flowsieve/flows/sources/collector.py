"""A collector of NetFlow 5, NetFlow 9 and IPFIX over UDP."""

import logging
import marshal
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from threading import Event

import numpy as np

from flowsieve.arrays import Mask
from flowsieve.errors import FlowsieveError
from flowsieve.flows.feeds import common, details
from flowsieve.flows.feeds.direction import listed_backwards
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats.netflow.decoder import Decoder
from flowsieve.flows.formats.netflow.records import DESTINATION_OPENED, SOURCE_OPENED
from flowsieve.flows.limits import BATCH_RECORDS
from flowsieve.flows.reader import Reader
from flowsieve.flows.sources import receiver
from flowsieve.flows.sources.decoded import DECODED, decoded_flows
from flowsieve.flows.table import Table

_ANYWHERE = ("0.0.0.0/0", "::/0")
_BUFFER_BYTES = 16 << 20
_SO_RCVBUFFORCE = 33
_MOST_WARNINGS = 20

log = logging.getLogger(__name__)


def _backwards(table: Table) -> Mask:
    direction = table.number("direction")
    guessed = listed_backwards(table, details.stated_flags(table))
    stated = (direction == DESTINATION_OPENED) & (table.number("packets_back") > 0)
    return np.where(direction == SOURCE_OPENED, False, guessed | stated)


assert DECODED.counters is not None
NETFLOW = replace(
    DECODED,
    name="netflow",
    fields={
        **DECODED.fields,
        **{end: replace(DECODED.fields[end], packed=True) for end in ("source", "destination")},
        "duration": common.optional(DECODED.fields["duration"]),
        "direction": common.optional(common.count("direction")),
    },
    counters=replace(DECODED.counters, fields=(*DECODED.counters.fields, "direction")),
    backwards=_backwards,
)


class Collector:
    """Receives from the moment that it is made. `exporters` are the networks that may send."""

    def __init__(
        self, host: str, port: int, exporters: Sequence[str | IPv4Network | IPv6Network] = ()
    ) -> None:
        self._decoder = Decoder()
        self._received = {"refused_datagrams": 0, "dropped_datagrams": 0}
        self._refused: set[str] = set()
        try:
            allowed = [str(ip_network(network, strict=False)) for network in exporters]
        except ValueError as error:
            raise FlowsieveError(f"--netflow-exporter: {error}") from error
        with _bind(host, port, may_be_public=bool(allowed)) as listener:
            self.port: int = listener.getsockname()[1]
            self.name = _address(host, self.port)
            self._channel, far_end = socket.socketpair()
            with far_end:
                shared = listener.fileno(), far_end.fileno()
                arguments = [*map(str, shared), *(allowed or _ANYWHERE)]
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", receiver.__file__, *arguments],
                    pass_fds=shared,
                    start_new_session=True,  # so that Ctrl-C leaves it time to hand over
                )

    @property
    def counts(self) -> Counter[str]:
        """Running totals of datagrams and records, by what became of them."""
        return Counter({**self._decoder.counts, **self._received})

    def read(self, reader: Callable[[], Reader], stop: Event) -> Iterator[Flows]:
        """Once `stop` is set, the datagrams that have come by then are the last."""
        while (datagrams := self._next_datagrams(stop)) is not None:
            now = time.monotonic()
            for datagram, address, port in datagrams:
                self._decoder.add(datagram, address, port, now)
            if (records := self._decoder.take(now)) is None:
                continue
            # A template can release a great many records that waited for it.
            for start in range(0, records.num_rows, 2 * BATCH_RECORDS):
                yield decoded_flows(records.slice(start, 2 * BATCH_RECORDS), reader(), NETFLOW)
        if not stop.is_set():
            raise FlowsieveError(f"the process that receives on {self.name} has ended")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._channel.close()

    def _next_datagrams(self, stop: Event) -> list[receiver.Datagram] | None:
        if stop.is_set():
            with suppress(OSError):
                self._channel.shutdown(socket.SHUT_WR)
        try:
            size = int.from_bytes(self._receive(receiver.LENGTH_BYTES))
            message: receiver.Message = marshal.loads(self._receive(size))
        except EOFError, OSError:
            return None
        datagrams, self._received, refused = message
        if refused and refused not in self._refused and len(self._refused) < _MOST_WARNINGS:
            self._refused.add(refused)
            log.warning("refused NetFlow from %s, which no --netflow-exporter allows", refused)
        return datagrams

    def _receive(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            # In one call, since each has to win the GIL back.
            if not (part := self._channel.recv(size - len(data), socket.MSG_WAITALL)):
                raise EOFError
            data += part
        return data


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _bind(host: str, port: int, *, may_be_public: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
        # For a name such as localhost, exporters mostly send to its IPv4 address.
        family, kind, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        if not may_be_public and not ip_address(address[0]).is_loopback:
            raise FlowsieveError(
                f"anyone who can reach {_address(host, port)} could send it false flows. "
                "Name the exporters with --netflow-exporter ADDRESS or NETWORK"
            )
        listener = socket.socket(family, kind)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        if sys.platform == "linux":
            with suppress(PermissionError):  # Past net.core.rmem_max, it takes a privilege.
                listener.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER_BYTES)
        try:
            listener.bind(address)
        except OSError:
            listener.close()
            raise
    except OSError as error:
        problem = f"cannot receive NetFlow on {_address(host, port)}: {error.strerror}"
        raise FlowsieveError(problem) from error
    return listener
