"""Requests made up from the OpenAPI description get replies that it describes, and no 500."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.observing import metric
from tests.support.server import running_server

# A body can fit the schema and still be no flow, so the checks on acceptance do not apply.
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance,unsupported_method,ignored_auth"
)


def assert_that_the_examples_are_scored(client):
    described = client.get("/openapi.json").json()["paths"]["/classify"]["post"]["requestBody"]
    for kind, content in described["content"].items():
        if content["schema"].get("format") == "binary":
            continue
        for example in content["examples"].values():
            body = json.dumps(example["value"]) if kind == "application/json" else example["value"]
            reply = client.post("/classify", content=body, headers={"Content-Type": kind})
            (result,) = reply.raise_for_status().json()["results"]
            assert result["verdict"] in ("benign", "attack")


def test_schemathesis_finds_nothing(tmp_path):
    with running_server(env={"FLOWSIEVE_TOKEN": "s3cret"}) as server:
        assert_that_the_examples_are_scored(server.client)
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
            *("--header=Authorization: Bearer s3cret", f"--checks={CHECKS}"),
            *("--seed=1", "--max-examples=15", "--phases=coverage,fuzzing"),
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stdout[-5000:]
        assert metric(server, "requests_total") > 40
        assert metric(server, "flows_total", verdict="benign") > 0
