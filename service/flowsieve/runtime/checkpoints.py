"""The context's file, which is never ahead of the store.

The context takes a record that it has seen for a resend, and a resend counts towards no incident.
So a checkpoint goes into use only when every batch in it has been counted and committed.
"""

import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from flowsieve.context.context import Context
from flowsieve.errors import FlowsieveError

# A small context is saved often, and a large one seldom enough to spare the disk.
_SOONEST_SECONDS, _LATEST_SECONDS, _BYTES_A_SECOND = 5, 1800, 100_000

log = logging.getLogger(__name__)


class Ticket(NamedTuple):
    """Stands for a batch from when the context sees it until the tracker has counted it."""

    process: int
    checkpoint: int


class ContextFile:
    """`write` makes a temporary file, and `publish` gives it its name. For one thread at a time."""

    def __init__(self, context: Context, path: Path) -> None:
        self._context = context
        self._path, self._partial = path, path.with_suffix(".partial")
        self._due_at = time.monotonic() + _SOONEST_SECONDS
        self.outcomes: Counter[str] = Counter()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def load(self, path: Path | None = None) -> bool:
        try:
            self._context.load(path or self._path)
        except FlowsieveError as error:
            if not isinstance(error.__cause__, FileNotFoundError):
                log.error("starting without the earlier context", extra={"error": str(error)})
            return False
        return True

    def write(self) -> bool:
        try:
            self._context.save(self._partial)
            with self._partial.open("rb+") as file:
                os.fsync(file.fileno())
            pause = self._partial.stat().st_size / _BYTES_A_SECOND
        except OSError as error:
            self._fail(error)
            return False
        self._due_at = time.monotonic() + min(max(pause, _SOONEST_SECONDS), _LATEST_SECONDS)
        return True

    def publish(self, path: Path | None = None) -> bool:
        try:
            self._partial.replace(path or self._path)
        except OSError as error:
            self._fail(error)
            return False
        self.outcomes["saved"] += 1
        return True

    def _fail(self, error: OSError) -> None:
        log.error("cannot save the context", extra={"error": str(error)})
        self.outcomes["failed"] += 1
        self._due_at = time.monotonic() + 12 * _SOONEST_SECONDS
        # On a full disk, the store needs the room more.
        with suppress(OSError):
            self._partial.unlink()


class InFlight:
    """Counts the batches that the context has seen and the tracker has not. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: Counter[Ticket] = Counter()
        self._checkpoint = 0

    def begin(self, process: int) -> Ticket:
        with self._lock:
            ticket = Ticket(process, self._checkpoint)
            self._open[ticket] += 1
        return ticket

    def end(self, tickets: Iterable[Ticket]) -> None:
        ended = Counter(tickets)
        with self._lock:
            self._open -= ended

    def abandon(self, process: int) -> None:
        with self._lock:
            self._open = Counter({t: n for t, n in self._open.items() if t.process != process})

    def mark(self) -> int:
        """Give a number with which to ask about the batches so far."""
        with self._lock:
            self._checkpoint += 1
            return self._checkpoint

    def all_ended_before(self, mark: int) -> bool:
        with self._lock:
            return all(ticket.checkpoint >= mark for ticket in self._open)
