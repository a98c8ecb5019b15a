"""Invented flows as Zeek, Suricata and goflow2 write them, and the containers they travel in."""

import csv
import gzip
import io
import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq

START = 1_767_225_600


def zeek_flow(number):
    """An ordinary download, a little different for each number."""
    back = 9 + number * 7 % 40
    return {
        "ts": START + number / 50,
        "uid": f"C{number:015x}",
        "id.orig_h": f"192.0.2.{number % 199 + 1}",
        "id.orig_p": 32768 + number % 28_000,
        "id.resp_h": f"198.51.100.{number % 13 + 1}",
        "id.resp_p": 443,
        "proto": "tcp",
        "service": "ssl",
        "duration": round(0.4 + number * 37 % 900 / 100, 6),
        "orig_bytes": 900 + number % 700,
        "resp_bytes": back * 1100,
        "conn_state": "SF",
        "missed_bytes": 0,
        "history": "ShADadFf",
        "orig_pkts": 14,
        "orig_ip_bytes": 1640 + number % 700,
        "resp_pkts": back,
        "resp_ip_bytes": back * 1152,
    }


def zeek_probe(number, source="203.0.113.9"):
    """One unanswered SYN of a port scan."""
    return zeek_flow(number) | {
        "id.orig_h": source,
        "id.resp_h": "192.0.2.250",
        "id.resp_p": 1 + number % 65_535,
        "service": None,
        "duration": 0.0,
        "orig_bytes": 0,
        "resp_bytes": 0,
        "conn_state": "S0",
        "history": "S",
        "orig_pkts": 1,
        "orig_ip_bytes": 40,
        "resp_pkts": 0,
        "resp_ip_bytes": 0,
    }


def as_suricata(flow):
    def moment(seconds):
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f%z")

    end = moment(flow["ts"] + flow["duration"])
    return {
        "timestamp": end,
        "flow_id": int(flow["uid"][1:], 16),
        "event_type": "flow",
        "src_ip": flow["id.orig_h"],
        "src_port": flow["id.orig_p"],
        "dest_ip": flow["id.resp_h"],
        "dest_port": flow["id.resp_p"],
        "proto": "TCP",
        "flow": {
            "pkts_toserver": flow["orig_pkts"],
            "pkts_toclient": flow["resp_pkts"],
            "bytes_toserver": flow["orig_ip_bytes"] + 14 * flow["orig_pkts"],
            "bytes_toclient": flow["resp_ip_bytes"] + 14 * flow["resp_pkts"],
            "start": moment(flow["ts"]),
            "end": end,
        },
    }


def as_goflow2(flow):
    return {
        "type": "IPFIX",
        "sampling_rate": 0,
        "time_flow_start_ns": round(flow["ts"] * 1e9),
        "time_flow_end_ns": round((flow["ts"] + flow["duration"]) * 1e9),
        "bytes": flow["orig_ip_bytes"],
        "packets": flow["orig_pkts"],
        "src_addr": flow["id.orig_h"],
        "dst_addr": flow["id.resp_h"],
        "proto": "TCP",
        "src_port": flow["id.orig_p"],
        "dst_port": flow["id.resp_p"],
    }


def to_json(value):
    return json.dumps(value, separators=(",", ":")).encode()


def to_ndjson(records):
    return b"".join(to_json(record) + b"\n" for record in records)


def to_csv(records):
    text = io.StringIO()
    writer = csv.DictWriter(text, records[0])
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode()


def to_zeek_log(records):
    lines = [["#fields", *records[0]]]
    lines += [["-" if cell is None else str(cell) for cell in each.values()] for each in records]
    return "".join("\t".join(line) + "\n" for line in lines).encode()


def _as_table(records):
    return records if isinstance(records, pa.Table) else pa.Table.from_pylist(records)


def to_parquet(records, **options):
    sink = io.BytesIO()
    pq.write_table(_as_table(records), sink, **options)
    return sink.getvalue()


def to_arrow(records, new=pa.ipc.new_stream, compression=None):
    table, sink = _as_table(records), io.BytesIO()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table)
    return sink.getvalue()


TEXT_CONTAINERS = {
    "json": to_json,
    "envelope": lambda records: to_json({"flows": records}),
    "ndjson": to_ndjson,
    "csv": to_csv,
    "zeek log": to_zeek_log,
    "gzip": lambda records: gzip.compress(to_ndjson(records), mtime=0),
}
CONTAINERS = TEXT_CONTAINERS | {
    "parquet": to_parquet,
    "arrow stream": to_arrow,
    "arrow file": lambda records: to_arrow(records, pa.ipc.new_file, "lz4"),
}
