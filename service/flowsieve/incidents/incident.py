"""An incident: its state between evaluations, and the record that users receive."""

import re
from typing import Any, Literal, NamedTuple

import msgspec
from communityid import CommunityID, FlowTuple
from communityid.error import FlowTupleError

from flowsieve.incidents.rows import DAY, HOUR, MINUTE
from flowsieve.incidents.tally import EXACT_UP_TO, PROTOCOL_NAMES, Spread, Tally, iso_time
from flowsieve.schema import Family

Status = Literal["open", "closed", "withdrawn"]
Record = dict[str, Any]

CLOSE_AFTER = HOUR
_UPDATE_WHEN_DOUBLED, _UPDATE_OTHERWISE = 10, 15 * MINUTE


class Kind(NamedTuple):
    technique: str | None
    technique_name: str | None
    severity: str
    gap: float
    """A longer silence in event time makes a new incident."""


KINDS: dict[Family, Kind] = {
    "scan": Kind("T1046", "Network Service Discovery", "medium", 6 * HOUR),
    "dos": Kind("T1498", "Network Denial of Service", "high", HOUR),
    "brute-force": Kind("T1110", "Brute Force", "high", 6 * HOUR),
    "web-attack": Kind("T1190", "Exploit Public-Facing Application", "high", HOUR),
    "botnet": Kind("T1071", "Application Layer Protocol", "high", DAY),
    "infiltration": Kind("T1105", "Ingress Tool Transfer", "critical", 6 * HOUR),
    "exploit": Kind("T1190", "Exploit Public-Facing Application", "critical", HOUR),
    "unknown": Kind(None, None, "medium", HOUR),
    "exfiltration": Kind("T1048", "Exfiltration Over Alternative Protocol", "high", DAY),
    "lateral-movement": Kind("T1021", "Remote Services", "high", 6 * HOUR),
}
_BACKGROUND = Kind("T1595", "Active Scanning", "low", KINDS["scan"].gap)
SEVERITIES = [(family, kind.severity) for family, kind in (*KINDS.items(), ("scan", _BACKGROUND))]

_REASONS = {
    "port-scan": "{source} tried {ports} on {destination}",
    "sweep": "{source} tried {ports} on {destination}",
    "background-probing": "Background probing: {source} tried {ports} on {destination}",
    "flood": "{source} flooded {ports} on {destination}",
    "password-guessing": "{source} opened short, alike sessions to {ports} on {destination}",
    "calling-home": "{source} kept trying to reach {ports} on {destination}",
    "beacon": "{source} called {ports} on {destination} at steady intervals",
}


class Incident(msgspec.Struct):
    id: str
    family: Family
    subject: int
    tally: Tally
    active_at: float
    """When it last gained a flow, by this machine's clock, like `told_at`."""
    status: Status = "open"
    settled: Tally | None = None
    """The part of `tally` whose flows are no longer retained."""
    checksum: int = 0
    """Of the retained flows that `tally` was worked out from."""
    told_status: Status | None = None
    told_flows: int = 0
    told_at: float = 0.0

    @property
    def kind(self) -> Kind:
        return _BACKGROUND if "background-probing" in self.tally.rules else KINDS[self.family]

    def is_near(self, first: float, last: float) -> bool:
        gap = KINDS[self.family].gap
        return first - gap <= self.tally.last and self.tally.first <= last + gap

    def notice(self, now: float, *, hold_back: bool) -> Record | None:
        """Give the announcement that is due, if any, and remember it as made."""
        if self.told_status is None:
            if self.status == "withdrawn":
                return None
            event = "opened"
        elif self.status != self.told_status:
            event = "updated" if self.status == "open" else self.status
        else:
            doubled = self.tally.flows >= 2 * self.told_flows
            wait = (_UPDATE_WHEN_DOUBLED if doubled else _UPDATE_OTHERWISE) if hold_back else 0
            if self.tally.flows == self.told_flows or abs(now - self.told_at) < wait:
                return None
            event = "updated"
        self.told_status, self.told_flows, self.told_at = self.status, self.tally.flows, now
        return {"event": event, "time": iso_time(now), **self.record()}

    def record(self) -> Record:
        tally, kind = self.tally, self.kind
        port = tally.ports.dominant(tally.flows)
        return {
            "id": self.id,
            "status": self.status,
            "family": self.family,
            "technique": kind.technique and {"id": kind.technique, "name": kind.technique_name},
            "severity": kind.severity,
            "source": tally.sources.dominant(tally.flows),
            "destination": tally.destinations.dominant(tally.flows),
            "port": port and int(port),
            "first_seen": iso_time(tally.first),
            "last_seen": iso_time(tally.last),
            "flows": tally.flows,
            "reason": _reason(self.family, tally),
            "evidence": {
                "rules": tally.rules,
                "sources": min(tally.sources.count, tally.flows),
                "destinations": min(tally.destinations.count, tally.flows),
                "ports": min(tally.ports.count, tally.flows),
                "top_sources": tally.sources.commonest,
                "top_destinations": tally.destinations.commonest,
                "top_ports": tally.ports.commonest,
                "protocols": tally.protocols,
                "packets": tally.packets,
                "bytes": tally.bytes,
                "unanswered_flows": tally.unanswered,
                "attack_flows": tally.attacks,
                "attack_types": tally.attack_types,
                "models": tally.models,
                "highest_score": tally.score,
            },
            "samples": [{**each, "community_id": _community_id(each)} for each in tally.samples],
        }


def _community_id(sample: Record) -> str | None:
    protocol, source, destination = sample["protocol"], sample["source"], sample["destination"]
    if not (protocol and source and destination) or (":" in source) != (":" in destination):
        return None
    numbers = {name: number for number, name in PROTOCOL_NAMES.items()}
    ports = (sample["source_port"], sample["destination_port"]) if protocol in numbers else ()
    try:
        flow = FlowTuple(numbers.get(protocol) or int(protocol), source, destination, *ports)
    except FlowTupleError:
        return None
    return str(CommunityID().calc(flow))


def _reason(family: Family, tally: Tally) -> str:
    flows = tally.flows
    source = _named(tally.sources, flows, "", "sources")
    destination = _named(tally.destinations, flows, "", "hosts")
    extent = f"{flows:,} flow{'s' * (flows != 1)}{_duration(tally.last - tally.first)}"
    rule = next(iter(tally.rules))
    if rule == "verdicts":
        between = f" from {source} to {destination}" if source and destination else ""
        return f"The model named {next(iter(tally.attack_types), family)}{between}: {extent}."
    ports = _named(tally.ports, flows, "port ", "ports") or "ICMP"
    what = _REASONS[rule].format(source=source, destination=destination, ports=ports)
    return (
        re.sub("^about", "About", what)
        + f": {extent}, {tally.unanswered / flows:.0%} unanswered,"
        + f" {tally.attacks / flows:.0%} called attacks."
    )


def _named(spread: Spread, flows: int, one: str, many: str) -> str:
    count = min(spread.count, flows)
    if count > 1 and not spread.dominant(flows):
        return f"{count:,} {many}" if count < EXACT_UP_TO else f"about {round(count, -2):,} {many}"
    return one + next(iter(spread.commonest)) if count else ""


def _duration(seconds: float) -> str:
    for unit, length in (("days", DAY), ("hours", HOUR), ("minutes", MINUTE), ("seconds", 1)):
        if seconds >= 2 * length:
            return f" in {seconds / length:,.0f} {unit}"
    return ""
