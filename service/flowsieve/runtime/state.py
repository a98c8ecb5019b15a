"""Everything that a pipeline remembers: the context, the tracker and the store."""

import logging
import os
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from flowsieve.context.connections import Connections
from flowsieve.context.context import Context, Seen
from flowsieve.errors import FlowsieveError
from flowsieve.incidents.changes import Changes, Record
from flowsieve.incidents.selection import Evidence
from flowsieve.incidents.store import Store
from flowsieve.incidents.tracker import Tracker
from flowsieve.runtime.checkpoints import ContextFile, InFlight, Ticket

if TYPE_CHECKING:
    from flowsieve.sinks.dispatch import Delivery
    from flowsieve.sinks.formats import Format

Positions = Mapping[str, str | None]
"""How far each input has been read. None deletes an entry."""

_LOG_FORGETTING_SECONDS = 60

log = logging.getLogger(__name__)


class BusyError(FlowsieveError):
    """The context was in use for longer than the caller would wait. Nothing was changed."""


class Commit(NamedTuple):
    changes: Changes
    notices: list[Record]
    silenced: Counter[str]
    """This and the counters below hold what has happened since the last commit."""
    uncounted: Counter[str]
    forgotten: Counter[str]
    checkpoints: Counter[str]


class State:
    """Thread-safe, and starts no thread. Worker processes share one through a proxy."""

    def __init__(
        self,
        store: Store,
        *,
        home: Sequence[str] = (),
        intel: Sequence[str | Path] = (),
    ) -> None:
        self.store = store
        # A pipeline in memory need not be closed, but SQLite warns of a connection that was not.
        self._close_store = weakref.finalize(self, store.close)
        self.delivery: Delivery | None = None
        self.context = Context(home)
        self.context.use_intel(intel)
        self.tracker = Tracker()
        self.tracker.restore(store.states())
        for record in store.migrated():
            self.tracker.adopt(record)
        self.on_commit: Callable[[Commit], None] = lambda _: None
        self._observing, self._counting = threading.Lock(), threading.Lock()
        self._committing, self._saving = threading.Lock(), threading.Lock()
        self._positions: dict[str, str | None] = {}
        self._in_flight = InFlight()
        self._file: ContextFile | None = None
        if path := store.database.path:
            self._file = ContextFile(
                self.context, path.with_name(f"context-{store.database.owner}")
            )
            self._file.load()
        self._trouble: str | None = None
        self._is_saved = True
        self._unpublished: int | None = None
        self._forgotten = self.context.forgotten
        self._unlogged: Counter[str] = Counter()
        self._logged_at = -float("inf")

    def observe(
        self, connections: Connections, process: int, patience: float = -1
    ) -> tuple[Seen, Ticket]:
        """The ticket must come back through `count`. A negative `patience` waits for ever."""
        if not self._observing.acquire(timeout=patience):
            raise BusyError("the context is in use")
        try:
            ticket = self._in_flight.begin(process)
            try:
                return self.context.observe(connections), ticket
            except BaseException:
                self._in_flight.end([ticket])
                raise
        finally:
            self._is_saved = False
            self._observing.release()

    def count(
        self, evidence: Sequence[Evidence], tickets: Sequence[Ticket], positions: Positions
    ) -> None:
        """The next commit holds these positions together with the incidents of this evidence."""
        with self._counting:
            try:
                if evidence:
                    self.tracker.allow = self.store.allow_entries()
                for each in evidence:
                    self.tracker.add(each)
                self._positions |= positions
            finally:
                self._in_flight.end(tickets)

    def give_up(self, flows: int) -> None:
        """Note flows that a failure has kept from the tracker."""
        with self._counting:
            self.tracker.uncounted["failure"] += flows

    def abandon(self, process: int) -> None:
        """Stop waiting for the batches of a worker that has died."""
        self._in_flight.abandon(process)

    def commit(self, *, final: bool = False) -> list[Record]:
        """Write what has been counted, and give the notices that were due."""
        if not self._close_store.alive:
            raise FlowsieveError("the pipeline is closed")
        with self._committing:
            mark = self._unpublished
            is_covered = mark is not None and self._in_flight.all_ended_before(mark)
            with self._counting:
                changes, positions, self._positions = (
                    self.tracker.take_changes(),
                    self._positions,
                    {},
                )
                silenced, uncounted = _taken(self.tracker.silenced), _taken(self.tracker.uncounted)
            encoded = {
                key: None if at is None else os.fsencode(at) for key, at in positions.items()
            }
            notices = self.store.commit(changes, encoded, final=final)
            if self._file and is_covered and not self.store.trouble:
                self._file.publish()
                self._unpublished = None
            checkpoints = _taken(self._file.outcomes) if self._file else Counter()
            forgotten = self._newly_forgotten()
            self._log_forgetting(forgotten, uncounted, final)
            self.on_commit(Commit(changes, notices, silenced, uncounted, forgotten, checkpoints))
            return notices

    def save_context(self, *, now: bool = False) -> None:
        """Write a checkpoint if one is due. A later commit puts it into use."""
        with self._saving:
            is_wanted = self._file and not self._is_saved and (now or self._file.is_due)
            if self._file and is_wanted and self._unpublished is None:
                self._is_saved = True
                is_written = False
                try:
                    is_written = self._file.write()
                finally:
                    if is_written:
                        self._unpublished = self._in_flight.mark()
                    else:
                        self._is_saved = False

    def positions(self) -> dict[str, str]:
        return {key: os.fsdecode(at) for key, at in self.store.positions().items()}

    def peers(self, address: str, site: str = "") -> list[dict[str, Any]]:
        return self.context.peers(address, site)

    def report(self, trouble: str) -> None:
        """Make every worker unready."""
        self._trouble = trouble

    def trouble(self) -> str | None:
        return "the store cannot be written" if self.store.trouble else self._trouble

    def close(self, delivery_seconds: float) -> None:
        """Commit, save the context, and deliver alerts while the time lasts."""
        if not self._close_store.alive:
            return
        deadline = time.monotonic() + delivery_seconds
        try:
            self.commit(final=True)
            self.save_context(now=True)
            if self._unpublished is not None:
                self.commit()
        finally:
            if self.delivery:
                self.delivery.close(max(deadline - time.monotonic(), 0))
            self._close_store()

    def _newly_forgotten(self) -> Counter[str]:
        before, self._forgotten = self._forgotten, self.context.forgotten
        return self._forgotten - before

    def _log_forgetting(self, summaries: Counter[str], flows: Counter[str], final: bool) -> None:
        self._unlogged += summaries
        self._unlogged += Counter(
            {f"flows ({why})": n for why, n in flows.items() if why != "resent"}
        )
        is_due = final or time.monotonic() - self._logged_at >= _LOG_FORGETTING_SECONDS
        if self._unlogged and is_due:
            lost = ", ".join(f"{count:,} {kind}" for kind, count in _taken(self._unlogged).items())
            log.warning(f"forgot {lost}, so attacks may be missed")
            self._logged_at = time.monotonic()


def start_delivery(
    store: Store, alerts: Sequence[str], alert_format: Format, console_url: str | None = None
) -> Delivery:
    # Imported late: the sinks bring HTTP clients and Prometheus with them.
    from flowsieve.sinks.dispatch import Delivery
    from flowsieve.sinks.routes import parse_routes

    delivery = Delivery(store, parse_routes(list(alerts), alert_format), console_url=console_url)
    delivery.start()
    return delivery


def _taken(counts: Counter[str]) -> Counter[str]:
    taken = counts.copy()
    counts.subtract(taken)
    return +taken
