"""Alerts that wait for their sinks."""

import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from flowsieve.incidents.changes import Record
from flowsieve.incidents.notices import Subscription
from flowsieve.incidents.store.database import Database
from flowsieve.incidents.store.folder import is_running

log = logging.getLogger(__name__)

_BATCH = 64


@dataclass(eq=False)
class Alert:
    sink: str
    body: bytes
    formatted: bool = False
    number: int | None = None
    """None until it is in the file."""
    rejection: str | None = None


class Backlog(NamedTuple):
    sink: str
    waiting: int
    rejected: int
    answer: str | None


def alerts_for(subscriptions: Sequence[Subscription], notices: Iterable[Record]) -> list[Alert]:
    alerts = []
    for notice in notices:
        body = msgspec.json.encode(notice)
        alerts += [Alert(each.sink, body) for each in subscriptions if each.wants(notice)]
    return alerts


def insert(database: Database, alerts: Iterable[Alert]) -> list[int]:
    now, owner = time.time(), database.owner
    return [
        database.value(
            "INSERT INTO alerts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING number",
            (owner, each.sink, now, len(each.body), each.rejection, each.formatted, each.body),
        )
        for each in alerts
    ]


def queue(database: Database, notices: Iterable[Record]) -> None:
    """Any process can do this in its own transaction. The server sends them within a second."""
    rows = database.rows(
        "SELECT sink, receiver, lowest, once FROM subscriptions WHERE owner = ?", (database.owner,)
    )
    insert(database, alerts_for([Subscription(*row) for row in rows], notices))


def backlogs(database: Database) -> list[Backlog]:
    rows = database.rows(
        "SELECT sink, count(*) - count(rejection), count(rejection), max(rejection)"
        " FROM alerts GROUP BY sink"
    )
    return [Backlog(*row) for row in rows]


def kept(database: Database, sink: str, *, waiting_too: bool = False) -> list[Alert]:
    """The alerts that a sink rejected, oldest first."""
    rows = database.rows(
        "SELECT body, formatted, number FROM alerts"
        " WHERE sink = ? AND (? OR rejection IS NOT NULL) ORDER BY number",
        (sink, waiting_too),
    )
    return [Alert(sink, *row) for row in rows]


def queue_again(database: Database, sink: str) -> int:
    query = "UPDATE alerts SET rejection = NULL WHERE sink = ? AND rejection IS NOT NULL"
    return database.run(query, (sink,))


class Outbox:
    """One server's alerts. What the disk does not take is held in memory, and still goes out."""

    def __init__(self, database: Database, limit: int) -> None:
        self._database = database
        self._limit = limit
        self._subscriptions: Sequence[Subscription] = ()
        self._unsaved: list[Alert] = []
        self._finished: dict[int, str | None] = {}
        """Alerts that a sink took or rejected, while the file could not be told."""
        self.on_alerts: Callable[[], None] = lambda: None
        self.on_drop: Callable[[str, int, str], None] = lambda sink, count, reason: None

    def subscribe(self, subscriptions: Sequence[Subscription]) -> None:
        """Set this server's sinks. One whose address was corrected inherits the waiting alerts."""
        self._subscriptions = subscriptions
        database = self._database
        with suppress(sqlite3.OperationalError), database.transaction():
            self._pass_on_to_corrected_sinks()
            self._save_subscriptions()

    def add(self, notices: Sequence[Record]) -> None:
        self._unsaved += alerts_for(self._subscriptions, notices)

    def write(self) -> Callable[[], None]:
        """Call this in the store's transaction, and the result once that is committed."""
        database, alerts = self._database, self._unsaved
        if alerts:
            self._save_subscriptions()
        for number, rejection in self._finished.items():
            finish(database, number, rejection)
        numbers = insert(database, alerts)
        dropped = {sink: self._trim(sink) for sink in {alert.sink for alert in alerts}}

        def committed() -> None:
            for alert, number in zip(alerts, numbers, strict=True):
                alert.number = number
            self._unsaved, self._finished = [], {}
            for sink, count in dropped.items():
                self.on_drop(sink, count, "full")

        return committed

    def trim_unsaved(self) -> None:
        sizes: Counter[str] = Counter()
        dropped: Counter[str] = Counter()
        kept = []
        for alert in reversed(self._unsaved):
            sizes[alert.sink] += len(alert.body)
            if sizes[alert.sink] <= self._limit:
                kept.append(alert)
            else:
                dropped[alert.sink] += 1
        self._unsaved = kept[::-1]
        for sink, count in dropped.items():
            self.on_drop(sink, count, "disk")

    def oldest(self, sink: str) -> list[Alert]:
        database = self._database
        with database.lock:
            rows = database.rows(
                "SELECT body, formatted, number FROM alerts"
                " WHERE sink = ? AND owner = ? AND rejection IS NULL"
                " AND number NOT IN (SELECT value FROM json_each(?)) ORDER BY number LIMIT ?",
                (sink, database.owner, str(list(self._finished)), _BATCH),
            )
            return [Alert(sink, *row) for row in rows] or self._waiting_in_memory(sink)[:_BATCH]

    def finish(self, alert: Alert, rejection: str | None = None) -> None:
        """Forget an alert that its sink took, or keep one that it rejected."""
        with self._database.lock:
            alert.rejection = rejection
            if alert.number is not None:
                try:
                    finish(self._database, alert.number, rejection)
                except sqlite3.Error:
                    self._finished[alert.number] = rejection
            elif rejection is None:
                self._unsaved = [each for each in self._unsaved if each is not alert]

    def waiting(self, sink: str) -> int:
        database = self._database
        with database.lock:
            saved: int = database.value(
                "SELECT count(*) FROM alerts WHERE sink = ? AND owner = ? AND rejection IS NULL"
                " AND number NOT IN (SELECT value FROM json_each(?))",
                (sink, database.owner, str(list(self._finished))),
            )
            return saved + len(self._waiting_in_memory(sink))

    def unsaved(self) -> Counter[str]:
        with self._database.lock:
            return Counter(alert.sink for alert in self._unsaved)

    def take_over(self) -> Counter[str]:
        """Take what stopped servers left for our sinks. Gives what is left for other sinks."""
        database, left = self._database, Counter[str]()
        own = {each.sink for each in self._subscriptions}
        with suppress(sqlite3.OperationalError), database.transaction():
            for owner, sink, count in self._unattended():
                if sink in own:
                    self._move(owner, sink, sink)
                else:
                    left[sink] += count
        return left

    def forget_old(self, before: float) -> None:
        query = "DELETE FROM alerts INDEXED BY alerts_by_sink WHERE created < ? RETURNING sink"
        for sink, count in Counter(self._database.column(query, (before,))).items():
            self.on_drop(sink, count, "expired")

    def _waiting_in_memory(self, sink: str) -> list[Alert]:
        return [each for each in self._unsaved if each.sink == sink and each.rejection is None]

    def _save_subscriptions(self) -> None:
        database = self._database
        database.run("DELETE FROM subscriptions WHERE owner = ?", (database.owner,))
        database.run_many(
            "REPLACE INTO subscriptions VALUES (?, ?, ?, ?, ?)",
            [(database.owner, *each) for each in self._subscriptions],
        )

    def _unattended(self) -> list[tuple[int, str, int]]:
        """By owner and sink, the alerts that no running server is sending."""
        database = self._database
        subscribed = set(database.rows("SELECT owner, sink FROM subscriptions"))
        own = {each.sink for each in self._subscriptions}

        def is_attended(owner: int, sink: str) -> bool:
            if owner == database.owner:
                return sink in own
            return (owner, sink) in subscribed and is_running(database, owner)

        groups = database.rows("SELECT owner, sink, count(*) FROM alerts GROUP BY sink, owner")
        return [group for group in groups if not is_attended(*group[:2])]

    def _pass_on_to_corrected_sinks(self) -> None:
        database = self._database
        receivers = dict(database.rows("SELECT sink, receiver FROM subscriptions"))
        before = database.column(
            "SELECT sink FROM subscriptions WHERE owner = ?", (database.owner,)
        )
        added = [each for each in self._subscriptions if each.sink not in before]
        for owner, sink, count in self._unattended():
            if any(each.sink == sink for each in self._subscriptions):
                continue
            heirs = [each for each in added if each.receiver == receivers.get(sink)]
            # A token can be part of the path. Another server's sink may be another team's, though.
            if not heirs and owner == database.owner:
                heirs = [each for each in added if _kind(each.sink) == _kind(sink)]
            if len(heirs) == 1:
                self._move(owner, sink, heirs[0].sink)
                details = {"from": sink, "to": heirs[0].sink, "alerts": count}
                log.warning("a sink was changed; its alerts go to the new one", extra=details)

    def _move(self, owner: int, sink: str, new_sink: str) -> None:
        self._database.run(
            "UPDATE alerts SET owner = ?, sink = ? WHERE owner = ? AND sink = ?",
            (self._database.owner, new_sink, owner, sink),
        )

    def _trim(self, sink: str) -> int:
        """Drop the oldest alerts that are past the limit."""
        database, own = self._database, "FROM alerts WHERE sink = :sink AND owner = :owner"
        values = {"sink": sink, "owner": database.owner, "limit": self._limit}
        if database.value(f"SELECT total(size) {own}", values) <= self._limit:
            return 0
        return database.run(
            "DELETE FROM alerts WHERE number IN (SELECT number FROM"
            f" (SELECT number, sum(size) OVER (ORDER BY number DESC) AS newer {own})"
            " WHERE newer > :limit)",
            values,
        )


def finish(database: Database, number: int, rejection: str | None) -> None:
    if rejection is None:
        database.run("DELETE FROM alerts WHERE number = ?", (number,))
    else:
        database.run("UPDATE alerts SET rejection = ? WHERE number = ?", (rejection, number))


def _kind(sink: str) -> str:
    return sink.partition("-")[0]
