"""A real Alertmanager, and what Splunk, Elasticsearch and chat services are sent."""

import re
import socket
import subprocess
from contextlib import suppress

import httpx
import pytest
from tests.support.incident_records import commit, incident
from tests.support.receivers import delivering, eventually, webhook

from flowsieve.incidents.store import triage
from flowsieve.sinks.routes import RECEIVERS

CONSOLE = "https://ids.example/"


@pytest.fixture
def alertmanager(tmp_path):
    (tmp_path / "config.yml").write_text("{route: {receiver: none}, receivers: [{name: none}]}")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [
        *("prometheus-alertmanager", "--config.file=config.yml", "--storage.path=."),
        *(f"--web.listen-address={address}", "--cluster.listen-address="),
    ]

    def is_ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/-/ready").is_success

    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(is_ready)
            yield f"http://{address}"
        finally:
            process.kill()


def test_alertmanager_fires_while_an_incident_is_open_and_not_dismissed(alertmanager):
    def firing():
        return httpx.get(f"{alertmanager}/api/v2/alerts").json()

    def are_firing(*expected):
        labels = sorted((int(e["labels"]["incident"]), e["labels"]["severity"]) for e in firing())
        return labels == list(expected)

    with delivering(f"alertmanager+{alertmanager}", None, console_url=CONSOLE) as store:
        commit(store, incident(0, severity="low"), incident(1, site="lab"), incident(2))
        eventually(lambda: are_firing((1, "high"), (2, "high")))
        commit(store, incident(2, severity="critical"))
        eventually(lambda: are_firing((1, "high"), (2, "critical")))
        commit(store, incident(2, severity="critical", status="withdrawn"))
        eventually(lambda: are_firing((1, "high")))
        (alert,) = firing()
        assert alert["generatorURL"] == f"{CONSOLE}#/incidents/{incident(1)['id']}"
        assert alert["annotations"]["summary"] == "High severity: brute-force, 10.0.0.66"
        triage.decide(store.database, [incident(1)["id"]], "false-positive", None)
        eventually(are_firing)


@pytest.mark.parametrize("receiver", RECEIVERS)
def test_every_receiver_is_retried_until_it_takes_the_alert(receiver):
    scheme = "json" if receiver == "apprise" else "http"
    with webhook(503) as hook:
        with delivering(f"{receiver}+{scheme}://127.0.0.1:{hook.server_port}", None) as store:
            commit(store, incident())
            eventually(lambda: hook.attempts)
            hook.status_for = lambda _: 200
        (body,) = hook.received
    assert incident()["reason"] in str(body)


@pytest.mark.parametrize("place", ["T0KEN@{}", "x:T0KEN@{}/services/collector/event"])
def test_splunk_gets_its_header_and_envelope(place):
    with webhook() as hook:
        url = "http://" + place.format(f"127.0.0.1:{hook.server_port}")
        with delivering(f"eve+splunk+{url}", None, clock=lambda: 1e9) as store:
            commit(store, incident())
    ((method, path, headers),), (body,) = hook.requests, hook.received
    assert (method, path) == ("POST", "/services/collector/event")
    assert headers["Authorization"] == "Splunk T0KEN"
    assert set(body) <= {"time", "host", "source", "sourcetype", "index", "fields", "event"}
    assert (body["time"], body["event"]["event_type"]) == (1e9, "alert")


def test_elasticsearch_gets_one_document_however_often_it_is_retried():
    with webhook(429) as hook:
        url = (
            f"http://127.0.0.1:{hook.server_port}/ids?pipeline=geo#header=Authorization:ApiKey%20k"
        )
        with delivering(f"elasticsearch+{url}", None) as store:
            commit(store, incident())
            eventually(lambda: hook.attempts)
            hook.status_for = lambda body: 409 if body["event"]["id"].endswith("0") else 201
            commit(store, incident(1))
            eventually(lambda: hook.received)
    assert len({path for _, path, _ in hook.requests}) == 2
    for method, path, headers in hook.requests:
        assert (method, headers["Authorization"]) == ("PUT", "ApiKey k")
        assert re.fullmatch(r"/ids/_create/\w+\?pipeline=geo", path)
    assert "@timestamp" in hook.received[0]


def test_people_get_one_message_for_an_incident_and_none_that_is_low():
    hostile = "<!channel> @all\nevil.example"
    with webhook() as hook:
        with delivering(f"json://127.0.0.1:{hook.server_port}", None, console_url=CONSOLE) as store:
            commit(store, incident(0, name=hostile), incident(1, severity="low"))
            commit(store, incident(0, severity="critical", flows=900), final=True)
            triage.decide(store.database, [incident(0)["id"]], "confirmed", None)
            commit(store, incident(2, severity="low"))
            for severity in ("medium", "low", "medium"):
                commit(store, incident(2, severity=severity))
        first, second = hook.received
    assert first["title"] == "High severity: brute-force, 10.0.0.66"
    assert first["message"].splitlines() == [
        "10.0.0.66 guessed passwords: 100 flows.",
        "Domain:  !channel   all evil[.]example",
        "First seen: 2026-01-01 00:00:00 UTC",
        "ATT&CK: T1110 Brute Force",
        f"{CONSOLE}#/incidents/{incident(0)['id']}",
    ]
    assert second["title"].startswith("Medium")
