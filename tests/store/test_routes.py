"""The routes for triage, behind the real gate, on a store of invented incidents."""

import csv
import io
import json
import time
from contextlib import contextmanager
from datetime import datetime

import pytest
from fastapi import FastAPI
from tests.support.in_process import client_of
from tests.support.incident_records import START, commit, incident, lead
from tests.support.receivers import delivering, eventually, webhook

from flowsieve.http import exports
from flowsieve.http import incident_schemas as schemas
from flowsieve.http.access import Access
from flowsieve.http.gate import Gate
from flowsieve.http.incident_routes import add_incident_routes
from flowsieve.http.settings import ServeSettings
from flowsieve.incidents.changes import Changes
from flowsieve.incidents.store import search

DAY = 86400
INCIDENTS = [
    incident(0),
    incident(
        1, ["10.0.1.5"], ["203.0.113.7"], family="botnet", severity="critical", name="c2.test"
    ),
    incident(2, ["198.51.100.1"], family="scan", severity="low", site="lab"),
    incident(3, ["2001:db8::1"], ["fd00::9"], at=START + DAY, severity="medium"),
    incident(4, ["10.0.0.66", "10.0.0.67"], ["10.0.2.1"], at=START + DAY, family="dos"),
    incident(5),
]
LEADS = [lead(0, score=0.2), lead(1, "10.0.7.7", 0.9), lead(2, "10.0.7.8", 0.4, family="scan")]
PEER = {"destination": "192.0.2.5", "name": "mail.test", "port": 993, "protocol": "tcp", "flows": 9}
PEER |= dict.fromkeys(("first_seen", "last_seen"), "2026-01-01T00:00:00Z")


@contextmanager
def serving(root, sinks="none", token=None, **options):
    with delivering(sinks, root, **options) as store:
        if not store.incidents():
            store.commit(Changes(INCIDENTS, LEADS))
            commit(store, incident(5, status="withdrawn"))
        add_incident_routes(app := FastAPI(), store.database, store.commit, lambda *_: [PEER])
        with client_of(Gate(app, Access(ServeSettings(token=token)))) as client:
            client.store = store
            yield client


@pytest.fixture
def client(tmp_path):
    with serving(tmp_path) as client:
        yield client


def numbers(client, query="", name="incidents"):
    reply = client.get(f"/{name}?{query}").raise_for_status().json()
    return [int(each["id"], 16) for each in reply[name]]


def path(number):
    return f"/incidents/{number:016x}"


@pytest.mark.parametrize("few", [1, 2000])
def test_filters(client, few, monkeypatch):
    monkeypatch.setattr(search, "_FEW", few)
    client.patch(path(1), json={"triage": "confirmed"})
    for query, expected in {
        "": [4, 3, 2, 1, 0],
        "host=&family=&severity=&status=&triage=&since=&until=&limit=&cursor=": [4, 3, 2, 1, 0],
        "order=oldest": [0, 1, 2, 3, 4],
        "listed_under=10.0.0.9": [2],
        "listed_under=none": [],
        "order=severity": [1, 4, 0, 3, 2],
        "host=10.0.0.9": [2, 0],
        "host=10.0.0.67": [4],
        "host=10.0.1.1/24,2001:DB8::/32": [3, 1],
        "host=0.0.0.0/0": [4, 2, 1, 0],
        "family=scan&family=dos": [4, 2],
        "severity=high,critical&host=10.0.0.66": [4, 0],
        "status=withdrawn": [5],
        "status=closed": [],
        "triage=confirmed": [1],
        "site=lab": [2],
        "id=0000000000000003": [3],
        "since=2026-01-02": [4, 3],
        f"since={START + 61}&until=2026-01-01T02:00:01%2B02:00": [1],
    }.items():
        assert numbers(client, query) == expected, query
    assert numbers(client, name="leads") == [1, 2, 0]
    assert numbers(client, "host=10.0.7.0/24&family=botnet", "leads") == [1]


def test_a_faulty_query_is_refused_by_name(client):
    for query in (
        *("incidents?hots=10.0.0.1", "incidents?hots=", "incidents?host=pc", "hosts?family=worm"),
        *("incidents?since=yesterday", "incidents?limit=0", "incidents?cursor=WzFd"),
        *("leads?severity=high", "leads?cursor=é", "hosts/10.0.0.1?limit=1"),
    ):
        reply = client.get(f"/{query}")
        assert reply.status_code == reply.json()["status"] == 400, query
        assert query.partition("?")[2].partition("=")[0] in reply.json()["detail"]


@pytest.mark.parametrize(
    "view",
    [
        "incidents?order=newest",
        "incidents?order=oldest",
        "incidents?order=severity",
        "leads?",
        "hosts?",
    ],
)
def test_pages_and_exports_hold_every_match_once(client, view, monkeypatch):
    name = view.partition("?")[0]
    whole, paged, cursor = client.get(f"/{view}").json()[name], [], ""
    while cursor is not None:
        page = client.get(f"/{view}&limit=2&cursor={cursor}").json()
        paged, cursor = paged + page[name], page["next_cursor"]
        assert page["total"] == len(whole) > 2
    monkeypatch.setattr(exports, "_PAGE", 2)
    assert paged == whole == client.get(f"/{view}&export=json").json()[name]
    assert client.get(f"/{view}&export=csv").text.count("\r\n") == len(whole) + 1


def test_paging_is_steady_while_incidents_arrive_and_are_triaged(client):
    first = client.get("/incidents?triage=new&limit=2").json()
    ids = [each["id"] for each in first["incidents"]]
    client.patch("/incidents", json={"ids": ids, "triage": "acknowledged"})
    commit(client.store, incident(9, at=START + 2 * DAY))
    assert numbers(client, f"triage=new&cursor={first['next_cursor']}") == [2, 1, 0]


def test_text_stays_text_in_a_spreadsheet(client):
    for number, note in enumerate(["=1+1", " @SUM(A1)", 'café; "b",\n-c']):
        client.patch(path(number), json={"note": note})
    exported = client.get("/incidents?export=csv&order=oldest").content.decode("utf-8-sig")
    notes = [row["note"] for row in csv.DictReader(io.StringIO(exported))]
    assert notes == ["'=1+1", "' @SUM(A1)", 'café; "b",\n-c', "", ""]


def test_replies_keep_to_their_schemas(client):
    client.post("/allow", json={"entry": "10.0.0.66"})
    for url, schema in {
        "/incidents": schemas.IncidentPage,
        path(0): schemas.IncidentDetail,
        "/leads?export=json": schemas.LeadPage,
        "/leads": schemas.LeadPage,
        "/hosts": schemas.HostPage,
        "/hosts/10.0.0.66": schemas.Host,
        "/allow": schemas.AllowEntries,
    }.items():
        schema.model_validate_json(client.get(url).content, strict=True)


def test_hosts_are_ranked_by_what_still_needs_a_decision(client):
    def ranked(query=""):
        return [each["host"] for each in client.get(f"/hosts?{query}").json()["hosts"]]

    assert ranked() == [
        *("10.0.1.5", "10.0.0.66", "10.0.2.1", "fd00::9", "10.0.0.9"),
        *("10.0.7.7", "10.0.7.8"),
    ]
    client.patch(path(1), json={"triage": "acknowledged"})
    client.patch(path(0), json={"triage": "false-positive"})
    assert ranked() == [
        *("10.0.2.1", "fd00::9", "10.0.0.9", "10.0.1.5"),
        *("10.0.7.7", "10.0.7.8", "10.0.0.66"),
    ]
    assert ranked("triage=false-positive") == ["10.0.0.66"]


@pytest.mark.parametrize("few", [1, 2000])
def test_a_ranked_host_has_the_reason_of_its_most_urgent_incident_or_lead(client, few, monkeypatch):
    monkeypatch.setattr(search, "_FEW", few)
    commit(client.store, incident(6, severity="critical", reason="Worse."))

    def reasons(network):
        return [each["reason"] for each in client.get(f"/hosts?host={network}").json()["hosts"]]

    assert reasons("10.0.0.64/30") == ["Worse.", INCIDENTS[4]["reason"]]
    client.patch(path(6), json={"triage": "acknowledged"})
    assert reasons("10.0.0.64/30")[0] == INCIDENTS[0]["reason"]
    assert reasons("10.0.7.7") == [LEADS[1]["reason"]]


def test_a_hosts_page(client):
    host = client.get("/hosts/10.0.0.66").json()
    assert (host["total_incidents"], len(host["leads"]), host["peers"]) == (2, 1, [PEER])
    assert host["names"] == ["updates.example.net", "mail.test"]
    assert client.get("/hosts/pc").status_code == 400


def test_triage_is_kept_and_sinks_hear_of_each_change(tmp_path):
    with webhook() as hook, serving(tmp_path, hook.url) as client:
        for change in ({"triage": "confirmed", "note": "seen"}, {"note": "seen"}, {"note": ""}):
            assert client.patch(path(0), json=change).json()["triage"] == "confirmed"
        many = {"ids": [INCIDENTS[1]["id"], "unknown"], "triage": "acknowledged"}
        assert client.patch("/incidents", json=many).status_code == 404
        assert numbers(client, "triage=acknowledged") == []
        many["ids"][1] = INCIDENTS[2]["id"]
        assert len(client.patch("/incidents", json=many).json()["incidents"]) == 2
        eventually(lambda: len(hook.received) == 11)
    assert [(each["event"], each["triage"], each["note"]) for each in hook.received[7:]] == [
        ("triaged", "confirmed", "seen"),
        ("triaged", "confirmed", ""),
        *[("triaged", "acknowledged", "")] * 2,
    ]
    with serving(tmp_path) as client:
        assert numbers(client, "triage=new&status=open") == [4, 3]


def test_a_faulty_change_is_refused(client):
    as_json = {"Content-Type": "application/json"}
    for body in ('{"triage": "done"}', '{"status": "closed"}', '{"note": "\\ud800"}', "{", "[]"):
        assert client.patch(path(0), content=body, headers=as_json).status_code == 400
    assert client.patch(path(0), json={"note": "x" * 300_000}).status_code == 413
    assert client.patch(path(99), json={}).status_code == 404
    for body in ({"entry": "pc"}, {"entry": "10.0.0.1", "expires": "2020-01-01"}):
        assert client.post("/allow", json=body).status_code == 400


def test_a_dismissal_offers_an_entry_that_is_kept_and_can_be_undone(tmp_path):
    with webhook() as hook:
        with serving(tmp_path, hook.url) as client:
            offer = client.patch(path(0), json={"triage": "false-positive"}).json()["allow_offer"]
            days = (datetime.fromisoformat(offer["expires"]).timestamp() - time.time()) / DAY
            assert round(days) == 30
            added = client.post("/allow", json=offer).json()
            assert list(map(str, client.store.allow_entries())) == [offer["entry"]]
            assert numbers(client, "allowed=true") == numbers(client, "status=closed") == [0]
        with serving(tmp_path, hook.url, allow=["192.0.2.1"]) as client:
            kept, configured = client.get("/allow").json()["entries"]
            assert kept == added
            assert client.delete(f"/allow/{configured['id']}").status_code == 409
            assert client.delete(f"/allow/{kept['id']}").status_code == 204
            assert client.delete(f"/allow/{kept['id']}").status_code == 404
            assert list(map(str, client.store.allow_entries())) == ["source=192.0.2.1"]
    assert [(each["event"], each["status"], each["allowed_by"]) for each in hook.received[7:]] == [
        ("triaged", "open", None),
        ("closed", "closed", offer["entry"]),
        ("updated", "open", None),
    ]


@pytest.mark.parametrize(
    ("token", "headers", "status"),
    [
        (None, {"Origin": "https://foreign.example"}, 403),
        (None, {"Origin": "http://localhost:3000"}, 403),
        (None, {"Origin": "null"}, 403),
        (None, {"Host": "foreign.example", "Origin": "http://foreign.example"}, 403),
        ("s3cret", {"Origin": "https://foreign.example"}, 401),
        ("s3cret", {"Authorization": "Bearer wrong"}, 401),
    ],
)
def test_a_foreign_page_can_change_nothing(tmp_path, token, headers, status):
    own = {"Host": "localhost", "Origin": "http://localhost", "Authorization": "Bearer s3cret"}
    with serving(tmp_path, token=token) as client:
        assert client.post("/allow", json={"entry": "192.0.2.1"}, headers=own).status_code == 201
        before = client.store.incidents(), client.store.allow_entries()
        for method, url, body in [
            ("PATCH", path(0), {"triage": "false-positive"}),
            ("PATCH", "/incidents", {"ids": [INCIDENTS[0]["id"]], "triage": "false-positive"}),
            ("POST", "/allow", {"entry": "0.0.0.0/0"}),
            ("DELETE", "/allow/1", None),
            ("OPTIONS", "/allow", None),
        ]:
            reply = client.request(method, url, json=body, headers=headers)
            assert reply.status_code == status
            assert "access-control-allow-origin" not in reply.headers
        # What a form can send, even from a browser that leaves Origin out.
        for kind in ({"Content-Type": "text/plain"}, {}):
            form = client.post("/allow", content=json.dumps({"entry": "::/0"}), headers=own | kind)
            assert form.status_code == 400
        assert (client.store.incidents(), client.store.allow_entries()) == before
