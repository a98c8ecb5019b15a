import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.support.traffic import (
    CLIENT,
    DOWNLOAD,
    LOGIN,
    MIXED,
    SERVER,
    START,
    SYN,
    cic_records,
    detector,
    feed,
    flows,
    incidents_of,
    judged,
    outline,
    port_scan,
    spoofed_flood,
)

from flowsieve.errors import FlowsieveError
from flowsieve.incidents import register
from flowsieve.incidents.aggregator import Aggregator
from flowsieve.incidents.evidence import evidence_of
from flowsieve.incidents.membership import flows_in_incidents
from flowsieve.sinks.formats import FORMATS, render

DAY = 86_400


class Clock:
    now = 2_000_000_000.0

    def __call__(self):
        return self.now


def events(notices):
    return [(notice["event"], notice["flows"]) for notice in notices]


def without_ids(incidents):
    return [{**each, "id": None, "samples": None} for each in incidents]


@settings(max_examples=8)
@given(st.integers(), st.integers(40, 400), st.booleans())
def test_order_batching_resends_and_restarts_change_nothing(seed, step, restart):
    chance = random.Random(seed)
    records = MIXED + [{**each, "id": "again"} for each in chance.sample(MIXED, 200)]
    chance.shuffle(records)
    aggregator = Aggregator()
    for first in range(0, len(records), step):
        feed(aggregator, records[first : first + step]).notices()
        if restart:
            saved, aggregator = aggregator.snapshot(), Aggregator()
            aggregator.restore(saved)
    expected = incidents_of(MIXED)
    assert len(expected) == 5
    assert without_ids(aggregator.incidents()) == without_ids(expected)


def test_many_small_batches_are_read_as_one():
    records = port_scan(30)
    batches = [judged([each], "scan") for each in records]
    batches.insert(5, judged(cic_records(2)))
    aggregator = Aggregator()
    aggregator.add(evidence_of(batches))
    (incident,) = aggregator.incidents()
    assert without_ids([incident]) == without_ids(incidents_of(records, family="scan"))
    assert [sample["id"] for sample in incident["samples"]] == ["F0", "F1", "F2"]


def test_flows_that_share_an_id_are_not_resends():
    assert outline(incidents_of(port_scan(id="same"))) == [("scan", CLIENT, SERVER, 100)]


@pytest.mark.parametrize("start", [START + 900 * DAY, 2e11, 0])
def test_one_wild_time_disturbs_nothing(start):
    scan = port_scan(16)
    aggregator = feed(Aggregator(), [*scan[:8], {**scan[0], "start": start}])
    assert aggregator.notices() == []
    assert events(feed(aggregator, scan[8:]).notices()) == [("opened", 16)]


def test_a_long_silence_splits_an_incident_and_late_flows_join_it_again():
    aggregator = feed(Aggregator(), port_scan() + port_scan(at=10 * 3600))
    first, second = aggregator.notices()
    later = {each["id"]: each for each in feed(aggregator, port_scan(at=5 * 3600)).flush()}
    assert events([later[first["id"]]]) == [("updated", 300)]
    assert later[second["id"]]["event"] == "withdrawn"
    assert outline(aggregator.incidents()) == [("scan", CLIENT, SERVER, 300)]


def test_announced_at_once_then_updated_seldom_then_closed():
    clock, scan = Clock(), port_scan(1000)
    aggregator = Aggregator(clock=clock)
    notices = []
    for first in range(0, 1000, 20):
        notices += feed(aggregator, scan[first : first + 20]).notices()
        clock.now += 1
    assert events(notices) == [("opened", 20), ("updated", 220), ("updated", 440), ("updated", 880)]
    clock.now += 900
    assert events(aggregator.notices()) == [("updated", 1000)]
    assert feed(aggregator, scan).notices() == []
    clock.now += 3600
    notices += aggregator.notices()
    assert (notices[-1]["event"], notices[-1]["status"]) == ("closed", "closed")
    assert {each["id"] for each in notices} == {incidents_of(scan)[0]["id"]}


def test_an_incident_says_who_what_when_and_why():
    # The Community ID specification gives this flow's id among its examples.
    pair = {"source": "128.232.110.120", "destination": "66.35.250.204", "source_port": 34855}
    (incident,) = incidents_of(port_scan(50, port=lambda n: 80 + n, **pair), family="scan")
    assert incident["technique"]["id"] == "T1046"
    assert incident["first_seen"] == "2026-01-01T00:00:00.000000Z"
    assert incident["last_seen"] == "2026-01-01T00:00:00.490000Z"
    assert incident["reason"].startswith("128.232.110.120 tried 50 ports on 66.35.250.204")
    sample = incident["samples"][0]
    assert (sample["id"], sample["community_id"]) == ("F0", "1:LQU9qZlK+B5F3KDmev6m5PMibrg=")
    assert {reason["field"] for reason in sample["explanation"]} <= set(SYN)
    assert sample["explanation"]


@pytest.mark.parametrize("scattered", [False, True])
def test_spoofed_sources_push_out_neither_an_incident_nor_its_beginnings(scattered):
    aggregator = feed(Aggregator(capacity=2000), port_scan(at=-10))
    slow = flows(20, SYN, 0.5, source="10.0.0.77", destination="10.0.0.8", port=lambda n: n + 1)
    feed(aggregator, slow[:8])
    for first in range(0, 20_000, 1000):
        flood = spoofed_flood(1000, first)
        if scattered:
            flood = [
                {**each, "destination": each["source"].replace("198", "44", 1)} for each in flood
            ]
        feed(aggregator, flood)
    feed(aggregator, slow[8:] + port_scan(at=-10) + port_scan(3, at=60))
    found = aggregator.incidents()
    expected = {("scan", CLIENT, SERVER, 103), ("scan", "10.0.0.77", "10.0.0.8", 20)}
    assert set(outline(found)) == expected | (
        set() if scattered else {("dos", None, SERVER, 20_000)}
    )
    assert len(aggregator.snapshot()) < 400_000
    if not scattered:
        (flood,) = (each for each in found if each["family"] == "dos")
        assert flood["evidence"]["sources"] == pytest.approx(20_000, rel=0.1)


def test_past_the_limit_new_subjects_share_one_incident(monkeypatch):
    monkeypatch.setattr(register, "MOST_OPEN", 3)
    aggregator = Aggregator()
    for n in range(8):
        feed(aggregator, port_scan(20, source=f"10.0.1.{n}", at=n)).notices()
    assert [(each["source"], each["flows"]) for each in aggregator.incidents()] == [
        *((f"10.0.1.{n}", 20) for n in range(3)),
        (None, 100),
    ]


SCAN, GUESSING = ("scan", CLIENT, SERVER, 100), ("brute-force", CLIENT, SERVER, 30)


@pytest.mark.parametrize(
    ("entry", "left", "silenced"),
    [
        ("10.0.0.64/26", [], {"scan": 100, "brute-force": 30}),
        ("10.0.0.0/26", [SCAN, GUESSING], {}),
        ("fd00::/8", [SCAN, GUESSING], {}),
        (f"source={CLIENT}+family=scan", [GUESSING], {"scan": 100}),
        ("destination=10.0.0.0/28+port=2222", [SCAN], {"brute-force": 30}),
        ("port=1-95", [GUESSING], {"scan": 95}),
    ],
)
def test_allow_lists_silence_and_count_once(entry, left, silenced):
    aggregator, records = Aggregator([entry]), port_scan() + flows(30, LOGIN, 1, port=2222, at=5)
    for _ in range(2):
        assert outline(feed(aggregator, records).incidents()) == left
    assert aggregator.silenced == silenced


@pytest.mark.parametrize(
    "entry", ["", "10.0.0.5/8", "host=x", "port=9-1", "port=70000", "family=worm", "port=1+port=2"]
)
def test_a_faulty_allow_list_entry_is_named(entry):
    with pytest.raises(FlowsieveError, match="allow-list entry"):
        Aggregator([entry])


def test_a_damaged_snapshot_is_refused_and_changes_nothing():
    aggregator = feed(Aggregator(), port_scan())
    saved = aggregator.snapshot()
    middle = len(saved) // 2
    for damaged in (b"", saved[:middle], saved[:middle] + b"junk" + saved[middle + 4 :]):
        with pytest.raises(FlowsieveError, match="snapshot"):
            aggregator.restore(damaged)
    assert outline(aggregator.incidents()) == [SCAN]


ODD = st.sampled_from([None, "", "x", -1, 0, 0.5, 255, 65_535, 1e18, 1e29])
ODD_HOSTS = st.sampled_from(
    [None, "", "::", "0.0.0.0", "fe80::1%eth0", "::1", "a\0b", "<b>", SERVER]
)


@given(
    st.fixed_dictionaries(
        {},
        optional=dict.fromkeys([*SYN, "start", "source_port", "destination_port", "id"], ODD)
        | dict.fromkeys(["source", "destination"], ODD_HOSTS),
    )
)
def test_odd_records_cost_the_others_nothing(odd):
    strange = [{**each, **odd} for each in port_scan(30, source="10.0.0.1", destination="10.0.0.2")]
    aggregator = Aggregator()
    aggregator.add(evidence_of([detector().classify(port_scan() + strange)]))
    notices = aggregator.notices()
    assert SCAN in outline(notices)
    assert all(render(notice, form) for notice in notices for form in FORMATS)


def test_membership_marks_the_flows_of_counted_incidents():
    ordinary = flows(40, DOWNLOAD, 1, port=443)
    batches = [judged(ordinary + port_scan(), "scan"), judged(cic_records(50), "dos")]
    batches.append(judged(port_scan(3, at=2) + ordinary))
    assert [mask.tolist() for mask in flows_in_incidents(batches)] == [
        [False] * 40 + [True] * 100,
        [False] * 50,
        [True] * 3 + [False] * 40,
    ]
