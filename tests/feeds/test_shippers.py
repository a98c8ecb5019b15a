"""Bodies and headers as each shipper's documentation and source say it sends them."""

import gzip
import re
from pathlib import Path

import pytest
from tests.feeds.records import FLOWS, suricata, zeek
from tests.support.exporters import to_json, to_ndjson
from tests.support.server import running_server

CONFIGS = Path(__file__).parents[2] / "deploy" / "shippers"
FLUENT_BIT_REPLY_BUFFER = 4096
SOUND = [zeek(flow) for flow in FLOWS] * 1000
BROKEN = [SOUND[0] | {"orig_pkts": f"not number {number} " * 9} for number in range(200)]


def vector(records):
    return "application/json", to_json(records)


def fluent_bit(records):
    return "application/x-ndjson", to_ndjson([{"date": 1767261601.5} | each for each in records])


def logstash(records):
    def event(record):
        return record | {
            "@timestamp": "2026-01-01T10:00:01.500Z",
            "@version": "1",
            "host": {"name": "sensor"},
            "log": {"file": {"path": "conn.log"}},
            "event": {"original": to_json(record).decode()},
        }

    return "application/json", to_json(list(map(event, records)))


SHIPPERS = {"vector.yaml": vector, "fluent-bit.yaml": fluent_bit, "logstash.conf": logstash}


@pytest.fixture(scope="module")
def ship():
    with running_server() as server:

        def post(config, records):
            (path,) = re.findall(r"/classify[^\s\"]*", (CONFIGS / config).read_text())
            content_type, body = SHIPPERS[config](records)
            headers = {"content-type": content_type, "content-encoding": "gzip"}
            return server.client.post(path, content=gzip.compress(body, 1), headers=headers)

        yield post


@pytest.mark.parametrize("config", SHIPPERS)
def test_a_batch_with_bad_records_gets_a_short_success(ship, config):
    reply = ship(config, BROKEN + SOUND)

    assert reply.status_code == 200
    assert len(reply.content) + len(str(reply.headers.raw)) < FLUENT_BIT_REPLY_BUFFER
    summary = reply.json()["summary"]
    assert (summary["benign"] + summary["attack"], summary["unscored"]) == (3000, 200)


@pytest.mark.parametrize("config", SHIPPERS)
def test_a_batch_of_suricata_events_with_no_flow_is_accepted(ship, config):
    events = [{"timestamp": suricata(FLOWS[0])["timestamp"], "event_type": "stats"}] * 3

    assert ship(config, events).json()["summary"]["skipped"] == 3
