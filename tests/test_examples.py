"""The files in examples/ show what examples/README.md says."""

from pathlib import Path

import pytest
from tests.support.traffic import detector, families_and_hosts

from flowsieve import Pipeline

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.parametrize("name", ["zeek-conn.log", "suricata-eve.ndjson", "plain.csv"])


def outcomes(pipeline, name):
    results = (result for batch in pipeline.classify_file(EXAMPLES / name) for result in batch)
    return [each.get("attack_type", "benign") for each in results if each["verdict"] != "skipped"]


def test_with_context_a_lone_syn_is_benign_and_a_scan_is_an_attack(name):
    found = outcomes(Pipeline(detector()), name)
    assert found[:5] == ["benign"] * 4 + ["probe"]
    assert found[20:35] == ["port-scan"] * 15


def test_alone_the_same_syn_is_a_probe(name):
    assert outcomes(Pipeline(detector(), context=False), name)[:5] == ["benign"] * 3 + ["probe"] * 2


def test_the_scan_is_an_incident_and_the_steady_caller_a_lead(name):
    pipeline = Pipeline(detector())
    pipeline.add_file(EXAMPLES / name)
    assert families_and_hosts(pipeline.incidents()) == [("scan", "10.0.0.66", "10.0.0.10")]
    leads = [(each["source"], each["destination"], each["incident"]) for each in pipeline.leads()]
    assert leads == [("10.0.0.34", "203.0.113.9", None)]
