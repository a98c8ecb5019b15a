import json
import re
from ipaddress import ip_address

import pytest
from tests.support.incident_records import incident

from flowsieve.incidents.changes import Changes
from flowsieve.incidents.store import Store
from flowsieve.schema import FAMILIES
from flowsieve.sinks.formats import FORMATS, render

CLIENT, SERVER = "10.0.0.66", "10.0.0.9"
HOSTILE_TEXT = 'a\n"\x1b[2J\u2028'


@pytest.fixture(scope="module")
def notices():
    """One with two hosts, one with many sources and one with no addresses."""
    technique = {"id": "T1046", "name": "Network Service Discovery"}
    made = [
        incident(0, family="scan", severity="medium", technique=technique, name=HOSTILE_TEXT),
        incident(1, [f"198.18.0.{n}" for n in range(200)], ports=[80], family="dos"),
        incident(2, (), (), (), family="exploit", severity="critical", samples=[]),
    ]
    return Store().commit(Changes(made))


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_is_one_printable_line(notices, form):
    line = render(notices[0], form)
    assert re.fullmatch(rb"[ -~]+", line)
    assert json.dumps(HOSTILE_TEXT).encode() in line


def test_eve_keeps_to_suricatas_schema(notices):
    top = {"timestamp", "event_type", "src_ip", "dest_ip", "dest_port", "proto", "community_id"}
    inner = {"action", "gid", "signature_id", "rev", "signature", "category", "severity"}
    scan, flood, exploit = events = [json.loads(render(notice, "eve")) for notice in notices]
    for event in events:
        assert set(event) - top == {"alert"}
        assert set(event["alert"]) == inner | {"metadata"}
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}\+0000", event["timestamp"])
        assert (event["event_type"], event["alert"]["action"]) == ("alert", "allowed")
        assert None not in event.values()
        for values in event["alert"]["metadata"].values():
            assert isinstance(values, list)
            assert {type(value) for value in values} == {str}
    assert (scan["src_ip"], scan["dest_ip"], scan["proto"]) == (CLIENT, SERVER, "TCP")
    assert (flood.get("src_ip"), flood["dest_port"]) == (None, 80)
    assert exploit["alert"]["severity"] == 1 < scan["alert"]["severity"]
    assert scan["alert"]["metadata"]["model"][0].startswith("portable ")


def test_each_family_has_its_own_signature(notices):
    alerts = [json.loads(render({**notices[0], "family": name}, "eve")) for name in FAMILIES]
    signatures = [each["alert"]["signature_id"] for each in alerts]
    assert signatures == list(range(1_900_001, 1_900_001 + len(FAMILIES)))


def test_ecs_keeps_to_its_schema(notices):
    scan, *_ = documents = [json.loads(render(notice, "ecs")) for notice in notices]
    for document, notice in zip(documents, notices, strict=True):
        event = document["event"]
        assert document["@timestamp"] == notice["last_seen"]
        assert re.fullmatch(r"\d+\.\d+\.\d+", document["ecs"]["version"])
        assert (event["kind"], event["type"]) == ("alert", ["info"])
        assert "intrusion_detection" in event["category"]
        assert 0 <= event["risk_score_norm"] <= 100
        assert all(map(ip_address, document.get("related", {}).get("ip", [])))
        assert not any(isinstance(value, dict) for value in document["flowsieve"].values())
    assert scan["event"]["duration"] == 60 * 10**9
    assert scan["network"] == {
        "transport": "tcp",
        "community_id": notices[0]["samples"][0]["community_id"],
    }
    assert (scan["source"]["ip"], scan["destination"]["ip"]) == (CLIENT, SERVER)
    assert scan["threat"]["technique"]["id"] == ["T1046"]
