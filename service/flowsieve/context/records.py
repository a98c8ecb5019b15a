"""Flows and name events as the compiled loops take them: arrays of fixed-size records."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowsieve.context.addresses import read_addresses
from flowsieve.flows.connections import Endpoints

Records = NDArray[np.void]
Row = Any
"""One record of such an array, whose fields are read and written by name."""

NO_PORT, DNS_PORT = -1, 53
ICMP, TCP, UDP, ICMP6 = 1, 6, 17, 58
PROTOCOL_NAMES = {ICMP: "icmp", TCP: "tcp", UDP: "udp", ICMP6: "ipv6-icmp", 132: "sctp"}
MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0
_LAST_WRITABLE_TIME = 253_402_214_400  # in the year 9999
# What is known of a destination's name.
UNNAMED, RARE_NAME, POPULAR_NAME = 0, 1, 2
# Kinds of name event.
QUERY, ANSWER, SESSION = 0, 1, 2

FLOW = np.dtype(
    [
        *((name, np.uint64) for name in ("source", "source_high")),
        *((name, np.uint64) for name in ("destination", "destination_high")),
        ("name", np.uint64),  # the key of the destination's name, or 0
        ("start", np.float64),  # NaN if unknown
        ("duration", np.float32),
        *((name, np.float32) for name in ("packets_out", "packets_back")),
        *((name, np.float32) for name in ("bytes_out", "bytes_back")),  # `back` is NaN one way
        ("sampling", np.float32),
        ("time_step", np.float32),
        *((name, np.int32) for name in ("source_port", "port")),
        ("tcp_flags", np.int16),  # 0 if unknown
        ("protocol", np.uint8),
        ("state", np.uint8),
        ("name_kind", np.uint8),
        ("is_sound", np.bool_),  # a flow whose counters can be used
        # As the record says; the context adds what it knows.
        *((name, np.bool_) for name in ("source_is_home", "destination_is_home")),
        # Worked out by the loops.
        *((name, np.bool_) for name in ("has_failed", "is_bare_syn", "is_resent", "is_proxied")),
    ],
    align=True,
)

NAME_EVENT = np.dtype(
    [
        *((name, np.uint64) for name in ("source", "source_high")),
        *((name, np.uint64) for name in ("destination", "destination_high")),
        ("name", np.uint64),
        ("domain", np.uint64),  # the key of its registered domain
        ("query", np.uint64),  # the key of the whole query
        ("start", np.float64),
        ("row", np.int64),  # it takes effect before this record of the batch
        *((name, np.int32) for name in ("source_port", "port")),
        ("subdomain_length", np.int32),
        ("kind", np.uint8),
        ("name_kind", np.uint8),
        # Worked out by the loop: the client's queries under this domain, if they are a tunnel.
        ("tunnel_queries", np.float32),
    ],
    align=True,
)


def fill_endpoints(records: Records, endpoints: Endpoints) -> None:
    records["source"], records["source_high"] = read_addresses(endpoints.source)
    records["destination"], records["destination_high"] = read_addresses(endpoints.destination)
    start = endpoints.start
    records["start"] = np.where((start >= 0) & (start < _LAST_WRITABLE_TIME), start, np.nan)
    fill_ports(records, endpoints)


def fill_ports(records: Records, endpoints: Endpoints) -> None:
    ports = {"source_port": endpoints.source_port, "port": endpoints.destination_port}
    for field, values in ports.items():
        records[field] = np.where((values >= 0) & (values < 2**16), values, NO_PORT)
