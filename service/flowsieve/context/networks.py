"""Sets of IP networks that the compiled loops can search."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from flowsieve.compiled import helper
from flowsieve.context.keys import Keys, mix
from flowsieve.errors import FlowsieveError

Network = IPv4Network | IPv6Network

VENDOR, CLOUD = 1, 2
KNOWN_NETWORKS_FILE = Path(__file__).parent / "known" / "networks.txt"
# The documentation ranges are left out, since examples use them to stand for the Internet.
PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
_NEVER_ROUTED = ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "fe80::/10", "::1/128")
MAPPED = 0xFFFF << 32

_ODD, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_BYTE, _LAST_BYTE = np.uint64(8), np.uint64(0xFF)
_IPV4_GROUPS = np.uint64((MAPPED | 0xE0000000) >> 28)


class Ranges(NamedTuple):
    """The address space cut into ranges. Each has a first address and a kind; 0 is none."""

    high: Keys
    low: Keys
    kinds: NDArray[np.uint8]

    @classmethod
    def of(cls, networks: Mapping[int, Iterable[Network]]) -> Self:
        """Where networks of several kinds overlap, the kind given last holds."""
        spans = {kind: list(map(_span, members)) for kind, members in networks.items()}
        edges = {edge % 2**128 for each in spans.values() for span in each for edge in span}
        places = {edge: place for place, edge in enumerate(sorted({0, *edges}))}
        kinds = np.zeros(len(places), np.uint8)
        for kind, each in spans.items():
            for first, end in each:
                kinds[places[first] : places.get(end)] = kind
        return cls.from_edges(list(places), kinds)

    @classmethod
    def from_edges(cls, edges: Sequence[int], kinds: NDArray[np.uint8]) -> Self:
        high = np.array([edge >> 64 for edge in edges], np.uint64)
        return cls(high, np.array([edge % 2**64 for edge in edges], np.uint64), kinds)

    def kinds_of(self, keys: Keys, high: Keys) -> NDArray[np.uint8]:
        def as_bytes(upper: Keys, lower: Keys) -> NDArray[np.bytes_]:
            return np.stack([upper, lower], 1).astype(">u8").view("S16")[:, 0]

        firsts = as_bytes(self.high, self.low)
        return self.kinds[firsts.searchsorted(as_bytes(high, keys ^ mix(high)), "right") - 1]


def _span(network: Network) -> tuple[int, int]:
    first = int(network.network_address) | (MAPPED if network.version == 4 else 0)
    return first, first + network.num_addresses


def home_ranges(networks: Sequence[str]) -> Ranges:
    """With none given, the private ranges are home."""
    try:
        given = [ip_network(text.strip(), strict=False) for text in networks or PRIVATE]
    except ValueError as error:
        raise FlowsieveError(f"home network: {error}") from error
    return Ranges.of({1: [*given, *map(ip_network, _NEVER_ROUTED)]})


@cache
def known_ranges() -> Ranges:
    """Each line of the file has a range's first address in hexadecimal, and its kind."""
    words = KNOWN_NETWORKS_FILE.read_text().split()
    edges = [int(word, 16) for word in words[::2]]
    return Ranges.from_edges(edges, np.array(list(map(int, words[1::2])), np.uint8))


@helper
def kind_of(ranges: Ranges, key: np.uint64, high: np.uint64) -> int:
    mixed = high * _ODD
    low = key ^ (mixed ^ (mixed >> _HALF)) * _ODD
    first, end = 0, len(ranges.kinds)
    while end - first > 1:
        middle = (first + end) >> 1
        if ranges.high[middle] < high or (
            ranges.high[middle] == high and ranges.low[middle] <= low
        ):
            first = middle
        else:
            end = middle
    return int(ranges.kinds[first])


@helper
def is_group(key: np.uint64, high: np.uint64, is_udp: bool) -> bool:
    """Multicast and broadcast. A subnet's broadcast address nearly always ends in 255."""
    if high != 0:
        return bool(high >> np.uint64(56) == _LAST_BYTE)
    broadcast = is_udp and key & _LAST_BYTE == _LAST_BYTE
    return bool(key >> np.uint64(28) == _IPV4_GROUPS or broadcast)


@helper
def subnet_of(key: np.uint64, high: np.uint64) -> np.uint64:
    """A key that the hosts of one /24 or /64 share."""
    return high if high != 0 else key >> _BYTE
