"""Invented packets, the layers that they can be wrapped in, and capture files of them."""

import socket
import struct
from ipaddress import ip_address

START = 1_767_261_600
FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
IPV4, IPV6, BRIDGED = 0x0800, 0x86DD, 0x6558


def ip(source, destination, protocol, body, fragment=0):
    addresses = ip_address(source).packed + ip_address(destination).packed
    if ":" in source:
        return struct.pack("!IHBB", 6 << 28, len(body), protocol, 64) + addresses + body
    header = struct.pack("!BxHHHBB2x", 0x45, 20 + len(body), 1, fragment, 64, protocol)
    return header + addresses + body


def tcp(source, destination, source_port, destination_port, flags, body=b""):
    header = struct.pack("!HHIIBBH4x", source_port, destination_port, 1, 0, 0x50, flags, 1024)
    return ip(source, destination, 6, header + body)


def udp(source, destination, source_port, destination_port, body):
    header = struct.pack("!HHH2x", source_port, destination_port, 8 + len(body))
    return ip(source, destination, 17, header + body)


def kind_of(packet):
    return struct.pack("!H", IPV4 if packet[0] >> 4 == 4 else IPV6)


def ethernet(packet, tags=()):
    tagged = b"".join(struct.pack("!HH", tag, 10) for tag in tags)
    return (b"\2" * 12 + tagged + kind_of(packet) + packet).ljust(60, b"\0")


def dns(labels, number=1, answers=None):
    """A query, or with `answers` a reply that leads to them through an alias."""
    question = b"".join(bytes([len(label)]) + label for label in labels) + b"\0\0\1\0\1"
    if answers is None:
        return struct.pack("!HHH6x", number, 0x0100, 1) + question
    values = [(5, b"\3cdn\xc0\x0c")]
    values += [(28 if ":" in answer else 1, ip_address(answer).packed) for answer in answers]
    records = [
        struct.pack("!HHHIH", 0xC00C, kind, 1, 60, len(data)) + data for kind, data in values
    ]
    return struct.pack("!HHHH4x", number, 0x8180, 1, len(records)) + question + b"".join(records)


def pcap(timed_frames, link_type=1, order="<", nanoseconds=False):
    """Times are seconds after START."""
    magic, ticks = (0xA1B23C4D, 10**9) if nanoseconds else (0xA1B2C3D4, 10**6)
    parts = [struct.pack(order + "IHH8xII", magic, 2, 4, 65535, link_type)]
    for time, frame in timed_frames:
        seconds, fraction = divmod(round(time * ticks), ticks)
        parts += [
            struct.pack(order + "4I", START + seconds, fraction, len(frame), len(frame)),
            frame,
        ]
    return b"".join(parts)


def pcapng(linked_frames, order="<", digits=6):
    """One section of (time, link type, frame). Each interface is declared when first used."""

    def block(kind, body):
        body += bytes(-len(body) % 4)
        length = struct.pack(order + "I", len(body) + 12)
        return struct.pack(order + "I", kind) + length + body + length

    blocks, links = [block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1))], []
    for time, link_type, frame in linked_frames:
        if link_type not in links:
            links.append(link_type)
            blocks.append(block(1, struct.pack(order + "H2xIHHB7x", link_type, 0, 9, 1, digits)))
        ticks = divmod(START * 10**digits + round(time * 10**digits), 1 << 32)
        header = struct.pack(order + "5I", links.index(link_type), *ticks, len(frame), len(frame))
        blocks.append(block(6, header + frame))
    return b"".join(blocks)


def send_frames(interface, frames):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as cable:
        cable.bind((interface, 0))
        for frame in frames:
            cable.send(frame)
