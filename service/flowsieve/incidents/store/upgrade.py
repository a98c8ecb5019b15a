"""Move what version 0.1 left in a state folder into the store."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from flowsieve.incidents.notices import StoredIncident
from flowsieve.incidents.store import outbox, records
from flowsieve.incidents.store.database import Database
from flowsieve.incidents.store.folder import try_lock

log = logging.getLogger(__name__)


def upgrade(database: Database, root: Path, home: records.Home) -> None:
    """Each file is renamed once its content is committed, so a crash can only repeat alerts."""
    snapshots = sorted(root.glob("incidents/*/snapshot.zip"))
    spools = sorted(root.glob("spool/*/alerts.sqlite3"))
    if not snapshots and not spools:
        return
    from flowsieve.incidents import migration

    for path in (*snapshots, *spools):
        try:
            with _once(database, path) as is_ours:
                if is_ours and path in snapshots:
                    _add(database, migration.read_snapshot(path.read_bytes()), home)
                elif is_ours:
                    notices = _add_alerts(database, path, migration.read_spool(path))
                    _add(database, list(map(migration.incident_of_notice, notices)), home)
        except (OSError, ValueError, sqlite3.Error, migration.SnapshotError) as error:
            details = {"file": str(path), "error": str(error)}
            log.error("cannot take over the state of an earlier version", extra=details)


@contextmanager
def _once(database: Database, path: Path) -> Iterator[bool]:
    """False while another server, old or new, has the file."""
    lock = try_lock(path.with_name("lock"))
    if lock is None:
        yield False
        return
    with lock:
        is_there = path.exists()
        with database.transaction():
            yield is_there
        if is_there:
            path.replace(f"{path}.migrated")
            log.info("took over the state of an earlier version", extra={"file": str(path)})


def _add(database: Database, incidents: list[StoredIncident], home: records.Home) -> None:
    for incident in incidents:
        known = records.load_by_id(database, [incident.id])
        if known and _announced_at(known[0]) >= _announced_at(incident):
            continue
        incident.host = home.host_of(incident.record)
        records.save(database, incident, home)
        database.run("REPLACE INTO migrated VALUES (?, ?)", (incident.id, database.owner))


def _announced_at(incident: StoredIncident) -> float:
    return round(incident.announced.at, 3) if incident.announced else 0.0


def _add_alerts(database: Database, path: Path, lines: list[bytes]) -> list[dict[str, object]]:
    """Gives those that are notices. A spool's folder is named as its sink is today."""
    sink = path.parent.name.partition(".")[0]
    formatted = "-json-" not in sink
    outbox.insert(database, [outbox.Alert(sink, line, formatted) for line in lines])
    # It counts as a sink of the last run, so that it is not taken for a corrected one.
    database.run(
        "INSERT OR IGNORE INTO subscriptions VALUES (?, ?, '', 0, 0)", (database.owner, sink)
    )
    return [] if formatted else [msgspec.json.decode(line) for line in lines]
