"""The store behind a real server process."""

import json
import resource
import shutil
from pathlib import Path

from tests.support.receivers import eventually, webhook
from tests.support.server import running_server
from tests.support.traffic import CLIENT, OUTSIDER, POLL, flows, port_scan

from flowsieve.http import incident_schemas as schemas

OLD = Path(__file__).with_name("version_0_1")


def test_triage_in_a_worker_reaches_the_sinks_and_outlives_a_kill(tmp_path):
    root = shutil.copytree(OLD / "state", tmp_path / "state")
    incidents = json.loads((OLD / "expected.json").read_text())["incidents"]
    path = next(f"/incidents/{each['id']}" for each in incidents if each["family"] == "botnet")
    with webhook() as hook:
        options = ("--state-dir", root, "--alerts", hook.url)
        with running_server(*options, "--workers", "2") as server:
            client = server.client
            assert client.get("/incidents").json()["total"] == len(incidents)
            foreign = {"Origin": "https://foreign.example"}
            assert client.patch(path, json={"note": "x"}, headers=foreign).status_code == 403
            offer = client.patch(path, json={"triage": "false-positive"}).json()["allow_offer"]
            assert client.post("/allow", json=offer).status_code == 201
            assert client.get("/hosts/10.0.0.68").json()["total_incidents"] == 1
            eventually(lambda: any(each["event"] == "triaged" for each in hook.received))
            server.process.kill()
        with running_server(*options) as server:
            incident = server.client.get(path).json()
            (entry,) = server.client.get("/allow").json()["entries"]
    assert (incident["triage"], incident["status"]) == ("false-positive", "closed")
    assert incident["allowed_by"] == entry["entry"] == offer["entry"]
    assert sum(each["event"] == "opened" for each in hook.received) == len(incidents)


def test_an_entry_stops_an_incident_at_once_and_real_records_keep_to_the_schemas():
    def scan(at):
        client.post("/classify", json=port_scan(at=at)).raise_for_status()
        (found,) = client.get("/incidents?family=scan").json()["incidents"]
        return found

    with running_server() as server:
        client = server.client
        client.post("/classify", json=flows(60, POLL, 60, destination=OUTSIDER, port=4444))
        first = scan(3600)
        path = f"/incidents/{first['id']}"
        for url, schema in {
            "/incidents": schemas.IncidentPage,
            path: schemas.IncidentDetail,
            "/hosts": schemas.HostPage,
            f"/hosts/{CLIENT}": schemas.Host,
        }.items():
            reply = schema.model_validate_json(client.get(url).content, strict=True)
        assert reply.leads[0].destination == OUTSIDER
        assert OUTSIDER in [peer.destination for peer in reply.peers]

        entry = client.post("/allow", json=client.get(path).json()["allow_offer"]).json()
        assert scan(3700) == first | {"status": "closed", "allowed_by": entry["entry"]}
        client.delete(f"/allow/{entry['id']}").raise_for_status()
        again = scan(3800)
    assert (again["status"], again["allowed_by"]) == ("open", None)
    assert again["flows"] > first["flows"]


def test_a_full_disk_makes_the_server_unready_and_alerts_still_go_out_once():
    with webhook() as hook, running_server("--alerts", hook.url) as server:
        client, pid = server.client, server.process.pid
        usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, usual[1]))
        sources = [f"10.0.1.{n}" for n in (1, 2, 3)]
        for n, source in enumerate(sources):
            scan = port_scan(source=source, destination=f"10.0.2.{n + 1}")
            client.post("/classify", json=scan).raise_for_status()
        eventually(lambda: len(hook.received) >= len(sources))
        eventually(lambda: client.get("/readyz").status_code == 503)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
        eventually(lambda: client.get("/readyz").is_success)
        assert client.get("/incidents").json()["total"] == len(sources)
    assert sorted(each["source"] for each in hook.received) == sources
