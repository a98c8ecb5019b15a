"""The tracker: what an incident says, when it ends, its limits, and carrying on after a restart."""

import json
import pickle
import re
from collections import Counter

import pytest
from tests.support.office_runs import SMALL, in_order, pieces
from tests.support.traffic import (
    CLIENT,
    LOGIN,
    OUTSIDER,
    POLL,
    SERVER,
    SYN,
    background,
    detector,
    families_and_hosts,
    flows,
    host,
    outline,
    port_scan,
    spoofed_flood,
)

from flowsieve.context.connections import connections_of
from flowsieve.context.context import Context
from flowsieve.incidents import active, pending
from flowsieve.incidents.allow import Entry
from flowsieve.incidents.grouping import are_enough
from flowsieve.incidents.sampling import ExplanationSampler
from flowsieve.incidents.selection import evidence_of
from flowsieve.incidents.suspects import BEHAVIOUR, EXPLANATION, Suspects
from flowsieve.incidents.tracker import Tracker
from flowsieve.times import iso_time

HOUR = 3600
SCAN, GUESSING = ("scan", CLIENT, SERVER), ("brute-force", CLIENT, SERVER)
ATTACKS = {
    "scan": port_scan(200),
    "guessing": flows(120, LOGIN, 2, port=22),
    "guessing from outside": flows(120, LOGIN, 2, source=OUTSIDER, port=22),
    "flood": spoofed_flood(3000),
    "beacon": flows(120, POLL, 300, destination=OUTSIDER, port=4444),
    "background": background(),
}


class Watch:
    """A context and a tracker, with the latest of everything that the tracker has given."""

    def __init__(self):
        self.context, self.tracker = Context(scale=16 * SMALL), Tracker()
        self.records, self.states = {}, {}

    def take(self, records):
        read = detector().read(records)
        seen = self.context.observe(connections_of(read))
        evidence = evidence_of(detector(), detector().judge(read, seen=seen), seen)
        # It crosses from a worker's process to the tracker's.
        self.tracker.add(pickle.loads(pickle.dumps(evidence)))
        changes = self.tracker.take_changes()
        self.records |= {each["id"]: each for each in changes.incidents}
        self.states = {key: state for key, state in (self.states | changes.states).items() if state}
        return list(self.records.values())


def test_an_incident_says_who_what_when_and_why():
    # The Community ID specification gives this flow's id among its examples.
    pair = {"source": "128.232.110.120", "destination": "66.35.250.204", "source_port": 34855}
    scan = port_scan(101, port=lambda n: 180 - n, **pair)
    (incident,) = Watch().take(scan)
    assert (incident["attack_type"], incident["technique"]["id"]) == ("port-scan", "T1046")
    assert (incident["source"], incident["destination"]) == (pair["source"], pair["destination"])
    assert (incident["site"], incident["port"], incident["name"]) == (None, None, None)
    assert incident["first_seen"] < "2026-01-01T00:00:00.3"
    assert incident["last_seen"] == iso_time(scan[-1]["start"])
    assert incident["reason"].startswith(
        f"128.232.110.120 tried {incident['flows']} ports on 66.35.250.204"
    )
    assert (
        sum(count for _, count in incident["evidence"]["timeline"]["counts"]) == incident["flows"]
    )
    samples = {each["id"]: each for each in incident["samples"]}
    assert samples["F100"]["community_id"] == "1:LQU9qZlK+B5F3KDmev6m5PMibrg="
    assert any(each["explanation"] for each in samples.values())
    assert json.loads(json.dumps(incident, allow_nan=False))["id"] == incident["id"]


def test_a_replay_gives_the_same_id():
    assert Watch().take(ATTACKS["scan"]) == Watch().take(ATTACKS["scan"])


def test_nothing_is_reported_twice():
    watch = Watch()
    watch.take(ATTACKS["scan"])
    assert not watch.tracker.take_changes()


@pytest.mark.parametrize(("hours", "incidents"), [(5, 1), (10, 2)])
def test_a_long_silence_makes_a_new_incident(hours, incidents):
    records = port_scan() + port_scan(port=lambda n: 200 + n, at=hours * HOUR)
    assert families_and_hosts(Watch().take(records)) == [SCAN] * incidents


def test_late_flows_that_bridge_a_silence_leave_one_incident():
    watch = Watch()
    for hours in (0, 10, 5):
        found = watch.take(port_scan(port=lambda n, hours=hours: 200 * hours + n, at=hours * HOUR))
    (left,) = (each for each in found if each["status"] == "open")
    assert families_and_hosts([left]) == [SCAN]
    assert left["last_seen"] > "2026-01-01T10"
    assert left["evidence"]["ports"] == left["flows"]
    assert sum(count for _, count in left["evidence"]["timeline"]["counts"]) == left["flows"]


def test_a_floods_sources_are_estimated_in_little_room():
    watch = Watch()
    (flood,) = (each for each in watch.take(spoofed_flood(20_000)) if each["family"] == "dos")
    assert flood["flows"] > 19_000
    assert flood["evidence"]["sources"] == pytest.approx(flood["flows"], rel=0.1)
    assert sum(map(len, watch.states.values())) < 50_000


def test_past_the_limit_new_subjects_share_one_incident(monkeypatch):
    monkeypatch.setattr(active, "MOST_ACTIVE", 3)
    watch = Watch()
    for n in range(8):
        found = watch.take(port_scan(source=f"10.0.1.{n}", destination=f"10.0.2.{n}", at=n))
    assert [each["source"] for each in found] == ["10.0.1.0", "10.0.1.1", "10.0.1.2", None]
    assert found[-1]["evidence"]["sources"] == 5
    later = watch.take(port_scan(source="10.0.1.99", destination="10.0.2.99", at=7 * HOUR))
    assert later[-1]["source"] == "10.0.1.99"


def test_flows_that_are_dropped_for_want_of_room_are_counted(monkeypatch):
    monkeypatch.setattr(pending, "MOST_ROWS", 50)
    watch = Watch()
    probes = flows(100, SYN, 1, source=host, destination=lambda n: f"10.{n}.0.1", port=23)
    assert watch.take(probes) == []
    assert 50 <= watch.tracker.uncounted["forgotten"] < 100


@pytest.mark.parametrize("name", ATTACKS)
def test_a_restored_tracker_carries_on_exactly(name):
    records, steady, restarted = ATTACKS[name], Watch(), Watch()
    middle = len(records) // 2
    assert steady.take(records[:middle]) == restarted.take(records[:middle]) != []
    restarted.tracker = Tracker()
    restarted.tracker.restore(restarted.states.values())
    assert restarted.take(records[middle:]) == steady.take(records[middle:])


@pytest.mark.parametrize("name", ATTACKS)
def test_further_flows_join_an_adopted_incident(name):
    records, steady, restarted = ATTACKS[name], Watch(), Watch()
    middle = len(records) // 2
    steady.take(records[:middle])
    earlier = restarted.take(records[:middle])
    restarted.tracker, restarted.records = Tracker(), {}
    for number, record in enumerate(earlier):
        record["id"] = f"old{number}"
        restarted.tracker.adopt(record)
        restarted.tracker.adopt(record)
    found = restarted.take(records[middle:])
    assert {each["id"] for each in found} <= {each["id"] for each in earlier}
    assert outline(found)[-1] in outline(steady.take(records[middle:]))


@pytest.mark.parametrize(
    ("entry", "left", "silenced"),
    [
        ("10.0.0.64/26", [], {"scan", "brute-force"}),
        ("10.0.0.0/26", [GUESSING, SCAN], set()),
        ("fd00::/8", [GUESSING, SCAN], set()),
        (f"source={CLIENT}+family=scan", [GUESSING], {"scan"}),
        ("destination=10.0.0.0/28+port=2222", [SCAN], {"brute-force"}),
        ("port=1-100", [GUESSING], {"scan"}),
        (f"source={CLIENT}+site=oslo", [GUESSING, SCAN], set()),
        ("name=example.net", [GUESSING, SCAN], set()),
    ],
)
def test_allow_entries_silence_flows_and_count_them_once(entry, left, silenced):
    watch, records = Watch(), in_order(flows(60, LOGIN, 1, port=2222), port_scan(at=600))
    watch.tracker.allow = [Entry.parse(entry)]
    assert families_and_hosts(watch.take(records)) == left
    counts = watch.tracker.silenced.copy()
    assert families_and_hosts(watch.take(records)) == left
    assert (watch.tracker.silenced, set(counts)) == (counts, silenced)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("scan", r"10\.0\.0\.66 tried \d+ ports on 10\.0\.0\.9: \d+ flows"),
        ("guessing", r"10\.0\.0\.66 .* port 22 on 10\.0\.0\.9: \d+ flows in \d minutes"),
        ("flood", r"About \d,\d00 sources flooded port 80 on 10\.0\.0\.9"),
        ("background", r"Background probing: \d+ sources tried \d+ ports on 10\.0\.0\.9"),
        (
            "beacon",
            r"10\.0\.0\.66 called 203\.0\.113\.7:4444 every 300 s \(±0%\) for 10 hours, "
            r"1\.0 KB each time\. No other host uses it; first seen 2026-01-01 00:00",
        ),
    ],
)
def test_a_reason_states_the_behaviour(name, words):
    assert re.match(words, Watch().take(ATTACKS[name])[-1]["reason"])


@pytest.mark.parametrize(
    ("score", "count", "by_conversation", "enough"),
    [
        (0.95, 3, False, True),
        (0.75, 14, False, False),
        (0.75, 15, False, True),
        (0.6, 99, False, False),
        (0.75, 99, True, False),
    ],
)
def test_many_likely_flows_add_up_except_in_one_conversation(score, count, by_conversation, enough):
    rows = Suspects.blank(count).rows
    rows["score"], rows["by_conversation"], rows["sure_flows"] = score, by_conversation, 3
    rows["basis"], rows["source_is_home"] = BEHAVIOUR, True
    rows["start"] = rows["calls"] = range(count)
    assert are_enough(rows, Counter()) == enough


def test_a_host_is_explained_only_as_often_as_its_incident_can_show():
    sampler, context, explained = ExplanationSampler(), Context(scale=2**-8), []
    for part in pieces(port_scan(600) + port_scan(100, source="10.0.0.67", at=9), 100):
        read = detector().read(part)
        seen = context.observe(connections_of(read))
        evidence = evidence_of(detector(), detector().judge(read, seen=seen), seen, "", sampler)
        explained.append(sum(each is not None for each in evidence.suspects.texts[:, EXPLANATION]))
    assert explained == [1, 1, 1, 0, 0, 0, 1]
