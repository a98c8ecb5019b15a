"""A table from no known exporter. Only a bundle trained on it can score it."""

from flowsieve.flows.feed import Feed
from flowsieve.flows.feeds import common
from flowsieve.flows.feeds.common import address, optional, port, text
from flowsieve.flows.times import EPOCH

# The usual names for the two ends, so that incidents can name their hosts.
ENDS = {
    "source": address("source", "src_ip", "source_ip", "src_addr", "IPV4_SRC_ADDR", "saddr", "src"),
    "destination": address(
        "destination", "dst_ip", "dest_ip", "destination_ip", "dst_addr", "IPV4_DST_ADDR", "daddr",
        "dst",
    ),
    "source_port": port("source_port", "src_port", "sport", "L4_SRC_PORT"),
    "destination_port": port(
        "destination_port", "dst_port", "dest_port", "dport", "dsport", "L4_DST_PORT"
    ),
}  # fmt: skip

FEED = Feed(
    "table",
    fields={
        **ENDS,
        "start": optional(text("start", "start_time", "stime", "timestamp", "ts", "time")),
    },
    signature=(),
    units_may_vary=True,
    endpoints=common.endpoints(EPOCH.start),
)
