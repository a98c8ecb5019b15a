"""Small files in the shapes that users' tools leave them, each with the values it must give."""

import json
from datetime import datetime

import numpy as np
import pytest
from tests.feeds.records import portable

from flowsieve.errors import FlowsieveError
from flowsieve.flows.sources.captures import read_capture

CASES = """
argus.binetflow azure.json cidds.csv compressed.log.zst ecs.ndjson es-hits.json fortigate.log
gcp.ndjson goflow1.ndjson kibana-time.csv mirror-tunnel.pcap multi-interface.pcapng nfcapd.nfcapd
nfdump-no-times.json nfdump-sampled.csv nfdump-text.txt other-links.pcap security-onion.ndjson
sll2.pcap splunk.json suricata-netflow.ndjson syslog-eve.log timedelta-text.csv
timedelta-typed.parquet ton-iot.csv vpc-cloudwatch-text.csv vpc-json.ndjson zeek-all-logs.ndjson
zip.zip
""".split()  # noqa: SIM905
# What a refusal must say: whose file it is, and the way forward.
REFUSALS = {
    "azure.json": "Azure.*plain schema",
    "fortigate.log": "FortiGate.*--feed",
    "gcp.ndjson": "Google Cloud.*Packet Mirroring",
    "nfcapd.nfcapd": "nfdump -r",
}
COUNTS = ("protocol", "packets_out", "packets_back", "bytes_out", "bytes_back")


def batches(path):
    if path.suffix in (".pcap", ".pcapng"):
        pytest.importorskip("nfstream")
        return list(read_capture(path, portable().reader()))
    return [verdicts.flows for verdicts in portable().classify_file(path)]


def flows_in(path):
    """Each flow as expected.json writes it, with what is unknown left out."""
    found = []
    for flows in batches(path):
        ends, counters = flows.endpoints, flows.counters
        for row in range(len(flows)):
            if flows.skipped is not None and flows.skipped[row]:
                continue
            numbers = {name: getattr(counters, name)[row] for name in COUNTS}
            numbers |= {"duration_s": counters.duration[row], "start": ends.start[row]}
            numbers |= {"source_port": ends.source_port[row]}
            numbers |= {"destination_port": ends.destination_port[row]}
            flow = {name: value for name, value in numbers.items() if not np.isnan(value)}
            flow |= {"source": ends.source[row].as_py()}
            flow |= {"destination": ends.destination[row].as_py()}
            found.append((flow, flows.errors.get(row)))
    return found


@pytest.fixture
def expected(shared):
    return json.loads((shared / "cases" / "expected.json").read_text())


def test_every_case_is_listed_here(expected):
    assert sorted(expected) == CASES
    assert {name for name in expected if expected[name].get("may_refuse")} == set(REFUSALS)


@pytest.mark.parametrize("name", [name for name in CASES if name not in REFUSALS])
def test_a_case_gives_its_values(shared, expected, name):
    case = expected[name]

    found = flows_in(shared / "cases" / name)

    assert len(found) == case["records"]
    for _, error in found:
        assert "sampled" in error if case.get("sampled") else error is None
    for (flow, _), wanted in zip(found, case["flows"], strict=False):
        if "start" in wanted:
            wanted["start"] = datetime.fromisoformat(wanted["start"]).timestamp()
        assert flow == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("name", REFUSALS)
def test_a_case_that_is_not_read_is_refused_by_name(shared, name):
    with pytest.raises(FlowsieveError, match=REFUSALS[name]):
        batches(shared / "cases" / name)


@pytest.mark.parametrize(
    "name",
    [
        "goflow2-protos.ndjson",
        "nfdump-1.7.8-unsampled.json",
        "pmacct.ndjson",
        "suricata-ipip.ndjson",
        "zeek-tagjson.ndjson",
    ],
)
def test_every_record_is_scored(shared, name):
    (flows,) = batches(shared / "cases" / "more" / name)

    assert len(flows)
    assert flows.all_scorable


def test_a_log_of_alerts_alone_has_events_and_no_flows(shared):
    (flows,) = batches(shared / "cases" / "more" / "eve-alerts-only.json")

    assert flows.skipped.all()
    assert flows.name_events.kind.to_pylist() == ["alert"] * len(flows)


def test_the_scanner_is_the_source_of_two_way_records_that_list_it_second(shared):
    found = flows_in(shared / "cases" / "more" / "softflowd-biflow-reversed.csv")

    sides = {(f["source"], f["destination"], f["packets_out"], f["packets_back"]) for f, _ in found}
    assert sides == {("172.16.0.8", "64.13.134.52", 1, 0)}


def test_a_real_sensors_other_logs_give_their_names(shared):
    for log, kind in (("dns", "dns"), ("ssl", "tls"), ("http", "http")):
        (flows,) = batches(shared / "networks" / "proxy-beacon" / f"{log}.log.gz")

        assert flows.is_other_log
        assert flows.skipped.all()
        assert set(flows.name_events.kind.to_pylist()) == {kind}
        assert "www.google.com" in flows.name_events.name.to_pylist()
