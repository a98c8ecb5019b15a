"""Each behaviour is found whatever the model says, and its harmless look-alikes never are."""

import pytest
from tests.support.traffic import (
    CLIENT,
    DATAGRAM,
    DOWNLOAD,
    LOGIN,
    LOOKUP,
    OUTSIDER,
    POLL,
    REFUSED,
    SERVER,
    SYN,
    at_random,
    background,
    cic_records,
    flows,
    host,
    incidents_of,
    one_way,
    outline,
    port_scan,
    shape,
    spoofed_flood,
)

SCAN, DOS = ("scan", CLIENT, SERVER), ("dos", CLIENT, SERVER)
SWEEP, BOT = ("scan", CLIENT, None), ("botnet", CLIENT, OUTSIDER)
GUESSING = ("brute-force", CLIENT, SERVER)
PING = shape(0, 1, 84, 0, 0, "icmp")


def jittered(chance):
    return chance.uniform(240, 360)


ATTACKS = {
    "port scan": (port_scan(), SCAN),
    "slow port scan": (flows(60, REFUSED, 900, port=lambda n: n + 1), SCAN),
    "UDP scan": (flows(40, DATAGRAM, 1, port=lambda n: n + 1), SCAN),
    "scan of high ports": (port_scan(300, port=lambda n: 50_000 + n), SCAN),
    "IPv6 scan": (
        port_scan(source="FD00:0::66", destination="fd00::9", bytes_out=80),
        ("scan", "fd00::66", "fd00::9"),
    ),
    "sweep": (flows(12, SYN, 1, destination=host, port=445), SWEEP),
    "slow sweep": (flows(50, SYN, 100, destination=host, port=22), SWEEP),
    "ping sweep": (flows(254, PING, 0.1, destination=host, port=0, source_port=8), SWEEP),
    "background probing": (background(), ("scan", None, SERVER)),
    "spoofed flood": (spoofed_flood(), ("dos", None, SERVER)),
    "flood from one host": (flows(900, SYN, 0.01), DOS),
    "UDP flood of any port": (
        flows(900, DATAGRAM, 0.01, port=lambda n: n + 1, bytes_out=1200),
        DOS,
    ),
    "flood in one flow": (flows(1, shape(30, 10**6, 5 * 10**8, 0, 0, "udp"), 0), DOS),
    "SSH guessing": (flows(40, LOGIN, at_random(10), port=22), GUESSING),
    "guessing on another port": (flows(60, LOGIN, 0.3, port=7022), GUESSING),
    "guessing by many": (
        flows(600, LOGIN, 1, source=lambda n: host(n // 30), port=22),
        ("brute-force", None, SERVER),
    ),
    "dead controller": (flows(60, SYN, at_random(20), destination=OUTSIDER, port=4444), BOT),
    "beacon with jitter": (flows(40, POLL, jittered, destination=OUTSIDER, port=4444), BOT),
    "quick web beacon": (flows(60, POLL, 60, destination=OUTSIDER, port=443), BOT),
}

HARMLESS = {
    "browsing": flows(2000, DOWNLOAD, 0.05, destination=lambda n: host(n % 300), port=443),
    "browsing with dead links": flows(200, DOWNLOAD, 0.2, destination=host, port=443)
    + flows(12, SYN, 2, destination=lambda n: host(n + 500), port=443),
    "an outage": flows(40, DOWNLOAD, 5, destination=host, port=443)
    + flows(800, SYN, 1, destination=lambda n: host(n % 40), port=443, at=300),
    "a brief failure of one service": flows(90, DOWNLOAD, 600, destination=OUTSIDER, port=443)
    + flows(15, SYN, at_random(20), destination=OUTSIDER, port=443, at=9000),
    "a dead link, now and then": flows(20, DOWNLOAD, 1, destination=host, port=443)
    + flows(7, SYN, at_random(5000), destination=OUTSIDER, port=443),
    "one failed page load": flows(30, SYN, 0.5, destination=OUTSIDER, port=443),
    "a busy server": flows(3000, POLL, 0.005, source=host),
    "a busy resolver": flows(3000, LOOKUP, 0.005, source=lambda n: host(n % 500), port=53),
    "a pool of time servers": flows(400, DATAGRAM, 8, CLIENT, lambda n: host(n % 40), 123),
    "late answers": flows(80, DATAGRAM, 1, port=lambda n: 50_000 + n, source_port=1900),
    "a server's stray resets": port_scan(400, port=lambda n: 50_000 + n, source_port=443),
    "traceroute": flows(90, DATAGRAM, 0.1, destination=OUTSIDER, port=lambda n: 33_434 + n),
    "multicast": flows(900, DATAGRAM, 5, destination="239.255.255.250", port=1900),
    "ICMP errors": flows(90, PING, 1, destination=host, port=3, source_port=3),
    "telemetry": flows(96, DOWNLOAD, 900, destination=OUTSIDER, port=443),
    "keep-alives": flows(
        90, shape(1, 2, 220, 1, 70), 300, destination=OUTSIDER, port=8883, source_port=50_000
    ),
    "monitoring inside": flows(200, LOGIN, 60, port=5666),
    "irregular use": flows(200, POLL, at_random(120), destination=OUTSIDER, port=4444),
    "a few logins": flows(8, LOGIN, 20, port=22),
}


@pytest.mark.parametrize("called", [None, "scan"])
@pytest.mark.parametrize("name", ATTACKS)
def test_counting_finds_it_whatever_the_verdicts(name, called):
    records, expected = ATTACKS[name]
    assert outline(incidents_of(records, family=called)) == [(*expected, len(records))]


@pytest.mark.parametrize("called", [None, "scan", "botnet", "dos"])
@pytest.mark.parametrize("name", HARMLESS)
def test_false_verdicts_make_no_incident(name, called):
    assert incidents_of(HARMLESS[name], family=called) == []


@pytest.mark.parametrize(
    ("records", "called", "expected"),
    [
        (flows(900, POLL, 0.01), "dos", DOS),
        (flows(40, POLL, 900, destination=OUTSIDER, port=443), "botnet", BOT),
        (flows(7, SYN, at_random(5000), destination=OUTSIDER, port=443), "scan", BOT),
    ],
)
def test_some_counts_need_the_verdicts_too(records, called, expected):
    assert incidents_of(records) == []
    assert outline(incidents_of(records, family=called)) == [(*expected, len(records))]


def test_one_way_replies_are_not_a_scan_by_the_victim():
    scan = flows(
        400, REFUSED, 0.01, port=lambda n: 2000 + n * 100, source_port=lambda n: 20_000 + n
    )
    assert outline(incidents_of(one_way(scan))) == [(*SCAN, 400)]


@pytest.mark.parametrize("name", ["browsing", "a busy resolver", "a busy server"])
def test_one_way_halves_answer_each_other(name):
    assert incidents_of(one_way(HARMLESS[name])) == []


def test_only_a_loud_or_inside_scanner_stands_out_from_the_background():
    quiet = port_scan(40, source=host(900), at=5000)
    loud = port_scan(500, source=OUTSIDER, at=6000)
    found = incidents_of(background() + quiet + loud + port_scan(40, at=7000))
    assert outline(found) == [
        ("scan", None, SERVER, 640),
        ("scan", OUTSIDER, SERVER, 500),
        (*SCAN, 40),
    ]
    assert [each["severity"] for each in found] == ["low", "medium", "medium"]


def test_a_flood_hides_no_other_attack_on_its_victim():
    others = port_scan(40, source=OUTSIDER, at=0.5) + flows(30, LOGIN, 0.02, port=22, at=0.7)
    assert outline(incidents_of(spoofed_flood() + others, family="dos")) == [
        ("dos", None, SERVER, 2000),
        ("scan", OUTSIDER, SERVER, 40),
        (*GUESSING, 30),
    ]


ADDRESSES = {"Src IP": CLIENT, "Dst IP": SERVER, "Src Port": 50_000, "Protocol": 6}


@pytest.mark.parametrize(("more", "hosts"), [({}, (None, None)), (ADDRESSES, (CLIENT, SERVER))])
class TestDetailedVerdicts:
    @pytest.mark.parametrize("family", ["exploit", "web-attack", "infiltration"])
    def test_one_grave_flow_is_enough_if_confident(self, family, more, hosts):
        records = cic_records(1, **more)
        assert outline(incidents_of(records, family=family)) == [(family, *hosts, 1)]
        assert incidents_of(records, family=family, confidence=0.5) == []

    def test_other_families_need_several(self, more, hosts):
        assert incidents_of(cic_records(3, **more), family="dos") == []
        found = incidents_of(cic_records(60, **more), family="dos", step=7)
        assert outline(found) == [("dos", *hosts, 60)]


def test_a_trickle_without_addresses_is_taken_for_false_positives():
    assert incidents_of(cic_records(12_000), family="dos", share=0.001) == []
