"""IP addresses as columns of integers. IPv4 is held in its IPv6-mapped form."""

from functools import cache
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_network
from itertools import repeat
from socket import AF_INET, AF_INET6, inet_pton
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.arrays import Indexes, Mask
from flowsieve.incidents.keys import Keys, mix

Network = IPv4Network | IPv6Network

_MAPPED = bytes(10) + b"\xff\xff"
_MAPPED_LOW = np.uint64(0xFFFF << 32)
# The documentation ranges are left out, since examples use them to stand for the Internet.
_PRIVATE = [
    ip_network(text)
    for text in (
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"),
        *("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "fc00::/7", "fe80::/10", "::1/128"),
    )
]
_GROUPS = [ip_network(text) for text in ("224.0.0.0/4", "255.255.255.255/32", "ff00::/8")]


class Addresses(NamedTuple):
    """`key` alone tells hosts apart, and is 0 for none. With `high` it gives the address back."""

    key: Keys
    high: Keys

    @classmethod
    def parse(cls, texts: pa.StringArray) -> Self:
        """Text that is no address gives none."""
        halves = np.zeros((len(texts), 2), np.uint64)
        slow = pc.match_substring(texts, ":").to_numpy(zero_copy_only=False)
        # The usual case, all valid IPv4, needs no Python code for each address.
        try:
            packed = map(inet_pton, repeat(AF_INET), np.asarray(texts)[~slow].tolist())
            halves[~slow, 1] = np.frombuffer(b"".join(packed), ">u4") + _MAPPED_LOW
        except (OSError, ValueError):
            slow = np.ones(len(texts), np.bool_)
        if slow.any():
            packed = map(_packed, np.asarray(texts.filter(slow)))
            halves[slow] = np.frombuffer(b"".join(packed), ">u8").reshape(-1, 2)
        high = halves[:, 0].copy()
        return cls(halves[:, 1] ^ mix(high), high)

    @property
    def low(self) -> Keys:
        return self.key ^ mix(self.high)

    def take(self, rows: Indexes | Mask) -> "Addresses":
        return Addresses(self.key[rows], self.high[rows])

    def within(self, *networks: Network) -> Mask:
        inside, low = np.zeros(len(self.key), np.bool_), self.low
        for network in networks:
            high_mask, low_mask, high_base, low_base = _bits(network)
            inside |= (self.high & high_mask == high_base) & (low & low_mask == low_base)
        return inside

    def is_public(self) -> Mask:
        return ~self.within(*_PRIVATE)

    def is_group(self) -> Mask:
        return self.within(*_GROUPS)

    def subnet(self) -> Keys:
        """A key that the hosts of one /24 or /64 share."""
        return np.where(self.high == 0, self.key >> np.uint64(8), self.high)

    def texts(self) -> list[str | None]:
        pairs = zip(self.high.tolist(), self.low.tolist(), strict=True)
        addresses = (IPv6Address(high << 64 | low) for high, low in pairs)
        return [str(each.ipv4_mapped or each) if int(each) else None for each in addresses]


def read_addresses(column: pa.StringArray) -> tuple[Addresses, Indexes]:
    """Parse each distinct text once. Give the addresses, and each row's place among them."""
    encoded = column.dictionary_encode()
    known = Addresses.parse(encoded.dictionary)
    places = encoded.indices.fill_null(len(known.key)) if column.null_count else encoded.indices
    with_none = Addresses(*(np.append(half, np.uint64(0)) for half in known))
    return with_none, places.to_numpy().astype(np.intp)


@cache
def _bits(network: Network) -> tuple[np.uint64, ...]:
    """The halves of its mask, then those of its first address."""
    mask = (2**128 - 1 - int(network.hostmask)).to_bytes(16)
    return tuple(np.frombuffer(mask + _packed(str(network.network_address)), ">u8"))


def _packed(text: str) -> bytes:
    try:
        if ":" in text:
            return inet_pton(AF_INET6, text.partition("%")[0])
        return _MAPPED + inet_pton(AF_INET, text)
    except (OSError, ValueError):
        return bytes(16)
