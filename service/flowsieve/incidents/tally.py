"""A fixed-size summary of any number of flows. Two of them add up."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import reduce
from operator import add
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flowsieve.arrays import Indexes
from flowsieve.incidents.keys import distinct, mix, starts
from flowsieve.incidents.rows import NO_PORT, Rows
from flowsieve.incidents.rules import RULE_BY_CODE, Claims
from flowsieve.incidents.traits import ICMP, ICMP6, TCP, UDP, Trait

EXACT_UP_TO = 1024
_COMMONEST = 5
_SAMPLES = 3
_PIECE = 2**15
# A few strays that a flood or scan sweeps up do not turn its one source into "many".
_DOMINANT_SHARE = 0.9
PROTOCOL_NAMES = {ICMP: "icmp", TCP: "tcp", UDP: "udp", ICMP6: "ipv6-icmp", 132: "sctp"}


def iso_time(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


class Spread(msgspec.Struct, frozen=True):
    """How many distinct values there were, and which were the commonest."""

    smallest_hashes: bytes
    commonest: dict[str, int]

    @classmethod
    def of(cls, values: NDArray[Any], name: Callable[[Indexes], Sequence[object]]) -> Self:
        """`name` is given places in `values`, and names what is there."""
        ordered = np.sort(values)
        (firsts,) = starts(ordered).nonzero()
        counts = np.diff(firsts, append=len(ordered))
        top = np.argsort(-counts, kind="stable")[:_COMMONEST]
        places = np.array([(values == value).argmax() for value in ordered[firsts[top]]], np.intp)
        hashes = (mix(ordered[firsts]) >> np.uint64(32)).astype("<u4")
        return cls(
            distinct(hashes)[:EXACT_UP_TO].tobytes(),
            dict(zip(map(str, name(places)), counts[top].tolist(), strict=True)),
        )

    def __add__(self, other: "Spread") -> "Spread":
        hashes = distinct(np.frombuffer(self.smallest_hashes + other.smallest_hashes, "<u4"))
        return Spread(hashes[:EXACT_UP_TO].tobytes(), _merged(self.commonest, other.commonest))

    @property
    def count(self) -> int:
        """Past `EXACT_UP_TO`, how densely the smallest hashes lie tells how many there are."""
        hashes = np.frombuffer(self.smallest_hashes, "<u4")
        if len(hashes) < EXACT_UP_TO:
            return len(hashes)
        return max(EXACT_UP_TO, round((EXACT_UP_TO - 1) * 2**32 / int(hashes[-1])))

    def dominant(self, flows: int) -> str | None:
        leaders = (
            name for name, count in self.commonest.items() if count >= _DOMINANT_SHARE * flows
        )
        return next(leaders, None)


class Tally(msgspec.Struct, frozen=True):
    first: float
    last: float
    flows: int
    packets: int
    bytes: int
    unanswered: int
    attacks: int
    score: float
    sources: Spread
    destinations: Spread
    ports: Spread
    protocols: dict[str, int]
    rules: dict[str, int]
    attack_types: dict[str, int]
    models: dict[str, int]
    samples: list[dict[str, Any]]

    @classmethod
    def of(cls, rows: Rows, claims: Claims, members: Indexes) -> "Tally":
        """Sum up the members, which are in time order. Pieces keep the copies small."""
        pieces = np.split(members, range(_PIECE, len(members), _PIECE))
        return reduce(add, (cls._of_all(rows.take(piece), claims[piece]) for piece in pieces))

    @classmethod
    def _of_all(cls, rows: Rows, claims: Claims) -> Self:
        sources, destinations = rows.sources, rows.destinations
        sources = sources.take(sources.key != 0)
        destinations = destinations.take(destinations.key != 0)
        ports = rows.port[(rows.port != NO_PORT) & ~rows.is_icmp]
        rules: Counter[str] = Counter()
        for code, count in _counts(claims):
            rules[RULE_BY_CODE[code].name] += count
        return cls(
            first=float(rows.start.min()),
            last=float(rows.start.max()),
            flows=len(rows),
            packets=int(rows.packets.sum(dtype=np.float64)),
            bytes=int(rows.bytes.sum(dtype=np.float64)),
            unanswered=int(np.count_nonzero(rows.having(Trait.UNANSWERED))),
            attacks=int(np.count_nonzero(rows.family >= 0)),
            score=round(float(rows.score.max()), 6),
            sources=Spread.of(sources.key, lambda at: sources.take(at).texts()),
            destinations=Spread.of(destinations.key, lambda at: destinations.take(at).texts()),
            ports=Spread.of(ports, lambda at: ports[at].tolist()),
            protocols=_merged({_protocol(code): n for code, n in _counts(rows.protocol) if code}),
            rules=_merged(rules),
            attack_types=_text_counts(rows.attack_type),
            models=_text_counts(rows.model),
            samples=_samples(rows),
        )

    def __add__(self, other: "Tally") -> "Tally":
        samples = self.samples + other.samples
        samples.sort(key=lambda sample: (sample["explanation"] is None, sample["start"]))
        return Tally(
            first=min(self.first, other.first),
            last=max(self.last, other.last),
            flows=self.flows + other.flows,
            packets=self.packets + other.packets,
            bytes=self.bytes + other.bytes,
            unanswered=self.unanswered + other.unanswered,
            attacks=self.attacks + other.attacks,
            score=max(self.score, other.score),
            sources=self.sources + other.sources,
            destinations=self.destinations + other.destinations,
            ports=self.ports + other.ports,
            protocols=_merged(self.protocols, other.protocols),
            rules=_merged(self.rules, other.rules),
            attack_types=_merged(self.attack_types, other.attack_types),
            models=_merged(self.models, other.models),
            samples=samples[:_SAMPLES],
        )


def _counts(codes: NDArray[np.uint8]) -> list[tuple[int, int]]:
    counts = np.bincount(codes)
    return [(code, int(counts[code])) for code in counts.nonzero()[0].tolist()]


def _text_counts(texts: pa.StringArray) -> dict[str, int]:
    counts = texts.drop_null().value_counts().to_pylist()
    return _merged({each["values"]: each["counts"] for each in counts})


def _merged(*counts: dict[str, int]) -> dict[str, int]:
    total = sum(map(Counter, counts), Counter[str]())
    return dict(sorted(total.items(), key=lambda item: (-item[1], item[0]))[:_COMMONEST])


def _protocol(number: int) -> str:
    return PROTOCOL_NAMES.get(number, str(number))


def _samples(rows: Rows) -> list[dict[str, Any]]:
    """Take the earliest flows, those with an explanation first. `rows` is in time order."""
    explained = rows.explanation.is_valid().to_numpy(zero_copy_only=False)
    places = np.concatenate([explained.nonzero()[0][:_SAMPLES], (~explained).nonzero()[0]])
    rows = rows.take(places[:_SAMPLES])
    sources, destinations = rows.sources.texts(), rows.destinations.texts()
    return [_sample(rows, at, sources[at], destinations[at]) for at in range(len(rows))]


def _sample(rows: Rows, at: int, source: str | None, destination: str | None) -> dict[str, Any]:
    protocol = int(rows.protocol[at])
    ports = [
        None if port[at] == NO_PORT else int(port[at]) for port in (rows.source_port, rows.port)
    ]
    explanation = rows.explanation[at].as_py()
    return {
        "id": rows.id[at].as_py(),
        "start": iso_time(rows.start[at]),
        "source": source,
        "source_port": ports[0],
        "destination": destination,
        "destination_port": ports[1],
        "protocol": _protocol(protocol) if protocol else None,
        "verdict": "attack" if rows.family[at] >= 0 else "benign",
        "score": round(float(rows.score[at]), 6),
        "attack_type": rows.attack_type[at].as_py(),
        "explanation": explanation and msgspec.json.decode(explanation),
    }
