"""Deliver notices at least once, each sink from its own spool and on its own thread."""

import hashlib
import logging
import random
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from flowsieve.incidents.incident import Record
from flowsieve.sinks import metrics
from flowsieve.sinks.folders import Folder
from flowsieve.sinks.formats import render
from flowsieve.sinks.routes import Route
from flowsieve.sinks.senders import RejectedError, StandardOutput
from flowsieve.sinks.spool import Spool

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 30


class Delivery:
    def __init__(self, routes: list[Route], root: Path | None, instance: str, limit: int) -> None:
        self._couriers = []
        seen: Counter[str] = Counter()
        for route in routes:
            kind = route.sink.kind
            seen[kind] += 1
            # Named after the receiver, so any server that has this sink delivers what was left.
            receiver = instance if isinstance(route.sink, StandardOutput) else route.sink.address
            digest = hashlib.sha256(receiver.encode(errors="replace")).hexdigest()[:16]
            folder = Folder(root / "spool", f"{kind}-{route.form}-{digest}") if root else None
            label = kind if seen[kind] == 1 else f"{kind}-{seen[kind]}"
            self._couriers.append(_Courier(route, label, folder, limit))

    def start(self) -> None:
        for courier in self._couriers:
            courier.start()

    def send(self, notices: Sequence[Record]) -> None:
        """Spool the notices. This never waits for a sink."""
        if notices:
            for courier in self._couriers:
                courier.push(notices)

    def close(self, timeout: float) -> None:
        """Deliver what can be in this time. The rest waits for the next start."""
        deadline = time.monotonic() + timeout
        for courier in self._couriers:
            courier.finish()
        for courier in self._couriers:
            courier.wait(max(deadline - time.monotonic(), 0))


class _Courier(threading.Thread):
    def __init__(self, route: Route, label: str, folder: Folder | None, limit: int) -> None:
        super().__init__(name=f"sink-{label}", daemon=True)
        self._sink, self._form = route.sink, route.form
        self._label = label
        self._folder = folder
        self._wake, self._finishing = threading.Event(), threading.Event()
        self._abandoned = False
        self._waiting = metrics.WAITING.labels(label)
        self._delivered = metrics.DELIVERED.labels(label)
        self._failures = metrics.FAILURES.labels(label)
        for reason in ("full", "rejected", "disk"):
            metrics.DROPPED.labels(label, reason)
        on_disk = self._open(folder.path / "alerts.sqlite3", limit) if folder else None
        # What the disk will not take still goes out, if the sink is up before this process ends.
        self._spare = Spool(None, limit)
        self._spools = [self._spare] if on_disk is None else [on_disk, self._spare]
        self._show()

    def push(self, notices: Sequence[Record]) -> None:
        lines = [render(notice, self._form) for notice in notices]
        try:
            self._drop(self._spools[0].push(lines), "full")
        except sqlite3.Error as error:
            log.error("cannot write to the spool", extra={"sink": self._label, "error": str(error)})
            self._drop(self._spare.push(lines), "disk")
        self._show()
        self._wake.set()

    def finish(self) -> None:
        self._finishing.set()
        self._wake.set()

    def wait(self, seconds: float) -> None:
        if self.is_alive():
            self.join(seconds)
        self._abandoned = True
        self._drop(len(self._spare), "disk", "they were held in memory only")
        if waiting := sum(map(len, self._spools[:-1])):
            log.warning(
                "alerts are left in the spool", extra={"sink": self._label, "left": waiting}
            )
        for spool in self._spools:
            spool.close()
        if self._folder:
            self._folder.release()

    def run(self) -> None:
        delay = 0.0
        while not self._abandoned:
            self._wake.clear()
            last_try = self._finishing.is_set()
            try:
                self._drain()
            except Exception as error:  # whatever a sink raises, its alerts must keep their turn
                self._failures.inc()
                if not delay:
                    details = {"sink": self._label, "error": f"{type(error).__name__}: {error}"}
                    log.error("cannot deliver alerts; they wait and are retried", extra=details)
                delay = min(max(delay * 2, _FIRST_RETRY_SECONDS), _LONGEST_RETRY_SECONDS)
            else:
                if delay:
                    log.info("delivering alerts again", extra={"sink": self._label})
                delay = 0.0
            if last_try:
                break
            if delay:
                self._finishing.wait(delay * random.uniform(0.5, 1))
            else:
                self._wake.wait()
        self._sink.close()

    def _drain(self) -> None:
        for spool in self._spools:
            while not self._abandoned and (oldest := spool.peek()):
                try:
                    self._sink.send(oldest[1])
                    self._delivered.inc()
                except RejectedError as error:
                    self._drop(1, "rejected", str(error))
                spool.remove(*oldest)
                self._show()

    def _open(self, path: Path, limit: int) -> Spool | None:
        try:
            return Spool(path, limit)
        except sqlite3.OperationalError as error:
            log.error("cannot open the spool", extra={"sink": self._label, "error": str(error)})
            return None
        except sqlite3.DatabaseError as error:
            self._drop(1, "disk", f"the spool is damaged, and was set aside: {error}")
            path.replace(path.with_suffix(".damaged"))
            return self._open(path, limit)

    def _drop(self, count: int, reason: str, detail: str | None = None) -> None:
        if count:
            metrics.DROPPED.labels(self._label, reason).inc(count)
            details = {"sink": self._label, "alerts": count, "reason": reason, "detail": detail}
            log.error("dropped alerts", extra=details)

    def _show(self) -> None:
        self._waiting.set(sum(map(len, self._spools)))
