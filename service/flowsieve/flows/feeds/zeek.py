"""Zeek's logs, of which conn.log is scored. Times are seconds, and `ip_bytes` are IP packets."""

import re
from dataclasses import replace

import numpy as np

from flowsieve.arrays import Mask
from flowsieve.flows.connections import Counters, NameEvents
from flowsieve.flows.feed import Check, Feed, Presence, Reading
from flowsieve.flows.feeds import common, details, names
from flowsieve.flows.feeds.common import BACK, OUT, address, count, optional, port, span, text
from flowsieve.flows.table import Table
from flowsieve.flows.times import EPOCH

_MOST_PACKETS_AT_ONE_INSTANT = 4
_STANDARD_COLUMNS = (
    "ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "service",
    "duration", "orig_bytes", "resp_bytes", "conn_state", "local_orig", "local_resp",
    "missed_bytes", "history", "orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes",
    "tunnel_parents",
)  # fmt: skip
_COUNT_KEYS = ("origpkts", "resppkts", "origipbytes", "respipbytes")
# Beside `ts`, each of Zeek's other logs has one of these, as `name_key` spells them.
_OTHER_KEYS = (
    "path", "uid", "uids", "fuid", "idorigh", "certificateversion", "compilets", "certstatus",
    "notice", "note", "peer", "softwaretype", "portnum", "location", "node", "analyzerkind",
)  # fmt: skip
_EVENT_FIELDS = {
    "query": optional(text("query")),
    "answers": names.listed("answers"),
    "server_name": optional(text("server_name")),
    "host": optional(text("host")),
    "uri": optional(text("uri")),
}
_ENDPOINTS = common.endpoints(EPOCH.start)
_LANDMARKS = {
    "uid": re.compile(r"C\w+"),
    "proto": re.compile(r"tcp|udp|icmp|unknown_transport"),
    "conn_state": re.compile(r"S[0-3FH]|SHR|REJ|RST\w+|OTH"),
    "local_resp": re.compile(r"[TF-]"),
    "history": re.compile(r"[A-Za-z^]+|-"),
}


def _counters(table: Table) -> Counters:
    duration = table.number("duration")
    # Zeek leaves a duration of zero out.
    duration = np.where(np.isnan(duration), 0, duration)
    return common.ip_counters(table, common.named_protocol(table), duration)


def may_be_instant(table: Table) -> Mask:
    packets = table.number("packets_out") + table.number("packets_back")
    return packets <= _MOST_PACKETS_AT_ONE_INSTANT


def _lost_duration(table: Table) -> Mask:
    duration = table.number("duration")
    return np.isinf(duration) | (np.isnan(duration) & ~may_be_instant(table))


def _is_other_log(keys: frozenset[str]) -> bool:
    is_zeeks = not keys.isdisjoint(_OTHER_KEYS) or keys == {"ts", "host"}  # known_hosts.log
    return "ts" in keys and is_zeeks and keys.isdisjoint(_COUNT_KEYS)


def _other_records(table: Table) -> Mask:
    """Every log has a `ts`, and a conn record has a state or some count, however damaged."""
    others = np.isnan(table.number("packets_out"))
    if others.any():
        for name in ("bytes_out", *BACK):
            others &= np.isnan(table.number(name))
        others &= common.has_text(table, "start") & ~common.has_text(table, "state")
        others[[cell.row for cell in table.bad_cells if cell.field in (*OUT, *BACK)]] = False
    return others


def _name_events(table: Table) -> NameEvents | None:
    # Shippers add a `host` of their own to every record, but only a request has a `uri`.
    host = names.only(table.text("host"), common.has_text(table, "uri"))
    return names.events(
        _ENDPOINTS.read(table),
        query=table.text("query"),
        answers=table.text("answers"),
        server_name=table.text("server_name"),
        host=names.requested_host(host, table.text("uri")),
    )


def _standard_columns(cells: list[str]) -> tuple[str, ...] | None:
    """`tail` and shippers pass the lines on without the header. Scripts add columns at the end."""
    record = dict(zip(_STANDARD_COLUMNS, cells, strict=False))
    added = len(cells) - len(_STANDARD_COLUMNS)
    if added >= 0 and all(mark.fullmatch(record[name]) for name, mark in _LANDMARKS.items()):
        return _STANDARD_COLUMNS + ("",) * added
    return None


FEED = Feed(
    name="zeek",
    fields={
        "source": address("id.orig_h"),
        "destination": address("id.resp_h"),
        "source_port": port("id.orig_p"),
        "destination_port": port("id.resp_p"),
        "start": optional(text("ts")),
        "protocol": text("proto"),
        "duration": replace(span("duration"), presence=Presence.MAY_BE_BLANK),
        "packets_out": count("orig_pkts"),
        "packets_back": count("resp_pkts"),
        "bytes_out": count("orig_ip_bytes"),
        "bytes_back": count("resp_ip_bytes"),
        "state": optional(text("conn_state")),
        "source_is_local": optional(text("local_orig")),
        "destination_is_local": optional(text("local_resp")),
        **_EVENT_FIELDS,
    },
    signature=("source", "destination", *OUT, *BACK),
    counters=Reading(("protocol", "duration", *OUT, *BACK), _counters),
    # Zeek counts no packet whose checksum is bad, so a record of none is ordinary.
    checks=(
        common.KNOWN_PROTOCOL,
        common.SIZE_OUT,
        common.SIZE_BACK,
        Check("duration", "missing, in a flow of several packets", _lost_duration),
    ),
    origins=common.origins(common.STATED_SECONDS),
    endpoints=_ENDPOINTS,
    details=details.reading("state", "source_is_local", "destination_is_local"),
    name_events=Reading(tuple(_EVENT_FIELDS), _name_events),
    is_other_log=_is_other_log,
    skipped=Reading(("state",), _other_records),
    unnamed_columns=_standard_columns,
)
