"""Whose hosts are whose, and feeds that show only part of the traffic."""

import numpy as np
import pytest
from tests.support.office import WEB, Office
from tests.support.office_attacks import beacon, flood, guessing, port_scan
from tests.support.office_records import MINUTE, Inventor, address, table_of, text
from tests.support.office_runs import alerts_of, in_order
from tests.support.traffic import (
    CLIENT,
    DOWNLOAD,
    LOGIN,
    OUTSIDER,
    SERVER,
    SYN,
    at_random,
    detector,
    families_and_hosts,
    flows,
    host,
    shape,
)

from flowsieve import Pipeline

PUBLIC = "198.51.100.20"


def test_a_home_hosts_lone_syn_is_an_attack_only_when_it_is_judged_alone():
    (syn,) = flows(1, SYN, 0, destination=OUTSIDER, port=8443)

    def verdict(record, **options):
        return Pipeline(detector()).classify(record, **options)[0]["verdict"]

    assert verdict(syn) == "benign"
    assert verdict(syn, context=False) == "attack"
    assert [verdict(syn | {absent: None}) for absent in ("start", "source")] == ["attack"] * 2


def test_an_outsiders_lone_probe_is_an_attack_and_no_incident():
    pipeline = Pipeline(detector())
    assert pipeline.classify(flows(1, SYN, 0, source=OUTSIDER, port=23))[0]["family"] == "scan"
    assert pipeline.incidents() == []


@pytest.mark.parametrize(("home", "bots"), [([PUBLIC], [PUBLIC]), ([OUTSIDER], [])])
def test_a_beacon_is_a_bot_of_ours_only_if_it_comes_from_home(home, bots):
    calls = beacon(Inventor(), address(PUBLIC), 5 * MINUTE, controller=address(OUTSIDER))
    found = alerts_of(table_of(calls.rows), home=home)
    assert [each["source"] for each in found if each["family"] == "botnet"] == bots


@pytest.mark.parametrize("every", [60, at_random(20)], ids=["on a timer", "at random"])
def test_hundreds_of_outsiders_guessing_at_one_host_are_one_incident(every):
    guesses = (flows(15, LOGIN, every, host(n), PUBLIC, 22, at=97 * n) for n in range(300))
    found = alerts_of(in_order(*guesses), 500, home=[PUBLIC])
    assert families_and_hosts(found) == [("brute-force", None, PUBLIC)]


def test_guessing_from_inside_has_an_incident_of_its_own():
    guesses = (flows(40, LOGIN, 3, source, port=22) for source in (CLIENT, host(1), host(2)))
    assert families_and_hosts(alerts_of(in_order(*guesses))) == [
        ("brute-force", CLIENT, SERVER),
        ("brute-force", None, SERVER),
    ]


@pytest.mark.parametrize("feed", ["one-side", "nat"])
def test_absent_replies_raise_nothing_and_hide_nothing(feed):
    office = Office(200, activity=0.3)
    attacks = [
        port_scan(office, office.hosts[0], office.outsiders(1)[0]),
        guessing(office, office.hosts[1], office.outsiders(1)[0]),
    ]
    ordinary = [*office.browsing(), *office.time_keeping(), *office.long_connections()]
    found = alerts_of(table_of(*ordinary, *(each.rows for each in attacks), feed=feed))
    assert [(each["family"], each["source"]) for each in found] == [
        ("scan", attacks[0].host),
        ("brute-force", attacks[1].host),
    ]


def sampled(rows, rate=1000):
    """Each as the one packet of its flow that was seen."""
    table = table_of(rows, feed="one-side")
    return table.append_column("sampling", [np.full(len(table), rate)])


def test_sampled_records_get_no_verdict_but_reveal_a_flood_and_a_large_scan():
    make, pipeline = Inventor(), Pipeline(detector())
    scan = port_scan(make, address(CLIENT), address(SERVER), 650, seconds=600)
    for attack in (scan, flood(make, WEB, 3000, seconds=60)):
        counts = pipeline.classify(sampled(attack.rows, 100)).counts()
        assert counts["unscored"] == len(attack.rows)
    assert families_and_hosts(pipeline.incidents()) == [
        ("dos", None, text(WEB)),
        ("scan", CLIENT, SERVER),
    ]


def test_sampled_browsing_is_no_scan_though_each_record_is_one_packet():
    def size(number):
        return 52 if number % 3 else DOWNLOAD["bytes_out"] // 4

    packet = {name: value for name, value in shape(0, 1, 52, 0, 0).items() if "back" not in name}
    records = flows(600, packet, at_random(20), CLIENT, host, 443, sampling=1000, bytes_out=size)
    assert [each["reason"] for each in alerts_of(records)] == []
