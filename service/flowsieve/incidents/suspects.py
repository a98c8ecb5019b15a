"""Flows that may be part of an incident or a lead, with what the models and the context said."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowsieve.arrays import Indexes, Mask
from flowsieve.context.records import FLOW, Records

# What a suspicion rests on.
BEHAVIOUR = 0  # the behaviour model, with context
ALONE = 1  # a portable bundle, without context
VERDICT = 2  # a bundle that sees more of the flow, such as `cic`
FACT = 3  # a list of known-bad peers, or DNS queries: no model is involved

FLOW_FIELDS = (
    *("source", "source_high", "destination", "destination_high", "name", "start", "duration"),
    *("packets_out", "packets_back", "bytes_out", "bytes_back", "source_port", "port", "protocol"),
    *("source_is_home", "destination_is_home", "has_failed", "is_proxied"),
)
CONTEXT_FIELDS = (
    *("calls", "steady_calls", "call_interval", "interval_jitter", "conversation_age"),
    *(
        "size_jitter_out",
        "usual_packet_size_out",
        "failed_share",
        "same_source_port_share",
        "connection_age",
    ),
    *(
        "bytes_out_a_day",
        "service_clients",
        "service_answered_clients",
        "port_is_proxy",
        "home_hosts",
        "source_is_resolver",
        "sampling_rate",
    ),
    *("failed_ports_an_hour", "failed_ports_a_day", "destination_failed_clients_a_day"),
    *("destination_is_vendor", "destination_is_cloud", "name_is_popular"),
    "address_was_not_looked_up",
)
SUSPECT = np.dtype(
    [
        *((name, FLOW[name]) for name in FLOW_FIELDS),
        *((name, np.float32) for name in (*CONTEXT_FIELDS, "score", "confidence")),
        ("group", np.uint64),  # set by the tracker
        ("family", np.int8),  # a place in FAMILIES
        ("basis", np.uint8),
        ("is_attack", np.bool_),  # if not, it can only be a lead
        ("sure_flows", np.uint8),  # how many of its kind open an incident
        ("by_conversation", np.bool_),
        ("is_probe", np.bool_),
        ("is_spraying", np.bool_),
        ("is_tunnel", np.bool_),
        ("is_upload", np.bool_),
    ],
    align=True,
)
ATTACK_TYPE, MODEL, RECORD_ID, NAME, EXPLANATION = range(5)
_BYTES = np.dtype((np.void, SUSPECT.itemsize))


@dataclass(slots=True)
class Suspects:
    rows: Records
    texts: NDArray[Any]
    """Python objects, in the columns `ATTACK_TYPE` to `EXPLANATION`. None is unknown."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Indexes | Mask | slice) -> Suspects:
        # As plain bytes, rows are copied whole and not a field at a time.
        return Suspects(self.rows.view(_BYTES)[chosen].view(SUSPECT), self.texts[chosen])

    @staticmethod
    def blank(count: int) -> Suspects:
        return Suspects(np.zeros(count, SUSPECT), np.empty((count, EXPLANATION + 1), object))

    @staticmethod
    def join(parts: Sequence[Suspects]) -> Suspects:
        parts = [part for part in parts if len(part)]
        if len(parts) <= 1:
            return parts[0] if parts else Suspects.blank(0)
        rows = np.concatenate([part.rows.view(_BYTES) for part in parts]).view(SUSPECT)
        return Suspects(rows, np.concatenate([part.texts for part in parts]))

    def in_time_order(self) -> Suspects:
        start = self.rows["start"]
        return self if np.all(start[1:] >= start[:-1]) else self[np.argsort(start, kind="stable")]
