"""goflow2 version 2: one-way records, with times in nanoseconds and lengths of IP packets."""

from flowsieve.arrays import Floats
from flowsieve.flows.connections import Counters
from flowsieve.flows.feed import Feed, Field, Reading
from flowsieve.flows.feeds import common, details
from flowsieve.flows.feeds.common import OUT, address, count, optional, port, text
from flowsieve.flows.table import Table
from flowsieve.flows.times import known


def _duration(table: Table) -> Floats:
    return (table.number("end") - table.number("start")) / 1e9


def _counters(table: Table) -> Counters:
    return common.ip_counters(table, common.named_protocol(table), _duration(table))


FEED = Feed(
    name="goflow2",
    fields={
        "source": address("src_addr"),
        "destination": address("dst_addr"),
        "source_port": port("src_port"),
        "destination_port": port("dst_port"),
        "start": Field(("time_flow_start_ns",), highest=2**64),
        "end": Field(("time_flow_end_ns",), highest=2**64),
        "protocol": text("proto"),
        "packets_out": count("packets"),
        "bytes_out": count("bytes"),
        "sampling": optional(count("sampling_rate")),
        "tcp_flags": details.flag_bits("tcp_flags"),
    },
    signature=("source", "start", "end", *OUT),
    counters=Reading(("protocol", "start", "end", "sampling", *OUT), _counters),
    checks=(
        common.KNOWN_PROTOCOL,
        common.SIZE_OUT,
        common.SOME_PACKETS,
        common.possible_span("end", _duration, "expected a time no earlier than the start"),
    ),
    sampled=details.sampled(),
    details=details.reading("tcp_flags"),
    origins=common.origins(common.END_MINUS_START),
    endpoints=common.endpoints(lambda table: known(table.number("start") / 1e9)),
)
