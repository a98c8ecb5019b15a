"""NFStream. Times are milliseconds, and lengths are whole frames in its default accounting mode."""

import numpy as np

from flowsieve.arrays import Floats
from flowsieve.flows.connections import Counters
from flowsieve.flows.feed import Feed, Field, Reading
from flowsieve.flows.feeds import common, details
from flowsieve.flows.feeds.common import BACK, OUT, address, count, optional, port, span, text
from flowsieve.flows.table import Table
from flowsieve.flows.times import known

_ADVICE = "; meter with accounting_mode=0"
# In the order of their bits. NFStream counts them with `statistical_analysis=True`.
_FLAGS = ("fin", "syn", "rst", "psh", "ack", "urg")


def _counters(table: Table) -> Counters:
    duration = table.number("duration") / 1e3
    return common.without_frames(common.ip_counters(table, table.number("protocol"), duration))


def _flags(table: Table) -> Floats | None:
    if "syn" not in table.slots:
        return None
    seen = [(table.number(flag) > 0) << bit for bit, flag in enumerate(_FLAGS)]
    return np.asarray(np.sum(seen, axis=0), np.float64)


FEED = Feed(
    name="nfstream",
    fields={
        "source": address("src_ip"),
        "destination": address("dst_ip"),
        "source_port": port("src_port"),
        "destination_port": port("dst_port"),
        "start": optional(count("bidirectional_first_seen_ms")),
        "protocol": Field(("protocol",), highest=255),
        "duration": span("bidirectional_duration_ms", units_a_second=1e3),
        "packets_out": count("src2dst_packets"),
        "packets_back": count("dst2src_packets"),
        "bytes_out": count("src2dst_bytes"),
        "bytes_back": count("dst2src_bytes"),
        **{flag: optional(count(f"bidirectional_{flag}_packets")) for flag in _FLAGS},
        "name": optional(text("requested_server_name")),
    },
    signature=("duration", *OUT, *BACK),
    counters=Reading(("protocol", "duration", *OUT, *BACK), _counters),
    checks=(
        common.possible_size(*OUT, _ADVICE),
        common.possible_size(*BACK, _ADVICE),
        common.SOME_PACKETS,
    ),
    units_may_vary=True,
    details=details.reading(*_FLAGS, "name", flags=_flags),
    origins=common.origins(common.STATED_MILLISECONDS, common.ETHERNET_HEADER),
    endpoints=common.endpoints(lambda table: known(table.number("start") / 1e3)),
)
