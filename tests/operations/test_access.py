"""The access rules, on every route that the app has."""

import json
import shutil
import ssl
import subprocess

import httpx
import pytest
from tests.support.exporters import to_json, zeek_flow
from tests.support.observing import connect
from tests.support.server import FLOWSIEVE, running_server

TOKEN = "correct-horse-battery"
HEALTH = {"/healthz", "/readyz"}
# They hold no data, and a browser cannot send a token for a page.
PAGES = {"/", "/docs", "/openapi.json"}
FLOW = to_json(zeek_flow(0))


@pytest.fixture(scope="module")
def open_server():
    with running_server() as server:
        yield server


@pytest.fixture(scope="module")
def guarded():
    with running_server(env={"FLOWSIEVE_TOKEN": TOKEN}) as server:
        server.client.headers.pop("Authorization", None)
        yield server


def statuses(server, headers, paths=()):
    described = server.client.get("/openapi.json").json()["paths"]
    assert described.keys() >= {"/classify", "/models", "/metrics", "/incidents", *HEALTH}
    routes = [(method, path) for path, methods in described.items() for method in methods]
    return {
        path: server.client.request(
            method, path, headers=headers, content=FLOW if method == "post" else None
        ).status_code
        for method, path in routes + [("get", path) for path in (*PAGES, *paths)]
    }


def assert_all_let_in(found):
    """A route that takes an id or a form turns these requests down for another reason."""
    assert set(found.values()) <= {200, 400, 404, 415, 422}
    assert {found[path] for path in ("/classify", "/leads", "/metrics", *PAGES)} == {200}


@pytest.mark.parametrize(
    "credentials", [None, "Bearer", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}"]
)
def test_without_the_token_only_health_checks_and_empty_pages_answer(guarded, credentials):
    headers = {"Authorization": credentials} if credentials else {}
    found = statuses(guarded, headers, ["/missing", "/metrics/", f"/models?token={TOKEN}"])
    assert found == {path: 200 if path in HEALTH | PAGES else 401 for path in found}


def test_with_the_token_every_route_answers_by_any_name(guarded):
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "ids.example"}
    assert_all_let_in(statuses(guarded, headers))


@pytest.mark.parametrize("prefix", ["/console/..", "/docs/..", "/docs/static/../..", "/healthz/.."])
@pytest.mark.parametrize("goal", ["/metrics", "/access.py", "/%2e%2e/metrics.py"])
def test_an_open_path_leads_to_no_other(guarded, prefix, goal):
    with connect(guarded) as client:
        client.sendall(f"GET {prefix}{goal} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert client.recv(12) in (b"HTTP/1.1 401", b"HTTP/1.1 404")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example"},
        {"Host": "rebound.example@localhost"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Origin": "https://foreign.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
    ids=str,
)
def test_with_no_token_a_foreign_page_gets_only_health_checks(open_server, headers):
    found = statuses(open_server, headers)
    assert found == {path: 200 if path in HEALTH else 403 for path in found}


def test_with_no_token_the_service_s_own_pages_may_use_it(open_server):
    assert_all_let_in(statuses(open_server, {"Origin": open_server.url}))


def test_off_loopback_it_does_not_start_without_a_token():
    command = [FLOWSIEVE, "serve", "--host", "0.0.0.0", "--port", "0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "needs a token" in result.stderr


def test_logs_are_json_and_never_hold_the_token(guarded):
    header = f"Authorization: Bearer {TOKEN}\r\n"
    for request in (
        f"POST /classify?model={TOKEN} HTTP/1.1\r\n{header}Content-Length: 1\r\n\r\n[",
        f"GET /{TOKEN} HTTP/1.1\r\n{header}Broken {TOKEN}\r\n\r\n",
    ):
        with connect(guarded) as client:
            client.sendall(request.encode())
            assert client.recv(10) == b"HTTP/1.1 4"
    log = guarded.log_path.read_text()
    assert "Invalid HTTP request" in log
    assert all(json.loads(line).keys() >= {"time", "level", "message"} for line in log.splitlines())
    scrape = guarded.client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"})
    assert TOKEN not in log + scrape.raise_for_status().text


def test_tls(tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl on the PATH")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
        "-subj /CN=flowsieve -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    with running_server("--tls-cert", cert, "--tls-key", key) as server:
        trusting = {"verify": ssl.create_default_context(cafile=cert), "trust_env": False}
        reply = httpx.post(f"{server.url}/classify", content=FLOW, **trusting)
        assert (reply.url.scheme, len(reply.json()["results"])) == ("https", 1)
        with pytest.raises(httpx.TransportError):
            httpx.get(server.url.replace("https", "http"), trust_env=False)
