"""Live, a scan must be reported within seconds, yet a quiet connection must stay one flow.

NFStream has one timeout for both. So it gets a short one, and the pieces of connections that are
still open are joined here. Left apart, a connection's keepalives would look like a beacon.
"""

from collections import OrderedDict
from collections.abc import Iterator

from flowsieve.flows.sources.metering import dns
from flowsieve.flows.sources.metering.feeder import ACTIVE_MS, IDLE_MS
from flowsieve.flows.sources.metering.records import Record
from flowsieve.flows.sources.metering.tunnels import TCP, UDP

PIECE_IDLE_MS = 5_000

_FIN, _RST, _ACK = 0x01, 0x04, 0x10
_MOST_OPEN = 200_000


class OpenConnections:
    def __init__(self) -> None:
        self._open: OrderedDict[tuple[object, ...], Record] = OrderedDict()

    def add(self, piece: Record) -> Record | None:
        """The whole flow, if this piece ends it."""
        ends = (piece.source, piece.source_port), (piece.destination, piece.destination_port)
        key = (piece.protocol, *sorted(ends))
        earlier = self._open.pop(key, None)
        flow = _joined(earlier, piece) if earlier else piece
        if not _is_open(flow) or flow.end - flow.time >= ACTIVE_MS:
            return flow
        self._open[key] = flow
        return None

    def expire(self, now: float) -> Iterator[Record]:
        held = self._open
        while held and (len(held) > _MOST_OPEN or next(iter(held.values())).end < now - IDLE_MS):
            yield held.popitem(last=False)[1]


def _is_open(flow: Record) -> bool:
    if flow.protocol == TCP:
        return flow.tcp_flags & (_FIN | _RST | _ACK) == _ACK
    return flow.protocol == UDP and flow.packets_back > 0 and flow.destination_port != dns.PORT


def _joined(first: Record, second: Record) -> Record:
    packets = second.packets_out, second.packets_back
    sizes = second.bytes_out, second.bytes_back
    if (second.source, second.source_port) != (first.source, first.source_port):
        packets, sizes = packets[::-1], sizes[::-1]
    return first._replace(
        name=first.name or second.name,
        end=second.end,
        packets_out=first.packets_out + packets[0],
        packets_back=first.packets_back + packets[1],
        bytes_out=first.bytes_out + sizes[0],
        bytes_back=first.bytes_back + sizes[1],
        tcp_flags=first.tcp_flags | second.tcp_flags,
    )
