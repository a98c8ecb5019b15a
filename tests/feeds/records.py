"""One invented flow, as each exporter would write it."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache

import numpy as np
from tests.support.exporters import to_ndjson

from flowsieve import Detector


@dataclass(frozen=True)
class Flow:
    source: str = "192.0.2.7"
    destination: str = "198.51.100.9"
    source_port: int = 50123
    destination_port: int = 443
    start: float = 1_767_261_600
    protocol: int = 6
    duration: float = 3.0
    packets_out: int = 12
    packets_back: int = 17
    bytes_out: int = 1900
    bytes_back: int = 16_400

    @property
    def end(self):
        return self.start + self.duration

    @property
    def protocol_name(self):
        return {6: "TCP", 17: "UDP"}[self.protocol]


DOWNLOAD = Flow()
LOOKUP = Flow("2001:db8::7", "2001:db8::53", 40001, 53, DOWNLOAD.start + 5, 17, 0, 1, 1, 91, 155)
PROBE = replace(DOWNLOAD, duration=0, packets_out=1, packets_back=0, bytes_out=44, bytes_back=0)
FLOWS = [DOWNLOAD, LOOKUP, PROBE]


@cache
def portable():
    return Detector.load("portable", "cpu")


def read(body):
    """The one batch of flows in a body, or in a list of records."""
    (flows,) = portable().reader().read_bytes(body if isinstance(body, bytes) else to_ndjson(body))
    return flows


def counters_of(flows, *, one_way=False):
    """The inputs that the portable model should get for these flows."""
    back = np.nan if one_way else 1
    return [
        [
            f.protocol,
            f.duration,
            f.packets_out,
            f.packets_back * back,
            f.bytes_out,
            f.bytes_back * back,
        ]
        for f in flows
    ]


def written(seconds, form):
    return datetime.fromtimestamp(seconds, UTC).strftime(form)


def java_cic(flow):
    header = 20 if flow.protocol == 6 else 8
    return {
        "Src IP": flow.source,
        "Src Port": flow.source_port,
        "Dst IP": flow.destination,
        "Dst Port": flow.destination_port,
        "Protocol": flow.protocol,
        "Timestamp": written(flow.start, "%d/%m/%Y %I:%M:%S %p"),
        "Flow Duration": flow.duration * 1e6,
        "Total Fwd Packet": flow.packets_out,
        "Total Bwd packets": flow.packets_back,
        "Total Length of Fwd Packet": flow.bytes_out - (20 + header) * flow.packets_out,
        "Total Length of Bwd Packet": flow.bytes_back - (20 + header) * flow.packets_back,
        "Fwd Header Length": header * flow.packets_out,
        "Bwd Header Length": header * flow.packets_back,
        "FWD Init Win Bytes": 64240 * (flow.protocol == 6),
    }


def python_cic(flow, *, microseconds=False):
    """Releases that write seconds also count the first packet twice."""
    frames = flow.bytes_out + 14 * flow.packets_out
    first = frames if flow.packets_out == 1 else 74
    extra = 0 if microseconds else min(flow.packets_out, 1)
    packets = flow.packets_out + extra + flow.packets_back
    return {
        "src_ip": flow.source,
        "dst_ip": flow.destination,
        "src_port": flow.source_port,
        "dst_port": flow.destination_port,
        "protocol": flow.protocol,
        "timestamp": written(flow.start, "%Y-%m-%d %H:%M:%S"),
        "flow_duration": flow.duration * (1e6 if microseconds else 1),
        "flow_pkts_s": flow.duration and packets / flow.duration,
        "tot_fwd_pkts": flow.packets_out + extra,
        "tot_bwd_pkts": flow.packets_back,
        "totlen_fwd_pkts": frames + extra * first,
        "totlen_bwd_pkts": flow.bytes_back + 14 * flow.packets_back,
        "fwd_pkt_len_max": first if flow.packets_out == 1 else 600,
        "fwd_pkt_len_min": first,
        "flow_iat_min": 0,
    }


def zeek(flow):
    return {
        "ts": flow.start,
        "id.orig_h": flow.source,
        "id.orig_p": flow.source_port,
        "id.resp_h": flow.destination,
        "id.resp_p": flow.destination_port,
        "proto": flow.protocol_name.lower(),
        "duration": flow.duration or None,
        "orig_pkts": flow.packets_out,
        "orig_ip_bytes": flow.bytes_out,
        "resp_pkts": flow.packets_back,
        "resp_ip_bytes": flow.bytes_back,
    }


def suricata(flow):
    form = "%Y-%m-%dT%H:%M:%S.%f+0200"
    return {
        "timestamp": written(flow.end + 7260, form),
        "event_type": "flow",
        "src_ip": flow.source,
        "src_port": flow.source_port,
        "dest_ip": flow.destination,
        "dest_port": flow.destination_port,
        "proto": flow.protocol_name,
        "flow.pkts_toserver": flow.packets_out,
        "flow.pkts_toclient": flow.packets_back,
        "flow.bytes_toserver": flow.bytes_out + 14 * flow.packets_out,
        "flow.bytes_toclient": flow.bytes_back + 14 * flow.packets_back,
        "flow.start": written(flow.start + 7200, form),
        "flow.end": written(flow.end + 7200, form),
    }


def nfstream(flow):
    return {
        "src_ip": flow.source,
        "src_port": flow.source_port,
        "dst_ip": flow.destination,
        "dst_port": flow.destination_port,
        "protocol": flow.protocol,
        "bidirectional_first_seen_ms": round(flow.start * 1e3),
        "bidirectional_duration_ms": round(flow.duration * 1e3),
        "src2dst_packets": flow.packets_out,
        "src2dst_bytes": flow.bytes_out + 14 * flow.packets_out,
        "dst2src_packets": flow.packets_back,
        "dst2src_bytes": flow.bytes_back + 14 * flow.packets_back,
    }


def nprobe(flow):
    is_ipv6 = ":" in flow.source
    return {
        "IPV4_SRC_ADDR": "0.0.0.0" if is_ipv6 else flow.source,
        "IPV4_DST_ADDR": "0.0.0.0" if is_ipv6 else flow.destination,
        "IPV6_SRC_ADDR": flow.source if is_ipv6 else "::",
        "IPV6_DST_ADDR": flow.destination if is_ipv6 else "::",
        "L4_SRC_PORT": flow.source_port,
        "L4_DST_PORT": flow.destination_port,
        "PROTOCOL": flow.protocol,
        "IN_PKTS": flow.packets_out,
        "IN_BYTES": flow.bytes_out,
        "OUT_PKTS": flow.packets_back,
        "OUT_BYTES": flow.bytes_back,
        "FLOW_START_MILLISECONDS": round(flow.start * 1e3),
        "FLOW_DURATION_MILLISECONDS": round(flow.duration * 1e3),
    }


def goflow2(flow):
    return {
        "sampling_rate": 0,
        "time_flow_start_ns": round(flow.start) * 10**9,
        "time_flow_end_ns": round(flow.end) * 10**9,
        "bytes": flow.bytes_out,
        "packets": flow.packets_out,
        "src_addr": flow.source,
        "dst_addr": flow.destination,
        "proto": flow.protocol_name,
        "src_port": flow.source_port,
        "dst_port": flow.destination_port,
    }


def nfdump_json(flow):
    is_ipv6 = ":" in flow.source
    return {
        "first": written(flow.start, "%Y-%m-%dT%H:%M:%S.000"),
        "last": written(flow.end, "%Y-%m-%dT%H:%M:%S.000"),
        "in_packets": flow.packets_out,
        "in_bytes": flow.bytes_out,
        "proto": flow.protocol,
        "src_port": flow.source_port,
        "dst_port": flow.destination_port,
        "src4_addr": None if is_ipv6 else flow.source,
        "dst4_addr": None if is_ipv6 else flow.destination,
        "src6_addr": flow.source if is_ipv6 else None,
        "dst6_addr": flow.destination if is_ipv6 else None,
    }


def nfdump_old_csv(flow):
    return {
        "ts": written(flow.start, "%Y-%m-%d %H:%M:%S"),
        "te": written(flow.end, "%Y-%m-%d %H:%M:%S"),
        "td": flow.duration,
        "sa": flow.source,
        "da": flow.destination,
        "sp": flow.source_port,
        "dp": flow.destination_port,
        "pr": flow.protocol_name,
        "ipkt": flow.packets_out,
        "ibyt": flow.bytes_out,
        "opkt": 0,
        "obyt": 0,
    }


def nfdump_new_csv(flow):
    return {
        "firstSeen": written(flow.start, "%Y-%m-%d %H:%M:%S.000"),
        "duration": flow.duration,
        "proto": flow.protocol,
        "srcAddr": flow.source,
        "srcPort": flow.source_port,
        "dstAddr": flow.destination,
        "dstPort": flow.destination_port,
        "packets": flow.packets_out,
        "bytes": flow.bytes_out,
    }


def aws(flow):
    return {
        "version": 2,
        "account-id": "111122223333",
        "interface-id": "eni-0example",
        "srcaddr": flow.source,
        "dstaddr": flow.destination,
        "srcport": flow.source_port,
        "dstport": flow.destination_port,
        "protocol": flow.protocol,
        "packets": flow.packets_out,
        "bytes": flow.bytes_out,
        "start": round(flow.start),
        "end": round(flow.end),
        "action": "ACCEPT",
        "log-status": "OK",
    }


def goflow1(flow):
    return {
        "SamplingRate": 0,
        "TimeFlowStart": round(flow.start),
        "TimeFlowEnd": round(flow.end),
        "Bytes": flow.bytes_out,
        "Packets": flow.packets_out,
        "SrcAddr": flow.source,
        "DstAddr": flow.destination,
        "Proto": flow.protocol,
        "SrcPort": flow.source_port,
        "DstPort": flow.destination_port,
    }


def pmacct(flow):
    return {
        "event_type": "purge",
        "ip_src": flow.source,
        "ip_dst": flow.destination,
        "port_src": flow.source_port,
        "port_dst": flow.destination_port,
        "ip_proto": flow.protocol_name.lower(),
        "timestamp_start": written(flow.start, "%Y-%m-%d %H:%M:%S.%f"),
        "timestamp_end": written(flow.end, "%Y-%m-%d %H:%M:%S.%f"),
        "packets": flow.packets_out,
        "bytes": flow.bytes_out,
    }


def argus(flow):
    packets = flow.packets_out + flow.packets_back
    return {
        "StartTime": written(flow.start, "%Y/%m/%d %H:%M:%S.%f"),
        "Dur": flow.duration,
        "Proto": flow.protocol_name.lower(),
        "SrcAddr": flow.source,
        "Sport": flow.source_port,
        "DstAddr": flow.destination,
        "Dport": flow.destination_port,
        "TotPkts": packets,
        "TotBytes": flow.bytes_out + flow.bytes_back + 14 * packets,
        "SrcPkts": flow.packets_out,
        "SrcBytes": flow.bytes_out + 14 * flow.packets_out,
    }


def _document(flow, dataset):
    return {
        "@timestamp": written(flow.start, "%Y-%m-%dT%H:%M:%S.000Z"),
        "event.dataset": dataset,
        "source.ip": flow.source,
        "source.port": flow.source_port,
        "destination.ip": flow.destination,
        "destination.port": flow.destination_port,
        "network.transport": flow.protocol_name.lower(),
    }


def elastic(flow):
    return _document(flow, "zeek.connection") | {
        "event.duration": round(flow.duration * 1e9) or None,
        "source.packets": flow.packets_out,
        "source.bytes": flow.bytes_out,
        "destination.packets": flow.packets_back,
        "destination.bytes": flow.bytes_back,
    }


def security_onion(flow):
    return _document(flow, "zeek.conn") | {
        "event.duration": flow.duration or None,
        "client.packets": flow.packets_out,
        "client.ip_bytes": flow.bytes_out,
        "server.packets": flow.packets_back,
        "server.ip_bytes": flow.bytes_back,
    }


def cidds(flow):
    return {
        "Date first seen": written(flow.start, "%Y-%m-%d %H:%M:%S.000"),
        "Duration": flow.duration,
        "Proto": flow.protocol_name,
        "Src IP Addr": flow.source,
        "Src Pt": flow.source_port,
        "Dst IP Addr": flow.destination,
        "Dst Pt": flow.destination_port,
        "Packets": flow.packets_out,
        "Bytes": flow.bytes_out,
        "attackType": "---",
    }


def ton_iot(flow):
    return {
        "ts": round(flow.start),
        "src_ip": flow.source,
        "src_port": flow.source_port,
        "dst_ip": flow.destination,
        "dst_port": flow.destination_port,
        "proto": flow.protocol_name.lower(),
        "duration": flow.duration,
        "src_pkts": flow.packets_out,
        "src_ip_bytes": flow.bytes_out,
        "dst_pkts": flow.packets_back,
        "dst_ip_bytes": flow.bytes_back,
    }


# Each writer, with its feed's name and whether its records are one-way.
WRITERS = {
    java_cic: ("cicflowmeter", False),
    python_cic: ("python-cicflowmeter", False),
    zeek: ("zeek", False),
    suricata: ("suricata", False),
    nfstream: ("nfstream", False),
    nprobe: ("nprobe", False),
    goflow2: ("goflow2", True),
    nfdump_json: ("nfdump", True),
    nfdump_old_csv: ("nfdump", True),
    nfdump_new_csv: ("nfdump", True),
    aws: ("aws-vpc", True),
    goflow1: ("goflow1", True),
    pmacct: ("pmacct", True),
    argus: ("argus", False),
    elastic: ("ecs", False),
    security_onion: ("ecs", False),
    cidds: ("cidds", True),
    ton_iot: ("ton-iot", False),
    vars: ("plain", False),
}
