"""What many hosts suffer or do alike is no alert, and hides none on the same host."""

import numpy as np
import pytest
from tests.support.office import INTRANET, Office
from tests.support.office_attacks import beacon, flood, port_scan
from tests.support.office_records import DAY, HOUR, MINUTE, table_of, text, unanswered
from tests.support.office_runs import alerts_of, run

FEEDS = ["two-way", "one-way"]
WORKING_HOURS = (9 * HOUR, 17 * HOUR)


def sources(incidents):
    return sorted((each["family"], each["source"]) for each in incidents)


def program(office, hosts, server, first=WORKING_HOURS[0], last=WORKING_HOURS[1], interval=300):
    """Its calls are those of `beacon`. Only the number of hosts differs."""
    times, callers = office.polls(hosts, interval, 0.2, first, last)
    return office.sessions(times, callers, server, 443, 900, 4200, 0.5, 0.02)


def real_attacks(office, at):
    return [
        beacon(office, office.hosts[0], 5 * MINUTE, WORKING_HOURS).rows,
        port_scan(office, office.hosts[1], office.servers[0], first=at).rows,
    ]


REAL = [("botnet", "10.1.0.2"), ("scan", "10.1.0.3")]


@pytest.mark.parametrize("feed", FEEDS)
def test_a_server_that_stops_answering_is_no_flood(feed):
    """Two thousand clients try again every five seconds."""
    office, stops = Office(2000), 10 * HOUR
    before = program(office, office.hosts, INTRANET, last=stops, interval=20 * MINUTE)
    during = unanswered(program(office, office.hosts, INTRANET, stops, stops + 2 * MINUTE, 5))
    table = table_of(before, during, *real_attacks(office, stops + MINUTE), feed=feed)
    assert sources(alerts_of(table)) == REAL


@pytest.mark.parametrize("feed", FEEDS)
def test_a_lost_uplink_is_no_sweep(feed):
    office = Office(200, activity=0.5)
    rows = office.with_outages(
        *office.browsing(), *office.chat(), *real_attacks(office, 14.2 * HOUR)
    )
    assert sources(alerts_of(table_of(rows, feed=feed))) == REAL


def test_a_flood_of_a_much_used_server_is_no_outage():
    office = Office(500)
    use = program(office, office.hosts, INTRANET, interval=20 * MINUTE)
    found = alerts_of(table_of(use, flood(office, INTRANET).rows))
    assert [(each["family"], each["destination"]) for each in found] == [("dos", text(INTRANET))]


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize("server", ["outside", "inside"])
def test_what_hundreds_of_hosts_do_alike_is_software(feed, server):
    office = Office(500)
    calls = program(office, office.hosts, INTRANET if server == "inside" else office.chat_server)
    assert sources(alerts_of(table_of(calls, *real_attacks(office, 12 * HOUR), feed=feed))) == REAL


def test_the_first_users_of_a_program_are_cleared_when_it_spreads():
    office = Office(300)
    pilots, rest = office.hosts[:2], office.hosts[2:]
    # The first pilot is also infected.
    pipeline, announced = run(
        table_of(program(office, pilots, office.chat_server), real_attacks(office, 0)[0])
    )
    assert sources(announced) == [("botnet", text(each)) for each in pilots]

    starts = DAY + 8 * HOUR + np.arange(len(rest)) * 20.0
    pipeline.classify(table_of(program(office, rest, office.chat_server, starts, DAY + 11 * HOUR)))
    assert [(each["event"], each["source"]) for each in pipeline.commit()] == [
        ("withdrawn", text(pilots[1]))
    ]
    assert sources(pipeline.incidents()) == REAL[:1]
    assert [lead["source"] for lead in pipeline.leads()] == [text(pilots[0])]


def test_a_few_hosts_with_one_controller_are_not_software():
    office = Office(300)
    infected = office.hosts[:3]
    bots = program(office, infected, office.outsiders(1)[0])
    found = alerts_of(table_of(bots, *office.chat()))
    assert sources(found) == [("botnet", text(each)) for each in infected]
