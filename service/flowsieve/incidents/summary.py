"""A fixed-size summary of an incident's flows, to which more can be added."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowsieve.arrays import Floats, Indexes
from flowsieve.context.addresses import Addresses
from flowsieve.context.keys import distinct, mix
from flowsieve.context.records import NO_PORT, PROTOCOL_NAMES, TCP, UDP, Records
from flowsieve.incidents import suspects as columns
from flowsieve.incidents.grouping import conversation_keys
from flowsieve.incidents.suspects import Suspects
from flowsieve.times import iso_time

EXACT_UP_TO = 1024
RECENT_VALUES = 48
_KEPT, _SHOWN = 16, 5
_SAMPLES = 3
_MOST_OWN_HOSTS = 256
_MOST_BINS = 96
# A few strays that a flood or scan sweeps up do not turn its one source into "many".
_DOMINANT_SHARE = 0.9
_MAY_HAVE_PORTS = np.isin(np.arange(256), (0, TCP, UDP, 132))


class Spread(msgspec.Struct):
    """How many distinct values there were, and which were the commonest."""

    smallest_hashes: bytes = b""
    commonest: dict[str, int] = {}
    at_least: int = 0
    """The count that an incident of an earlier version had reached."""

    def add(self, values: NDArray[Any], name: Callable[[Indexes], Sequence[object]]) -> None:
        """`name` is given places in `values`, and names what is there."""
        unique, places, counts = np.unique(values, return_index=True, return_counts=True)
        top = np.argsort(-counts, kind="stable")[:_KEPT]
        named = zip(map(str, name(places[top])), counts[top].tolist(), strict=True)
        self.commonest = merged(self.commonest, dict(named))
        hashes = (mix(unique.astype(np.uint64) + np.uint64(1)) >> np.uint64(32)).astype("<u4")
        self._add_hashes(hashes)

    def absorb(self, other: Spread) -> None:
        self.commonest = merged(self.commonest, other.commonest)
        self.at_least = max(self.at_least, other.at_least)
        self._add_hashes(np.frombuffer(other.smallest_hashes, "<u4"))

    def _add_hashes(self, hashes: NDArray[Any]) -> None:
        both = np.concatenate([np.frombuffer(self.smallest_hashes, "<u4"), hashes])
        self.smallest_hashes = distinct(both)[:EXACT_UP_TO].tobytes()

    @property
    def count(self) -> int:
        """Past `EXACT_UP_TO`, how densely the smallest hashes lie tells how many there are."""
        hashes = np.frombuffer(self.smallest_hashes, "<u4")
        if len(hashes) < EXACT_UP_TO:
            return max(len(hashes), self.at_least)
        return max(EXACT_UP_TO, round((EXACT_UP_TO - 1) * 2**32 / int(hashes[-1])), self.at_least)

    def dominant(self, flows: int) -> str | None:
        return dominant(self.commonest, flows)


class Timeline(msgspec.Struct):
    """Flows over time. The step doubles as the span grows."""

    step: int = 1
    counts: dict[int, int] = {}

    def add(self, times: Floats, flows: Floats | None = None) -> None:
        """Without `flows`, each time is that of one flow."""
        flows = np.ones(len(times)) if flows is None else flows
        times = np.concatenate([list(self.counts), times])
        flows = np.concatenate([list(self.counts.values()), flows])
        span = np.ptp(times)
        while span > _MOST_BINS * self.step:
            self.step *= 2
        bins = times.astype(np.int64) // self.step
        totals = enumerate(np.bincount(bins - bins.min(), flows).tolist(), int(bins.min()))
        self.counts = {number * self.step: int(total) for number, total in totals if total}

    def absorb(self, other: Timeline) -> None:
        self.step = max(self.step, other.step)
        if other.counts:
            self.add(*np.array(list(other.counts.items()), float).T)

    def record(self) -> dict[str, Any]:
        return {"step": self.step, "counts": [list(each) for each in self.counts.items()]}


class Conversation(msgspec.Struct):
    """The latest state of one conversation, which reasons are worded from."""

    key: int
    flows: int
    source: str | None
    destination: str | None
    name: str | None
    port: int | None
    protocol: str | None
    attack_type: str | None
    is_proxied: bool
    is_fact: bool
    last: float
    size: float
    context: dict[str, float]
    times: list[float]
    sizes: list[int]

    @staticmethod
    def of(key: int, suspects: Suspects, earlier: Conversation | None) -> Conversation:
        """`suspects` are its new flows, in time order."""
        rows, latest = suspects.rows[-RECENT_VALUES:], suspects[-1:]
        sizes = np.fmax(rows["bytes_back"], 0) + rows["bytes_out"]
        recent = list(zip(rows["start"].tolist(), map(int, sizes), strict=True))
        recent = sorted(
            [*zip(earlier.times, earlier.sizes, strict=True), *recent] if earlier else recent
        )
        recent = recent[-RECENT_VALUES:]
        row, texts = latest.rows[0], latest.texts[0]
        return Conversation(
            key=key,
            flows=len(suspects) + (earlier.flows if earlier else 0),
            source=_addresses(latest.rows, "source").texts()[0],
            destination=_addresses(latest.rows, "destination").texts()[0],
            name=texts[columns.NAME],
            port=int(row["port"]) if _has_port(latest.rows)[0] else None,
            protocol=_protocol(int(row["protocol"])),
            attack_type=texts[columns.ATTACK_TYPE] or (earlier.attack_type if earlier else None),
            is_proxied=bool(row["is_proxied"]),
            is_fact=bool(row["basis"] == columns.FACT),
            last=float(row["start"]),
            size=float(np.median([size for _, size in recent])),
            context={name: float(row[name]) for name in columns.CONTEXT_FIELDS},
            times=[time for time, _ in recent],
            sizes=[size for _, size in recent],
        )

    @property
    def gaps(self) -> list[float]:
        gaps: list[float] = np.diff(self.times).round(3).tolist()
        return gaps


class Summary(msgspec.Struct):
    first: float
    last: float
    flows: int = 0
    packets: int = 0
    bytes: int = 0
    unanswered: int = 0
    attacks: int = 0
    score: float = 0.0
    sources: Spread = msgspec.field(default_factory=Spread)
    destinations: Spread = msgspec.field(default_factory=Spread)
    ports: Spread = msgspec.field(default_factory=Spread)
    names: dict[str, int] = {}
    protocols: dict[str, int] = {}
    rules: dict[str, int] = {}
    attack_types: dict[str, int] = {}
    models: dict[str, int] = {}
    samples: list[dict[str, Any]] = []
    timeline: Timeline = msgspec.field(default_factory=Timeline)
    conversations: list[Conversation] = []
    """The few busiest, the busiest first."""
    own_hosts: list[str] = []

    def add(self, suspects: Suspects, rule: str | None) -> None:
        """Add flows that are in time order. Without a `rule`, each counts under its attack type."""
        rows, texts = suspects.rows, suspects.texts
        self.first = min(self.first, float(rows["start"][0]))
        self.last = max(self.last, float(rows["start"][-1]))
        self.flows += len(rows)
        self.packets += int(rows["packets_out"].sum(dtype=np.float64))
        self.bytes += int(rows["bytes_out"].sum(dtype=np.float64))
        self.unanswered += int(np.count_nonzero(rows["has_failed"]))
        self.attacks += int(np.count_nonzero(rows["is_attack"] & (rows["basis"] != columns.FACT)))
        self.score = max(self.score, round(float(rows["score"].max()), 6))
        self._add_endpoints(rows)
        types = _counted(texts[:, columns.ATTACK_TYPE])
        self.attack_types = merged(self.attack_types, types)
        self.rules = merged(self.rules, {rule: len(rows)} if rule else types)
        self.models = merged(self.models, _counted(texts[:, columns.MODEL]))
        self.names = merged(self.names, _counted(texts[:, columns.NAME]))
        self.timeline.add(rows["start"])
        self._add_conversation(suspects)
        self._add_samples(suspects)

    def absorb(self, later: Summary) -> None:
        self.last, self.score = max(self.last, later.last), max(self.score, later.score)
        for name in ("flows", "packets", "bytes", "unanswered", "attacks"):
            setattr(self, name, getattr(self, name) + getattr(later, name))
        for name in ("names", "protocols", "rules", "attack_types", "models"):
            setattr(self, name, merged(getattr(self, name), getattr(later, name)))
        for name in ("sources", "destinations", "ports", "timeline"):
            getattr(self, name).absorb(getattr(later, name))

    def _add_endpoints(self, rows: Records) -> None:
        for end, spread in (("source", self.sources), ("destination", self.destinations)):
            known = rows[end] != 0
            keys, high = rows[end][known], rows[f"{end}_high"][known]
            spread.add(keys, lambda at: Addresses(keys[at], high[at]).texts())  # noqa: B023
            if len(self.own_hosts) < _MOST_OWN_HOSTS:
                own = np.flatnonzero(rows[f"{end}_is_home"][known])
                own = own[np.unique(keys[own], return_index=True)[1][:_MOST_OWN_HOSTS]]
                found = filter(None, Addresses(keys[own], high[own]).texts())
                self.own_hosts = [*dict.fromkeys([*self.own_hosts, *found])][:_MOST_OWN_HOSTS]
        ports = rows["port"][_has_port(rows)]
        self.ports.add(ports, lambda at: ports[at].tolist())
        counts = enumerate(np.bincount(rows["protocol"]).tolist())
        named = {str(_protocol(number)): count for number, count in counts if number and count}
        self.protocols = merged(self.protocols, named)

    def _add_conversation(self, suspects: Suspects) -> None:
        keys = conversation_keys(suspects.rows)
        unique, counts = np.unique(keys, return_counts=True)
        key = int(unique[counts.argmax()])
        known = {each.key: each for each in self.conversations}
        known[key] = Conversation.of(key, suspects[keys == np.uint64(key)], known.get(key))
        self.conversations = sorted(known.values(), key=lambda each: -each.flows)[:_SAMPLES]

    def _add_samples(self, suspects: Suspects) -> None:
        """Flows of a typical size, those with an explanation or an id first."""
        rows, texts, typical = suspects.rows, suspects.texts, self.bytes / self.flows
        known = np.not_equal(texts[:, [columns.RECORD_ID, columns.EXPLANATION]], np.array(None))
        distance = np.abs(np.log1p(rows["bytes_out"]) - np.log1p(typical))
        best = np.argsort(distance - known @ np.array([100, 200]), kind="stable")[:_SAMPLES]
        samples = self.samples + [_sample(suspects[at : at + 1]) for at in best.tolist()]
        samples.sort(
            key=lambda each: (
                each["explanation"] is None,
                each["id"] is None,
                abs(each.get("bytes_out", 0) - typical),
            )
        )
        self.samples = samples[:_SAMPLES]


def merged(*counts: dict[str, int]) -> dict[str, int]:
    total = dict(counts[0])
    for more in counts[1:]:
        for name, count in more.items():
            total[name] = total.get(name, 0) + count
    return dict(sorted(total.items(), key=lambda item: (-item[1], item[0]))[:_KEPT])


def shown(counts: dict[str, int]) -> dict[str, int]:
    return dict(list(counts.items())[:_SHOWN])


def dominant(counts: dict[str, int], flows: int) -> str | None:
    return next((name for name, count in counts.items() if count >= _DOMINANT_SHARE * flows), None)


def _counted(texts: NDArray[Any]) -> dict[str, int]:
    return {text: count for text, count in Counter(texts.tolist()).items() if text is not None}


def _addresses(rows: Records, end: str) -> Addresses:
    return Addresses(rows[end], rows[f"{end}_high"])


def _has_port(rows: Records) -> NDArray[np.bool_]:
    has_port: NDArray[np.bool_] = (rows["port"] != NO_PORT) & _MAY_HAVE_PORTS[rows["protocol"]]
    return has_port


def _protocol(number: int) -> str | None:
    return PROTOCOL_NAMES.get(number, str(number)) if number else None


def _sample(one: Suspects) -> dict[str, Any]:
    row, texts = one.rows[0], one.texts[0]
    ports = [None if row[name] == NO_PORT else int(row[name]) for name in ("source_port", "port")]
    return {
        "id": texts[columns.RECORD_ID],
        "start": iso_time(row["start"]),
        "source": _addresses(one.rows, "source").texts()[0],
        "source_port": ports[0],
        "destination": _addresses(one.rows, "destination").texts()[0],
        "destination_port": ports[1],
        "protocol": _protocol(int(row["protocol"])),
        "bytes_out": int(row["bytes_out"]),
        "verdict": "attack" if row["is_attack"] else "benign",
        "score": round(float(row["score"]), 6),
        "attack_type": texts[columns.ATTACK_TYPE],
        "explanation": msgspec.to_builtins(texts[columns.EXPLANATION]),
    }
