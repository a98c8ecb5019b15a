"""nProbe, and the NF data sets made with it. Times are milliseconds and lengths are IP packets."""

import numpy as np

from flowsieve.arrays import Floats
from flowsieve.flows.connections import Counters
from flowsieve.flows.feed import Feed, Field, Reading
from flowsieve.flows.feeds import common, details, direction
from flowsieve.flows.feeds.common import BACK, OUT, address, count, optional, port, span, text
from flowsieve.flows.table import Table
from flowsieve.flows.times import EPOCH

# The NF data sets hold 0 or, from a 32-bit wrap of microseconds, this minus the true duration.
_WRAP_MS = 4_294_967
_WRAPPED_FROM_MS = 4_000_000
_TIMES = ("duration", "duration_out", "duration_back", "start", "end")


def _duration(table: Table) -> Floats:
    stated = table.number("duration")
    longer_side = np.fmax(table.number("duration_out"), table.number("duration_back"))
    wrapped = (stated > _WRAPPED_FROM_MS) & (stated <= _WRAP_MS)
    seconds = np.fmax(np.where(wrapped, _WRAP_MS - stated, stated), longer_side) / 1e3
    return EPOCH.or_duration(seconds, table)


def _counters(table: Table) -> Counters:
    return common.ip_counters(table, table.number("protocol"), _duration(table))


FEED = Feed(
    name="nprobe",
    fields={
        "source": address("IPV4_SRC_ADDR"),
        "destination": address("IPV4_DST_ADDR"),
        "source6": address("IPV6_SRC_ADDR"),
        "destination6": address("IPV6_DST_ADDR"),
        "source_port": port("L4_SRC_PORT"),
        "destination_port": port("L4_DST_PORT"),
        "start": optional(text("FLOW_START_MILLISECONDS", "FIRST_SWITCHED")),
        "end": optional(text("FLOW_END_MILLISECONDS", "LAST_SWITCHED")),
        "protocol": Field(("PROTOCOL",), highest=255),
        "duration": optional(span("FLOW_DURATION_MILLISECONDS", units_a_second=1e3)),
        "duration_out": optional(span("DURATION_IN", units_a_second=1e3)),
        "duration_back": optional(span("DURATION_OUT", units_a_second=1e3)),
        "packets_out": count("IN_PKTS"),
        "bytes_out": count("IN_BYTES"),
        # A template without these gives one-way records.
        "packets_back": optional(count("OUT_PKTS")),
        "bytes_back": optional(count("OUT_BYTES")),
        "tcp_flags": details.flag_bits("TCP_FLAGS"),
        "sampling": optional(count("SAMPLING_INTERVAL")),
    },
    signature=("protocol", *OUT),
    counters=Reading(("protocol", *_TIMES, *OUT, *BACK), _counters),
    checks=(
        common.SIZE_OUT,
        common.SIZE_BACK,
        common.WHOLE_BACK,
        common.SOME_PACKETS,
        common.possible_span("duration", _duration, common.DURATION_OR_TIMES),
    ),
    sampled=details.sampled(),
    backwards=direction.only_destination_spoke,
    units_may_vary=True,
    details=details.reading("tcp_flags", "sampling"),
    origins=common.origins(common.STATED_MILLISECONDS),
    endpoints=common.endpoints(EPOCH.start, ipv6_apart=True),
)
