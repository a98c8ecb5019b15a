"""What the context tells the model about conversations, hosts and services."""

import random

import numpy as np
import pytest
from tests.support.office_runs import SMALL, in_order, inputs_of, observe
from tests.support.traffic import (
    CLIENT,
    DOWNLOAD,
    LOOKUP,
    OUTSIDER,
    POLL,
    REFUSED,
    SERVER,
    START,
    SYN,
    at_random,
    flows,
    host,
    port_scan,
)

from flowsieve.context.context import Context
from flowsieve.context.inputs import OF_THE_CONTEXT

HOUR, DAY = 3600, 86_400
BEACON = flows(30, POLL, 300, destination=OUTSIDER, port=443)


def last(records, *names):
    row = inputs_of(records)[-1]
    return tuple(float(row[name]) for name in names)


def halves(record):
    """A two-way record as a request and its reply."""
    request = {name: value for name, value in record.items() if not name.endswith("_back")}
    reply = request | {"packets_out": record["packets_back"], "bytes_out": record["bytes_back"]}
    for one, other in (("source", "destination"), ("source_port", "destination_port")):
        reply[one], reply[other] = record[other], record[one]
    return [request, reply]


def test_a_steady_caller_has_its_interval_and_no_jitter():
    names = ("calls", "call_interval", "interval_jitter", "size_jitter_out", "conversation_age")
    assert last(BEACON, *names) == (30, 300, 0, 0, 29 * 300)
    assert last(BEACON, "was_answered", "failed_share", "service_clients") == (1, 0, 1)


def test_jitter_tells_a_timer_from_a_person():
    (timer,) = last(flows(60, POLL, lambda chance: chance.uniform(240, 360)), "interval_jitter")
    (person,) = last(flows(60, POLL, at_random(300)), "interval_jitter")
    assert 0.03 < timer < 0.2 < 0.35 < person


def test_a_night_off_hardly_disturbs_the_interval():
    morning = flows(3, POLL, 300, destination=OUTSIDER, port=443, at=DAY)
    assert last(BEACON + morning, "call_interval", "interval_jitter") == (300, 0)


def test_late_records_find_their_place_among_the_calls():
    chance, calls = random.Random(0), flows(60, POLL, 300)
    calls.sort(key=lambda record: record["start"] + chance.uniform(0, 600))
    count, interval, jitter = last(calls, "calls", "call_interval", "interval_jitter")
    assert (count, interval) == (60, 300)
    assert jitter < 0.05


def test_connections_opened_together_are_one_call():
    assert last(flows(6, DOWNLOAD, 0.1), "calls") == (1,)


def test_records_on_one_source_port_are_one_long_connection():
    names = ("same_source_port_share", "connection_age")
    assert last(flows(20, POLL, 300, source_port=50_000), *names) == pytest.approx((1, 5700.1))
    assert last(flows(20, POLL, 300), *names) == pytest.approx((0, 0.1))


def test_counts_decay_over_a_minute_an_hour_and_a_day():
    names = ("new_ports_a_minute", "failed_ports_an_hour", "failed_ports_a_day")
    assert last(port_scan(100), *names) == pytest.approx((100, 100, 100), rel=0.02)
    later = last(port_scan(100) + flows(1, SYN, 0, port=999, at=HOUR), *names)
    assert later == pytest.approx((1, 1 + 100 / np.e, 1 + 100 * np.exp(-1 / 24)), rel=0.02)


def test_a_service_counts_each_client_once_and_knows_whom_it_answered():
    records = flows(90, POLL, 1, source=lambda n: host(n % 30, "10.1.0.1"))
    records += flows(5, REFUSED, 1, source=lambda n: host(n, "10.2.0.1"), at=100)
    assert last(records, "service_clients", "service_answered_clients") == (35, 30)


def test_services_that_stop_answering_are_counted_as_lost():
    calls = flows(10, POLL, 1, destination=host) + flows(
        30, SYN, 0.1, CLIENT, lambda n: host(n % 10), at=20
    )
    lost, new = last(calls, "source_lost_services_an_hour", "source_new_failures_a_day")
    assert (round(lost), new) == (10, 0)


def test_a_one_way_reply_answers_its_request_and_opens_no_conversation():
    context = Context(scale=SMALL)
    inputs = inputs_of(
        [half for each in flows(3, LOOKUP, 9, port=53) for half in halves(each)], context
    )
    assert inputs["is_reply"].tolist() == [0, 1] * 3
    assert inputs["was_answered"][::2].tolist() == [0, 1, 1]
    assert context.peers(SERVER) == []


@pytest.mark.parametrize("kind", [LOOKUP, POLL], ids=["udp", "tcp"])
def test_an_absent_reply_is_no_failure(kind):
    requests = [halves(each)[0] for each in flows(20, kind, 9, destination=host, port=53)]
    assert last(requests, "has_failed", "source_failed_share", "failed_hosts_a_day") == (0, 0, 0)


def test_replies_to_a_nat_address_are_not_stray_but_unasked_ones_are():
    pairs = [halves(each) for each in flows(20, LOOKUP, 0.1, destination=host, port=53)]
    replies = [reply | {"destination": "198.51.100.1"} for _, reply in pairs]
    assert last(in_order([each for each, _ in pairs], replies), "stray_replies_a_minute") == (0,)
    assert last(replies, "stray_replies_a_minute") == pytest.approx((20,), rel=0.05)


def test_a_resend_is_marked_and_counts_once():
    records = BEACON[:20] + [each | {"id": "again"} for each in BEACON[10:20]] + BEACON[20:]
    seen = observe(records)
    assert np.flatnonzero(seen.flows["is_resent"]).tolist() == list(range(20, 30))
    np.testing.assert_array_equal(seen.inputs[-1], observe(BEACON).inputs[-1])


@pytest.mark.parametrize("wild", [START + 900 * DAY, START - 900 * DAY, 2e11, 0])
@pytest.mark.parametrize("place", [0, 15])
def test_a_wild_time_ages_nothing(wild, place):
    scan = flows(30, SYN, 600, port=lambda n: n + 1)
    odd = flows(1, POLL, 0, port=443)[0] | {"start": wild}
    names = ("failed_ports_a_day", "source_new_failures_a_day")
    disturbed = [*scan[:place], odd, *scan[place:]]
    assert last(disturbed, *names) == pytest.approx(last(scan, *names), rel=0.05)


def test_a_feed_that_really_resumes_weeks_later_is_followed():
    later = flows(20, POLL, 60, port=8080, at=40 * DAY)
    assert last(BEACON + later, "call_interval", "interval_jitter") == (60, 0)


@pytest.mark.parametrize("absent", ["start", "source", "destination"])
def test_a_record_without_a_time_or_an_address_has_no_context(absent):
    inputs = inputs_of([*BEACON[:-1], BEACON[-1] | {absent: None}])
    assert inputs["has_context"].tolist() == [1] * 29 + [0]
    assert not any(inputs[name][-1] for name in OF_THE_CONTEXT)


def test_sites_with_the_same_addresses_stay_apart():
    context = Context(scale=SMALL)
    inputs_of(BEACON[:20], context, "oslo")
    np.testing.assert_array_equal(inputs_of(BEACON, context, "bergen"), inputs_of(BEACON))
    calls = [
        [peer["flows"] for peer in context.peers(CLIENT, site)] for site in ("oslo", "bergen", "")
    ]
    assert calls == [[20], [30], []]


def test_a_hosts_peers_come_busiest_first():
    context = Context(scale=SMALL)
    observe(flows(2, LOOKUP, 1, port=53) + BEACON, context)
    busiest, other = context.peers(CLIENT)
    assert busiest == {
        "destination": OUTSIDER,
        "name": None,
        "port": 443,
        "protocol": "tcp",
        "flows": 30,
        "first_seen": "2026-01-01T00:00:00.000000Z",
        "last_seen": "2026-01-01T02:25:00.000000Z",
    }
    assert (other["destination"], other["protocol"]) == (SERVER, "udp")
