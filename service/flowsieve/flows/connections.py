"""What every exporter says about a flow, in one set of units. NaN or null means unknown."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from flowsieve.arrays import Floats, Indexes

PACKED_ADDRESS = pa.binary(16)
"""IPv6 in network order, with IPv4 in its mapped form. All zeros stand for no address."""


@dataclass(frozen=True, slots=True)
class Endpoints:
    """Who spoke to whom, and when. The source opened the flow.

    Addresses are text, except that the NetFlow collector gives them as `PACKED_ADDRESS`.
    """

    source: pa.StringArray
    destination: pa.StringArray
    source_port: Floats
    destination_port: Floats
    start: Floats  # seconds since the epoch


@dataclass(frozen=True, slots=True)
class Counters:
    """How much was said. In a one-way record the `back` counts are unknown, never zero."""

    protocol: Floats  # IANA number
    duration: Floats  # seconds
    packets_out: Floats
    packets_back: Floats
    bytes_out: Floats  # at the IP layer
    bytes_back: Floats


# Zeek's `conn_state`, then Suricata's `flow.state`. The first stands for none.
STATES = (
    *("", "S0", "S1", "SF", "REJ", "S2", "S3", "RSTO", "RSTR", "RSTOS0", "RSTRH", "SH", "SHR"),
    *("OTH", "new", "established", "closed"),
)


@dataclass(frozen=True, slots=True)
class Details:
    """What only some exporters say. A column of None means the same as one of NaN."""

    state: Floats | None = None  # a place in STATES
    tcp_flags: Floats | None = None  # of all the record's packets, as TCP's bits; never 0
    sampling: Floats | None = None  # one packet in this many was seen; 1 if all were
    time_step: Floats | None = None  # the seconds that `start` is rounded to; NaN if 1 or less
    source_is_local: Floats | None = None  # 1 or 0, as Zeek's `local_orig`
    destination_is_local: Floats | None = None


@dataclass(frozen=True, slots=True)
class NameEvents:
    """The records of a batch that are not flows, but name a peer or raise an alert."""

    rows: Indexes  # where they stand among the batch's records
    kind: pa.StringArray  # dns, tls, http or alert
    endpoints: Endpoints  # the source is the client
    name: pa.StringArray  # the query, server name or host in lower case, or an alert's signature
    answers: pa.ListArray  # the addresses in a DNS answer
    severity: Floats  # of an alert; 1 is the highest


def rows_of[Columns: (Endpoints, Counters, Details, NameEvents)](
    columns: Columns, rows: slice | Indexes
) -> Columns:
    """The same columns, with only these rows."""
    return type(columns)(*(_rows_of(getattr(columns, name), rows) for name in columns.__slots__))


def _rows_of(column: Any, rows: slice | Indexes) -> Any:
    if isinstance(column, Endpoints):
        return rows_of(column, rows)
    if isinstance(column, pa.Array) and not isinstance(rows, slice):
        return column.take(rows)
    return None if column is None else column[rows]
