"""Reduce verdicts to what incidents are made of. Most benign flows leave only a contact."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from flowsieve.arrays import Floats, Indexes, Mask
from flowsieve.detection.manifest import UNKNOWN
from flowsieve.detection.verdicts import Verdicts
from flowsieve.flows.connections import Counters, Endpoints
from flowsieve.flows.plan import Plan
from flowsieve.flows.table import Table
from flowsieve.incidents.addresses import read_addresses
from flowsieve.incidents.contacts import contact_codes, service_of
from flowsieve.incidents.keys import Keys, distinct, mix
from flowsieve.incidents.rows import FAMILIES, HOUR, NO_PORT, Rows
from flowsieve.incidents.spotlight import worth_explaining
from flowsieve.incidents.traits import UDP, Trait, shapes, with_traits

_CONFIDENT = 0.8
_NOTABLE = np.uint16(Trait.FAILED | Trait.SESSION | Trait.CHECK_IN)
_LAST_WRITABLE_TIME = 253_402_214_400  # in the year 9999
_LONGEST_ID = 128
_EXPLAINED_BATCHES = 4  # each costs about a millisecond


@dataclass(slots=True)
class Evidence:
    rows: Rows
    positions: Indexes
    """Where each row stood among all the records of the batches."""
    contacts: Keys
    unaddressed: Counter[int]
    """How many flows had no addresses, by the hour since the epoch."""

    def __len__(self) -> int:
        """A measure of the memory held, in rows."""
        return len(self.rows) + len(self.contacts) // 8 + len(self.unaddressed)


def evidence_of(batches: Sequence[Verdicts]) -> Evidence:
    offsets = np.cumsum([0, *map(len, batches)])
    alike: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for index, verdicts in enumerate(batches):
        if len(verdicts):
            plan, table = verdicts.flows.plan, verdicts.flows.table
            alike[verdicts.bundle, plan.feed, plan.texts, *table.slots].append(index)
    parts = []
    for indexes in alike.values():
        batch = _Batch([batches[index] for index in indexes])
        part = batch.evidence(time.time())
        part.positions += (offsets[indexes] - batch.offsets[:-1])[batch.owner(part.positions)]
        parts.append(part)
    return Evidence(
        Rows.join([part.rows for part in parts]),
        np.concatenate([np.empty(0, np.intp), *(part.positions for part in parts)]),
        np.concatenate([np.empty(0, np.uint64), *(part.contacts for part in parts)]),
        sum((part.unaddressed for part in parts), Counter()),
    )


class _Batch:
    """Verdicts of one bundle on records with one header, read as a whole."""

    def __init__(self, parts: list[Verdicts]) -> None:
        self._parts = parts
        self._manifest = parts[0].manifest
        self.offsets = np.cumsum([0, *map(len, parts)])
        self._score = np.concatenate([part.score for part in parts])
        self._attacks = np.concatenate([part.attack_rows for part in parts])
        self._attacks += np.repeat(self.offsets[:-1], [len(part.attack_rows) for part in parts])
        # With no addresses and no times, all there is to know of benign flows is their number.
        attacks_only = not _has_endpoints(parts[0].flows.plan)
        self._positions = self._attacks if attacks_only else np.arange(len(self._score))
        self._passed_over = 0
        if attacks_only:
            self._passed_over = int(np.count_nonzero(~np.isnan(self._score))) - len(self._attacks)
            self._score, self._attacks = self._score[self._attacks], np.arange(len(self._attacks))
        self._size = size = len(self._score)
        endpoints, counters = self._read(attacks_only=attacks_only)
        unknown, nobody = np.full(size, np.nan), pa.nulls(size, pa.string())
        self._endpoints = endpoints or Endpoints(nobody, nobody, unknown, unknown, unknown)
        self._counters = counters or Counters(*[unknown] * len(Counters.__slots__))

    def owner(self, rows: Indexes) -> Indexes:
        return self.offsets.searchsorted(rows, "right") - 1

    def _read(self, *, attacks_only: bool) -> tuple[Endpoints | None, Counters | None]:
        first = self._parts[0].flows
        feed = first.plan.feed
        if len(self._parts) == 1 and not attacks_only:
            return first.endpoints, first.counters
        # A reading has a fixed cost far above that of one flow.
        tables = [part.flows.table for part in self._parts]
        numbers = [each.numbers for each in tables]
        texts = {
            name: pa.concat_arrays([each.text(name) for each in tables])
            for name in first.plan.texts
        }
        if attacks_only:
            numbers = [part.flows.table.numbers[part.attack_rows] for part in self._parts]
            texts = {name: column.take(self._positions) for name, column in texts.items()}
        table = Table(np.concatenate(numbers), first.table.slots, texts)
        with np.errstate(all="ignore"):
            return (
                feed.endpoints.read(table) if feed.endpoints else None,
                feed.counters.read(table) if feed.counters else None,
            )

    @np.errstate(all="ignore")
    def evidence(self, now: float) -> Evidence:
        endpoints, counters = self._endpoints, self._counters
        sources, source_at = read_addresses(endpoints.source)
        destinations, destination_at = read_addresses(endpoints.destination)
        source, destination = sources.key[source_at], destinations.key[destination_at]
        source_port, port = _ports(endpoints.source_port), _ports(endpoints.destination_port)
        protocol = np.fmax(counters.protocol, 0).astype(np.uint8)
        timed = (endpoints.start >= 0) & (endpoints.start < _LAST_WRITABLE_TIME)
        start = np.where(timed, endpoints.start, now)
        scored = ~np.isnan(self._score)
        addressed = (source != 0) & (destination != 0)

        public = destinations.is_public()[destination_at]
        ipv6 = (destinations.high != 0)[destination_at]
        traits, carried = shapes(counters, source_port, port, ipv6, public)
        broadcast = (protocol == UDP) & ~ipv6 & (destination.astype(np.uint8) == 255)
        countable = scored & addressed & ~broadcast & ~destinations.is_group()[destination_at]
        traits *= countable

        one_way = traits & np.uint16(Trait.ONE_WAY) != 0
        client, server, server_port = source, destination, port
        if one_way.any():
            # Half a conversation shows only that its sender answered its receiver.
            client = np.where(one_way, destination, source)
            server = np.where(one_way, source, destination)
            server_port = np.where(one_way, source_port, port)
        contacts = contact_codes(client, server, service_of(protocol, server_port), start)

        attack_types = [*(each.name for each in self._manifest.classes), UNKNOWN]
        families = [*(each.family for each in self._manifest.classes), UNKNOWN]
        classes = np.concatenate([part.attack_classes for part in self._parts]) % len(families)
        family = np.full(self._size, -1, np.int8)
        family[self._attacks] = np.array([FAMILIES.index(name) for name in families])[classes]
        confident = np.zeros(self._size, np.bool_)
        confident[self._attacks] = (
            np.concatenate([part.attack_confidence for part in self._parts]) >= _CONFIDENT
        )
        detailed = self._manifest.view != "portable"
        # Where there are hosts to count by, six counters' verdict only supports the counting.
        telling = family >= 0
        if not detailed:
            telling &= ~addressed | (family == FAMILIES.index("dos"))
        notable = telling | (traits & _NOTABLE != 0)
        (kept,) = notable.nonzero()
        positions = self._positions[kept]
        (attacks,) = (family[kept] >= 0).nonzero()
        model = pa.repeat(f"{self._manifest.name} {self._manifest.version}", len(attacks))
        attack_type = pa.array(attack_types).take(classes[notable[self._attacks]])
        marks = {
            Trait.ADDRESSED: addressed[kept],
            Trait.PUBLIC_SOURCE: sources.is_public()[source_at[kept]],
            Trait.PUBLIC_DESTINATION: public[kept],
            Trait.DETAILED: np.full(len(kept), detailed),
            Trait.CONFIDENT_TYPE: confident[kept],
        }
        rows = Rows(
            *sources.take(source_at[kept]),
            *destinations.take(destination_at[kept]),
            source_port=source_port[kept],
            port=port[kept],
            protocol=protocol[kept],
            start=start[kept],
            packets=_amounts(counters.packets_out[kept]),
            bytes=_amounts(counters.bytes_out[kept]),
            fingerprint=np.empty(0, np.uint64),
            traits=traits[kept] | with_traits(marks),
            score=self._score[kept],
            family=family[kept],
            seed=np.zeros(len(kept), np.uint8),
            id=self._ids(positions),
            attack_type=_scatter(attack_type, attacks, len(kept)),
            model=_scatter(model, attacks, len(kept)),
            explanation=pa.nulls(len(kept), pa.string()),
        )
        rows.fingerprint = self._fingerprints(rows, kept, (timed & addressed)[kept])
        if len(attacks):
            rows.explanation = self._explanations(rows, positions)
        hours, counts = np.unique(start[scored & ~addressed] // HOUR, return_counts=True)
        unaddressed = Counter(dict(zip(map(int, hours), counts.tolist(), strict=True)))
        unaddressed += Counter({int(now // HOUR): self._passed_over})
        return Evidence(rows, positions, distinct(contacts[carried & countable]), unaddressed)

    def _fingerprints(self, rows: Rows, kept: Indexes, identified: Mask) -> Keys:
        counted = (getattr(self._counters, name)[kept] for name in Counters.__slots__)
        fingerprints = mix(
            *(rows.source, rows.destination, rows.source_port, rows.port),
            *(np.fmax(column, -1).view(np.uint64) for column in (rows.start, *counted)),
        )
        # Without endpoints and a time, equal records are as likely to be separate flows.
        if unknown := int(np.count_nonzero(~identified)):
            fingerprints[~identified] = np.random.default_rng().bit_generator.random_raw(unknown)
        return fingerprints

    def _ids(self, kept: Indexes) -> pa.StringArray:
        given = [part.flows.table.ids for part in self._parts]
        if not any(given):
            return pa.nulls(len(kept), pa.string())
        filled = [ids or [None] * len(part) for ids, part in zip(given, self._parts, strict=True)]
        every: Sequence[Any] = filled[0] if len(filled) == 1 else list(chain.from_iterable(filled))
        chosen = list(map(every.__getitem__, kept.tolist()))
        try:
            ids = pa.array(chosen, pa.string())
            if np.diff(np.frombuffer(ids.buffers()[1], np.int32)).max(initial=0) <= _LONGEST_ID:
                return ids
        except (pa.ArrowException, UnicodeError):
            pass
        return pa.array([None if each is None else _id_text(each) for each in chosen], pa.string())

    def _explanations(self, rows: Rows, kept: Indexes) -> pa.StringArray:
        chosen = worth_explaining(rows, int(self.offsets[-1]))
        owners = self.owner(kept[chosen])
        texts: dict[int, bytes] = {}
        for owner in list(dict.fromkeys(owners.tolist()))[:_EXPLAINED_BATCHES]:
            own = chosen[owners == owner]
            reasons = self._parts[owner].explain(kept[own] - self.offsets[owner])
            texts.update(zip(own.tolist(), map(msgspec.json.encode, reasons), strict=True))
        places = np.array(sorted(texts), np.intp)
        return _scatter(pa.array([texts[row] for row in places], pa.string()), places, len(rows))


def _has_endpoints(plan: Plan) -> bool:
    reading = plan.feed.endpoints
    return reading is not None and not set(reading.fields).isdisjoint(plan.texts)


def _scatter(texts: pa.StringArray, places: Indexes, size: int) -> pa.StringArray:
    """Put texts at these rising places of a null column. Arrow's `take` is ten times slower."""
    ends = np.zeros(size + 1, np.int32)
    ends[places + 1] = pc.binary_length(texts).to_numpy()
    valid = np.zeros(size, np.bool_)
    valid[places] = True
    offsets, bits = np.cumsum(ends, dtype=np.int32), np.packbits(valid, bitorder="little")
    return pa.StringArray.from_buffers(
        size, pa.py_buffer(offsets), texts.buffers()[2], pa.py_buffer(bits)
    )


def _ports(values: Floats) -> NDArray[np.int32]:
    return np.where((values >= 0) & (values < 2**16), values, NO_PORT).astype(np.int32)


def _amounts(values: Floats) -> NDArray[np.float32]:
    return np.fmin(np.fmax(values, 0), 2.0**53).astype(np.float32)


def _id_text(value: object) -> str:
    return str(value).encode(errors="replace")[:_LONGEST_ID].decode(errors="ignore")
