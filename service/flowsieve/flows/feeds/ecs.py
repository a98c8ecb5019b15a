"""The Elastic Common Schema, as Elastic's integrations and Security Onion fill it in.

Elastic's `event.duration` is in nanoseconds. Security Onion's is Zeek's own, in seconds, and its
IP bytes are in `client.ip_bytes`. Suricata and Packetbeat count whole frames under either.
"""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from flowsieve.arrays import Floats, Mask
from flowsieve.flows.connections import Counters, NameEvents
from flowsieve.flows.feed import Feed, Reading
from flowsieve.flows.feeds import common, details, direction, names, zeek
from flowsieve.flows.feeds.common import (
    BACK,
    OUT,
    address,
    count,
    has_text,
    optional,
    port,
    span,
    text,
    text_is,
)
from flowsieve.flows.protocols import read_protocols
from flowsieve.flows.table import Table
from flowsieve.flows.times import CALENDAR

_EVENT_FIELDS = {
    "query": optional(text("dns.question.name", "dns.query.name")),
    "resolved": names.listed("dns.resolved_ip"),
    "answers": names.listed("dns.answers", "dns.answers.name"),
    "server_name": optional(text("tls.client.server_name", "ssl.server_name")),
    "zeek_server_name": optional(text("zeek.ssl.server.name")),
    "host": optional(text("url.domain", "http.virtual_host")),
    "uri": optional(text("url.original", "http.uri")),
    "signature": optional(text("rule.name")),
    "severity": optional(count("event.severity")),
    # Security Onion keeps Suricata's severity here, and turns `event.severity` upside down.
    "rule_severity": optional(count("rule.severity")),
}
_ORIGIN_FIELDS = {
    "dataset": optional(text("event.dataset", "data_stream.dataset")),
    "module": optional(text("event.module")),
    "kind": optional(text("event.kind")),
    "suricata_event": optional(text("suricata.eve.event_type")),
    "is_final": optional(text("flow.final")),  # Packetbeat
    "security_onion_bytes": optional(count("client.ip_bytes")),
}
_DETAIL_FIELDS = {
    "state": optional(text("zeek.connection.state", "connection.state", "suricata.eve.flow.state")),
    "source_is_local": optional(text("zeek.connection.local_orig", "connection.local.originator")),
    "destination_is_local": optional(
        text("zeek.connection.local_resp", "connection.local.responder")
    ),
    "tcp_flags": optional(text("suricata.eve.tcp.tcp_flags")),
    "netflow_flags": details.flag_bits("netflow.tcp_control_bits"),
    "sampling": optional(count("netflow.sampling_interval", "netflow.sampler_random_interval")),
}


def _protocol(table: Table) -> Floats:
    return read_protocols(names.first_of(table, "protocol_number", "protocol"))


def _start(table: Table) -> Floats:
    return CALENDAR.read(names.first_of(table, "start", "logged"))


def _duration(table: Table) -> Floats:
    units_a_second = np.where(np.isnan(table.number("security_onion_bytes")), 1e9, 1)
    seconds = CALENDAR.or_duration(table.number("duration") / units_a_second, table)
    return np.where(np.isnan(seconds) & zeek.may_be_instant(table), 0, seconds)


def _counters(table: Table) -> Counters:
    stated = common.ip_counters(table, _protocol(table), _duration(table))
    packetbeat = has_text(table, "is_final")
    # Packetbeat leaves out a side that sent nothing.
    silent = packetbeat & np.isnan(stated.packets_back)
    stated = replace(
        stated,
        packets_back=np.where(silent, 0, stated.packets_back),
        bytes_back=np.where(silent, 0, stated.bytes_back),
    )
    framed = packetbeat | has_text(table, "suricata_event")
    for field in ("dataset", "module"):
        framed |= text_is(table, field, lambda name: name.startswith("suricata"))
    unframed = common.without_frames(stated)
    return replace(
        stated,
        bytes_out=np.where(framed, unframed.bytes_out, stated.bytes_out),
        bytes_back=np.where(framed, unframed.bytes_back, stated.bytes_back),
    )


def _alerts(table: Table) -> Mask:
    by_dataset = text_is(table, "dataset", lambda name: name.endswith("alert"))
    return by_dataset | text_is(table, "kind", "alert".__eq__)


def _other_documents(table: Table) -> Mask:
    """A document of a flow data set that lacks its counts is a faulty flow."""
    of_flows = text_is(
        table, "dataset", lambda name: "flow" in name or name.endswith(("conn", "connection"))
    )
    of_flows |= ~has_text(table, "dataset") & ~np.isnan(table.number("bytes_out"))
    uncounted = np.isnan(table.number("packets_out")) & np.isnan(table.number("packets_back"))
    return (
        (uncounted & ~of_flows & (has_text(table, "logged") | has_text(table, "dataset")))
        | _alerts(table)
        | text_is(table, "suricata_event", "flow".__ne__)
        # Packetbeat's interim reports are running totals.
        | text_is(table, "is_final", "false".__eq__)
    )


def _flags(table: Table) -> Floats | None:
    netflow = table.number("netflow_flags") if "netflow_flags" in table.slots else None
    suricata = details.hexadecimal_flags(table)
    if netflow is None or suricata is None:
        return suricata if netflow is None else netflow
    return np.fmax(netflow, suricata)


def _backwards(table: Table) -> Mask:
    netflow = text_is(table, "dataset", lambda name: name.startswith("netflow"))
    return netflow & direction.listed_backwards(table, _flags(table)) if netflow.any() else netflow


def _name_events(table: Table) -> NameEvents | None:
    rule_severity = table.number("rule_severity")
    return names.events(
        _ENDPOINTS.read(table),
        query=table.text("query"),
        answers=pc.coalesce(table.text("resolved"), table.text("answers")),
        server_name=names.first_of(table, "server_name", "zeek_server_name"),
        host=names.requested_host(table.text("host"), table.text("uri")),
        signature=names.only(table.text("signature"), _alerts(table)),
        severity=np.where(np.isnan(rule_severity), table.number("severity"), rule_severity),
        from_server=names.from_service_port,
    )


def _is_other_log(keys: frozenset[str]) -> bool:
    """A document that is only a `message` and a shipper's notes is an envelope, not a record."""
    if keys.isdisjoint(("ecsversion", "eventdataset")) or not keys.isdisjoint(_COUNT_KEYS):
        return False
    parsed = any(key.startswith(("sourceip", "logid", "zeek", "suricata", "x509")) for key in keys)
    return parsed or "message" not in keys


_COUNT_KEYS = ("sourcepackets", "clientpackets", "clientipbytes")
_ENDPOINTS = common.endpoints(_start)

FEED = Feed(
    name="ecs",
    fields={
        "source": address("source.ip", "source.address"),
        "destination": address("destination.ip", "destination.address"),
        "source_port": port("source.port"),
        "destination_port": port("destination.port"),
        "start": optional(text("event.start", "connection.start")),
        "end": optional(text("event.end", "connection.end")),
        "logged": optional(text("@timestamp")),
        "protocol": optional(text("network.transport")),
        "protocol_number": optional(text("network.iana_number")),
        "duration": replace(optional(span("event.duration", units_a_second=1e9)), parse=None),
        "packets_out": count("source.packets", "client.packets"),
        "bytes_out": count("client.ip_bytes", "source.bytes"),
        "packets_back": optional(count("destination.packets", "server.packets")),
        "bytes_back": optional(count("server.ip_bytes", "destination.bytes")),
        **_ORIGIN_FIELDS,
        **_DETAIL_FIELDS,
        **_EVENT_FIELDS,
    },
    signature=("source", "destination", "protocol", *OUT),
    counters=Reading(
        ("protocol", "protocol_number", "duration", "start", "end", *OUT, *BACK), _counters
    ),
    checks=(
        replace(common.KNOWN_PROTOCOL, finds=lambda table: np.isnan(_protocol(table))),
        common.SIZE_OUT,
        common.SIZE_BACK,
        common.WHOLE_BACK,
        common.SOME_PACKETS_IF_ONE_WAY,
        common.possible_span("duration", _duration, common.DURATION_OR_TIMES),
    ),
    sampled=details.sampled(),
    backwards=_backwards,
    units_may_vary=True,
    origins=common.origins(None),
    endpoints=replace(_ENDPOINTS, fields=(*_ENDPOINTS.fields, "logged")),
    details=details.reading(*_DETAIL_FIELDS, flags=_flags),
    name_events=Reading(tuple(_EVENT_FIELDS), _name_events),
    is_other_log=_is_other_log,
    skipped=Reading(tuple(_ORIGIN_FIELDS), _other_documents),
)
