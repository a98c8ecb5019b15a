"""Each behaviour gives one incident, and its harmless look-alikes give none."""

import pytest
from tests.support.office_runs import alerts_of, in_order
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
    families_and_hosts,
    flows,
    host,
    one_way,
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
    "small sweep": (flows(12, SYN, 1, destination=host, port=445), SWEEP),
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
    "web beacon on a timer": (flows(96, POLL, 300, destination=OUTSIDER, port=443), BOT),
    "hourly web beacon": (flows(23, POLL, 3600, destination=OUTSIDER, port=80), BOT),
    "small web beacon": (flows(96, POLL, jittered, destination=OUTSIDER, port=443), BOT),
    "control connection": (
        flows(1, shape(20 * 3600, 2500, 190_000, 2400, 160_000), 0, CLIENT, OUTSIDER, 4444),
        BOT,
    ),
    "bulk upload": (
        flows(1, shape(1500, 3 * 10**6, 45 * 10**8, 10**6, 52 * 10**6), 0, CLIENT, OUTSIDER, 443),
        ("exfiltration", CLIENT, OUTSIDER),
    ),
}

HARMLESS = {
    "browsing": flows(2000, DOWNLOAD, 0.05, destination=lambda n: host(n % 300), port=443),
    "browsing with dead links": flows(200, DOWNLOAD, 0.2, destination=host, port=443)
    + flows(12, SYN, 2, destination=lambda n: host(n + 500), port=443),
    "an outage": flows(40, DOWNLOAD, 5, destination=host, port=443)
    + flows(800, SYN, 1, destination=lambda n: host(n % 40), port=443, at=300),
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
    "keep-alives": flows(
        90, shape(1, 2, 220, 1, 70), 300, destination=OUTSIDER, port=8883, source_port=50_000
    ),
    "monitoring inside": flows(200, LOGIN, 60, port=5666),
    "a few logins": flows(8, LOGIN, 20, port=22),
    "a large download": flows(
        1, shape(300, 10**6, 52 * 10**6, 3 * 10**6, 45 * 10**8), 0, CLIENT, OUTSIDER, 443
    ),
}


@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_is_one_incident(name):
    records, expected = ATTACKS[name]
    assert families_and_hosts(alerts_of(records)) == [expected]


@pytest.mark.parametrize("name", HARMLESS)
def test_a_look_alike_is_none(name):
    assert [each["reason"] for each in alerts_of(in_order(HARMLESS[name]))] == []


def test_one_way_replies_are_not_a_scan_by_the_victim():
    scan = flows(
        400, REFUSED, 0.01, port=lambda n: 2000 + n * 100, source_port=lambda n: 20_000 + n
    )
    assert families_and_hosts(alerts_of(one_way(scan))) == [SCAN]


@pytest.mark.parametrize("name", ["browsing", "a busy resolver", "a busy server"])
def test_one_way_halves_answer_each_other(name):
    assert [each["reason"] for each in alerts_of(one_way(HARMLESS[name]))] == []


def test_only_a_loud_or_inside_scanner_stands_out_from_the_background():
    quiet = port_scan(40, source=host(900), at=5000)
    loud = port_scan(500, source=OUTSIDER, at=6000)
    found = alerts_of(in_order(background(), quiet, loud, port_scan(40, at=7000)))
    assert {each["source"]: (each["family"], each["severity"]) for each in found} == {
        None: ("scan", "low"),
        OUTSIDER: ("scan", "medium"),
        CLIENT: ("scan", "medium"),
    }


def test_a_flood_hides_no_other_attack_on_its_victim():
    others = port_scan(100, source=OUTSIDER, at=0.5) + flows(60, LOGIN, 0.5, port=22, at=0.7)
    found = alerts_of(in_order(spoofed_flood(), others))
    assert families_and_hosts(found) == [
        GUESSING,
        ("dos", None, SERVER),
        ("scan", OUTSIDER, SERVER),
    ]
