"""Exporters that flowsieve does not know: feed files, users' own tables, and the refusal."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tests.feeds import records
from tests.feeds.records import DOWNLOAD, FLOWS, counters_of, read
from tests.support.exporters import CONTAINERS, to_csv

from flowsieve.errors import FlowsieveError, NoFittingBundleError
from flowsieve.flows.feeds import use_feed_files
from flowsieve.flows.plan import Target
from flowsieve.flows.reader import Reader
from flowsieve.schema import Input

MANUAL = Path(__file__).parents[2] / "docs" / "feeds.md"
METER = """
name = "meter"
bytes = "frame"
duration_unit = "ms"
[fields]
protocol = "ip.proto"
duration = "lasted"
packets_out = "frames"
bytes_out = ["octets", "size"]
"""


@pytest.fixture
def use(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSIEVE_FEED", "")

    def use(text):
        (tmp_path / "feed.toml").write_text(text)
        use_feed_files([tmp_path / "feed.toml"])

    return use


def fortigate(flow):
    return {
        "eventtime": round(flow.end) * 10**9,
        "srcip": flow.source,
        "srcport": flow.source_port,
        "dstip": flow.destination,
        "dstport": flow.destination_port,
        "proto": flow.protocol,
        "duration": flow.duration,
        "sentbyte": flow.bytes_out,
        "rcvdbyte": flow.bytes_back,
        "sentpkt": flow.packets_out,
        "rcvdpkt": flow.packets_back,
    }


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_manuals_feed_file_reads_its_exporter(use, container):
    use(re.search(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])

    flows = read(CONTAINERS[container](list(map(fortigate, FLOWS))))

    assert (flows.plan.feed.name, flows.errors) == ("fortigate", {})
    np.testing.assert_allclose(flows.features, counters_of(FLOWS))
    assert flows.endpoints.start.tolist() == [flow.start for flow in FLOWS]


def test_a_feed_file_converts_its_units(use):
    use(METER)
    record = {"ip": {"proto": "tcp"}, "lasted": 3000, "frames": 12, "size": 1900 + 14 * 12}

    flows = read([record, record | {"lasted": -1}])

    np.testing.assert_allclose(flows.features[:1], counters_of([DOWNLOAD], one_way=True))
    assert flows.errors[1].startswith("lasted: ")


def test_a_feed_file_reaches_the_processes_that_are_started_later(use):
    use(METER)
    code = "from flowsieve.flows.feeds import known_feeds; print(known_feeds()[0].name)"

    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "meter"


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("packets_out", "packets", "unknown field `packets`"),
        ('"ms"', '"hours"', "duration_unit"),
        ('duration = "lasted"', "", "a `start` and an `end`"),
        ("[fields]", '[fields]\npackets_back = "back"', "bytes_back"),
        ('"meter"', '"a\\nb"', "name"),
        ("[fields]", "[fields", "line 5"),
    ],
)
def test_a_faulty_feed_file_is_refused_with_its_fault_named(use, old, new, named):
    with pytest.raises(FlowsieveError, match=f"feed.toml: .*{named}"):
        use(METER.replace(old, new))


@pytest.mark.parametrize(
    "table", [b"name,duration,price\nwidget,3,9\n", b"proto,duration,packets,bytes\ntcp,3,9,900\n"]
)
def test_an_unknown_table_is_told_the_way_forward_and_no_far_fetched_feed(table):
    with pytest.raises(NoFittingBundleError, match=r"TOML file.*--feed") as refusal:
        read(table)

    assert "would also have" not in str(refusal.value)


def test_a_near_miss_is_told_what_it_lacks():
    with pytest.raises(NoFittingBundleError, match="ton-iot records would also have: dst_pkts"):
        read(b"proto,duration,src_pkts,src_ip_bytes,dst_ip_bytes\ntcp,1,1,44,0\n")


@pytest.mark.parametrize("others", [{}, {"packets": 3, "bytes": 200}], ids=["own", "like nfdump"])
def test_a_users_own_table_keeps_its_hosts(others):
    reader = Reader([Target("own", "table", (Input(name="size"),))])
    row = {"ts": 1e9, "src_ip": "192.0.2.7", "dst_ip": "192.0.2.8", "dport": 22, "size": 4}

    (flows,) = reader.read_bytes(to_csv([row | others]))

    ends = flows.endpoints
    assert (ends.source[0].as_py(), ends.destination[0].as_py()) == ("192.0.2.7", "192.0.2.8")
    assert (ends.destination_port[0], ends.start[0]) == (22, 1e9)


@pytest.mark.parametrize("in_hits", [False, True])
def test_security_onions_suricata_flows_are_read_from_the_original(in_hits):
    def document(dataset, original, **fields):
        event = {"module": "suricata", "dataset": f"suricata.{dataset}"}
        ends = {"source": {"ip": DOWNLOAD.source}, "destination": {"ip": DOWNLOAD.destination}}
        return {"event": event, **ends, "message": json.dumps(original), **fields}

    def read_all(*documents):
        return read([{"_source": each} for each in documents] if in_hits else list(documents))

    raised = {"event_type": "alert", "timestamp": "2025-03-14T09:00:00Z", "src_ip": "10.0.0.1"}
    alert = document("alert", raised | {"alert": {"signature": "x"}}, rule={"name": "x"})
    flow = document("conn", records.suricata(DOWNLOAD), client={"ip_bytes": DOWNLOAD.bytes_out})

    for flows in (read_all(alert, flow), read_all(alert, records.security_onion(DOWNLOAD))):
        assert flows.name_events.name.to_pylist() == ["x"]
        assert not flows.errors
        assert flows.counters.bytes_back[1] == DOWNLOAD.bytes_back


@pytest.mark.parametrize("written", ["files.example.com", "198.51.100.7:443", "2001:db..1::9"])
def test_an_exporter_that_writes_no_plain_addresses_gets_a_warning(written):
    flows = read([vars(DOWNLOAD), vars(DOWNLOAD) | {"destination": written}])

    assert flows.all_scorable
    assert flows.warnings_about(slice(0, 1)) == []
    (warning,) = flows.warnings_about(slice(1, 2))
    assert warning.startswith("destination: some values are not IP addresses")
