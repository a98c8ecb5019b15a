import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.packets import BRIDGED, SYN, dns, ethernet, ip, kind_of, tcp, udp

from flowsieve.flows.sources.metering.dns import Queries
from flowsieve.flows.sources.metering.links import LeftOutError
from flowsieve.flows.sources.metering.tunnels import innermost

PROBES = [tcp("203.0.113.9", "192.0.2.4", 40000, 23, SYN), tcp("2001:db8::9", "::4", 1, 22, SYN)]
VXLAN = b"\x08\0\0\0\0\0\1\0"
SNAP = b"\xaa\xaa\3\0\0\0"


def over_udp(port, body, sender="10.9.0.1", receiver="10.9.0.2"):
    return ethernet(udp(sender, receiver, 50000, port, body))


def over_gre(flags, kind, body):
    options = bytes(4 * flags.bit_count())
    return ethernet(
        ip("10.9.0.1", "10.9.0.2", 47, struct.pack("!BxH", flags, kind) + options + body)
    )


def ppp_kind(packet):
    return b"\0\x21" if packet[0] >> 4 == 4 else b"\0\x57"


WRAPPINGS = {
    "QinQ": (1, lambda p: ethernet(p, [0x88A8, 0x8100])),
    "old QinQ": (1, lambda p: ethernet(p, [0x9100, 0x8100, 0x8100])),
    "MPLS": (1, lambda p: bytes(12) + b"\x88\x47\0\1\0\x40\0\2\1\x40" + p),
    "pseudowire": (1, lambda p: bytes(12) + b"\x88\x47\0\2\1\x40\0\0\0\0" + ethernet(p)),
    "PPPoE": (1, lambda p: bytes(12) + b"\x88\x64\x11\0\0\1\0\0" + ppp_kind(p) + p),
    "802.3": (1, lambda p: bytes(12) + b"\0\x50" + SNAP + kind_of(p) + p),
    "VXLAN": (1, lambda p: over_udp(4789, VXLAN + ethernet(p, [0x8100]))),
    "VXLAN on Linux": (1, lambda p: over_udp(8472, VXLAN + ethernet(p), "fd00::1", "fd00::2")),
    "VXLAN-GPE": (1, lambda p: over_udp(4790, b"\x0c\0\0\3\0\0\1\0" + ethernet(p))),
    "Geneve": (1, lambda p: over_udp(6081, b"\0\0\x65\x58\0\0\1\0" + ethernet(p))),
    "Geneve options": (1, lambda p: over_udp(6081, b"\2\0" + kind_of(p) + bytes(12) + p)),
    "mirror of an overlay": (
        1,
        lambda p: over_gre(0, BRIDGED, over_udp(4789, VXLAN + ethernet(p))),
    ),
    "TZSP": (1, lambda p: over_udp(37008, b"\1\0\0\1\0\x0a\1\1\1" + ethernet(p))),
    "GRE": (1, lambda p: over_gre(0xB0, int.from_bytes(kind_of(p)), p)),
    "NVGRE": (1, lambda p: over_gre(0x20, BRIDGED, ethernet(p))),
    "ERSPAN I": (1, lambda p: over_gre(0, 0x88BE, ethernet(p))),
    "ERSPAN II": (1, lambda p: over_gre(0x10, 0x88BE, b"\x10" + bytes(7) + ethernet(p))),
    "ERSPAN III": (1, lambda p: over_gre(0x10, 0x22EB, b"\x20" + bytes(11) + ethernet(p))),
    "ERSPAN III subheader": (
        1,
        lambda p: over_gre(0, 0x22EB, bytes(10) + b"\x08\1" + bytes(8) + p),
    ),
    "loopback": (0, lambda p: b"\2\0\0\0" + p),
    "PPP": (9, lambda p: b"\xff\3" + ppp_kind(p) + p),
    "Cisco HDLC": (104, lambda p: b"\x0f\0" + kind_of(p) + p),
    "raw": (101, lambda p: p),
    "sll": (113, lambda p: bytes(14) + kind_of(p) + p),
    "sll2": (276, lambda p: b"\x81\0" + bytes(20) + kind_of(p) + p),
    "radiotap": (127, lambda p: b"\0\0\x08\0\0\0\0\0\x88\1" + bytes(24) + SNAP + kind_of(p) + p),
    "nflog": (239, lambda p: b"\2\0\0\0\5\0\x0a\0\0\0\0\0" + struct.pack("<HH", len(p) + 4, 9) + p),
}


@pytest.mark.parametrize("name", WRAPPINGS)
def test_the_inner_packet_is_found(name):
    link_type, wrap = WRAPPINGS[name]

    assert [innermost(link_type, wrap(probe)).data for probe in PROBES] == PROBES


@pytest.mark.parametrize(
    "packet",
    [
        udp("203.0.113.9", "192.0.2.4", 40000, 4789, b""),
        udp("203.0.113.9", "192.0.2.4", 53, 6081, dns([b"example", b"org"], answers=[])),
        ip("203.0.113.9", "192.0.2.4", 47, b"\x30\1\x88\x0b" + bytes(40)),
        ip("203.0.113.9", "192.0.2.4", 4, b""),
    ],
)
def test_what_only_resembles_a_mirror_stays_itself(packet):
    assert innermost(101, packet).data == packet


def test_lengths_that_nfstream_would_refuse_are_mended():
    offloaded = PROBES[0][:2] + bytes(2) + PROBES[0][4:]
    long = tcp("2001:db8::9", "2001:db8::4", 40000, 22, SYN, bytes(1000))

    assert innermost(101, offloaded).data == PROBES[0]
    assert innermost(101, long[:96]).data == long


@given(st.sampled_from(sorted(WRAPPINGS)), st.data())
def test_a_damaged_frame_is_read_or_left_out(name, data):
    link_type, wrap = WRAPPINGS[name]
    frame = bytearray(wrap(udp("10.0.0.1", "10.0.0.2", 53, 9, dns([b"a"], answers=["::1"]))))
    for at in data.draw(st.lists(st.integers(0, len(frame) - 1), max_size=4)):
        frame[at] = data.draw(st.integers(0, 255))

    for size in range(len(frame) + 1):
        with suppress(LeftOutError):
            packet = innermost(link_type, bytes(frame[:size]))
            Queries([].append).see(0, packet)
            assert packet.data[0] >> 4 in (4, 6)
