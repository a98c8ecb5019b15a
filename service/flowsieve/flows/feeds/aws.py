"""AWS VPC flow logs: one-way records, with times in epoch seconds and lengths of IP packets."""

import numpy as np

from flowsieve.arrays import Floats, Mask
from flowsieve.flows.connections import Counters
from flowsieve.flows.feed import Feed, Field, Reading
from flowsieve.flows.feeds import common, details
from flowsieve.flows.feeds.common import OUT, address, count, optional, port, text
from flowsieve.flows.protocols import TCP
from flowsieve.flows.table import Table
from flowsieve.flows.times import EPOCH

_DEFAULT_FORMAT = (
    "version", "account-id", "interface-id", "srcaddr", "dstaddr", "srcport", "dstport",
    "protocol", "packets", "bytes", "start", "end", "action", "log-status",
)  # fmt: skip
_WITHOUT_FLOW = ("nodata", "skipdata")
_LONGEST_SYN = 80


def _counters(table: Table) -> Counters:
    return common.ip_counters(table, table.number("protocol"), EPOCH.duration(table))


def _flags(table: Table) -> Floats | None:
    """AWS notes an ACK only beside a SYN, but a FIN or any data comes with one too."""
    flags = details.stated_flags(table)
    if flags is None:
        return None
    has_data = table.number("bytes_out") > _LONGEST_SYN * table.number("packets_out")
    acknowledges = (table.number("protocol") == TCP) & (has_data | (flags % 2 == details.FIN))
    return np.where(acknowledges & (flags < details.ACK), flags + details.ACK, flags)


def _without_flow(table: Table) -> Mask:
    return common.text_is(table, "status", _WITHOUT_FLOW.__contains__)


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
        "tcp_flags": details.flag_bits("tcp-flags"),
        "status": optional(text("log-status")),
    },
    signature=("source", "start", "end", *OUT),
    counters=Reading(("protocol", "start", "end", *OUT), _counters),
    checks=(common.SIZE_OUT, common.SOME_PACKETS, common.possible_span("end", EPOCH.duration)),
    origins=common.origins(common.END_MINUS_START),
    endpoints=common.endpoints(EPOCH.start),
    details=details.reading("tcp_flags", flags=_flags),
    skipped=Reading(("status",), _without_flow),
    unnamed_columns=_default_format,
)
