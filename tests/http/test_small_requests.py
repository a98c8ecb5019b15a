"""Small requests with known keys skip the app, and must be treated as if they had not."""

import json
import signal
from http.client import parse_headers

import pytest
from tests.support.exporters import to_json, to_ndjson, zeek_flow, zeek_probe
from tests.support.flows import mixed
from tests.support.observing import connect, metric, request_head, wait_until_compiled
from tests.support.server import running_server
from tests.support.traffic import outline

TOKEN = "a-token-for-these-tests"
BEARER = f"Authorization: Bearer {TOKEN}"
FLOW = to_json(zeek_flow(0))


@pytest.fixture(scope="module")
def server():
    limits = ("--alerts=none", "--max-records=5", "--client-timeout=2")
    with running_server(*limits, env={"FLOWSIEVE_TOKEN": TOKEN}) as server:
        wait_until_compiled(server)
        server.client.post("/classify", content=FLOW).raise_for_status()
        yield server


def request(body, *headers):
    return request_head(len(body), BEARER, *headers) + body


def read_reply(stream):
    status, headers = int(stream.readline().split()[1]), parse_headers(stream)
    return status, headers, json.loads(stream.read(int(headers["Content-Length"])))


def test_the_reply_is_that_of_the_app(server):
    direct = server.client.post("/classify", content=FLOW)
    chunked = server.client.post("/classify", content=iter([FLOW]))
    assert direct.content == chunked.content
    assert dict(direct.headers, date="") == dict(chunked.headers, date="")


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"headers": {"Authorization": "Bearer wrong"}}, 401),
        ({"headers": {"Content-Type": "image/png"}}, 415),
        ({"params": {"model": "nobody"}}, 422),
        ({"params": {"model": "cic"}}, 422),
        ({"params": {"reply": "wrong"}}, 400),
        ({"content": to_json([zeek_flow(0)] * 6)}, 413),
        ({"method": "PUT"}, 405),
        ({"url": "/classify/more"}, 404),
    ],
)
def test_every_refusal_still_holds(server, changes, status):
    before = metric(server, "flows_total")
    plain = {"method": "POST", "url": "/classify", "content": FLOW}
    assert server.client.request(**plain | changes).status_code == status
    assert metric(server, "flows_total") == before


def test_pipelined_requests_are_answered_in_order(server):
    flows = [zeek_flow(number) for number in range(5)]
    flows[2]["orig_pkts"] = -1
    sent = b"".join(request(to_json(flow)) for flow in flows)
    with connect(server) as client, client.makefile("rb") as stream:
        client.sendall(sent[:-9])
        replies = [read_reply(stream) for _ in flows[:-1]]
        client.sendall(sent[-9:])
        replies.append(read_reply(stream))
    results = [body["results"][0] for _, _, body in replies]
    assert [result["id"] for result in results] == [flow["uid"] for flow in flows]
    assert results[2]["verdict"] == "unscored"


def test_a_client_may_ask_for_the_connection_to_close(server):
    with connect(server) as client, client.makefile("rb") as stream:
        client.sendall(request(FLOW, "Connection: close"))
        status, headers, _ = read_reply(stream)
        assert (status, headers["Connection"], stream.read()) == (200, "close", b"")


def test_a_body_that_stalls_is_cut_off(server):
    with connect(server) as client:
        client.sendall(request(FLOW)[:-1])
        assert client.recv(12) == b"HTTP/1.1 408"


def test_a_stop_finishes_a_request_or_says_to_come_again():
    with running_server("--drain-seconds=3") as server:
        server.client.post("/classify", content=FLOW).raise_for_status()
        with connect(server) as prompt, connect(server) as stalled, connect(server) as idle:
            for client in (prompt, stalled):
                client.sendall(request(FLOW)[:-1])
            idle.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            with idle.makefile("rb") as stream:
                assert read_reply(stream)[0] == 200
            server.client.get("/models").raise_for_status()
            server.process.send_signal(signal.SIGTERM)
            assert idle.recv(1) == b""
            prompt.sendall(FLOW[-1:])
            assert (prompt.recv(12), stalled.recv(12)) == (b"HTTP/1.1 200", b"HTTP/1.1 503")


def test_flows_sent_one_by_one_give_the_incidents_of_one_batch():
    feeds = [[*map(zeek_flow, range(50)), *map(zeek_probe, range(300))], mixed(10) * 40]

    def incidents(site, bodies):
        for body in bodies:
            server.client.post(f"/classify?site={site}", content=body).raise_for_status()
        found = server.client.get("/incidents").json()["incidents"]
        return sorted(outline(each for each in found if each["site"] == site), key=str)

    with running_server("--alerts=none") as server:
        wait_until_compiled(server)
        together = incidents("together", map(to_ndjson, feeds))
        assert incidents("apart", (to_json(each) for feed in feeds for each in feed)) == together
    assert len(together) >= 2
