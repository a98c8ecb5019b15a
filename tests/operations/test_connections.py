"""Slow clients, endless headers, and more work than the service can hold."""

import select
import socket
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from tests.support.exporters import to_json, to_ndjson, zeek_flow
from tests.support.observing import connect, metric, request_head, wait_until
from tests.support.server import running_server

FLOW = to_json(zeek_flow(0))
BATCH = to_ndjson([zeek_flow(0)] * 2000)
MOST_CONNECTIONS = 40


@pytest.fixture(scope="module")
def server():
    limits = ("--client-timeout=1", f"--max-connections={MOST_CONNECTIONS}", "--max-pending-mb=1")
    with running_server(*limits, "--alerts=none") as server:
        yield server


def post(server, body=BATCH):
    return server.client.post("/classify", content=body)


def test_slow_clients_are_cut_off_and_hold_nobody_up(server):
    starts = {
        b"": b"",
        b"POST /classify HTTP/1.1\r\nX-Slow: ": b"HTTP/1.1 408",
        request_head(100_000) + b"[": b"HTTP/1.1 408",
    }
    clients = {connect(server): start for start in starts}
    for client, start in clients.items():
        client.sendall(start)
    assert post(server, FLOW).status_code == 200
    for _ in range(300):
        for client in select.select(clients, [], [], 0.1)[0]:
            with client:
                assert client.recv(12) == starts[clients.pop(client)]
        for client in filter(clients.get, clients):
            client.sendall(b" ")
        if not clients:
            break
    assert not clients


def test_a_slow_but_steady_upload_is_served(server):
    with connect(server) as client:
        client.sendall(request_head(len(BATCH)))
        for start in range(0, len(BATCH), 50_000):
            select.select([client], [], [], 0.12)
            client.sendall(BATCH[start : start + 50_000])
        assert client.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize(
    "start",
    [
        b"GET /",
        b"GET /healthz HTTP/1.1\r\nX-Long: ",
        b"POST /classify HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX: ",
    ],
    ids=["path", "header", "trailer"],
)
def test_endless_headers_are_refused(server, start):
    with connect(server) as client:
        client.sendall(start)
        for _ in range(50):
            if select.select([client], [], [], 0.02)[0]:
                break
            with suppress(ConnectionError):
                client.sendall(b"a" * 20_000)
        assert client.recv(12) == b"HTTP/1.1 431"


def test_past_capacity_requests_are_refused_and_counted(server):
    before, flows = metric(server, "requests_total", status="429"), metric(server, "flows_total")
    with connect(server) as holder:
        holder.sendall(request_head(len(BATCH)) + BATCH[:-1])
        # Each answer takes a turn of the server's loop, in which it also reads more of that body.
        for _ in range(20):
            server.client.get("/healthz").raise_for_status()
        replies = []
        wait_until(lambda: replies.append(post(server)) or replies[-1].status_code == 429)
        assert replies[-1].headers["Retry-After"] == "1"
        assert server.client.get("/readyz").status_code == 200
        holder.sendall(BATCH[-1:])
        assert holder.recv(12) == b"HTTP/1.1 200"
    assert metric(server, "requests_total", status="429") == before + 1
    assert metric(server, "flows_total") == flows + 2000 * len(replies)
    wait_until(lambda: post(server).status_code == 200)


def test_a_connection_serves_again_after_a_refused_body(server):
    for _ in range(2):
        assert server.client.post("/classify?reply=wrong", content=BATCH).status_code == 400
        assert post(server).status_code == 200


def test_a_reply_that_is_not_read_counts_as_held_and_is_then_dropped(server):
    body = to_ndjson([zeek_flow(0) | {"uid": "x" * 10_000}] * 2000)
    with connect(server) as deaf:
        deaf.sendall(request_head(len(body)) + body)
        assert deaf.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
        assert post(server).status_code == 429
        wait_until(lambda: post(server).status_code == 200)


def test_past_the_most_connections_only_health_checks_are_served(server):
    with ExitStack() as stack:
        for _ in range(MOST_CONNECTIONS):
            stack.enter_context(connect(server))
        for request, status in (
            (request_head(len(FLOW)) + FLOW, b"HTTP/1.1 429"),
            (b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", b"HTTP/1.1 200"),
        ):
            client = stack.enter_context(connect(server))
            client.sendall(request)
            assert client.recv(12) == status


def test_a_connection_may_rest_between_requests_for_longer_than_within_one(server):
    with closing(HTTPConnection(urlsplit(server.url).netloc, timeout=30)) as connection:
        for pause in (0, 3):
            time.sleep(pause)
            connection.request("GET", "/healthz")
            assert connection.getresponse().read() == b'{"status":"ok"}'
