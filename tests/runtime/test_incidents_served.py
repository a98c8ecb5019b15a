"""Incidents from a real server process, to real receivers."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from prometheus_client import REGISTRY
from tests.support.receivers import eventually, webhook
from tests.support.server import running_server
from tests.support.traffic import CLIENT, MIXED, SERVER, judged, outline, port_scan

from flowsieve.incidents.evidence import evidence_of
from flowsieve.runtime import alerting as service
from flowsieve.runtime.settings import AlertSettings


def test_two_workers_give_the_incidents_that_the_file_does(tmp_path):
    path, eve = tmp_path / "flows.json", tmp_path / "eve.json"
    path.write_text("\n".join(map(json.dumps, MIXED)))
    command = [Path(sys.executable).with_name("flowsieve"), "classify", "--incidents", path]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    expected = outline(map(json.loads, printed.splitlines()))
    assert len(expected) == 5

    options = ("--workers", "2", "--alerts", f"eve+file:{eve}", "--state-dir", str(tmp_path))
    with running_server(*options) as server, ThreadPoolExecutor(4) as senders:

        def post(first):
            batch, headers = MIXED[first : first + 50], {"Connection": "close"}
            server.client.post("/classify", json=batch, headers=headers).raise_for_status()

        list(senders.map(post, [*range(0, len(MIXED), 50)] * 2))
        eventually(lambda: outline(server.client.get("/incidents").json()["incidents"]) == expected)
        eventually(
            lambda: (
                'flowsieve_incidents_total{family="dos"} 1' in server.client.get("/metrics").text
            )
        )
    told = [json.loads(line)["alert"]["metadata"] for line in eve.read_text().splitlines()]
    latest = {each["incident_id"][0]: each for each in told}.values()
    standing = [int(each["flows"][0]) for each in latest if each["status"] == ["open"]]
    assert sorted(standing) == sorted(flows for *_, flows in expected)


def test_an_alert_outlives_a_dead_sink_and_a_killed_server(tmp_path):
    with webhook(503) as hook:
        options = ("--alerts", hook.url, "--state-dir", str(tmp_path))
        with running_server(*options) as server:
            assert server.client.post("/classify", json=port_scan()).status_code == 200
            eventually(lambda: hook.attempts)
            server.process.kill()
        hook.status_for = lambda _: 200
        with running_server(*options):
            eventually(lambda: hook.received)
    assert outline(hook.received) == [("scan", CLIENT, SERVER, 100)]


def run(settings, records, instance="test"):
    alerting = service.Alerting(settings, instance)
    alerting.start()
    alerting.submit(evidence_of([judged(records)]))
    eventually(alerting.incidents)
    alerting.close(30)


def test_a_restart_updates_what_it_had_announced(tmp_path, capfd):
    settings = AlertSettings(state_dir=tmp_path)
    run(settings, port_scan(40))
    run(settings, port_scan(100))
    run(settings, port_scan(20), instance="another")
    notices = list(map(json.loads, capfd.readouterr().out.splitlines()))
    assert [(each["event"], each["flows"]) for each in notices] == [
        ("opened", 40),
        ("updated", 100),
        ("opened", 20),
    ]


def test_a_damaged_snapshot_does_not_stop_the_service(tmp_path, caplog):
    settings = AlertSettings(state_dir=tmp_path, alerts=["none"])
    run(settings, port_scan())
    (snapshot,) = tmp_path.rglob("snapshot.zip")
    snapshot.write_bytes(b"")
    run(settings, port_scan())
    assert "starting without the earlier incidents" in caplog.text


def test_evidence_past_the_limit_is_dropped_and_counted(tmp_path, monkeypatch):
    def overload():
        return REGISTRY.get_sample_value("flowsieve_uncounted_flows_total", {"reason": "overload"})

    monkeypatch.setattr(service, "_MOST_WAITING_ROWS", 50)
    alerting = service.Alerting(AlertSettings(state_dir=tmp_path, alerts=["none"]))
    before = overload()
    alerting.submit(evidence_of([judged(port_scan(60))]))
    alerting.submit(evidence_of([judged(port_scan(30, at=9))]))
    alerting.start()
    alerting.close(30)
    assert outline(alerting.incidents()) == [("scan", CLIENT, SERVER, 60)]
    assert overload() - before == 30
