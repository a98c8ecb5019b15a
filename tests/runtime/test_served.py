"""The pipeline in real server processes."""

import json
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from tests.support.exporters import CONTAINERS, to_ndjson
from tests.support.observing import metric, wait_until
from tests.support.receivers import webhook
from tests.support.server import running_server
from tests.support.traffic import (
    CLIENT,
    DOWNLOAD,
    MIXED,
    SERVER,
    SYN,
    detector,
    families_and_hosts,
    flows,
    incidents_of,
    outline,
    port_scan,
)

from flowsieve import Pipeline

IN_ORDER = sorted(MIXED, key=lambda record: record["start"])
SCAN = port_scan(200)


@pytest.fixture(scope="module")
def server():
    with running_server("--workers=2", "--alerts=none", "--max-records=20000") as server:
        yield server


def post(server, records, **query):
    """On a new connection, and so to either worker."""
    body, headers = to_ndjson(records), {"Connection": "close"}
    return server.client.post("/classify", content=body, params=query, headers=headers)


def incidents(server, site=None):
    found = server.client.get("/incidents").raise_for_status().json()["incidents"]
    return [each for each in found if each["site"] == site]


def test_workers_give_the_verdicts_of_one_batch(server):
    cuts = [0, *range(300, 340), 400, 420, len(IN_ORDER)]
    replies = [post(server, IN_ORDER[a:b], site="order") for a, b in pairwise(cuts)]
    scores = [result["score"] for reply in replies for result in reply.json()["results"]]
    assert np.allclose(scores, Pipeline(detector()).classify(IN_ORDER).score, atol=1e-4)


def test_racing_senders_that_resend_give_the_same_incidents(server):
    expected = families_and_hosts(incidents_of(IN_ORDER))
    parts = [IN_ORDER[first : first + 10] for first in range(0, len(IN_ORDER), 10)]
    with ThreadPoolExecutor(2) as senders:
        replies = senders.map(lambda part: post(server, part, site="race"), parts + parts)
        assert {reply.status_code for reply in replies} == {200}
    wait_until(lambda: metric(server, "uncounted_flows_total", reason="resent") == len(IN_ORDER))
    wait_until(lambda: families_and_hosts(incidents(server, "race")) == expected)
    assert metric(server, "incidents_total", family="scan") > 0


def test_a_refused_request_and_one_without_context_leave_no_trace(server):
    before = metric(server, "flows_total")
    assert post(server, SCAN + flows(20_000, DOWNLOAD, 1), site="trace").status_code == 413
    assert metric(server, "flows_total") == before
    alone = post(server, SCAN, site="trace", context="off").json()["results"]
    assert alone[0]["verdict"] == "attack"
    assert post(server, SCAN, site="trace").json()["results"][0]["verdict"] == "benign"
    wait_until(lambda: outline(incidents(server, "trace")) == outline(incidents_of(SCAN)))


@pytest.mark.parametrize("query", ["site=a%0Ab", "site=%ff", f"site={'a' * 101}", "context=maybe"])
def test_a_faulty_site_or_context_is_refused(server, query):
    assert server.client.post(f"/classify?{query}", json=SCAN[:1]).status_code == 400


def test_when_the_supervisor_falls_behind_requests_are_refused_and_none_is_dropped(server):
    def counted():
        return sum(each["flows"] for each in incidents(server, "behind"))

    # One connection, and so one worker. These flows have no addresses, and need no context.
    body, url, accepted = CONTAINERS["csv"]([SYN] * 1000), "/classify?site=behind&reply=summary", 0
    server.process.send_signal(signal.SIGSTOP)
    try:
        while (reply := server.client.post(url, content=body)).status_code == 200:
            accepted += 1
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert reply.status_code == 429
    wait_until(lambda: counted() == accepted * 1000 > 0)


def test_an_announced_incident_its_alert_and_the_context_outlive_a_kill(tmp_path):
    with webhook(503) as hook:
        options = ("--alerts", hook.url, "--state-dir", str(tmp_path))
        with running_server(*options) as server:
            post(server, SCAN[:100]).raise_for_status()
            wait_until(lambda: hook.attempts)
            wait_until(lambda: metric(server, "context_checkpoints_total", outcome="saved"))
            server.process.kill()
        hook.status_for = lambda _: 200
        with running_server(*options) as server:
            wait_until(lambda: hook.received)
            post(server, SCAN).raise_for_status()
            assert outline(incidents(server)) == outline(incidents_of(SCAN))
    assert families_and_hosts(hook.received[:1]) == [("scan", CLIENT, SERVER)]
    assert len({each["id"] for each in hook.received}) == 1


def test_a_followed_log_is_read_once_over_a_kill(tmp_path):
    log = tmp_path / "flows.json"
    log.write_bytes(to_ndjson(SCAN[:100]) + b"\n")
    options = (f"--follow=lab={log}", f"--state-dir={tmp_path / 'state'}", "--alerts=none")
    with running_server(*options) as server:
        wait_until(lambda: incidents(server, "lab"))
        server.process.kill()
    with log.open("a") as file:
        file.writelines(json.dumps(record) + "\n" for record in SCAN[100:])
    with running_server(*options) as server:
        wait_until(lambda: metric(server, "flows_total"))
        (incident,) = incidents(server, "lab")
        assert metric(server, "flows_total") == 100
        assert 150 < incident["flows"] <= 200


def test_a_full_disk_makes_the_server_unready_until_there_is_room():
    with running_server("--alerts=none") as server:
        limit = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, limit[1]))
        assert post(server, SCAN).status_code == 200
        wait_until(lambda: "the store cannot be written" in server.client.get("/readyz").text)
        assert metric(server, "ready") == 0
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limit)
        wait_until(lambda: server.client.get("/readyz").status_code == 200)
        assert families_and_hosts(incidents(server)) == [("scan", CLIENT, SERVER)]
