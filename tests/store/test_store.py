import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing

import pytest
from tests.support.incident_records import Clock, commit, incident, lead

from flowsieve.errors import FlowsieveError
from flowsieve.incidents.changes import Changes
from flowsieve.incidents.notices import Subscription
from flowsieve.incidents.store import Store, decided_incidents, records, state_root, triage

HOUR, DAY = 3600, 86400


def field(store, name):
    return [each[name] for each in store.incidents()]


def test_updates_are_paced_and_a_quiet_incident_closes():
    store = Store(clock=(clock := Clock()))
    for seconds, flows, events in [
        (0, 100, ["opened"]),
        (9, 200, []),
        (1, None, ["updated"]),
        (10, 399, []),
        (15 * 60 - 11, None, []),
        (1, None, ["updated"]),
        (HOUR - 15 * 60 + 9, None, []),
        (1, None, ["closed"]),
        (5, 399, []),
        (5, 400, ["updated"]),
    ]:
        clock.now += seconds
        assert commit(store, *[incident(flows=flows)] if flows else []) == events
    assert store.open_counts() == {("brute-force", "high"): 1}


def test_a_stop_and_a_change_of_severity_do_not_wait():
    store = Store(clock=Clock())
    commit(store, incident(0), incident(1))
    assert commit(store, incident(0, flows=101), incident(1, severity="critical")) == ["updated"]
    assert commit(store, final=True) == ["updated"]


def test_only_what_was_announced_is_withdrawn():
    store = Store()
    commit(store, incident(0))
    assert commit(store, *(incident(n, status="withdrawn") for n in (0, 1))) == ["withdrawn"]
    assert store.incidents() == []
    assert commit(store, incident(0)) == ["updated"]


def test_everything_in_a_commit_survives_kill_9(tmp_path, pytestconfig):
    script = """
import os, pathlib, sys
from tests.store.test_store import *
store = Store(pathlib.Path(sys.argv[1]), "serve-1")
store.outbox.subscribe([Subscription("hook", "", 0, False)])
store.commit(Changes(states={("a", "k"): b"old", ("b", "k"): b"gone"}), {"old.log": b"1"})
changes = Changes([incident()], [lead()], states={("a", "k"): b"new", ("b", "k"): None})
store.commit(changes, {"caf\\udce9.log": b"7", "old.log": None})
os.kill(os.getpid(), signal.SIGKILL)
"""
    ended = subprocess.run([sys.executable, "-c", script, tmp_path], cwd=pytestconfig.rootpath)
    assert ended.returncode == -signal.SIGKILL
    with closing(Store(tmp_path, "serve-2")) as store:
        assert (store.states(), store.positions()) == ([b"new"], {"caf\udce9.log": b"7"})
        assert (field(store, "flows"), store.leads()) == ([100], [lead()])
        assert len(store.outbox.oldest("hook")) == 1
        assert commit(store, incident()) == []


def test_a_faulty_change_does_not_block_later_ones():
    store = Store()
    with pytest.raises(sqlite3.IntegrityError):
        store.commit(Changes(leads=[lead(score=float("nan"))]))
    assert (commit(store, incident()), store.trouble) == (["opened"], None)


def test_servers_that_share_a_folder_keep_their_own_states(tmp_path):
    with closing(Store(tmp_path, "serve-1")) as one, closing(Store(tmp_path, "serve-2")) as two:
        one.commit(Changes([incident(1)], states={("", "k"): b"1"}))
        two.commit(Changes([incident(2)], states={("", "k"): b"2"}))
        assert (len(one.incidents()), one.open_counts().total()) == (2, 1)
    for name, states in [("serve-1", [b"1"]), ("serve-2", [b"2"]), ("stream", [])]:
        with closing(Store(tmp_path, name)) as store:
            assert store.states() == states


def test_the_incidents_of_a_server_that_is_gone_are_closed_in_the_end(tmp_path):
    clock = Clock()
    with closing(Store(tmp_path, "stream", clock=clock)) as gone:
        commit(gone, incident())
    with closing(Store(tmp_path, "serve", clock=clock)) as store:
        clock.now += 2 * HOUR
        assert commit(store) == []
        clock.now += DAY
        assert commit(store) == ["closed"]


def test_another_store_carries_on_from_exported_incidents():
    first, second, sending = Store(), Store(), Store()
    sending.outbox.subscribe([Subscription("hook", "", 0, False)])
    sending.enqueue(first.commit(Changes([incident()])))
    second.adopt(first.stored([incident()["id"]]))
    assert commit(second, incident(flows=101), final=True) == ["updated"]
    assert sending.outbox.waiting("hook") == 1


def test_history_is_kept_by_age():
    store = Store(clock=(clock := Clock()))
    store.commit(Changes([incident(n) for n in range(2100)], [lead()]))
    clock.now += 89 * DAY
    commit(store, incident(5000))
    assert len(store.incidents()) == 2101
    clock.now += 2 * DAY
    commit(store)
    assert (field(store, "id"), store.leads()) == ([incident(5000)["id"]], [])
    assert store.database.column("SELECT count(*) FROM incident_details") == [1]


def test_history_is_kept_by_size_and_open_incidents_always():
    store = Store(clock=(clock := Clock()), history_mb=0.05)
    commit(store, *(incident(n) for n in range(50)))
    assert len(store.incidents()) == 50
    clock.now += HOUR
    commit(store)
    kept = field(store, "id")
    assert 15 < len(kept) < 25
    assert kept == [incident(n)["id"] for n in range(50 - len(kept), 50)]


def test_the_best_leads_are_kept(monkeypatch):
    monkeypatch.setattr(records, "MOST_LEADS", 3)
    store = Store()
    store.commit(Changes(leads=[lead(n, score=n / 10) for n in range(6)]))
    store.commit(Changes(dropped_leads=[lead(4)["id"]]))
    assert [each["score"] for each in store.leads()] == [0.5, 0.3]


def test_an_incident_is_listed_under_the_users_own_host():
    store = Store(home=["198.51.100.0/24"])
    ends = [("10.0.0.1", "198.51.100.7"), ("198.51.100.8", "10.0.0.1"), ("10.0.0.2", "10.0.0.3")]
    commit(store, *(incident(n, [one], [other]) for n, (one, other) in enumerate(ends)))
    assert field(store, "host") == ["198.51.100.7", "198.51.100.8", "10.0.0.2"]


def test_a_new_setting_marks_incidents_and_erases_none(tmp_path):
    with closing(Store(tmp_path)) as store:
        commit(store, incident(0), incident(1, ["10.0.1.1"]))
    with closing(Store(tmp_path, allow=["10.0.0.0/24"])) as store:
        assert commit(store) == ["closed"]
        assert commit(store, incident(2)) == []
        assert field(store, "status") == ["closed", "open", "closed"]
        assert field(store, "allowed_by") == ["source=10.0.0.0/24", None, "source=10.0.0.0/24"]
        assert commit(store, incident(0, ["10.0.0.66", "10.0.2.2"], flows=200)) == ["updated"]
        assert field(store, "allowed_by")[0] is None


def test_an_entry_expires():
    store = Store(clock=(clock := Clock(time.time())))
    entry = triage.Entry.parse("10.0.0.66")
    triage.allow(store.database, entry, clock.now + HOUR, "")
    assert store.allow_entries() == [entry]
    clock.now += HOUR
    assert store.allow_entries() == []


def test_decisions_outlast_updates_and_can_be_read_beside_the_server(tmp_path):
    with pytest.raises(FlowsieveError, match="not a state folder"):
        decided_incidents(tmp_path)
    with closing(Store(tmp_path)) as store:
        commit(store, *(incident(n) for n in range(4)))
        for n, state in enumerate(["confirmed", "acknowledged", "false-positive"]):
            triage.decide(store.database, [incident(n)["id"]], state, "seen")
        commit(store, incident(0, flows=900))
        decided = [(e["triage"], e["note"], e["flows"]) for e in decided_incidents(tmp_path)]
    assert decided == [("confirmed", "seen", 900), ("false-positive", "seen", 100)]
    assert len(decided_incidents(tmp_path)) == 2


def test_a_damaged_file_is_set_aside(tmp_path, caplog):
    (tmp_path / "flowsieve.sqlite3").write_bytes(b"not a database" * 100)
    with closing(Store(tmp_path)) as store:
        assert (commit(store, incident()), store.trouble) == (["opened"], None)
    (aside,) = tmp_path.glob("*.damaged-*")
    assert aside.read_bytes().startswith(b"not a database")
    assert "the store is damaged" in caplog.text
    assert (tmp_path / "flowsieve.sqlite3").stat().st_mode & 0o077 == 0


def test_a_file_that_cannot_be_opened_leaves_memory_and_is_reported(tmp_path):
    (tmp_path / "flowsieve.sqlite3").mkdir()
    store = Store(tmp_path)
    assert commit(store, incident()) == ["opened"]
    assert "cannot be opened" in store.trouble


def test_a_newer_format_is_refused(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.database.run("PRAGMA user_version = 2")
    with pytest.raises(FlowsieveError, match="newer flowsieve"):
        Store(tmp_path)


def test_state_goes_wherever_it_safely_can(tmp_path, monkeypatch):
    blocked = tmp_path / "a file"
    blocked.touch()
    with pytest.raises(FlowsieveError, match="--state-dir"):
        state_root(blocked / "state")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    assert state_root(None) == tmp_path / "home/flowsieve"
    monkeypatch.setenv("XDG_STATE_HOME", str(blocked))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    temporary = state_root(None)
    assert temporary.parent == tmp_path
    temporary.chmod(0o777)
    assert state_root(None) is None
