"""Suricata's EVE log, of which the `flow` events are scored. Lengths are whole frames."""

from flowsieve.arrays import Mask
from flowsieve.flows.connections import Counters
from flowsieve.flows.distinct import map_distinct
from flowsieve.flows.feed import Feed, Reading, name_key
from flowsieve.flows.feeds import common, details
from flowsieve.flows.feeds.common import BACK, OUT, address, count, optional, port, text
from flowsieve.flows.table import Table
from flowsieve.flows.times import CALENDAR


def _counters(table: Table) -> Counters:
    protocol, duration = common.named_protocol(table), CALENDAR.duration(table)
    return common.without_frames(common.ip_counters(table, protocol, duration))


def _other_events(table: Table) -> Mask:
    return map_distinct(table.text("event_type"), lambda kind: name_key(kind) != "flow") > 0


FEED = Feed(
    name="suricata",
    fields={
        "event_type": optional(text("event_type")),
        "logged": optional(text("timestamp", "date")),
        "source": address("src_ip"),
        "destination": address("dest_ip"),
        "source_port": port("src_port"),
        "destination_port": port("dest_port"),
        "start": text("flow.start"),
        "end": text("flow.end"),
        "protocol": text("proto"),
        "packets_out": count("flow.pkts_toserver"),
        "packets_back": count("flow.pkts_toclient"),
        "bytes_out": count("flow.bytes_toserver"),
        "bytes_back": count("flow.bytes_toclient"),
        "state": optional(text("flow.state")),
        "tcp_flags": optional(text("tcp.tcp_flags")),
    },
    # A `stats` event has only the first two.
    signature=("event_type", "logged", "packets_out"),
    counters=Reading(("protocol", "start", "end", *OUT, *BACK), _counters),
    checks=(
        common.KNOWN_PROTOCOL,
        common.SIZE_OUT,
        common.SIZE_BACK,
        common.SOME_PACKETS,
        common.possible_span("end", CALENDAR.duration),
    ),
    origins=common.origins(common.END_MINUS_START, common.ETHERNET_HEADER),
    endpoints=common.endpoints(CALENDAR.start),
    details=details.reading("state", "tcp_flags", flags=details.hexadecimal_flags),
    skipped=Reading(("event_type",), _other_events),
)
