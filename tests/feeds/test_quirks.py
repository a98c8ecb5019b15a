"""What is particular to each exporter."""

import json
from dataclasses import replace

import numpy as np
import pytest
from tests.feeds import records
from tests.feeds.records import DOWNLOAD, FLOWS, PROBE, counters_of, portable, read
from tests.support.exporters import to_csv

from flowsieve.flows.feeds import recognise

ZEEK_LINE = (
    "1767261600\tCab1\t192.0.2.7\t1\t192.0.2.8\t2\ttcp\t-\t-\t-\t-\tS0\t-\t-\t0\tS\t1\t44\t0\t0\t-"
)
JAVA_ORDER = (
    "dst_port protocol timestamp flow_duration tot_fwd_pkts tot_bwd_pkts totlen_fwd_pkts "
    "totlen_bwd_pkts fwd_pkt_len_max fwd_pkt_len_min"
)


def verdicts(body):
    """Which way a scored record goes is the model's matter."""
    found = (result["verdict"] for result in portable().judge(read(body)))
    return ["scored" if verdict in ("benign", "attack") else verdict for verdict in found]


@pytest.mark.parametrize("joint", ["nested", "_"])
def test_zeek_keys_as_shippers_reshape_them(joint):
    def reshaped(record):
        ends = {name[3:]: record.pop(name) for name in list(record) if name.startswith("id.")}
        return record | ({"id": ends} if joint == "nested" else {f"id_{k}": ends[k] for k in ends})

    flows = read([reshaped(records.zeek(flow)) for flow in FLOWS])

    np.testing.assert_allclose(flows.features, counters_of(FLOWS))
    assert flows.endpoints.source.to_pylist() == [flow.source for flow in FLOWS]


@pytest.mark.parametrize("added", ["", "\t6"])
def test_zeek_lines_without_their_header(added):
    flows = read(f"{ZEEK_LINE}{added}\n".encode() * 2)

    np.testing.assert_allclose(flows.features, counters_of([PROBE, PROBE]))


def test_zeek_leaves_out_only_a_duration_of_zero():
    timeless = [records.zeek(flow) for flow in (PROBE, DOWNLOAD)]
    for record in timeless:
        del record["duration"]

    assert read(timeless).errors == {1: "duration: missing, in a flow of several packets"}


def test_suricata_events_other_than_flows_are_skipped_even_alone():
    flow = records.suricata(PROBE)
    stats = {"timestamp": flow["timestamp"], "event_type": "stats", "stats": {"uptime": 8}}

    assert verdicts([stats, flow | {"event_type": "alert"}, flow]) == ["skipped"] * 2 + ["scored"]
    assert verdicts([stats]) == ["skipped"]


def test_python_cicflowmeter_units_are_told_apart_record_by_record():
    brief = replace(DOWNLOAD, duration=0.00002)
    flows = [DOWNLOAD, brief]
    mixed = [records.python_cic(flow, microseconds=old) for flow in flows for old in (True, False)]

    expected = np.repeat(counters_of(flows), 2, axis=0)
    np.testing.assert_allclose(read(mixed).features, expected, rtol=1e-6)


def test_java_records_with_underscores_are_known_by_their_order():
    assert recognise(JAVA_ORDER.split()).name == "cicflowmeter"


def test_java_values_under_python_names_are_not_scored():
    payloads = records.python_cic(DOWNLOAD) | {"fwd_pkt_len_min": 0}

    assert "Java CICFlowMeter's values" in read([payloads]).errors[0]


@pytest.mark.parametrize(
    ("stated", "seconds"),
    [
        ({"FLOW_DURATION_MILLISECONDS": 4_293_467}, 1.5),
        ({"FLOW_DURATION_MILLISECONDS": 0, "DURATION_IN": 200, "DURATION_OUT": 700}, 0.7),
        ({"FLOW_DURATION_MILLISECONDS": None, "LAST_SWITCHED": DOWNLOAD.start + 9}, 9),
    ],
)
def test_nprobe_durations(stated, seconds):
    assert read([records.nprobe(DOWNLOAD) | stated]).counters.duration == pytest.approx([seconds])


def test_nfstream_payload_accounting_is_named():
    payloads = records.nfstream(PROBE) | {"src2dst_bytes": 0}

    assert "accounting_mode=0" in read([payloads]).errors[0]


def test_nfdump_summary_lines_are_no_records():
    summary = b"Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n3,2035,14,10,1,145\n"

    body = to_csv(list(map(records.nfdump_old_csv, FLOWS))) + summary

    assert len(read(body)) == len(read(body.rstrip())) == 3


def test_nfdump_paired_records_keep_their_reverse_side():
    paired = records.nfdump_old_csv(DOWNLOAD) | {"opkt": 17, "obyt": 16_400}

    np.testing.assert_allclose(read([paired]).features, counters_of([DOWNLOAD]))


def test_aws_lines_without_a_header_or_without_data():
    line = " ".join(map(str, records.aws(DOWNLOAD).values()))
    idle = "2 111122223333 eni-0example - - - - - - - 1767261600 1767261660 - NODATA"

    assert verdicts(f"{idle}\n{line}\n".encode()) == ["skipped", "scored"]


def test_a_plain_record_without_a_reverse_side_is_one_way_and_not_unanswered():
    half = {name: value for name, value in vars(DOWNLOAD).items() if not name.endswith("_back")}

    flows = read(json.dumps([half, half | {"packets_back": 0, "bytes_back": 0}]).encode())

    np.testing.assert_array_equal(flows.counters.packets_back, [np.nan, 0])


def test_a_plain_two_way_record_may_have_no_packets_as_zeeks_do():
    empty = replace(PROBE, packets_out=0, bytes_out=0)
    one_way = vars(empty) | {"packets_back": None, "bytes_back": None}

    assert list(read([vars(empty), one_way]).errors) == [1]


def test_suricata_netflow_events_are_one_way_flows():
    two_way = records.suricata(DOWNLOAD)
    one_way = {name: value for name, value in two_way.items() if not name.startswith("flow.")}
    times = {name: two_way[f"flow.{name}"] for name in ("start", "end")}
    one_way |= {"event_type": "netflow", "netflow": {"pkts": 12, "bytes": 2068, **times}}

    flows = read([one_way, two_way])

    expected = counters_of([DOWNLOAD], one_way=True) + counters_of([DOWNLOAD])
    np.testing.assert_allclose(flows.features, expected)
    assert flows.all_scorable


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("IP-in-IP", 4),
        ("SwIPe", 53),
        ("IPv6-ICMP", 58),
        ("any-private-encryption-scheme", 99),
        ("ISIS over IPv4", 124),
        ("UDP-L", 136),
        ("NSH", 145),
        ("unassigned", 255),
    ],
)
def test_protocol_names(name, number):
    assert read([records.goflow2(PROBE) | {"proto": name}]).counters.protocol.tolist() == [number]


def test_nfdump_text_with_ipv6_icmp_and_scaled_counts():
    text = b"""\
Date first seen  Duration Proto  Src IP Addr:Port  Dst IP Addr:Port  Flags Tos Packets Bytes Flows
2026-01-01 10:00:00.000 1d 00:00:03.000 TCP 192.0.2.7:50123 -> 192.0.2.9:443 .AP.SF 0 1.5 M 2.1 G 1
2026-01-01 10:00:05.000  0.250 UDP   2001:db8::7.40001 ->   2001:db8::53.53  ........ 0  1  91  1
2026-01-01 10:00:06.000  0.000 ICMP6 ::.0     ->    ff02::16.143.0 ........ 0  1  76  1
Summary: total flows: 3, total bytes: 2.1 G, total packets: 1.5 M
"""

    flows = read(text)

    expected = [[6, 86_403, 1.5e6, 2.1e9], [17, 0.25, 1, 91], [58, 0, 1, 76]]
    np.testing.assert_allclose(flows.features[:, [0, 1, 2, 4]], expected)
    assert flows.endpoints.destination.to_pylist() == ["192.0.2.9", "2001:db8::53", "ff02::16"]
    assert flows.endpoints.source_port.tolist() == [50123, 40001, 0]


def test_argus_records_that_are_not_ip_are_skipped_and_rtp_is_udp():
    changes = [{"Proto": "arp"}, {"Proto": "man"}, {"Proto": "rtp", "Dport": "0x0303"}]

    flows = read(to_csv([records.argus(DOWNLOAD) | change for change in changes]))

    assert flows.skipped.tolist() == [True, True, False]
    assert (flows.counters.protocol[2], flows.endpoints.destination_port[2]) == (17, 0x0303)


def test_pmacct_markers_are_skipped_and_an_unset_end_leaves_the_duration_unknown():
    marker = {"event_type": "purge_init", "writer_id": "default_print/7"}
    endless = records.pmacct(DOWNLOAD) | {"timestamp_end": "0000-00-00 00:00:00.000000"}

    flows = read([marker, marker, endless])

    assert (flows.skipped.tolist(), flows.errors) == ([True, True, False], {})
    assert np.isnan(flows.counters.duration[2])


@pytest.mark.parametrize(
    "origin",
    [
        {"event.dataset": "suricata.eve", "suricata.eve.event_type": "flow"},
        {"event.dataset": "network_traffic.flow", "flow.final": True},
    ],
)
def test_ecs_documents_of_suricata_and_packetbeat_count_frames(origin):
    frames = {"source.bytes": 1900 + 14 * 12, "destination.bytes": 16_400 + 14 * 17}
    document = records.elastic(DOWNLOAD) | frames | origin | {"event.type": ["connection"]}

    flows = read([document, document | {"flow.final": False}])

    np.testing.assert_allclose(flows.features[:1], counters_of([DOWNLOAD]))
    assert flows.skipped.tolist() == [False, True]
