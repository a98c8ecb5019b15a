"""Invented NetFlow 5, NetFlow 9 and IPFIX datagrams."""

import socket
import struct
from ipaddress import ip_address

NOW, UPTIME_MS = 1_767_261_600, 500_000
VARIABLE = 0xFFFF
REVERSE = 29305
# Source, destination, their ports, protocol, packets, bytes, first and last uptime, TCP flags.
BASIC = [(8, 4), (12, 4), (7, 2), (11, 2), (4, 1), (2, 4), (1, 4), (22, 4), (21, 4), (6, 1)]


def flow(source="10.0.0.5", destination="192.0.2.80", port=443, packets=3, size=180, flags=2):
    """Values for BASIC: it began 10 s before NOW and lasted 1.5 s."""
    first = UPTIME_MS - 10_000
    return [source, destination, 40000, port, 6, packets, size, first, first + 1500, flags]


def netflow_5(flows, sequence=0, sampling=0):
    header = struct.pack("!HHIIIIHH", 5, len(flows), UPTIME_MS, NOW, 0, sequence, 0, sampling)
    return header + b"".join(
        ip_address(source).packed
        + ip_address(destination).packed
        + struct.pack("!8xIIIIHHxBB9x", packets, size, first, last, own, port, flags, protocol)
        for source, destination, own, port, protocol, packets, size, first, last, flags in flows
    )


def message(version, *sets, sequence=0, domain=0, uptime=UPTIME_MS):
    body = b"".join(sets)
    if version == 9:
        return struct.pack("!HHIIII", 9, len(sets), uptime, NOW, sequence, domain) + body
    return struct.pack("!HHIII", 10, 16 + len(body), NOW, sequence, domain) + body


def template(version, number, fields, options=False):
    """A field is (element, size) or (element, size, enterprise). Options have one scope."""
    head = struct.pack("!HH", number, len(fields))
    if options and version == 9:
        head = struct.pack("!HHH", number, 4, 4 * len(fields) - 4)
    elif options:
        head += b"\0\1"
    specifiers = b"".join(
        struct.pack("!HHI", element | 0x8000, size, *enterprise)
        if enterprise
        else struct.pack("!HH", element, size)
        for element, size, *enterprise in fields
    )
    return _set((0 if version == 9 else 2) + options, head + specifiers)


def data(number, fields, *records):
    cells = (zip(fields, record, strict=True) for record in records)
    return _set(number, b"".join(_cell(field[1], value) for row in cells for field, value in row))


def _cell(size, value):
    if size == VARIABLE:
        return (
            bytes([len(value)]) if len(value) < 255 else b"\xff" + len(value).to_bytes(2)
        ) + value
    if isinstance(value, float):
        return struct.pack("!d", value)
    return ip_address(value).packed if isinstance(value, str) else value.to_bytes(size)


def _set(kind, body):
    body += bytes(-len(body) % 4)
    return struct.pack("!HH", kind, 4 + len(body)) + body


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def send(datagrams, port, sender="127.0.0.1"):
    with socket.socket(type=socket.SOCK_DGRAM) as exporter:
        exporter.bind((sender, 0))
        for datagram in datagrams:
            exporter.sendto(datagram, ("127.0.0.1", port))
