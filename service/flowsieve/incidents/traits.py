"""What one flow's counters show, before anything is counted over time."""

from enum import IntFlag, auto

import numpy as np
from numpy.typing import NDArray

from flowsieve.arrays import Mask
from flowsieve.flows.connections import Counters

ICMP, TCP, UDP, ICMP6 = 1, 6, 17, 58


class Trait(IntFlag):
    FAILED = auto()
    """Nothing was exchanged: TCP without data, or another protocol without an answer."""
    UNANSWERED = auto()
    """Failed, and not even with a handshake."""
    BULKY = auto()
    """Failed, with more payload than a probe needs."""
    TORRENT = auto()
    """A great many packets, fast, and none back."""
    SESSION = auto()
    """A short TCP exchange of the size of a login, not on a web port."""
    CHECK_IN = auto()
    """A small exchange with a public host."""
    ONE_WAY = auto()
    PUBLIC_SOURCE = auto()
    PUBLIC_DESTINATION = auto()
    ADDRESSED = auto()
    DETAILED = auto()
    """Judged by a bundle that sees more than the portable counters."""
    CONFIDENT_TYPE = auto()
    SILENCED = auto()
    """Already counted against the allow-list."""


def port_set(*ports: int) -> Mask:
    """A table to index with ports. Its spare last entry answers for -1, the unknown port."""
    table = np.zeros(2**16 + 1, np.bool_)
    table[list(ports)] = True
    return table


WEB_PORTS = port_set(80, 443, 3128, 8080, 8443)
# Names, time, addresses, directories, tunnels, calls, logs and mail: all repeat on a timer.
ROUTINE_PORTS = port_set(
    *(53, 853, 123, 67, 68, 546, 547, 88, 135, 137, 138, 389, 636, 3268),
    *(500, 4500, 3478, 19302, 5060, 161, 162, 514, 110, 143, 993, 995),
)
_TUNNEL_PORTS = port_set(4789, 6081, 8472)

# IPv4 and TCP headers with the options of a SYN; and a bare reset padded to Ethernet's minimum.
_HEADER_BYTES, _RESET_BYTES, _IPV6_EXTRA_BYTES = 64, 46, 20
_HANDSHAKE_PACKETS, _RETRIED_PACKETS = 4, 12
_PROBE_BYTES = 300
_SMALL_BYTES, _SMALL_WEB_BYTES = 16_384, 4096
_SESSION_SECONDS, _POLL_SECONDS = 180, 30
_TORRENT_PACKETS, _TORRENT_RATE = 100_000, 2000


def shapes(
    counters: Counters,
    source_port: NDArray[np.int32],
    port: NDArray[np.int32],
    ipv6: Mask,
    public_destination: Mask,
) -> tuple[NDArray[np.uint16], Mask]:
    """Give each flow's traits, and mark those that carried data to a listening peer."""
    out, back = counters.packets_out, counters.packets_back
    bytes_out, bytes_back = counters.bytes_out, counters.bytes_back
    tcp = counters.protocol == TCP
    udp = counters.protocol == UDP
    one_way, silent = np.isnan(back), back == 0
    extra = ipv6 * np.float64(_IPV6_EXTRA_BYTES)

    # Comparisons with the unknown counts of a one-way record are false, hence the negations.
    header = _HEADER_BYTES + extra
    handshake = (out <= _HANDSHAKE_PACKETS) & (out > 0) & ~(back > _RETRIED_PACKETS)
    empty = tcp & (bytes_out <= out * header) & ~(bytes_back > back * header)
    empty &= handshake | (silent & (out <= _RETRIED_PACKETS))
    datagram = udp | (counters.protocol == ICMP) | (counters.protocol == ICMP6)
    lost = datagram & (silent | one_way)
    failed = empty | lost

    web, routine = WEB_PORTS[port], ROUTINE_PORTS[port]
    small = (
        ~failed & ~silent & ~routine & (bytes_out <= _SMALL_BYTES) & ~(bytes_back > _SMALL_BYTES)
    )
    small &= ~one_way | (source_port > port)
    # Fewer packets than it takes to open, use and close a connection are a piece of a longer one.
    small &= udp | (tcp & (out >= _HANDSHAKE_PACKETS) & ~(back < _HANDSHAKE_PACKETS - 1))
    tiny = tcp & (bytes_out + bytes_back <= _SMALL_WEB_BYTES) & ~(counters.duration > _POLL_SECONDS)
    torrent = lost & silent & (out >= _TORRENT_PACKETS)
    if torrent.any():
        torrent &= (out >= counters.duration * _TORRENT_RATE) & ~_TUNNEL_PORTS[port]

    traits = with_traits(
        {
            Trait.FAILED: failed,
            Trait.UNANSWERED: failed & ~(bytes_back > back * (_RESET_BYTES + extra)),
            Trait.BULKY: lost & (bytes_out > out * _PROBE_BYTES),
            Trait.TORRENT: torrent,
            Trait.SESSION: small & tcp & ~web & ~(counters.duration > _SESSION_SECONDS),
            Trait.CHECK_IN: small & public_destination & (~web | tiny),
            Trait.ONE_WAY: one_way,
        }
    )
    return traits, ~empty & ~silent


def with_traits(marks: dict[Trait, Mask]) -> NDArray[np.uint16]:
    traits = np.zeros(len(next(iter(marks.values()))), np.uint16)
    for trait, marked in marks.items():
        traits |= marked * np.uint16(trait)
    return traits
