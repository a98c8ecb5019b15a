"""Incidents and leads as rows."""

from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import msgspec

from flowsieve.context.networks import PRIVATE, Network
from flowsieve.errors import FlowsieveError
from flowsieve.incidents.changes import Record
from flowsieve.incidents.notices import SEVERITIES, Announced, StoredIncident, epoch_seconds
from flowsieve.incidents.store.database import Database, Parameters

MOST_LEADS = 10_000
_ANNOUNCED = msgspec.json.Decoder(Announced | None)

_SAVE_INCIDENT = """
INSERT INTO incidents VALUES (
    NULL, :id, :owner, :site, :host, :at_home, :family, :severity, :status, :triage, :allowed_by,
    :first_seen, :last_seen, :active_at, :due_at, :size)
ON CONFLICT (id) DO UPDATE SET
    owner = :owner, host = :host, at_home = :at_home, family = :family, severity = :severity,
    status = :status, allowed_by = :allowed_by, first_seen = :first_seen, last_seen = :last_seen,
    active_at = :active_at, due_at = :due_at, size = :size
RETURNING number
"""


class Home:
    """The user's own networks."""

    def __init__(self, networks: Iterable[object] = ()) -> None:
        try:
            self._networks = [ip_network(str(each), False) for each in [*networks] or PRIVATE]
        except ValueError as error:
            raise FlowsieveError(f"--home: {error}") from error

    def has(self, host: str | None) -> bool:
        address = host and ip_address(host)
        return bool(address and any(address in network for network in self._networks))

    def host_of(self, record: Record) -> str | None:
        """The host that an incident or a lead is listed under."""
        evidence = record.get("evidence", {})
        ends: list[str] = [end for end in (record["source"], record["destination"]) if end]
        listed = [*ends, *evidence.get("top_sources", ()), *evidence.get("top_destinations", ())]
        return next(filter(self.has, ends), None) or next(iter(listed), None)


def address_key(address: IPv4Address | IPv6Address) -> bytes:
    """A network is a range of these."""
    return bytes([address.version]) + address.packed


def key_range(network: Network) -> tuple[bytes, bytes]:
    return address_key(network.network_address), address_key(network.broadcast_address)


def load(database: Database, where: str, parameters: Parameters = ()) -> list[StoredIncident]:
    rows = database.rows(
        "SELECT record, status, active_at, announced, host, allowed_by, triage, note"
        f" FROM incidents JOIN incident_details USING (number) WHERE {where}",
        parameters,
    )
    return [
        StoredIncident(msgspec.json.decode(record), status, at, _ANNOUNCED.decode(told), *rest)
        for record, status, at, told, *rest in rows
    ]


def load_by_id(database: Database, ids: Iterable[str]) -> list[StoredIncident]:
    return load(database, "id IN (SELECT value FROM json_each(?))", (json_list(ids),))


def json_list(values: Iterable[object]) -> str:
    return msgspec.json.encode(list(values)).decode()


def save(database: Database, incident: StoredIncident, home: Home) -> None:
    """Triage and the note are written for a new row only, since another process may set them."""
    record = incident.record
    encoded = msgspec.json.encode(record)
    number = database.value(
        _SAVE_INCIDENT,
        {
            "id": incident.id,
            "owner": database.owner,
            "site": record.get("site") or "",
            "host": incident.host,
            "at_home": home.has(incident.host),
            "family": record["family"],
            "severity": SEVERITIES.index(record["severity"]),
            "status": incident.status,
            "triage": incident.triage,
            "allowed_by": incident.allowed_by,
            "first_seen": epoch_seconds(record["first_seen"]),
            "last_seen": epoch_seconds(record["last_seen"]),
            "active_at": incident.active_at,
            "due_at": incident.due_at(),
            "size": len(encoded),
        },
    )
    database.run(
        "INSERT INTO incident_details VALUES (?, ?, ?, ?) ON CONFLICT (number)"
        " DO UPDATE SET announced = excluded.announced, record = excluded.record",
        (number, msgspec.json.encode(incident.announced), incident.note, encoded),
    )
    evidence = record["evidence"]
    hosts = {record["source"], record["destination"], *evidence.get("own_hosts", ())}
    hosts |= {*evidence["top_sources"], *evidence["top_destinations"]}
    database.run("DELETE FROM incident_hosts WHERE number = ?", (number,))
    database.run_many(
        "REPLACE INTO incident_hosts VALUES (?, ?)", [(number, _key(at)) for at in hosts if at]
    )


def save_marks(database: Database, incident: StoredIncident) -> None:
    """Write everything that triage and allow entries change."""
    number = database.value(
        "UPDATE incidents SET status = ?, triage = ?, allowed_by = ?, due_at = ? WHERE id = ?"
        " RETURNING number",
        (incident.status, incident.triage, incident.allowed_by, incident.due_at(), incident.id),
    )
    database.run(
        "UPDATE incident_details SET announced = ?, note = ? WHERE number = ?",
        (msgspec.json.encode(incident.announced), incident.note, number),
    )


def save_leads(database: Database, leads: Sequence[Record], home: Home, now: float) -> None:
    for lead in leads:
        host = home.host_of(lead)
        database.run(
            "REPLACE INTO leads VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(lead["id"], lead["site"] or "", host, home.has(host)),
                *(_key(lead["source"]), _key(lead["destination"]), lead["family"], lead["score"]),
                *(epoch_seconds(lead["first_seen"]), epoch_seconds(lead["last_seen"]), now),
                msgspec.json.encode(lead),
            ),
        )
    if leads:
        database.run(
            "DELETE FROM leads WHERE id IN"
            " (SELECT id FROM leads ORDER BY score DESC LIMIT -1 OFFSET ?)",
            (MOST_LEADS,),
        )


def forget_old(database: Database, before: float, most_bytes: int) -> None:
    """Open incidents stay, whatever their age and size."""
    database.run("DELETE FROM incidents WHERE status != 'open' AND active_at < ?", (before,))
    database.run("DELETE FROM leads WHERE active_at < ?", (before,))
    surplus = database.value("SELECT total(size) FROM incidents") - most_bytes
    if surplus > 0:
        database.run(
            "DELETE FROM incidents WHERE number IN (SELECT number FROM"
            " (SELECT number, sum(size) OVER (ORDER BY active_at, number) - size AS older"
            "  FROM incidents WHERE status != 'open') WHERE older < ?)",
            (surplus,),
        )


def _key(host: str | None) -> bytes | None:
    return address_key(ip_address(host)) if host else None
