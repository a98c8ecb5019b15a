import io
import json
from datetime import datetime

import pytest
from tests.support.decoded import pick, reader, rows_of
from tests.support.packets import ACK, RST, START, SYN, dns, ethernet, ip, pcap, pcapng, tcp, udp

from flowsieve.errors import UnreadableInputError
from flowsieve.flows.sources.captures import read_capture
from flowsieve.flows.sources.metering.feeder import Clock
from flowsieve.flows.sources.metering.pcap import read_frames

pytest.importorskip("nfstream")

CLIENT, RESOLVER, SERVER = "10.0.0.5", "10.0.0.53", "192.0.2.80"
PROBE = tcp("203.0.113.9", SERVER, 40000, 23, SYN)
REFUSAL = tcp(SERVER, "203.0.113.9", 23, 40000, RST | ACK)


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "capture").write_bytes(data)
        return read_capture(tmp_path / "capture", reader())

    return read


@pytest.mark.parametrize(
    "name", ["sll2.pcap", "other-links.pcap", "multi-interface.pcapng", "mirror-tunnel.pcap"]
)
def test_the_cases_give_their_values(shared, name):
    expected = json.loads((shared / "cases" / "expected.json").read_text())[name]

    rows = rows_of(read_capture(shared / "cases" / name, reader()))

    assert len(rows) == expected["records"]
    for row, flow in zip(rows, expected["flows"], strict=False):
        flow["start"] = datetime.fromisoformat(flow["start"]).timestamp()
        flow["duration"] = flow.pop("duration_s")
        assert {name: row[name] for name in flow} == flow


@pytest.mark.parametrize(
    "data",
    [
        pcap([(0.25, PROBE), (1.5, REFUSAL)], 101, ">"),
        pcap([(0.25, PROBE), (1.5, REFUSAL)], 101 | 1 << 28, nanoseconds=True),
        pcapng([(0.25, 101, PROBE)], ">", digits=9) + pcapng([(1.5, 101, REFUSAL)], digits=3),
    ],
    ids=["big-endian", "nanoseconds", "two sections"],
)
def test_every_byte_order_and_resolution(data):
    assert list(read_frames(io.BytesIO(data))) == [
        (START * 10**6 + 250_000, 101, PROBE),
        (START * 10**6 + 1_500_000, 101, REFUSAL),
    ]


def test_interfaces_are_merged_by_time_and_what_is_left_out_is_told(read):
    frames = [
        (9, 1, ethernet(REFUSAL, [0x8100])),
        (9, 1, bytes(12) + b"\x08\x06" + bytes(46)),
        (9, 1, ethernet(ip(CLIENT, SERVER, 17, bytes(64), fragment=100))),
        (7, 101, PROBE),
        (7, 101, PROBE[:12]),
        (8, 101, ip("2001:db8::1", "2001:db8::2", 6, b"")[:39]),
        (8, 147, b"private"),
        (8, 189, b"usb"),
    ]
    batches = read(pcapng(frames))

    flows = next(batches)

    assert pick(rows_of([flows]), "source", "start", "duration", "packets_back", "tcp_flags") == [
        ("203.0.113.9", START + 7, 2, 1, SYN | RST | ACK)
    ]
    assert flows.notes == [
        "packets left out: 4 of 8 (2 cut short or malformed, 1 not IP, 1 later fragments)"
    ]
    with pytest.raises(UnreadableInputError, match=r"type 147 \(USER0\), 1 of link type 189 \(USB"):
        next(batches)


def test_each_query_comes_in_its_place_among_the_flows(read):
    request = b"GET / HTTP/1.1\r\nHost: Shop.example.org\r\n\r\n"
    shop, over_tcp = [b"Shop", b"example", b"org"], dns([b"big", b"example"])
    packets = [
        udp(CLIENT, RESOLVER, 5000, 53, dns(shop)),
        udp(RESOLVER, CLIENT, 53, 5000, dns(shop, answers=[SERVER, "2001:db8::80"])),
        tcp(CLIENT, SERVER, 6000, 80, ACK, request),
        *(
            udp(CLIENT, RESOLVER, 5000, 53, dns([b"\xe9%d" % n, b"t", b"example"], n))
            for n in (2, 3)
        ),
        tcp(CLIENT, RESOLVER, 7000, 53, ACK, len(over_tcp).to_bytes(2) + over_tcp),
    ]
    # The first flow is the last to end, and the capture's last packet is cut short.
    later = [(300, PROBE), (301, PROBE)]
    keepalives = [(time, udp(CLIENT, RESOLVER, 5000, 53, b"")) for time in (100, 200, 302)]

    (flows,) = read(pcap([*enumerate(packets), *later, *keepalives, (303, PROBE)], 101)[:-5])

    rows, events = rows_of([flows]), flows.name_events
    assert pick(rows, "source_port") == [(5000,), (6000,), (7000,), (40000,)]
    assert pick(rows[1::2], "name") == [("shop.example.org",), (None,)]
    assert events.name.to_pylist() == [
        *("shop.example.org", r"\xe92.t.example", r"\xe93.t.example", "big.example")
    ]
    assert events.answers.to_pylist() == [[SERVER, "2001:db8::80"], [], [], []]
    assert events.rows.tolist() == [1, 2, 2, 3]
    assert (events.endpoints.start - START).tolist() == [0, 3, 4, 5]
    assert set(events.endpoints.source.to_pylist()) == {CLIENT}
    assert flows.notes == ["packets left out: 1 of 12 (1 cut short or malformed)"]


def test_a_real_tunnel_is_one_flow_with_all_its_queries(shared):
    (flows,) = read_capture(shared / "networks" / "ndpi-iodine" / "capture.pcap", reader())

    assert len(flows) == 1
    assert len(flows.name_events.rows) == flows.counters.packets_out[0]


def test_the_meters_clock_never_goes_back_and_keeps_the_true_times():
    clock, seconds = Clock(), [START, START + 60, START - 86_400, START - 86_399, 2 * START]

    times = [clock.advance(second * 1000) for second in seconds]

    assert times == sorted(times)
    assert [clock.epoch_seconds(time) for time in times] == seconds
