import gzip
import json
import math
import signal
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from tests.support.exporters import zeek_flow
from tests.support.flows import as_csv, lookup, mixed, probe
from tests.support.observing import metric, wait_until_compiled
from tests.support.server import running_server

from flowsieve import Detector
from flowsieve.http import schemas

DETECTOR = Detector.load(device="cpu")
EXAMPLES = Path(__file__).parents[2] / "examples"

BODIES = {
    "application/json": lambda records: json.dumps(records).encode(),
    "application/json; charset=utf-8": lambda records: json.dumps({"flows": records}).encode(),
    "application/x-ndjson": lambda records: "\n".join(map(json.dumps, records)).encode(),
    "text/csv": as_csv,
    "application/x-www-form-urlencoded": as_csv,
    "application/gzip": lambda records: gzip.compress(as_csv(records)),
}


@pytest.fixture(scope="module")
def server():
    with running_server("--alerts", "none", "--device", "cpu") as running:
        yield running


def results_of(reply):
    assert reply.status_code == 200, reply.text
    schemas.Results.model_validate_json(reply.content)
    return reply.json()["results"]


def expected(records):
    return [pytest.approx(result, abs=1e-5) for result in DETECTOR.classify(records, context=False)]


@pytest.mark.parametrize("count", [1, 10, 2500])
@pytest.mark.parametrize("content_type", BODIES)
def test_every_body_gives_the_detectors_verdicts(server, content_type, count):
    records = (mixed(10) * 250)[:count]
    body, headers = BODIES[content_type](records), {"Content-Type": content_type}
    wanted = expected(records)
    for _ in range(2):
        assert results_of(server.client.post("/classify", content=body, headers=headers)) == wanted


def test_concurrent_requests_share_batches_and_keep_their_own_answers(server):
    requests = [
        [record | {"id": f"{number}/{row}"} for row, record in enumerate(mixed(number % 7 + 1))]
        for number in range(120)
    ]
    for number in range(3, 120, 20):
        requests[number][-1]["Flow Duration"] = [None, "abc", -1e12][number % 3]
    requests += [[zeek_flow(number)] for number in range(10)]
    wait_until_compiled(server)
    for example in (requests[0], requests[-1]):
        server.client.post("/classify", json=example)

    connections = [HTTPConnection(urlsplit(server.url).netloc, timeout=60) for _ in requests]
    for connection in connections:
        connection.request("GET", "/healthz")
        connection.getresponse().read()
    flows, batches = metric(server, "flows_total"), metric(server, "batch_flows_count")
    # While it is stopped the requests queue up, so that one turn of its loop has them all.
    server.process.send_signal(signal.SIGSTOP)
    for connection, records in zip(connections, requests, strict=True):
        connection.request("POST", "/classify?context=off", json.dumps(records).encode())
    server.process.send_signal(signal.SIGCONT)
    for connection, records in zip(connections, requests, strict=True):
        with closing(connection):
            assert json.load(connection.getresponse())["results"] == expected(records)
    assert metric(server, "flows_total") - flows == sum(map(len, requests))
    assert metric(server, "batch_flows_count") - batches < len(requests) / 2


def test_infinity_and_nan_are_ordinary_where_the_meter_writes_them(server):
    record = probe() | {"Flow Bytes/s": math.nan, "Flow Packets/s": math.inf}
    for body in (json.dumps(record), as_csv([record])):
        assert results_of(server.client.post("/classify", content=body))[0]["verdict"] == "attack"


@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"flows": []}', b"\n", as_csv(mixed(1)).split(b"\n")[0]]
)
def test_an_empty_batch_is_fine(server, body):
    assert results_of(server.client.post("/classify", content=body)) == []


@pytest.mark.parametrize(
    ("request_", "status", "detail"),
    [
        ({"content": b'[{"a": '}, 400, "not JSON"),
        ({"json": "hello, world"}, 400, "not a JSON object"),
        ({"json": {"colour": "red"}}, 422, "match no known feed"),
        ({"json": {k: v for k, v in lookup().items() if k != "Dst Port"}}, 422, "Dst Port"),
        ({"json": lookup(), "params": {"model": "other"}}, 422, "loaded: cic, portable"),
        ({"json": zeek_flow(0), "params": {"model": "cic"}}, 422, "zeek"),
        ({"json": lookup(), "params": {"replay": "summary"}}, 400, "replay"),
        ({"files": {"file": b"a,b"}}, 415, "multipart"),
        ({"content": b"x", "headers": {"Content-Encoding": "br"}}, 415, "gzip"),
    ],
)
def test_a_refusal_is_a_problem_that_names_its_cause(server, request_, status, detail):
    server.client.post("/classify", json=lookup())
    reply = server.client.post("/classify", **request_)
    assert (reply.status_code, reply.headers["content-type"]) == (
        status,
        "application/problem+json",
    )
    assert detail in schemas.Problem.model_validate_json(reply.content).detail


def test_a_bundle_can_be_chosen(server):
    reply = server.client.post("/classify?model=portable", json=lookup())
    assert reply.json()["model"]["name"] == "portable"


def test_a_summary_counts_and_stays_small(server):
    records = mixed(10) + [lookup() | {"Flow Duration": "\u202e" * 500}] * 300
    reply = server.client.post("/classify?reply=summary", json=records)
    summary = schemas.Summary.model_validate_json(reply.content).summary
    assert (summary.records, summary.benign, summary.unscored) == (310, 8, 300)
    assert (summary.attack_types, summary.errors[0].record) == ({"PortScan": 2}, 11)
    assert len(reply.content) < 4000


def test_a_small_body_cannot_make_a_huge_reply(server):
    padded = b"protocol,duration,bytes_out,packets_out" + b"_" * 50_000 + b"\n6,1,40,x" * 100
    assert len(server.client.post("/classify", content=padded).content) < 20_000
    record = json.dumps(zeek_flow(0) | {"uid": "x" * 500_000}).encode() + b"\n"
    reply = server.client.post("/classify", content=gzip.compress(record, 1) * 280)
    assert (reply.status_code, "reply=summary" in reply.text) == (413, True)


def test_explanations_come_only_when_asked_for(server):
    assert "explanation" not in results_of(server.client.post("/classify", json=probe()))[0]
    (result,) = results_of(server.client.post("/classify?explain", json=probe()))
    assert {reason["field"] for reason in result["explanation"]} <= set(probe())


def test_metrics_count_what_was_answered(server):
    series = [
        ("flows_total", {"model": "cic", "verdict": "benign"}),
        ("flows_total", {"model": "cic", "verdict": "unscored"}),
        ("alerts_total", {"model": "cic", "attack_type": "PortScan"}),
        ("request_duration_seconds_count", {}),
        ("stage_duration_seconds_count", {"stage": "multiclass"}),
    ]
    before = [metric(server, name, **labels) for name, labels in series]
    server.client.post("/classify", json=[*mixed(10), {"Flow Duration": 1}])
    after = [metric(server, name, **labels) for name, labels in series]
    assert [new - old for new, old in zip(after, before, strict=True)] == [8, 1, 2, 1, 1]
    assert metric(server, "model_info", provider="CPUExecutionProvider") == 2


def test_models_and_readiness_name_the_provider(server):
    models = schemas.LoadedModels.model_validate(server.client.get("/models").json()).models
    assert [(each.name, each.provider) for each in models] == [
        ("cic", "CPUExecutionProvider"),
        ("portable", "CPUExecutionProvider"),
    ]
    assert server.client.get("/readyz").json()["providers"] == ["CPUExecutionProvider"]


def test_the_examples_in_the_docs_page_work(server):
    operation = server.client.get("/openapi.json").json()["paths"]["/classify"]["post"]
    examples = operation["requestBody"]["content"]["application/json"]["examples"]
    assert set(examples) == {"cic", "portable"}
    for name, example in examples.items():
        reply = server.client.post("/classify", json=example["value"])
        assert (reply.json()["model"]["name"], results_of(reply)[0]["verdict"]) == (name, "benign")


@pytest.mark.parametrize("name", ["cic.json", "cic.csv"])
def test_the_example_files_show_a_benign_flow_and_an_attack(server, name):
    results = results_of(server.client.post("/classify", content=(EXAMPLES / name).read_bytes()))
    assert [result["verdict"] for result in results] == ["benign", "attack"]


def test_real_cicids2017_records_get_their_labels(server, shared):
    def share_of_attacks(name):
        body = (shared / "data/cicids2017" / name).read_bytes()
        summary = server.client.post("/classify?reply=summary", content=body).json()["summary"]
        assert summary["unscored"] == 0
        return summary["attack"] / summary["records"]

    assert share_of_attacks("attacks.csv.gz") > 0.998
    assert share_of_attacks("benign-week.csv.gz") < 0.004
