"""An incident while flows may still join it, and the record that users receive."""

from datetime import datetime
from hashlib import blake2b
from typing import Any, Self

import msgspec
from communityid import CommunityID, FlowTuple
from communityid.error import FlowTupleError

from flowsieve.context.keys import distinct
from flowsieve.context.records import MINUTE, PROTOCOL_NAMES
from flowsieve.incidents.changes import Record
from flowsieve.incidents.grouping import is_background
from flowsieve.incidents.kinds import BACKGROUND, KINDS, Kind
from flowsieve.incidents.reasons import BACKGROUND_RULE, VERDICT_RULE, incident_reason
from flowsieve.incidents.summary import Spread, Summary, dominant, shown
from flowsieve.incidents.suspects import VERDICT, Suspects
from flowsieve.schema import Family
from flowsieve.times import iso_time

_MOST_GROUPS = 256


class Incident(msgspec.Struct):
    id: str
    site: str
    family: Family
    subject: int
    summary: Summary
    groups: list[int] = []
    """The latest groups of flows that were enough. Their further flows join at once."""
    services: list[int] = []
    """The first few services that its conversations went to."""
    hosts: list[int] = []
    """The addresses whose sensor alerts it shows."""
    sensor_alerts: dict[str, int] = {}
    is_withdrawn: bool = False

    @classmethod
    def opened(cls, site: str, family: Family, subject: int, first: float) -> Self:
        """The same flows give the same id, so a receiver can drop what a replay repeats."""
        period = int(first // KINDS[family].gap)
        name = blake2b(f"{site} {family} {subject} {period}".encode(), digest_size=8).hexdigest()
        return cls(name, site, family, subject, Summary(first, first))

    @classmethod
    def from_record(cls, record: Record, subject: int) -> Self:
        evidence = record["evidence"]
        first, last = (datetime.fromisoformat(record[f"{end}_seen"]) for end in ("first", "last"))
        fields: dict[str, Any] = {name: evidence[name] for name in _COPIED}
        fields |= {name: Spread(b"", evidence[f"top_{name}"], evidence[name]) for name in _SPREADS}
        summary = Summary(
            first=first.timestamp(),
            last=last.timestamp(),
            flows=record["flows"],
            unanswered=evidence["unanswered_flows"],
            attacks=evidence["attack_flows"],
            score=evidence["highest_score"],
            samples=record["samples"],
            own_hosts=evidence.get("own_hosts", []),
            **fields,
        )
        return cls(record["id"], record.get("site") or "", record["family"], subject, summary)

    def add(self, flows: Suspects) -> None:
        """`flows` are in time order."""
        rows = flows.rows
        by_verdict = (rows["basis"] == VERDICT) | (rows["source"] == 0)
        background = is_background(rows)
        by_rule = {VERDICT_RULE: by_verdict, BACKGROUND_RULE: background}
        for rule, marked in (*by_rule.items(), (None, ~by_verdict & ~background)):
            if marked.any():
                self.summary.add(flows if marked.all() else flows[marked], rule)
        self.is_withdrawn = False
        self._add_groups(distinct(rows["group"]).tolist())
        if not self.hosts:
            ends = ("source", "destination") if rows["destination_is_home"][0] else ("source",)
            self.hosts = [int(rows[end][0]) for end in ends]

    def absorb(self, other: Incident) -> None:
        self.summary.absorb(other.summary)
        self._add_groups(other.groups)

    def _add_groups(self, groups: list[int]) -> None:
        self.groups = list(dict.fromkeys([*self.groups, *groups]))[-_MOST_GROUPS:]

    @property
    def key(self) -> tuple[str, Family, int]:
        return self.site, self.family, self.subject

    @property
    def kind(self) -> Kind:
        return BACKGROUND if BACKGROUND_RULE in self.summary.rules else KINDS[self.family]

    def is_near(self, first: float, last: float) -> bool:
        gap = KINDS[self.family].gap
        return first - gap <= self.summary.last and self.summary.first <= last + gap

    def busiest(self, spread: str) -> str | None:
        """The source or destination that has nearly all the flows."""
        found: str | None = getattr(self.summary, spread).dominant(self.summary.flows)
        return found

    def is_part_of(self, flood: Incident) -> bool:
        own, whole = self.summary, flood.summary
        during = whole.first - MINUTE <= own.first and own.last <= whole.last + MINUTE
        return during and self.busiest("sources") == flood.busiest("sources")

    def record(self) -> Record:
        summary, kind, flows = self.summary, self.kind, self.summary.flows
        port = summary.ports.dominant(flows)
        busiest = summary.conversations[0] if summary.conversations else None
        spreads: dict[str, Spread] = {name: getattr(summary, name) for name in _SPREADS}
        return {
            "id": self.id,
            "site": self.site or None,
            "status": "withdrawn" if self.is_withdrawn else "open",
            "family": self.family,
            "attack_type": next(iter(summary.attack_types), None),
            "technique": kind.technique and {"id": kind.technique, "name": kind.technique_name},
            "severity": kind.severity,
            "source": self.busiest("sources"),
            "destination": self.busiest("destinations"),
            "port": port and int(port),
            "name": dominant(summary.names, max(sum(summary.names.values()), flows // 2)),
            "first_seen": iso_time(summary.first),
            "last_seen": iso_time(summary.last),
            "flows": flows,
            "reason": incident_reason(self.family, summary),
            "evidence": {
                "rules": shown(summary.rules),
                **{name: min(spread.count, flows) for name, spread in spreads.items()},
                **{f"top_{name}": shown(spread.commonest) for name, spread in spreads.items()},
                "own_hosts": sorted(summary.own_hosts),
                "top_names": shown(summary.names),
                "protocols": shown(summary.protocols),
                "packets": summary.packets,
                "bytes": summary.bytes,
                "unanswered_flows": summary.unanswered,
                "attack_flows": summary.attacks,
                "attack_types": shown(summary.attack_types),
                "models": shown(summary.models),
                "highest_score": summary.score,
                "sensor_alerts": shown(self.sensor_alerts),
                "timeline": summary.timeline.record(),
                "gaps": busiest.gaps if busiest else [],
                "sizes": busiest.sizes if busiest else [],
            },
            "samples": [{**each, "community_id": _community_id(each)} for each in summary.samples],
        }


_SPREADS = ("sources", "destinations", "ports")
_COPIED = ("packets", "bytes", "protocols", "rules", "attack_types", "models")


def _community_id(sample: dict[str, Any]) -> str | None:
    source, destination, protocol = sample["source"], sample["destination"], sample["protocol"]
    if not (source and destination and protocol):
        return None
    numbers = {name: number for number, name in PROTOCOL_NAMES.items()}
    ports = (sample["source_port"], sample["destination_port"]) if protocol in numbers else ()
    try:
        flow = FlowTuple(numbers.get(protocol) or int(protocol), source, destination, *ports)
    except FlowTupleError:
        return None
    return str(CommunityID().calc(flow))
