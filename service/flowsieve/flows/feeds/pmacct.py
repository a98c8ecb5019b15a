"""pmacct's JSON and CSV: one-way records, with lengths of IP packets."""

import re

import numpy as np

from flowsieve.arrays import Floats, Mask
from flowsieve.flows.connections import Counters
from flowsieve.flows.feed import Check, Feed, Reading
from flowsieve.flows.feeds import common, details
from flowsieve.flows.feeds.common import OUT, address, count, optional, port, text, text_is
from flowsieve.flows.table import Table
from flowsieve.flows.times import EPOCH


def _duration(table: Table) -> Floats:
    """Where pmacct knows no end, it writes 1970."""
    return EPOCH.field(table, "end") - EPOCH.start(table)


def _counters(table: Table) -> Counters:
    return common.ip_counters(table, common.named_protocol(table), _duration(table))


def _impossible_times(table: Table) -> Mask:
    is_unset = text_is(table, "end", lambda end: end.startswith(("0", "1969-", "1970-")))
    return ~(_duration(table) >= 0) & ~is_unset


def _markers(table: Table) -> Mask:
    marked = text_is(table, "event_type", lambda kind: kind in ("purge_init", "purge_close"))
    return marked & np.isnan(table.number("packets_out"))


FEED = Feed(
    name="pmacct",
    fields={
        "source": address("ip_src", "SRC_IP"),
        "destination": address("ip_dst", "DST_IP"),
        "source_port": port("port_src", "SRC_PORT"),
        "destination_port": port("port_dst", "DST_PORT"),
        "start": text("timestamp_start"),
        "end": text("timestamp_end"),
        "protocol": text("ip_proto", "PROTOCOL"),
        "packets_out": count("packets"),
        "bytes_out": count("bytes"),
        "tcp_flags": details.flag_bits("tcp_flags"),
        "sampling": optional(count("sampling_rate")),
        "event_type": optional(text("event_type")),
    },
    signature=("source", "start", "end", *OUT),
    claims=lambda header: not {"ip_src", "timestamp_start"}.isdisjoint(map(str.lower, header)),
    advice="add timestamp_start and timestamp_end to `aggregate`",
    counters=Reading(("protocol", "start", "end", "sampling", *OUT), _counters),
    checks=(
        common.KNOWN_PROTOCOL,
        common.SIZE_OUT,
        common.SOME_PACKETS,
        Check("end", "expected a start and an end no earlier", _impossible_times),
    ),
    sampled=details.sampled(),
    origins=common.origins(common.END_MINUS_START),
    endpoints=common.endpoints(EPOCH.start),
    details=details.reading("tcp_flags"),
    is_other_log=lambda keys: {"eventtype", "writerid"} <= keys and "packets" not in keys,
    trailer=re.compile(rb"--(?:START|END) \(\d+\)--\s*\n"),
    skipped=Reading(("event_type",), _markers),
)
