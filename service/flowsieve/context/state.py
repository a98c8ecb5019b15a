"""Everything that the context remembers: one table for each kind of key."""

from typing import NamedTuple

import numpy as np

from flowsieve.context.keys import Keys
from flowsieve.context.tables import Table, new_table, row_type, untouched

REMEMBERED_CALLS = 8

CONVERSATION = row_type(
    *((name, np.uint64) for name in ("client", "server", "server_high", "name", "source_ports")),
    ("connected_at", np.float64),
    ("call_times", np.float32, (REMEMBERED_CALLS,)),  # seconds after `first`, the latest first
    *("flows_a_minute", "packets_a_minute", "flows_a_day", "flows", "calls", "steady_calls"),
    *("call_interval", "interval_jitter", "size_out", "size_back"),
    *("size_jitter_out", "size_jitter_back", "failed_share", "same_source_port_share"),
    *("bytes_out_a_day", "bytes_back_a_day", "packet_size_out", "packet_size_back"),
    "subnet_clients",
    ("port", np.uint16),
    ("protocol", np.uint8),
    *((name, np.bool_) for name in ("was_answered", "is_lost")),
)
PAIR = row_type(
    *("new_ports_a_minute", "new_ports_a_day", "failed_ports_an_hour", "failed_ports_a_day"),
    *("answered_ports_a_day", "ports"),
)
SOURCE_PORT = row_type(
    *("new_hosts_a_minute", "new_hosts_an_hour", "new_hosts_a_day", "failed_hosts_an_hour"),
    *("failed_hosts_a_day", "answered_hosts_a_day", "flows_an_hour", "size", "size_jitter"),
)
SERVICE = row_type("clients", "answered_clients", "flows_a_minute", "failed_share")
HOST = row_type(
    ("named_at", np.float64),  # when it last looked a name up
    *("flows", "flows_an_hour", "failures_an_hour", "new_failures_a_day", "lost_services_an_hour"),
    *("clients", "answered_clients", "new_clients_a_minute", "failures_a_minute"),
    *("failed_clients_a_day", "stray_replies_a_minute", "stray_bytes_a_minute"),
    ("network", np.int8),  # 0 until it is looked up, then one more than its kind of network
    ("popular_domains", np.int8),
    ("is_resolver", np.bool_),
)
NAME = row_type(("name", np.uint64), ("name_kind", np.uint8))
DOMAIN = row_type("queries_an_hour", "bytes_an_hour", "repeats_an_hour")
SITE = row_type(
    ("jump_to", np.float64), "records", "jump_votes", "longest_pause", "lateness", "home_hosts"
)

KINDS = {
    "conversations": (CONVERSATION, 2**21),
    "pairs": (PAIR, 2**21),
    "source_ports": (SOURCE_PORT, 2**19),
    "services": (SERVICE, 2**20),
    "hosts": (HOST, 2**20),
    "names": (NAME, 2**20),
    "domains": (DOMAIN, 2**18),
    "sites": (SITE, 2**14),
}
_RECENT_RECORDS = 2**22
_SMALLEST = 64


class State(NamedTuple):
    conversations: Table
    pairs: Table
    source_ports: Table
    services: Table
    """Also a /24 or /64 network's port, under a key of its own."""
    hosts: Table
    names: Table
    """The name of a server as a client knows it, or of one connection through a proxy."""
    domains: Table
    """A client's DNS queries under one registered domain."""
    sites: Table
    recent: Keys
    """Fingerprints of the latest records and queries."""


def new_state(scale: float = 1) -> State:
    """`scale` multiplies every capacity, and is a power of two."""
    tables = (new_table(kind, max(int(size * scale), _SMALLEST)) for kind, size in KINDS.values())
    recent = untouched(max(int(_RECENT_RECORDS * scale), _SMALLEST), np.dtype(np.uint64))
    return State._make([*tables, recent])
