"""What the meter's process tells its parent: an Arrow stream of flows and DNS queries."""

from typing import NamedTuple

import pyarrow as pa


class Record(NamedTuple):
    """A flow or a query. Records sort by time, and a flow comes before its own queries."""

    time: int  # milliseconds on the meter's clock
    is_query: bool
    source: str
    destination: str
    source_port: int
    destination_port: int
    name: str
    answers: tuple[str, ...] = ()
    protocol: int = 0
    end: int = 0
    packets_out: int = 0
    packets_back: int = 0
    bytes_out: int = 0
    bytes_back: int = 0
    tcp_flags: int = 0


_TYPES = {
    int: pa.int64(),
    bool: pa.bool_(),
    str: pa.string(),
    tuple[str, ...]: pa.list_(pa.string()),
}
SCHEMA = pa.schema(
    [(name, _TYPES[kind]) for name, kind in Record.__annotations__.items()]
    + [("start", pa.float64())]  # seconds since the epoch
)
