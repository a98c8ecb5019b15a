"""A state folder that version 0.1 really wrote; see version_0_1/make.py."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from tests.support.incident_records import Clock, commit
from tests.support.receivers import webhook

from flowsieve.incidents.migration import SnapshotError, read_snapshot
from flowsieve.incidents.store import Store, outbox
from flowsieve.incidents.store.folder import try_lock
from flowsieve.sinks.dispatch import Delivery
from flowsieve.sinks.routes import parse_routes

OLD = Path(__file__).with_name("version_0_1")
EXPECTED = json.loads((OLD / "expected.json").read_text())
INCIDENTS = {each["id"]: each for each in EXPECTED["incidents"]}
SNAPSHOTS = [path.read_bytes() for path in sorted(OLD.rglob("snapshot.zip"))]


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(OLD / "state", tmp_path / "state")


def as_before(incidents):
    return {each["id"]: {key: each[key] for key in INCIDENTS[each["id"]]} for each in incidents}


def test_a_snapshot_gives_the_records_that_its_writer_gave():
    stored = [each for snapshot in SNAPSHOTS for each in read_snapshot(snapshot)]
    assert {each.id: each.record for each in stored} == INCIDENTS
    assert len(INCIDENTS) == 7
    assert all(each.announced.flows == each.record["flows"] for each in stored)


def test_a_damaged_snapshot_is_refused():
    whole = SNAPSHOTS[0]
    for damaged in (
        b"",
        whole[:-30],
        *(whole[:at] + b"\xff" + whole[at + 1 :] for at in (45, 900)),
    ):
        with pytest.raises(SnapshotError):
            read_snapshot(damaged)


def test_incidents_carry_on_and_are_not_announced_again(root):
    clock = Clock(read_snapshot(SNAPSHOTS[0])[0].active_at + 60)
    with closing(Store(root, "serve-8000", clock=clock)) as store:
        assert as_before(store.incidents()) == as_before(store.migrated()) == INCIDENTS
        assert commit(store) == []
        assert commit(store, EXPECTED["incidents"][0] | {"flows": 10**6}) == ["updated"]
    with closing(Store(root, "serve-8000", clock=clock)) as store:
        assert len(store.migrated()) == 7
        clock.now += 2 * 86400
        assert commit(store) == ["closed"] * 7
        assert (len(store.incidents()), store.migrated()) == (7, [])
        sinks = {route.subscription.sink for route in parse_routes(EXPECTED["sinks"], "json")}
        waiting = {each.sink: each.waiting for each in outbox.backlogs(store.database)}
        assert waiting == dict.fromkeys(sinks, 7)


def test_waiting_alerts_of_both_servers_reach_corrected_sinks(root, tmp_path):
    with webhook() as hook, closing(Store(root)) as store:
        delivery = Delivery(store, parse_routes([hook.url, f"eve+{tmp_path}/eve.json"], "json"))
        delivery.start()
        delivery.close(30)
    assert (as_before(hook.received), len(hook.received)) == (INCIDENTS, 7)
    events = map(json.loads, (tmp_path / "eve.json").read_text().splitlines())
    assert sorted(e["alert"]["metadata"]["incident_id"][0] for e in events) == sorted(INCIDENTS)


def test_incidents_that_a_snapshot_lacks_come_from_their_alerts(root, caplog):
    for path in root.rglob("snapshot.zip"):
        path.write_bytes(b"")
    with closing(Store(root)) as store:
        assert as_before(store.incidents()) == INCIDENTS
    assert "cannot take over" in caplog.text


def test_the_files_of_a_running_server_are_left_alone(root):
    with try_lock(root / "incidents/serve-8001/lock"):
        Store(root).close()
    assert [path.parent.name for path in root.rglob("snapshot.zip")] == ["serve-8001"]
