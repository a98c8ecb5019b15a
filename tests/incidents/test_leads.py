"""Leads: suspicious conversations, ranked below those that are in an incident."""

import re

import pytest
from tests.support.office import Office
from tests.support.office_attacks import beacon
from tests.support.office_records import HOUR, MINUTE, Inventor, address, table_of
from tests.support.office_runs import run
from tests.support.traffic import CLIENT, OUTSIDER, POLL, flows

from flowsieve.incidents import leads as ranking


@pytest.fixture(scope="module")
def day():
    """One beacon has run all day, and another has only just begun."""
    office = Office(200, activity=0.3)
    sure = beacon(office, office.hosts[0], 5 * MINUTE)
    young = beacon(office, office.hosts[5], 20 * MINUTE, (22 * HOUR, 24 * HOUR))
    ordinary = [*office.browsing(), *office.chat(), *office.time_keeping()]
    pipeline, _ = run(table_of(*ordinary, sure.rows, young.rows[:4]))
    return pipeline, sure, young


def test_those_in_an_incident_come_first(day):
    pipeline, sure, _ = day
    (incident,), (first, *others) = pipeline.incidents(), pipeline.leads()
    assert (first["source"], first["incident"]) == (sure.host, incident["id"])
    assert {each["incident"] for each in others} == {None}
    scores = [each["score"] for each in others]
    assert scores == sorted(scores, reverse=True)
    assert 0 < scores[-1] <= scores[0] < 0.5 <= first["score"] <= 1


def test_a_beacon_too_young_for_an_incident_is_among_the_first_three(day):
    pipeline, _, young = day
    assert young.host in [each["source"] for each in pipeline.leads()[:3]]


def test_a_lead_shows_what_it_rests_on(day):
    pipeline, sure, _ = day
    lead = pipeline.leads()[0]
    assert (lead["port"], lead["protocol"], lead["attack_type"]) == (443, "tcp", "beacon")
    assert lead["flows"] == len(sure.rows)
    assert {"It calls at steady intervals", "No other host uses it"} <= set(lead["factors"])
    assert 240 <= min(lead["gaps"]) <= max(lead["gaps"]) <= 360
    interval, jitter = map(int, re.search(r"every (\d+) s \(±(\d+)%\)", lead["reason"]).groups())
    assert (interval, jitter) == (pytest.approx(300, abs=45), pytest.approx(20, abs=10))


def test_an_allowed_conversation_and_an_inbound_one_are_no_leads():
    inbound = flows(60, POLL, 300, source=OUTSIDER, destination=CLIENT, port=4444)
    outbound = flows(60, POLL, 300, destination=OUTSIDER, port=4444)
    assert len(run(outbound)[0].leads()) == 1
    assert run(outbound, allow=[f"destination={OUTSIDER}"])[0].leads() == []
    assert run(inbound)[0].leads() == []


def test_past_the_limit_the_least_suspicious_go(monkeypatch):
    monkeypatch.setattr(ranking, "MOST_LEADS", 5)
    make, first = Inventor(), address("10.1.0.1")
    young = [beacon(make, first + n, 10 * MINUTE, (n * HOUR, (n + 1) * HOUR)) for n in range(1, 20)]
    sure = beacon(make, first, 5 * MINUTE, (0, 8 * HOUR))
    leads = run(table_of(sure.rows, *(each.rows[:4] for each in young)), 20)[0].leads()
    assert (len(leads), leads[0]["source"]) == (5, sure.host)
