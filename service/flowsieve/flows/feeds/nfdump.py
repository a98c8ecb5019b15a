"""nfdump's JSON and both its CSV layouts. Records are one-way, and lengths are IP packets."""

import re
from dataclasses import replace

import numpy as np

from flowsieve.arrays import Floats
from flowsieve.flows.connections import Counters
from flowsieve.flows.feed import Feed, Reading
from flowsieve.flows.feeds import common
from flowsieve.flows.feeds.common import BACK, OUT, address, count, optional, port, span, text
from flowsieve.flows.table import Table
from flowsieve.flows.times import CALENDAR


def _duration(table: Table) -> Floats:
    return CALENDAR.or_duration(table.number("duration"), table)


def _counters(table: Table) -> Counters:
    counters = common.ip_counters(table, common.named_protocol(table), _duration(table))
    # The CSV has zeros for a side that was not measured. `nfdump -B` gives real counts.
    paired = counters.packets_back > 0
    return replace(
        counters,
        packets_back=np.where(paired, counters.packets_back, np.nan),
        bytes_back=np.where(paired, counters.bytes_back, np.nan),
    )


FEED = Feed(
    name="nfdump",
    fields={
        "source": address("src4_addr", "sa", "srcAddr"),
        "destination": address("dst4_addr", "da", "dstAddr"),
        "source6": address("src6_addr"),
        "destination6": address("dst6_addr"),
        "source_port": port("src_port", "sp"),
        "destination_port": port("dst_port", "dp"),
        "start": optional(text("first", "t_first", "ts", "firstSeen")),
        "end": optional(text("last", "t_last", "te", "lastSeen")),
        "duration": optional(span("td", "duration")),
        "protocol": text("proto", "pr"),
        "packets_out": count("in_packets", "ipkt", "packets"),
        "bytes_out": count("in_bytes", "ibyt", "bytes"),
        "packets_back": optional(count("out_packets", "opkt")),
        "bytes_back": optional(count("out_bytes", "obyt")),
        "sampled": optional(count("sampled")),
    },
    signature=("source", "start", *OUT),
    counters=Reading(("protocol", "duration", "start", "end", "sampled", *OUT, *BACK), _counters),
    checks=(
        common.unsampled("sampled", above=0),
        common.KNOWN_PROTOCOL,
        common.SIZE_OUT,
        common.SIZE_BACK,
        common.WHOLE_BACK,
        common.SOME_PACKETS,
        common.possible_span("end", _duration),
    ),
    origins=common.origins(common.STATED_SECONDS),
    endpoints=common.endpoints(CALENDAR.start, ipv6_apart=True),
    trailer=re.compile(rb"Summary\W+flows\W+bytes\W.*\s+.*\n|No match(?:ing|ed) flows.*\n"),
)
