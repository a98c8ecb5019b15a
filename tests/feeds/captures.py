"""Small packet captures of invented traffic."""

import struct
from ipaddress import ip_address

START = 1_767_261_600
SYN, RST_ACK = 0x02, 0x14
_ETHERNET = 1


def tcp_frame(source, destination, source_port, destination_port, flags):
    segment = struct.pack(
        "!HHIIBBHHH", source_port, destination_port, 1, 0, 0x50, flags, 1024, 0, 0
    )
    addresses = ip_address(source).packed + ip_address(destination).packed
    if ":" in source:
        kind, header = 0x86DD, struct.pack("!IHBB", 6 << 28, len(segment), 6, 64)
    else:
        kind, header = 0x0800, struct.pack("!BBHHHBBH", 0x45, 0, 20 + len(segment), 1, 0, 64, 6, 0)
    return (b"\2" * 12 + struct.pack("!H", kind) + header + addresses + segment).ljust(60, b"\0")


def to_pcap(frames):
    """One frame a second."""
    return struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, _ETHERNET) + b"".join(
        struct.pack("<IIII", START + second, 0, len(frame), len(frame)) + frame
        for second, frame in enumerate(frames)
    )


def to_pcapng(frames):
    def block(kind, body):
        body += b"\0" * (-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    blocks = [
        block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)),
        block(1, struct.pack("<HHI", _ETHERNET, 0, 65535)),
    ]
    for second, frame in enumerate(frames):
        time = divmod((START + second) * 10**6, 1 << 32)
        blocks.append(block(6, struct.pack("<IIIII", 0, *time, len(frame), len(frame)) + frame))
    return b"".join(blocks)


REFUSED_AND_UNANSWERED = [
    tcp_frame("203.0.113.9", "192.0.2.4", 40000, 23, SYN),
    tcp_frame("192.0.2.4", "203.0.113.9", 23, 40000, RST_ACK),
    tcp_frame("2001:db8::9", "2001:db8::4", 40001, 22, SYN),
]
