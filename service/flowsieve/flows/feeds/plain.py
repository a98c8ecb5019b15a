"""flowsieve's own schema, for any other exporter: seconds, and lengths of IP packets."""

from flowsieve.flows.connections import Counters
from flowsieve.flows.feed import Feed, Reading
from flowsieve.flows.feeds import common, details
from flowsieve.flows.feeds.common import BACK, OUT, address, count, optional, port, span, text
from flowsieve.flows.table import Table
from flowsieve.flows.times import EPOCH


def _counters(table: Table) -> Counters:
    return common.ip_counters(table, common.named_protocol(table), table.number("duration"))


FEED = Feed(
    name="plain",
    fields={
        "source": address("source", "src_ip"),
        "destination": address("destination", "dst_ip"),
        "source_port": port("source_port", "src_port"),
        "destination_port": port("destination_port", "dst_port"),
        "start": optional(text("start")),
        "protocol": text("protocol"),
        "duration": span("duration"),
        "packets_out": count("packets_out"),
        "bytes_out": count("bytes_out"),
        "packets_back": optional(count("packets_back")),
        "bytes_back": optional(count("bytes_back")),
        "state": optional(text("state")),
        "tcp_flags": details.flag_bits("tcp_flags"),
        "sampling": optional(count("sampling")),
        "name": optional(text("name")),
    },
    signature=("duration", *OUT),
    counters=Reading(("protocol", "duration", "sampling", *OUT, *BACK), _counters),
    checks=(
        common.KNOWN_PROTOCOL,
        common.SIZE_OUT,
        common.SIZE_BACK,
        common.WHOLE_BACK,
        common.SOME_PACKETS_IF_ONE_WAY,
    ),
    sampled=details.sampled(),
    units_may_vary=True,
    details=details.reading("state", "tcp_flags", "name"),
    origins=common.origins(common.STATED_SECONDS),
    endpoints=common.endpoints(EPOCH.start),
)
