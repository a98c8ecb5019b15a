"""The store as the pipeline uses it: one commit for everything that changed."""

import logging
import os
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import msgspec

from flowsieve.incidents.allow import Entry
from flowsieve.incidents.changes import Changes, Record
from flowsieve.incidents.notices import SEVERITIES, StoredIncident
from flowsieve.incidents.store import records, triage
from flowsieve.incidents.store.database import Database
from flowsieve.incidents.store.folder import become_owner, open_database
from flowsieve.incidents.store.outbox import Outbox
from flowsieve.incidents.store.upgrade import upgrade

log = logging.getLogger(__name__)

_DAY = 24 * 3600
_TIDY_EVERY = 300
_DISK_ERRORS = (sqlite3.OperationalError, sqlite3.DatabaseError)


@dataclass
class _Unsaved:
    """What the next transaction writes. It outlasts a commit only when the disk fails."""

    incidents: dict[str, StoredIncident] = field(default_factory=dict)
    leads: dict[str, Record | None] = field(default_factory=dict)
    states: dict[tuple[str, str], bytes | None] = field(default_factory=dict)
    positions: dict[str, bytes | None] = field(default_factory=dict)


class Store:
    """Thread-safe. With no folder it lives in memory.

    Servers that share a folder share incidents, leads and allow entries. Each has its own tracker
    states, read positions and sinks, which it finds again by `instance`.
    """

    def __init__(
        self,
        root: Path | None = None,
        instance: str = "default",
        *,
        allow: Sequence[str] = (),
        home: Iterable[object] = (),
        history_days: float = 90,
        history_mb: float = 1024,
        spool_limit: int = 64 * 2**20,
        clock: Callable[[], float] = time.time,
    ) -> None:
        configured = [Entry.parse(text) for text in allow]
        self._home = records.Home(home)
        self._history_seconds, self._history_bytes = history_days * _DAY, int(history_mb * 2**20)
        self._clock = clock
        self._unsaved = _Unsaved()
        self._entries: dict[str, Entry] = {}
        self._shared_ids: set[str] = set()
        self._tidied_at = 0.0
        self._lock_file: IO[bytes] | None = None
        self._open_failure: str | None = None
        self._write_failure: str | None = None
        try:
            self._open(root, instance, configured)
        except (OSError, sqlite3.Error) as error:
            self._open_failure = f"the store cannot be opened: {error}"
            details = {"folder": str(root), "error": str(error)}
            log.error("cannot open the store; using memory until a restart", extra=details)
            self._open(None, instance, configured)
        self.outbox = Outbox(self.database, spool_limit)

    @property
    def trouble(self) -> str | None:
        """Why changes are not reaching the disk."""
        return self._open_failure or self._write_failure

    def commit(
        self,
        changes: Changes | None = None,
        positions: Mapping[str, bytes | None] | None = None,
        *,
        final: bool = False,
    ) -> list[Record]:
        """Write the changes and the alerts that are due, and give the notices.

        Call it now and then even when nothing changed. `final` also announces the updates that
        would otherwise wait. What cannot be written is kept for the next call.
        """
        changes = changes or Changes()
        with self.database.lock:
            unsaved, now, notices = self._unsaved, self._clock(), None
            unsaved.leads |= dict.fromkeys(changes.dropped_leads)
            unsaved.leads |= {lead["id"]: lead for lead in changes.leads}
            unsaved.states |= changes.states
            unsaved.positions |= positions or {}
            try:
                with self.database.transaction():
                    notices = self._advance(changes.incidents, now, final)
                    self._write(now)
                    while self._new_entries:
                        marked = triage.mark(self.database, self._new_entries.pop(), now)
                        self.outbox.add(marked)
                        notices += marked
                    alerts_committed = self.outbox.write()
            except Exception as error:
                if type(error) not in _DISK_ERRORS:
                    # The fault is in these changes. Kept, they would fail every later commit.
                    self._unsaved = _Unsaved()
                    raise
                if not self._write_failure:
                    details = {"error": str(error)}
                    log.error("cannot write to the store; keeping changes in memory", extra=details)
                self._write_failure = f"the store cannot be written: {error}"
                if notices is None:
                    notices = self._advance(changes.incidents, now, final)
                self.outbox.trim_unsaved()
            else:
                alerts_committed()
                if self._write_failure:
                    log.info("writing to the store again")
                self._unsaved, self._write_failure = _Unsaved(), None
        if notices:
            self.outbox.on_alerts()
        return notices

    def enqueue(self, notices: Sequence[Record]) -> None:
        """Queue another store's notices for this one's sinks."""
        with self.database.lock:
            self.outbox.add(notices)
            self.commit()
        self.outbox.on_alerts()

    def states(self) -> list[bytes]:
        query = "SELECT state FROM states WHERE owner = ?"
        return self.database.column(query, (self.database.owner,))

    def positions(self) -> dict[str, bytes]:
        query = "SELECT source, position FROM positions WHERE owner = ?"
        rows = self.database.rows(query, (self.database.owner,))
        return {os.fsdecode(source): position for source, position in rows}

    def migrated(self) -> list[Record]:
        """Incidents of version 0.1 that further flows may join. `Tracker.adopt` takes them."""
        where = (
            "id IN (SELECT id FROM migrated WHERE owner = ?)"
            " AND (status = 'open' OR status = 'closed' AND active_at > ?)"
        )
        found = records.load(self.database, where, (self.database.owner, self._clock() - _DAY))
        return [incident.shown() for incident in found]

    def allow_entries(self) -> list[Entry]:
        """Those in force now, from the settings and from triage."""
        texts = [each.entry for each in triage.entries(self.database, self._clock())]
        self._entries = {text: self._entries.get(text) or Entry.parse(text) for text in texts}
        return list(self._entries.values())

    def stored(self, ids: Iterable[str]) -> list[StoredIncident]:
        with self.database.lock:
            return list(self._load(set(ids)).values())

    def adopt(self, incidents: Iterable[StoredIncident]) -> None:
        """Take incidents over from elsewhere, with what was announced. A commit writes them."""
        with self.database.lock:
            for incident in incidents:
                incident.host = self._home.host_of(incident.record)
                self._unsaved.incidents[incident.id] = incident

    def incidents(self) -> list[Record]:
        """Every open or closed incident, the oldest first."""
        found = records.load(self.database, "status != 'withdrawn' ORDER BY first_seen, id")
        return [incident.shown() for incident in found]

    def leads(self) -> list[Record]:
        found = self.database.column("SELECT record FROM leads ORDER BY score DESC, id DESC")
        return [msgspec.json.decode(record) for record in found]

    def open_counts(self) -> Counter[tuple[str, str]]:
        """This server's open incidents, by family and severity."""
        rows = self.database.rows(
            "SELECT family, severity, count(*) FROM incidents"
            " WHERE owner = ? AND due_at IS NOT NULL GROUP BY family, severity",
            (self.database.owner,),
        )
        return Counter({(family, SEVERITIES[severity]): n for family, severity, n in rows})

    def close(self) -> None:
        self.database.close()
        if self._lock_file:
            self._lock_file.close()

    def _open(self, root: Path | None, instance: str, configured: list[Entry]) -> None:
        database = self.database = open_database(root) if root else Database(None)
        try:
            self._lock_file = become_owner(database, instance)
            if root:
                upgrade(database, root, self._home)
            with database.transaction():
                query = "DELETE FROM allow_entries WHERE owner = ? RETURNING entry"
                before = database.column(query, (database.owner,))
                database.run_many(
                    "INSERT INTO allow_entries VALUES (NULL, ?, ?, '', ?, NULL)",
                    [(database.owner, str(entry), self._clock()) for entry in configured],
                )
        except BaseException:
            self.close()
            raise
        # The first commit applies them, since only then are the sinks known.
        self._new_entries = [entry for entry in configured if str(entry) not in before]

    def _load(self, ids: set[str]) -> dict[str, StoredIncident]:
        unsaved = self._unsaved.incidents
        found = {each.id: each for each in records.load_by_id(self.database, ids - unsaved.keys())}
        return found | {each: unsaved[each] for each in ids & unsaved.keys()}

    def _advance(self, changed: list[Record], now: float, final: bool) -> list[Record]:
        """Work out the incidents and notices. Only reads, so it works on a full disk."""
        ids = [record["id"] for record in changed]
        incidents = self._load({*ids, *self._due_ids(now, final), *self._unsaved.incidents})
        entries = self.allow_entries() if changed else []
        for shared in self._owned_by_others(ids) - self._shared_ids:
            # Another server announced it to its own sinks.
            incidents[shared].announced = None
            self._shared_ids.add(shared)
        for record in changed:
            if record["id"] not in incidents and record["status"] == "withdrawn":
                continue
            incident = incidents.setdefault(record["id"], StoredIncident(record, "open", now))
            incident.update(record, now)
            incident.host = self._home.host_of(record)
            # Its flows were counted just before the entry was added.
            if cover := next((each for each in entries if each.covers(record, surely=True)), None):
                incident.allow(str(cover))
        ordered = sorted(incidents.values(), key=lambda each: (each.record["first_seen"], each.id))
        notices = list(filter(None, (each.due_notice(now, paced=not final) for each in ordered)))
        self._unsaved.incidents = incidents
        self.outbox.add(notices)
        return notices

    def _due_ids(self, now: float, final: bool) -> list[str]:
        # A server that has been gone for a day no longer closes its own incidents.
        return self.database.column(
            "SELECT id FROM owners CROSS JOIN incidents USING (owner)"
            " WHERE due_at <= iif(owner = ?, ?, ?)",
            (self.database.owner, float("inf") if final else now, now - _DAY),
        )

    def _owned_by_others(self, ids: list[str]) -> set[str]:
        query = (
            "SELECT id FROM incidents WHERE id IN (SELECT value FROM json_each(?)) AND owner != ?"
        )
        return set(self.database.column(query, (records.json_list(ids), self.database.owner)))

    def _write(self, now: float) -> None:
        database, unsaved, owner = self.database, self._unsaved, self.database.owner
        for incident in unsaved.incidents.values():
            records.save(database, incident, self._home)
        dropped = [(name,) for name, lead in unsaved.leads.items() if lead is None]
        database.run_many("DELETE FROM leads WHERE id = ?", dropped)
        records.save_leads(database, list(filter(None, unsaved.leads.values())), self._home, now)
        for key, state in unsaved.states.items():
            if state is None:
                database.run(
                    "DELETE FROM states WHERE (owner, site, key) = (?, ?, ?)", (owner, *key)
                )
            else:
                database.run("REPLACE INTO states VALUES (?, ?, ?, ?)", (owner, *key, state))
        for source, position in unsaved.positions.items():
            row = owner, os.fsencode(source)
            if position is None:
                database.run("DELETE FROM positions WHERE (owner, source) = (?, ?)", row)
            else:
                database.run("REPLACE INTO positions VALUES (?, ?, ?)", (*row, position))
        if abs(now - self._tidied_at) >= _TIDY_EVERY:
            self._tidied_at = now
            records.forget_old(database, now - self._history_seconds, self._history_bytes)
            self.outbox.forget_old(time.time() - self._history_seconds)
