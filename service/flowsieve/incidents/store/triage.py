"""An analyst's decisions: triage, and allow entries. Sinks hear of each change."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from flowsieve.errors import FlowsieveError
from flowsieve.incidents.allow import Entry
from flowsieve.incidents.changes import Record
from flowsieve.incidents.notices import CLOSE_AFTER, StoredIncident, Triage
from flowsieve.incidents.store import outbox, records
from flowsieve.incidents.store.database import Database

MOST_ENTRIES = 10_000
# A wide entry can mark months of history, whose notices would crowd out new alerts.
_ANNOUNCE_MARKS_FOR = 24 * 3600
_BATCH = 1000


class NotFoundError(FlowsieveError):
    """The store has no such incident or entry."""


class ConflictError(FlowsieveError):
    """The change cannot be made to the store as it stands."""


class AllowEntry(NamedTuple):
    id: int
    entry: str
    note: str
    created: float
    expires: float | None
    from_settings: bool


def decided_incidents(state_dir: Path) -> list[Record]:
    """The incidents whose `triage` is `confirmed` or `false-positive`. Nothing is written."""
    with closing(Database.existing(state_dir, read_only=True)) as database:
        where = "triage IN ('confirmed', 'false-positive') ORDER BY first_seen"
        return [incident.shown() for incident in records.load(database, where)]


def find(database: Database, ids: Sequence[str]) -> list[StoredIncident]:
    found = {incident.id: incident for incident in records.load_by_id(database, ids)}
    if missing := [each for each in ids if each not in found]:
        raise NotFoundError(f"there is no incident {missing[0][:64]!r}")
    return [found[each] for each in dict.fromkeys(ids)]


def decide(
    database: Database, ids: Sequence[str], triage: Triage | None, note: str | None
) -> list[StoredIncident]:
    """Change all of the incidents or none. None leaves a field as it is."""
    now = time.time()
    with database.transaction():
        incidents = find(database, ids)
        notices = []
        for incident in incidents:
            wanted = triage or incident.triage, incident.note if note is None else note
            if wanted != (incident.triage, incident.note):
                incident.triage, incident.note = wanted
                notices += [incident.notice("triaged", now)] if incident.announced else []
                records.save_marks(database, incident)
        outbox.queue(database, notices)
    return incidents


def entries(database: Database, now: float) -> list[AllowEntry]:
    """Those in force, oldest first."""
    rows = database.rows(
        "SELECT id, entry, note, created, expires, owner IS NOT NULL FROM allow_entries"
        " WHERE ifnull(owner, :owner) = :owner AND (expires IS NULL OR expires > :now) ORDER BY id",
        {"owner": database.owner, "now": now},
    )
    return [AllowEntry(*row) for row in rows]


def allow(database: Database, entry: Entry, expires: float | None, note: str) -> AllowEntry:
    """Add an entry, or renew an equal one, and mark the incidents that it covers."""
    now, text = time.time(), str(entry)
    with database.transaction():
        database.run("DELETE FROM allow_entries WHERE expires <= ?", (now,))
        known = database.value(
            "SELECT id FROM allow_entries WHERE owner IS NULL AND entry = ?", (text,)
        )
        if not known and database.value("SELECT count(*) FROM allow_entries") >= MOST_ENTRIES:
            raise ConflictError(f"there are {MOST_ENTRIES:,} allow entries already")
        number = database.value(
            "REPLACE INTO allow_entries VALUES (?, NULL, ?, ?, ?, ?) RETURNING id",
            (known, text, note, now, expires),
        )
        outbox.queue(database, mark(database, entry, now))
    return AllowEntry(number, text, note, now, expires, from_settings=False)


def undo_allow(database: Database, number: int) -> None:
    """Remove an entry and its marks. Incidents that are not yet quiet are open again."""
    now = time.time()
    with database.transaction():
        others = {each.id: each for each in entries(database, now)}
        if not (removed := others.pop(number, None)):
            raise NotFoundError(f"there is no allow entry {number}")
        if removed.from_settings:
            raise ConflictError("this entry comes from --allow; remove it there and restart")
        database.run("DELETE FROM allow_entries WHERE id = ?", (number,))
        remaining = [Entry.parse(each.entry) for each in others.values()]
        for incident in _in_batches(database, "allowed_by = ?", [removed.entry]):
            cover = next((each for each in remaining if each.covers(incident.record)), None)
            incident.allowed_by = str(cover) if cover else None
            is_active = now - incident.active_at < CLOSE_AFTER
            if not cover and is_active and incident.status == "closed":
                incident.status = "open"
            outbox.queue(database, _save_mark(database, incident, now))


def mark(database: Database, entry: Entry, now: float) -> list[Record]:
    where = "allowed_by IS NULL AND status != 'withdrawn' AND family = ifnull(?, family)"
    parameters: list[object] = [entry.family]
    for network in filter(None, (entry.source, entry.destination)):
        where += " AND number IN (SELECT number FROM incident_hosts WHERE address BETWEEN ? AND ?)"
        parameters += records.key_range(network)
    notices = []
    for incident in _in_batches(database, where, parameters):
        if entry.covers(incident.record):
            incident.allow(str(entry))
            notices += _save_mark(database, incident, now)
    return notices


def _save_mark(database: Database, incident: StoredIncident, now: float) -> list[Record]:
    notice = incident.due_notice(now)
    if not notice and incident.announced and now - incident.active_at < _ANNOUNCE_MARKS_FOR:
        notice = incident.notice("updated", now)
    records.save_marks(database, incident)
    return [notice] if notice else []


def _in_batches(
    database: Database, where: str, parameters: list[object]
) -> Iterator[StoredIncident]:
    ids = database.column(f"SELECT id FROM incidents WHERE {where}", parameters)
    for first in range(0, len(ids), _BATCH):
        yield from records.load_by_id(database, ids[first : first + _BATCH])
