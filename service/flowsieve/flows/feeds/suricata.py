"""Suricata's EVE log, whose `flow` and `netflow` events are scored. Lengths are whole frames."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from flowsieve.arrays import Mask
from flowsieve.flows.connections import Counters, Endpoints, NameEvents
from flowsieve.flows.feed import Check, Feed, Reading
from flowsieve.flows.feeds import common, details, names
from flowsieve.flows.feeds.common import BACK, OUT, address, count, optional, port, text, text_is
from flowsieve.flows.table import Table
from flowsieve.flows.times import CALENDAR

_EVENT_FIELDS = {
    "query": optional(text("dns.rrname", "dns.queries.rrname")),
    "queries": names.listed("dns.queries"),  # version 3
    "answers": names.listed("dns.answers", "dns.answers.rdata", "dns.rdata"),
    "grouped4": names.listed("dns.grouped.A"),
    "grouped6": names.listed("dns.grouped.AAAA"),
    "server_name": optional(text("tls.sni")),
    "quic_server_name": optional(text("quic.sni")),
    "host": optional(text("http.hostname")),
    "uri": optional(text("http.url")),
    "signature": optional(text("alert.signature")),
    "severity": optional(count("alert.severity")),
    "direction": optional(text("direction")),
}
_EVENT_KEYS = frozenset(("alertsignature", "dnsrrname", "dnsqueries", "tlssni", "httphostname"))
_EVENT_ENDPOINTS = common.endpoints(lambda table: CALENDAR.field(table, "logged"))


def _counters(table: Table) -> Counters:
    protocol, duration = common.named_protocol(table), CALENDAR.duration(table)
    return common.without_frames(common.ip_counters(table, protocol, duration))


def _other_events(table: Table) -> Mask:
    return text_is(table, "event_type", lambda kind: kind not in ("flow", "netflow"))


def _lacks_back(table: Table) -> Mask:
    """Only a `netflow` event is one-way."""
    lacking = np.isnan(table.number("packets_back"))
    return lacking & ~text_is(table, "event_type", "netflow".__eq__) if lacking.any() else lacking


def _name_events(table: Table) -> NameEvents | None:
    def from_server(ends: Endpoints) -> Mask:
        """Alerts and version 3's DNS answers have their packet's direction, not their flow's."""
        to_server = text_is(table, "direction", "to_server".__eq__)
        to_client = text_is(table, "direction", "to_client".__eq__)
        return to_client | (~to_server & names.from_service_port(ends))

    first_query = names.extracted(table.text("queries"), r'"rrname": ?"(?P<name>[^"]+)"')
    grouped = [table.text(name).fill_null("") for name in ("grouped4", "grouped6")]
    host = names.requested_host(table.text("host"), table.text("uri"))
    return names.events(
        _EVENT_ENDPOINTS.read(table),
        query=pc.coalesce(table.text("query"), first_query),
        answers=pc.coalesce(table.text("answers"), pc.binary_join_element_wise(*grouped, ",")),
        server_name=names.first_of(table, "server_name", "quic_server_name"),
        # A `fileinfo` event repeats its request.
        host=names.only(host, ~text_is(table, "event_type", "fileinfo".__eq__)),
        signature=table.text("signature"),
        severity=table.number("severity"),
        from_server=from_server,
    )


def _is_other_log(keys: frozenset[str]) -> bool:
    has_flows = not keys.isdisjoint(("flowend", "netflowend"))
    return "eventtype" in keys and not has_flows and not keys.isdisjoint(_EVENT_KEYS)


def _is_not_ecs(header: Sequence[str]) -> bool:
    """But for their punctuation, ECS's `event.type` and `@timestamp` are Suricata's names."""
    return "event.type" not in header or "event_type" in header


FEED = Feed(
    name="suricata",
    fields={
        "event_type": optional(text("event_type")),
        "logged": optional(text("timestamp", "date")),
        "source": address("src_ip"),
        "destination": address("dest_ip"),
        "source_port": port("src_port"),
        "destination_port": port("dest_port"),
        "start": text("flow.start", "netflow.start"),
        "end": text("flow.end", "netflow.end"),
        "protocol": text("proto"),
        "packets_out": count("flow.pkts_toserver", "netflow.pkts"),
        "packets_back": optional(count("flow.pkts_toclient")),
        "bytes_out": count("flow.bytes_toserver", "netflow.bytes"),
        "bytes_back": optional(count("flow.bytes_toclient")),
        "state": optional(text("flow.state")),
        "tcp_flags": optional(text("tcp.tcp_flags")),
        **_EVENT_FIELDS,
    },
    # A `stats` event has only the first two.
    signature=("event_type", "logged", "packets_out"),
    claims=_is_not_ecs,
    counters=Reading(("protocol", "start", "end", *OUT, *BACK), _counters),
    checks=(
        common.KNOWN_PROTOCOL,
        common.SIZE_OUT,
        Check("packets_back", "missing", _lacks_back),
        common.SIZE_BACK,
        common.WHOLE_BACK,
        common.SOME_PACKETS,
        common.possible_span("end", CALENDAR.duration),
    ),
    origins=common.origins(common.END_MINUS_START, common.ETHERNET_HEADER),
    endpoints=common.endpoints(CALENDAR.start),
    details=details.reading("state", "tcp_flags", flags=details.hexadecimal_flags),
    name_events=Reading(("logged", *_EVENT_FIELDS), _name_events),
    is_other_log=_is_other_log,
    skipped=Reading(("event_type",), _other_events),
)
