"""AWS VPC flow logs: one-way records, with times in epoch seconds and lengths of IP packets."""

from flowsieve.arrays import Mask
from flowsieve.flows.connections import Counters
from flowsieve.flows.distinct import map_distinct
from flowsieve.flows.feed import Feed, Field, Reading
from flowsieve.flows.feeds import common
from flowsieve.flows.feeds.common import OUT, address, count, optional, port, text
from flowsieve.flows.table import Table
from flowsieve.flows.times import EPOCH

_DEFAULT_FORMAT = (
    "version", "account-id", "interface-id", "srcaddr", "dstaddr", "srcport", "dstport",
    "protocol", "packets", "bytes", "start", "end", "action", "log-status",
)  # fmt: skip
_WITHOUT_FLOW = ("NODATA", "SKIPDATA")


def _counters(table: Table) -> Counters:
    return common.ip_counters(table, table.number("protocol"), EPOCH.duration(table))


def _without_flow(table: Table) -> Mask:
    return map_distinct(table.text("status"), lambda status: status.upper() in _WITHOUT_FLOW) > 0


def _default_format(cells: list[str]) -> tuple[str, ...] | None:
    """CloudWatch delivers the lines without the header that files in S3 have."""
    fits = len(cells) == len(_DEFAULT_FORMAT) and cells[0].strip() == "2"
    return _DEFAULT_FORMAT if fits and cells[2].strip().lower().startswith("eni-") else None


FEED = Feed(
    name="aws-vpc",
    fields={
        "source": address("srcaddr"),
        "destination": address("dstaddr"),
        "source_port": port("srcport"),
        "destination_port": port("dstport"),
        "start": text("start"),
        "end": text("end"),
        "protocol": Field(("protocol",), highest=255),
        "packets_out": count("packets"),
        "bytes_out": count("bytes"),
        "status": optional(text("log-status")),
    },
    signature=("source", "start", "end", *OUT),
    counters=Reading(("protocol", "start", "end", *OUT), _counters),
    checks=(common.SIZE_OUT, common.SOME_PACKETS, common.possible_span("end", EPOCH.duration)),
    origins=common.origins(common.END_MINUS_START),
    endpoints=common.endpoints(EPOCH.start),
    skipped=Reading(("status",), _without_flow),
    unnamed_columns=_default_format,
)
