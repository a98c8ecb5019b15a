"""Find a frame's innermost IP packet, behind tags, labels and the tunnels that mirrors use."""

from typing import NamedTuple

from flowsieve.flows.sources.metering.links import (
    ETHERNET,
    IPV4,
    IPV6,
    LINKS,
    UNKNOWN,
    LeftOutError,
    Payload,
    ppp,
    raw_ip,
    snap,
    two_bytes,
)

TCP, UDP = 6, 17
MALFORMED = "cut short or malformed"

_GRE = 47
_IP_IN_IP = {4: IPV4, 41: IPV6}
_VLAN_TAGS = (0x8100, 0x88A8, 0x9100, 0x9200)
_MPLS = (0x8847, 0x8848)
_PPPOE, _VN_TAG = 0x8864, 0x8926
_ERSPAN, _ERSPAN_III = 0x88BE, 0x22EB
_LONGEST_802_3 = 1500
_IPV6_OPTIONS, _IPV6_FRAGMENT = (0, 43, 60), 44
_VXLAN_PORTS, _VXLAN_GPE_PORT, _GENEVE_PORT, _TZSP_PORT = (4789, 8472), 4790, 6081, 37008
_GPE_PROTOCOLS = {1: IPV4, 2: IPV6, 3: ETHERNET}
_TUNNELLED = (ETHERNET, IPV4, IPV6, *_MPLS)
_MOST_LAYERS = 32


class Packet(NamedTuple):
    data: bytes  # from the IP header on
    protocol: int
    transport: int  # where that protocol's header starts

    @property
    def addresses(self) -> tuple[bytes, bytes]:
        data = self.data
        return (data[12:16], data[16:20]) if data[0] >> 4 == 4 else (data[8:24], data[24:40])


def innermost(link_type: int, frame: bytes) -> Packet:
    try:
        kind, at = LINKS[link_type](frame)
        for _ in range(_MOST_LAYERS):
            if kind == ETHERNET:
                kind, at = two_bytes(frame, at + 12), at + 14
            if kind not in (IPV4, IPV6):
                kind, at = _behind_tag(frame, kind, at)
                continue
            protocol, transport = _ipv4(frame, at) if kind == IPV4 else _ipv6(frame, at)
            inner = None if protocol == TCP else _in_tunnel(frame, protocol, transport)
            if inner is None:
                return Packet(_sized(frame, kind, at), protocol, transport - at)
            kind, at = inner
    except IndexError:
        pass
    raise LeftOutError(MALFORMED)


def _behind_tag(frame: bytes, kind: int, at: int) -> Payload:
    if kind in _VLAN_TAGS:
        return two_bytes(frame, at + 2), at + 4
    if kind == _VN_TAG:
        return two_bytes(frame, at + 4), at + 6
    if kind in _MPLS:
        if not frame[at + 2] & 1:
            return kind, at + 4
        # A pseudowire's control word starts with zeros.
        return raw_ip(frame, at + 4) if frame[at + 4] >> 4 else (ETHERNET, at + 8)
    if kind == _PPPOE:
        return ppp(frame, at + 6)
    if UNKNOWN < kind <= _LONGEST_802_3:
        return snap(frame, at)
    raise LeftOutError("not IP")


def _ipv4(frame: bytes, at: int) -> tuple[int, int]:
    if not 0x45 <= frame[at] <= 0x4F or len(frame) < at + 20:
        raise LeftOutError(MALFORMED)
    if frame[at + 6] & 0x1F or frame[at + 7]:
        raise LeftOutError("later fragments")
    return frame[at + 9], at + (frame[at] & 15) * 4


def _ipv6(frame: bytes, at: int) -> tuple[int, int]:
    if frame[at] >> 4 != 6 or len(frame) < at + 40:
        raise LeftOutError(MALFORMED)
    protocol, at = frame[at + 6], at + 40
    while protocol in _IPV6_OPTIONS or protocol == _IPV6_FRAGMENT:
        if protocol == _IPV6_FRAGMENT and two_bytes(frame, at + 2) >> 3:
            raise LeftOutError("later fragments")
        protocol, at = frame[at], at + 8 + (frame[at + 1] * 8 if protocol in _IPV6_OPTIONS else 0)
    return protocol, at


def _sized(frame: bytes, kind: int, at: int) -> bytes:
    """The packet without the frame's padding, and with a length that NFStream accepts."""
    if kind == IPV6:
        # NFStream passes over IPv6 packets that the snapshot length cut short.
        size = 40 + two_bytes(frame, at + 4)
        return frame[at : at + size].ljust(size, b"\0")
    size = two_bytes(frame, at + 2)
    if not size:  # Segmentation offload leaves the length to the network card.
        size = min(len(frame) - at, 0xFFFF)
        return frame[at : at + 2] + size.to_bytes(2) + frame[at + 4 : at + size]
    if size < (frame[at] & 15) * 4:
        raise LeftOutError(MALFORMED)
    return frame[at : at + size]


def _in_tunnel(frame: bytes, protocol: int, at: int) -> Payload | None:
    """None for an ordinary packet, such as a scanner's probe of a tunnel's port."""
    if protocol in _IP_IN_IP:
        return (_IP_IN_IP[protocol], at) if len(frame) >= at + 20 else None
    # Any tunnel's header, and the least that it could carry.
    if len(frame) < at + 24:
        return None
    if protocol == _GRE:
        return _in_gre(frame, at)
    return _in_udp(frame, two_bytes(frame, at + 2), at + 8) if protocol == UDP else None


def _in_gre(frame: bytes, at: int) -> Payload | None:
    flags, kind = frame[at], two_bytes(frame, at + 2)
    if frame[at + 1] & 7:  # PPTP's version
        return None
    at += 4 + 4 * (flags & 0xB0).bit_count()  # checksum, key and sequence number
    if kind == _ERSPAN:  # Type I has no sequence number, and no header.
        return ETHERNET, at + (8 if flags & 0x10 else 0)
    if kind == _ERSPAN_III:
        is_ip, end = frame[at + 10] >> 2 & 0x1F == 2, at + (20 if frame[at + 11] & 1 else 12)
        return raw_ip(frame, end) if is_ip else (ETHERNET, end)
    return (kind, at) if kind in _TUNNELLED else None


def _in_udp(frame: bytes, port: int, at: int) -> Payload | None:
    # Replies to a client that happens to use one of these ports must stay what they are.
    if port in _VXLAN_PORTS and frame[at] & 0x7F == 0x08 and not frame[at + 7]:
        return ETHERNET, at + 8
    if port == _VXLAN_GPE_PORT and frame[at] & 0xFC == 0x0C and frame[at + 3] in _GPE_PROTOCOLS:
        return _GPE_PROTOCOLS[frame[at + 3]], at + 8
    if port == _GENEVE_PORT and frame[at] < 64 and two_bytes(frame, at + 2) in _TUNNELLED:
        return two_bytes(frame, at + 2), at + 8 + 4 * frame[at]
    if port == _TZSP_PORT and frame.startswith(b"\1\0\0\1", at):
        at += 4
        while frame[at] != 1:  # Tags, of which 0 is padding and 1 is the last.
            at += 2 + frame[at + 1] if frame[at] else 1
        return ETHERNET, at + 1
    return None
