"""Link layers. Each gives the EtherType of what a frame carries, and where that starts."""

from collections.abc import Callable

Payload = tuple[int, int]

IPV4, IPV6, ETHERNET = 0x0800, 0x86DD, 0x6558
UNKNOWN = 0
ETHERNET_LINK, RAW_LINK = 1, 101

_SNAP = b"\xaa\xaa\x03"
_PPP_PROTOCOLS = {0x21: IPV4, 0x57: IPV6}
_BY_VERSION = {4: IPV4, 6: IPV6}
_NFLOG_PAYLOAD = 9


class LeftOutError(Exception):
    """A packet that belongs to no flow. The message is the reason."""


def two_bytes(frame: bytes, at: int) -> int:
    return frame[at] << 8 | frame[at + 1]


def raw_ip(frame: bytes, at: int = 0) -> Payload:
    return _BY_VERSION.get(frame[at] >> 4, UNKNOWN), at


def snap(frame: bytes, at: int) -> Payload:
    return two_bytes(frame, at + 6) if frame.startswith(_SNAP, at) else UNKNOWN, at + 8


def ppp(frame: bytes, at: int = 0) -> Payload:
    if frame[at] in (0x0F, 0x8F):  # Cisco's HDLC, which shares PPP's link types
        return two_bytes(frame, at + 2), at + 4
    at += 2 * (frame[at] == 0xFF)
    at += frame[at] == 0  # The protocol's leading zero may be left off.
    return _PPP_PROTOCOLS.get(frame[at], UNKNOWN), at + 1


def _wifi(frame: bytes, at: int = 0) -> Payload:
    kind, flags = frame[at], frame[at + 1]
    if kind & 0x4C != 0x08:  # not a data frame with a body
        return UNKNOWN, at
    if flags & 0x40:
        raise LeftOutError("encrypted Wi-Fi")
    size = 30 if flags & 3 == 3 else 24
    if kind & 0x80:  # quality of service
        size += 6 if flags & 0x80 else 2
    # Some drivers pad the header to four bytes.
    return snap(frame, at + size + (0 if frame.startswith(_SNAP, at + size) else -size % 4))


def _nflog(frame: bytes) -> Payload:
    # Attributes are in the byte order of the capturing host, and their types are small.
    at = 4
    while max(frame[at + 2], frame[at + 3]) != _NFLOG_PAYLOAD:
        size = int.from_bytes(frame[at : at + 2], "little" if frame[at + 2] else "big")
        at += max(size + -size % 4, 4)
    return raw_ip(frame, at + 4)


# By their numbers in tcpdump's list of link-layer header types.
LINKS: dict[int, Callable[[bytes], Payload]] = {
    ETHERNET_LINK: lambda frame: (ETHERNET, 0),
    **dict.fromkeys((0, 108), lambda frame: raw_ip(frame, 4)),  # BSD loopback
    **dict.fromkeys((9, 50, 104), ppp),
    **dict.fromkeys((12, 14, RAW_LINK, 228, 229), raw_ip),
    105: _wifi,
    113: lambda frame: (two_bytes(frame, 14), 16),  # Linux cooked
    127: lambda frame: _wifi(frame, frame[2] | frame[3] << 8),  # radiotap
    239: _nflog,
    276: lambda frame: (two_bytes(frame, 0), 20),  # Linux cooked v2
}


def describe_link(link_type: int) -> str:
    from dpkt import pcap  # type: ignore[import-untyped]  # NFStream requires it.

    names = (name for name, value in vars(pcap).items() if value == link_type)
    name = next((name[4:] for name in names if name.startswith("DLT_")), None)
    return f"{link_type} ({name})" if name else str(link_type)
