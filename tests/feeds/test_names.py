"""The names and alerts in a sensor's records that are not flows."""

import numpy as np
import pytest
from tests.feeds import records
from tests.feeds.records import DOWNLOAD, PROBE, portable, read
from tests.support.exporters import to_csv, to_ndjson

from flowsieve.errors import NoFittingBundleError
from flowsieve.flows.reader import Reader

CLIENT, RESOLVER, NOON = "192.0.2.7", "192.0.2.53", 1_767_268_800
ADDRESSES = ["198.51.100.9", "2001:db8::9"]
ANSWERS = ["edge.example.net", *ADDRESSES, "TXT 12 203.0.113.1"]


def zeek(port, **fields):
    ends = {"id.orig_h": CLIENT, "id.orig_p": 40000, "id.resp_h": RESOLVER, "id.resp_p": port}
    return {"ts": NOON, "uid": "Cab1", **ends, **fields}


def suricata(kind, port, *, backwards=False, **fields):
    ends = [(CLIENT, 40000), (RESOLVER, port)][:: -1 if backwards else 1]
    names = ("src_ip", "src_port", "dest_ip", "dest_port")
    head = {"timestamp": "2026-01-01T12:00:00.000000+0000", "event_type": kind, "proto": "UDP"}
    return head | dict(zip(names, (*ends[0], *ends[1]), strict=True)) | fields


def document(dataset, port, **fields):
    return {
        "@timestamp": "2026-01-01T12:00:00.000Z",
        "ecs": {"version": "8.11.0"},
        "event": {"dataset": dataset, "type": ["protocol"], **fields.pop("event", {})},
        "source": {"ip": CLIENT, "port": 40000, **fields.pop("source", {})},
        "destination": {"ip": RESOLVER, "port": port},
        **fields,
    }


def detailed(answers):
    return [{"rrname": "www.example.com", "ttl": 60, "rdata": answer} for answer in answers]


def summary(events):
    columns = (events.kind, events.name, events.answers)
    return list(zip(*(column.to_pylist() for column in columns), strict=True))


LOOKUPS = {
    "zeek": (records.zeek, zeek(53, query="WWW.Example.com", answers=ANSWERS)),
    "suricata 2": (
        records.suricata,
        suricata("dns", 53, dns={"rrname": "www.example.com", "answers": detailed(ANSWERS)}),
    ),
    "suricata 2, grouped": (
        records.suricata,
        suricata(
            "dns",
            53,
            dns={
                "rrname": "www.example.com",
                "grouped": {"A": ADDRESSES[:1], "AAAA": ADDRESSES[1:]},
            },
        ),
    ),
    "suricata 3": (
        records.suricata,
        suricata(
            "dns",
            53,
            backwards=True,
            dns={"queries": [{"rrname": "www.example.com"}], "answers": detailed(ANSWERS)},
        ),
    ),
    "elastic": (
        records.elastic,
        document(
            "zeek.dns", 53, dns={"question": {"name": "www.example.com."}, "resolved_ip": ADDRESSES}
        ),
    ),
    "security onion": (
        records.security_onion,
        document(
            "zeek.dns", 53, dns={"query": {"name": "www.example.com"}, "answers": {"name": ANSWERS}}
        ),
    ),
}


@pytest.mark.parametrize("sensor", LOOKUPS)
@pytest.mark.parametrize("flows_before", [0, 1, 3])
def test_a_lookup_gives_its_client_name_and_addresses(sensor, flows_before):
    write, lookup = LOOKUPS[sensor]

    for _ in range(2):  # the second time, the reader knows the keys
        flows = read([write(DOWNLOAD)] * flows_before + [lookup] * 2)

        events, ends = flows.name_events, flows.name_events.endpoints
        assert flows.errors == {}
        assert flows.skipped.tolist() == [False] * flows_before + [True] * 2
        assert events.rows.tolist() == [flows_before, flows_before + 1]
        assert summary(events) == [("dns", "www.example.com", ADDRESSES)] * 2
        assert (ends.source[0].as_py(), ends.destination[0].as_py()) == (CLIENT, RESOLVER)
        assert (ends.source_port[0], ends.destination_port[0], ends.start[0]) == (40000, 53, NOON)


def test_a_whole_dns_log_is_a_batch_of_skipped_records():
    rows = [
        zeek(53, query="a.example", answers=",".join(ANSWERS)),
        zeek(53, query="-", answers="-"),
    ]
    lines = [["#fields", *rows[0]], *(map(str, row.values()) for row in rows)]

    flows = read("".join("\t".join(line) + "\n" for line in lines).encode())

    assert flows.is_other_log
    assert flows.skipped.all()
    assert summary(flows.name_events) == [("dns", "a.example", ADDRESSES)]


@pytest.mark.parametrize(
    ("host", "uri", "name"),
    [
        ("Shop.example:8080", "/cart?next=http://other.example/", "shop.example"),
        ("proxy.example", "target.example:443", "target.example"),
        ("proxy.example", "http://user@target.example:81/a", "target.example"),
        (None, "[2001:db8::9]:443", "2001:db8::9"),
        ("198.51.100.9", "*", "198.51.100.9"),
    ],
)
def test_a_request_names_the_host_that_was_asked_for(host, uri, name):
    requests = [
        zeek(3128, host=host, uri=uri),
        suricata("http", 3128, http={"hostname": host, "url": uri}),
        document("zeek.http", 3128, url={"domain": host, "original": uri}),
        document("zeek.http", 3128, http={"virtual_host": host, "uri": uri}),
    ]

    for request in requests:
        assert summary(read([request]).name_events) == [("http", name, [])]


def test_a_handshake_names_its_server():
    handshakes = [
        zeek(443, server_name="a.example"),
        suricata("tls", 443, tls={"sni": "a.example"}),
        document("zeek.ssl", 443, tls={"client": {"server_name": "a.example"}}),
        document("zeek.ssl", 443, ssl={"server_name": "a.example"}),
    ]

    for handshake in handshakes:
        assert summary(read([handshake]).name_events) == [("tls", "a.example", [])]


def test_an_alert_keeps_its_signature_and_suricatas_severity():
    rule, alert = {"name": "ET Bad Thing"}, {"signature": "ET Bad Thing", "severity": 1}
    named = {"tls": {"sni": "a.example"}}
    alerts = [
        suricata("alert", 8443, backwards=True, direction="to_client", alert=alert, **named),
        document(
            "suricata.eve",
            443,
            event={"kind": "alert", "severity": 1},
            source={"packets": 3, "bytes": 400},
            rule=rule,
        ),
        document("suricata.alert", 443, event={"severity": 3}, rule=rule | {"severity": 1}),
    ]

    for record in alerts:
        events = read([record]).name_events
        assert summary(events) == [("alert", "ET Bad Thing", [])]
        assert (events.severity[0], events.endpoints.source[0].as_py()) == (1, CLIENT)


def test_zeeks_other_logs_are_skipped_but_a_damaged_conn_record_is_not():
    others = [
        zeek(22, auth_success=True, host="a shipper's own"),
        {"ts": NOON, "fuid": "Fab1", "duration": 0.5},
        {"ts": NOON, "_path": "capture_loss", "gaps": 0},
    ]

    flows = read([*others, zeek(80, proto="tcp", conn_state="SF"), records.zeek(PROBE)])

    assert flows.skipped.tolist() == [True] * 3 + [False] * 2
    assert list(flows.errors) == [3]
    assert flows.name_events is None
    assert not flows.is_other_log


@pytest.mark.parametrize("write", [records.zeek, records.elastic])
def test_a_stray_record_is_no_other_log_and_flows_that_all_lack_a_field_are_refused(write):
    lacking = {name: value for name, value in write(PROBE).items() if value != PROBE.bytes_out}

    assert list(read([write(PROBE), write(PROBE), {"greeting": "hello"}]).errors) == [2]
    with pytest.raises(NoFittingBundleError, match="lack fields"):
        list(Reader(portable().reader().planner.targets).read_bytes(to_ndjson([lacking])))


def test_a_plain_record_may_carry_its_own_name():
    body = to_csv([vars(DOWNLOAD) | {"name": name} for name in ("A.example", None)])

    assert read(body).names.to_pylist() == ["a.example", None]
    assert read([vars(DOWNLOAD)]).names is None


def test_a_slice_is_read_as_it_was_in_the_whole_batch():
    faulty = records.zeek(PROBE) | {"orig_pkts": -1}
    lookups = [zeek(53, query=name) for name in ("a.example", "b.example")]
    whole = read(
        [lookups[0], faulty, records.zeek(DOWNLOAD) | {"conn_state": "SF"}, *lookups, faulty]
    )

    part = whole.slice(2, 6)

    assert (len(part), list(part.errors)) == (4, [3])
    assert part.scorable.tolist() == [True, False, False, False]
    assert part.name_events.rows.tolist() == [1, 2]
    assert part.name_events.name.to_pylist() == ["a.example", "b.example"]
    np.testing.assert_array_equal(part.features, whole.features[2:])
    np.testing.assert_array_equal(part.details.state, whole.details.state[2:])
    assert whole.slice(1, 3).name_events is None
    assert part.warnings == []
