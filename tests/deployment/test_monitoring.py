"""The alert rules and the dashboard, against real Prometheus."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client import REGISTRY, start_http_server
from tests.support.flows import lookup
from tests.support.prometheus import RULES, running_prometheus
from tests.support.receivers import eventually
from tests.support.server import running_server
from tests.support.traffic import port_scan, spoofed_flood

from flowsieve.detection import drift, sessions
from flowsieve.kafka import metrics as stream_metrics
from flowsieve.runtime import metrics

GRAFANA = Path(__file__).parents[2] / "deploy/grafana"
PANELS = json.loads((GRAFANA / "dashboards/flowsieve.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
ALERTS = {
    rule["alert"]: rule["expr"]
    for group in yaml.safe_load(RULES.read_text())["groups"]
    for rule in group["rules"]
}
RULE_TESTS = RULES.with_name("rules.test.yml")


def test_the_rules_pass_their_promtool_tests():
    if not shutil.which("promtool"):
        pytest.skip("needs promtool on the PATH")
    result = subprocess.run(
        ["promtool", "test", "rules", RULE_TESTS], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_rule_has_a_test_in_which_it_fires():
    cases = [
        c
        for test in yaml.safe_load(RULE_TESTS.read_text())["tests"]
        for c in test["alert_rule_test"]
    ]
    assert {case["alertname"] for case in cases if "exp_alerts" in case} == set(ALERTS)


def test_the_rules_use_the_services_own_values():
    assert ALERTS["FlowsieveDrift"].endswith(f"> {drift.LIMIT}")
    assert set(re.findall(r'provider="(\w+)"', ALERTS["FlowsieveGpuLost"])) == {
        sessions.CPU,
        sessions.CUDA,
    }


def test_every_panel_uses_the_provisioned_data_source():
    provisioned = yaml.safe_load((GRAFANA / "provisioning/datasources/prometheus.yml").read_text())
    assert {panel["datasource"]["uid"] for panel in PANELS} == {
        provisioned["datasources"][0]["uid"]
    }


@pytest.fixture
def stream_exporter():
    """A stream worker's own metrics, without the broker that a worker needs."""
    used = (stream_metrics.LAG, stream_metrics.EXPIRED, stream_metrics.SILENT_PARTITIONS)
    names = [sample.name for metric in used for sample in metric.collect()[0].samples]
    server, _ = start_http_server(0, "127.0.0.1", REGISTRY.restricted_registry(names))
    yield f"127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def test_every_query_finds_data_from_a_real_server(stream_exporter):
    with running_server() as server:
        targets = [server.url.removeprefix("http://"), stream_exporter]
        with running_prometheus(targets) as prometheus:
            prometheus.wait_for("flowsieve_ready == 1")
            ordinary = [lookup(variant % 10) for variant in range(600)]
            for records in (ordinary, spoofed_flood(), port_scan(at=99), [*ordinary[:9], {}]):
                server.client.post("/classify", json=records).raise_for_status()

            for query in QUERIES:
                expression = query.replace("$__rate_interval", "5m")
                prometheus.wait_for(f"({expression}) >= 0", seconds=30)
            unused = {f"{metrics.INPUT_EVENTS.describe()[0].name}_total"}  # It has no such input.
            for name in set(re.findall(r"flowsieve_\w+", " ".join(ALERTS.values()))) - unused:
                prometheus.wait_for(name, seconds=30)
            incidents = server.client.get("/incidents").json()["incidents"]
            severities = {incident["severity"] for incident in incidents}
            assert severities & {"high", "critical"}
            expected = {"FlowsieveSevereIncident"}
            if "medium" in severities:
                expected.add("FlowsieveIncident")
            firing = 'ALERTS{alertstate="firing"}'
            eventually(
                lambda: (
                    {each["metric"]["alertname"] for each in prometheus.query(firing)} == expected
                )
            )
