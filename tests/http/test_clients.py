"""What real clients do to a connection: offer HTTP/2, half-close, or stop short."""

import json
import socket
from http.client import parse_headers

import pytest
from tests.support.exporters import to_json, to_ndjson, zeek_flow
from tests.support.observing import connect, metric, request_head
from tests.support.server import running_server

# What `curl --http2` and Java's HttpClient send to a plain-text port.
OFFER = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk")
SIZES = pytest.mark.parametrize("flows", [1, 200, 5000])


@pytest.fixture(scope="module")
def server():
    with running_server("--alerts=none") as server:
        yield server


def body_of(flows):
    return to_ndjson([zeek_flow(number) for number in range(flows)])


def read_reply(stream):
    status, headers = int(stream.readline().split()[1]), parse_headers(stream)
    return status, json.loads(stream.read(int(headers["Content-Length"])))


def scored(stream):
    status, reply = read_reply(stream)
    assert status == 200
    return sum("score" in result for result in reply["results"])


@SIZES
def test_a_body_that_comes_with_an_offer_to_upgrade_is_scored(server, flows):
    body = body_of(flows)
    with connect(server) as client, client.makefile("rb") as stream:
        for _ in range(2):
            client.sendall(request_head(len(body), *OFFER) + body)
            assert scored(stream) == flows
        client.sendall(request_head(len(body), *OFFER, "Expect: 100-continue"))
        assert stream.readline() + stream.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(body)
        assert scored(stream) == flows


def test_so_is_a_chunked_one(server):
    headers = dict(header.split(": ") for header in OFFER)
    reply = server.client.post("/classify", content=iter([body_of(2)] * 2), headers=headers)
    assert len(reply.json()["results"]) == 4


@SIZES
@pytest.mark.parametrize("requests", [1, 3])
def test_a_client_that_half_closes_gets_its_replies(server, flows, requests):
    body = body_of(flows)
    with connect(server) as client, client.makefile("rb") as stream:
        client.sendall((request_head(len(body)) + body) * requests)
        client.shutdown(socket.SHUT_WR)
        assert [scored(stream) for _ in range(requests)] == [flows] * requests
        assert stream.read() == b""


@SIZES
def test_a_body_that_ends_early_is_refused_and_not_counted(server, flows):
    body, before = body_of(flows), metric(server, "flows_total")
    with connect(server) as client, client.makefile("rb") as stream:
        client.sendall(request_head(len(body) + 1) + body)
        client.shutdown(socket.SHUT_WR)
        status, problem = read_reply(stream)
    assert (status, problem["detail"]) == (400, "the connection ended before the body did")
    assert metric(server, "flows_total") == before


@pytest.mark.parametrize("request_line", [b"CONNECT localhost:1 HTTP/1.1", b"not http"])
def test_what_is_not_a_request_to_this_service_is_refused(server, request_line):
    with connect(server) as client, client.makefile("rb") as stream:
        client.sendall(request_line + b"\r\n\r\n")
        assert read_reply(stream)[0] == 400


def test_a_body_with_no_flow_does_not_make_the_sensor_look_alive(server):
    server.client.post("/classify", content=body_of(1)).raise_for_status()
    before = metric(server, "last_flow_timestamp_seconds")
    statistics = {"timestamp": "2026-01-05T10:00:00.000000+0000", "event_type": "stats"}
    for body in (b"[]", to_json(statistics), to_json(zeek_flow(0) | {"orig_pkts": -1})):
        assert server.client.post("/classify", content=body).status_code == 200
    assert metric(server, "last_flow_timestamp_seconds") == before > 0
    server.client.post("/classify", content=body_of(1)).raise_for_status()
    assert metric(server, "last_flow_timestamp_seconds") > before
