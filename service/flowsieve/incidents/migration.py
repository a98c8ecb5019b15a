"""Read the state that version 0.1 wrote: snapshots of incidents, and spools of alerts.

Its formats are fixed, so nothing here depends on how incidents are worked out today.
"""

import io
import re
import sqlite3
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

import msgspec
from communityid import CommunityID, FlowTuple
from communityid.error import FlowTupleError

from flowsieve.errors import FlowsieveError
from flowsieve.incidents.changes import Record
from flowsieve.incidents.notices import (
    Announced,
    Severity,
    Status,
    StoredIncident,
    epoch_seconds,
)
from flowsieve.times import iso_time

_EXACT_UP_TO = 1024
_DOMINANT_SHARE = 0.9
_PROTOCOLS = {"icmp": 1, "tcp": 6, "udp": 17, "ipv6-icmp": 58, "sctp": 132}
_KINDS: dict[str, tuple[str | None, str | None, Severity]] = {
    "scan": ("T1046", "Network Service Discovery", "medium"),
    "dos": ("T1498", "Network Denial of Service", "high"),
    "brute-force": ("T1110", "Brute Force", "high"),
    "web-attack": ("T1190", "Exploit Public-Facing Application", "high"),
    "botnet": ("T1071", "Application Layer Protocol", "high"),
    "infiltration": ("T1105", "Ingress Tool Transfer", "critical"),
    "exploit": ("T1190", "Exploit Public-Facing Application", "critical"),
    "unknown": (None, None, "medium"),
    "background-probing": ("T1595", "Active Scanning", "low"),
}
_REASONS = {
    "port-scan": "{source} tried {ports} on {destination}",
    "sweep": "{source} tried {ports} on {destination}",
    "background-probing": "Background probing: {source} tried {ports} on {destination}",
    "flood": "{source} flooded {ports} on {destination}",
    "password-guessing": "{source} opened short, alike sessions to {ports} on {destination}",
    "calling-home": "{source} kept trying to reach {ports} on {destination}",
    "beacon": "{source} called {ports} on {destination} at steady intervals",
}


class SnapshotError(FlowsieveError):
    """A snapshot is damaged, or of another format."""


class _Values(msgspec.Struct):
    smallest_hashes: bytes
    commonest: dict[str, int]

    def count(self, flows: int) -> int:
        count = len(self.smallest_hashes) // 4
        if count >= _EXACT_UP_TO:
            largest = int.from_bytes(self.smallest_hashes[-4:], "little")
            count = max(_EXACT_UP_TO, round((_EXACT_UP_TO - 1) * 2**32 / largest))
        return min(count, flows)

    def dominant(self, flows: int) -> str | None:
        leaders = (name for name, n in self.commonest.items() if n >= _DOMINANT_SHARE * flows)
        return next(leaders, None)

    def in_words(self, flows: int, one: str, many: str) -> str:
        count = self.count(flows)
        if count > 1 and not self.dominant(flows):
            exact = count < _EXACT_UP_TO
            return f"{count:,} {many}" if exact else f"about {round(count, -2):,} {many}"
        return one + next(iter(self.commonest)) if count else ""


class _Totals(msgspec.Struct):
    first: float
    last: float
    flows: int
    packets: int
    bytes: int
    unanswered: int
    attacks: int
    score: float
    sources: _Values
    destinations: _Values
    ports: _Values
    protocols: dict[str, int]
    rules: dict[str, int]
    attack_types: dict[str, int]
    models: dict[str, int]
    samples: list[Record]


class _Incident(msgspec.Struct):
    id: str
    family: str
    tally: _Totals
    active_at: float
    status: Status
    told_status: Status | None
    told_flows: int
    told_at: float


class _Summary(msgspec.Struct):
    incidents: list[_Incident]
    version: int


def read_snapshot(data: bytes) -> list[StoredIncident]:
    """The incidents in a `snapshot.zip`, or in the `aggregator` of a snapshot in Kafka."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            summary = msgspec.json.decode(archive.read("summary.json"), type=_Summary)
        if summary.version != 1:
            raise ValueError(f"it has format {summary.version}, not 1")
        return [_stored(incident) for incident in summary.incidents]
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError) as error:
        raise SnapshotError(f"the snapshot of incidents cannot be read: {error}") from error


def read_spool(path: Path) -> list[bytes]:
    """The waiting alerts, oldest first, each in its sink's format."""
    with closing(sqlite3.connect(path)) as spool:
        return [line for (line,) in spool.execute("SELECT line FROM alerts ORDER BY number")]


def incident_of_notice(notice: Record) -> StoredIncident:
    """An incident that was announced after the last snapshot is known only from its alert."""
    record = {key: value for key, value in notice.items() if key not in ("event", "time")}
    at, status = epoch_seconds(notice["time"]), notice["status"]
    return StoredIncident(record, status, at, _announced(record, status, notice["flows"], at))


def _stored(incident: _Incident) -> StoredIncident:
    record, told = _record(incident), incident.told_status
    announced = _announced(record, told, incident.told_flows, incident.told_at) if told else None
    return StoredIncident(record, incident.status, incident.active_at, announced)


def _announced(record: Record, status: Status, flows: int, at: float) -> Announced:
    return Announced(status, flows, record["severity"], record["severity"], at)


def _record(incident: _Incident) -> Record:
    totals, flows = incident.tally, incident.tally.flows
    kind = "background-probing" if "background-probing" in totals.rules else incident.family
    technique, technique_name, severity = _KINDS[kind]
    port = totals.ports.dominant(flows)
    return {
        "id": incident.id,
        "status": incident.status,
        "family": incident.family,
        "technique": technique and {"id": technique, "name": technique_name},
        "severity": severity,
        "source": totals.sources.dominant(flows),
        "destination": totals.destinations.dominant(flows),
        "port": port and int(port),
        "first_seen": iso_time(totals.first),
        "last_seen": iso_time(totals.last),
        "flows": flows,
        "reason": _reason(incident.family, totals),
        "evidence": {
            "rules": totals.rules,
            "sources": totals.sources.count(flows),
            "destinations": totals.destinations.count(flows),
            "ports": totals.ports.count(flows),
            "top_sources": totals.sources.commonest,
            "top_destinations": totals.destinations.commonest,
            "top_ports": totals.ports.commonest,
            "protocols": totals.protocols,
            "packets": totals.packets,
            "bytes": totals.bytes,
            "unanswered_flows": totals.unanswered,
            "attack_flows": totals.attacks,
            "attack_types": totals.attack_types,
            "models": totals.models,
            "highest_score": totals.score,
        },
        "samples": [{**each, "community_id": _community_id(each)} for each in totals.samples],
    }


def _community_id(sample: Record) -> str | None:
    protocol, source, destination = sample["protocol"], sample["source"], sample["destination"]
    if not (protocol and source and destination) or (":" in source) != (":" in destination):
        return None
    ports = (sample["source_port"], sample["destination_port"]) if protocol in _PROTOCOLS else ()
    try:
        flow = FlowTuple(_PROTOCOLS.get(protocol) or int(protocol), source, destination, *ports)
    except FlowTupleError:
        return None
    return str(CommunityID().calc(flow))


def _reason(family: str, totals: _Totals) -> str:
    flows = totals.flows
    source = totals.sources.in_words(flows, "", "sources")
    destination = totals.destinations.in_words(flows, "", "hosts")
    extent = f"{flows:,} flow{'s' * (flows != 1)}{_duration(totals.last - totals.first)}"
    rule = next(iter(totals.rules))
    if rule == "verdicts":
        between = f" from {source} to {destination}" if source and destination else ""
        return f"The model named {next(iter(totals.attack_types), family)}{between}: {extent}."
    ports = totals.ports.in_words(flows, "port ", "ports") or "ICMP"
    what = _REASONS[rule].format(source=source, destination=destination, ports=ports)
    return (
        re.sub("^about", "About", what)
        + f": {extent}, {totals.unanswered / flows:.0%} unanswered,"
        + f" {totals.attacks / flows:.0%} called attacks."
    )


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)):
        if seconds >= 2 * length:
            return f" in {seconds / length:,.0f} {unit}"
    return ""
