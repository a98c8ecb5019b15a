"""What each host, service and conversation has been doing, in bounded memory."""

import secrets
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from flowsieve.arrays import Mask, Matrix
from flowsieve.context.addresses import Addresses, parse_addresses
from flowsieve.context.connections import Connections, by_name, own_inputs
from flowsieve.context.domains import read_name
from flowsieve.context.intel import Intel
from flowsieve.context.keys import distinct, text_key
from flowsieve.context.name_events import Names, SensorAlert
from flowsieve.context.networks import home_ranges, known_ranges
from flowsieve.context.records import PROTOCOL_NAMES, Records
from flowsieve.context.state import KINDS, new_state
from flowsieve.context.tables import (
    FIRST_ROW,
    FORGOTTEN,
    USED,
    Table,
    combine,
    fill_table,
    use_huge_pages,
)
from flowsieve.context.update import surroundings, update
from flowsieve.errors import FlowsieveError
from flowsieve.times import iso_time

_UNCOMPILED_SECONDS_A_FLOW = 2e-4
_MOST_NAMES = 2**18
_MOST_PEERS = 50
_MANY_FLOWS = 3000


@dataclass(slots=True)
class Seen:
    """A batch as the context saw it. The arrays have one row for each record."""

    site: str
    flows: Records
    inputs: Matrix
    is_listed: Mask
    """The flow's peer is in a list of known-bad ones."""
    names: dict[int, str]
    """The text of each name key in `flows` and `tunnel_queries`."""
    tunnel_queries: Records
    alerts: list[SensorAlert]

    @staticmethod
    def concatenate(parts: Sequence[Seen]) -> Seen:
        """Join batches of one site."""
        return Seen(
            parts[0].site,
            _joined([part.flows for part in parts]),
            np.concatenate([part.inputs for part in parts]),
            np.concatenate([part.is_listed for part in parts]),
            {key: text for part in parts for key, text in part.names.items()},
            _joined([part.tunnel_queries for part in parts]),
            [alert for part in parts for alert in part.alerts],
        )


class Context:
    """Serves every site. One thread at a time calls `observe`; `save` and `peers` may overlap it.

    `scale` multiplies the tables' capacities, and is a power of two.
    """

    def __init__(self, home: Sequence[str] = (), *, scale: float = 1) -> None:
        self._trusts_records = not home
        self._around = surroundings(home_ranges(home), known_ranges())
        self._state = new_state(scale)
        # Keys that an outsider could predict could be made to collide.
        self._secret = secrets.randbits(64)
        self._names: OrderedDict[int, str] = OrderedDict()
        self._listed_names: dict[int, str] = {}
        self._intel: Intel | None = None
        self._observed = 0

    def use_intel(self, paths: Sequence[str | Path]) -> None:
        self._intel = Intel(paths) if paths else None

    @property
    def forgotten(self) -> Counter[str]:
        """How many summaries were evicted before their time, by table, since the start."""
        return +Counter({name: int(table.counts[FORGOTTEN]) for name, table in self._tables()})

    def observe(self, connections: Connections) -> Seen:
        site, flows, names = connections
        if not self._trusts_records:
            flows["source_is_home"] = flows["destination_is_home"] = False
        if self._observed <= _MANY_FLOWS < self._observed + len(flows):
            for array in (
                self._state.recent,
                *(part for _, each in self._tables() for part in each),
            ):
                use_huge_pages(array)
        self._observed += len(flows)
        inputs, events = own_inputs(flows), names.events
        loop = update.choose((len(flows) + len(events) / 4) * _UNCOMPILED_SECONDS_A_FLOW)
        loop(flows, events, self._site_key(site), self._state, self._around, by_name(inputs))
        texts = {}
        if names.texts or self._names:
            events = events[events["tunnel_queries"] > 0]
            texts = self._texts(names, np.concatenate([flows["name"], events["domain"]]))
        listed = self._listed(flows, names, texts)
        return Seen(site, flows, inputs, listed, texts, events, names.alerts)

    def peers(self, address: str, site: str = "") -> list[dict[str, Any]]:
        """The services that a host has called most."""
        with np.errstate(over="ignore"):
            client = combine(self._site_key(site), parse_addresses([address]).key[0])
        rows = _used(self._state.conversations)
        rows = rows[rows["client"] == client]
        rows = rows[np.argsort(-rows["flows"], kind="stable")[:_MOST_PEERS]]
        servers = Addresses(rows["server"], rows["server_high"]).texts()
        return [
            {
                "destination": server,
                "name": self._names.get(int(row["name"])),
                "port": int(row["port"]) or None,
                "protocol": PROTOCOL_NAMES.get(int(row["protocol"]), str(row["protocol"])),
                "flows": int(row["flows"]),
                "first_seen": iso_time(row["first"]),
                "last_seen": iso_time(row["last"]),
            }
            for server, row in zip(servers, rows, strict=True)
        ]

    def save(self, path: Path) -> None:
        """Rows are copied while they may still change; each is sound on its own."""
        places = np.flatnonzero(self._state.recent != 0)
        extras = msgspec.msgpack.encode([self._secret, dict.copy(self._names), self._listed_names])
        arrays: dict[str, Any] = {name: _used(table) for name, table in self._tables()}
        arrays |= {"places": places.astype(np.uint32), "recent": self._state.recent[places]}
        with path.open("wb") as file:
            np.savez(file, extras=np.frombuffer(extras, np.uint8), **arrays)

    def load(self, path: Path) -> None:
        """Fill a new context from a file. If that raises, the context is unchanged."""
        try:
            with np.load(path, allow_pickle=False) as arrays:
                secret, names, listed = msgspec.msgpack.decode(arrays["extras"].tobytes())
                state = new_state(len(self._state.hosts.rows) / KINDS["hosts"][1])
                for name in KINDS:
                    fill_table(getattr(state, name), _as(arrays[name], KINDS[name][0]))
                state.recent[arrays["places"] % len(state.recent)] = arrays["recent"]
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise FlowsieveError(f"the saved context {path} cannot be read: {error}") from error
        self._state, self._secret = state, secret
        self._names, self._listed_names = OrderedDict(names), listed

    def _site_key(self, site: str) -> np.uint64:
        return np.uint64((text_key(site) ^ self._secret) | 1)

    def _tables(self) -> list[tuple[str, Table]]:
        return [(name, getattr(self._state, name)) for name in KINDS]

    def _texts(self, names: Names, keys: Any) -> dict[int, str]:
        known = self._names
        known.update(names.texts)
        found = {key: known[key] for key in distinct(keys).tolist() if key and key in known}
        for key in found:
            known.move_to_end(key)
        while len(known) > _MOST_NAMES:
            known.popitem(last=False)
        return found

    def _listed(self, flows: Records, names: Names, texts: dict[int, str]) -> Mask:
        intel = self._intel
        if intel is None:
            return np.zeros(len(flows), np.bool_)
        intel.refresh()
        # A list may have one subdomain of a rare domain, whose flows go by the domain.
        for query in filter(intel.listed_domain, names.queries):
            self._listed_names[read_name(query).key] = query
        bad = [
            key
            for key, text in texts.items()
            if intel.listed_domain(self._listed_names.get(key, text))
        ]
        listed: Mask = np.isin(flows["name"], np.array(bad, np.uint64))
        for end in ("source", "destination"):
            found = intel.networks.kinds_of(flows[end], flows[f"{end}_high"]) != 0
            listed |= found & ~flows["source_is_home"] if end == "source" else found
        return listed


def _used(table: Table) -> Records:
    return table.rows[FIRST_ROW : table.counts[USED]]


def _as(rows: Records, kind: np.dtype[np.void]) -> Records:
    """Match fields by name, so that rows of another version open."""
    converted = np.zeros(len(rows), kind)
    for name in set(kind.names or ()) & set(rows.dtype.names or ()):
        converted[name] = rows[name]
    return converted


def _joined(parts: list[Records]) -> Records:
    """NumPy compares the fields of every part, which costs more than copying a small one."""
    return np.frombuffer(
        bytearray().join([part.data.cast("B") for part in parts if len(part)]), parts[0].dtype
    )
