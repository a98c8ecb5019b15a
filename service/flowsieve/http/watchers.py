"""Pass verdicts on to what counts over time: metrics, incidents and drift."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from flowsieve.detection.bundle import Bundle
from flowsieve.detection.drift import DriftMonitor
from flowsieve.detection.verdicts import Verdicts
from flowsieve.flows.formats.table_builder import TableBuilder
from flowsieve.flows.plan import Plan
from flowsieve.http.gathered import Gathered
from flowsieve.incidents.evidence import Evidence, evidence_of
from flowsieve.runtime import metrics
from flowsieve.runtime.pacing import SHORTEST_PAUSE, pause_after

LONGEST_PAUSE = 2.0
# Past this many records the caller flushes, which keeps the buffer small at any rate.
FLUSH_RECORDS = 32_768
_BYTES_PER_RECORD = 2048

log = logging.getLogger(__name__)


class Incidents(Protocol):
    """The aggregator, in this process or in the one that supervises it."""

    def submit(self, evidence: Evidence) -> None: ...
    def incidents(self) -> list[dict[str, Any]]: ...


def _on_event_loop() -> bool:
    return threading.current_thread() is threading.main_thread()


class Watchers:
    """Buffers batches, since counting costs far less a flow in large ones."""

    def __init__(self, aggregator: Incidents) -> None:
        self._aggregator = aggregator
        self._drift = DriftMonitor()
        self._buffer: list[Verdicts] = []
        self._small: dict[tuple[Bundle, Plan], Gathered] = {}
        self._records = 0
        self._adding, self._flushing = threading.Lock(), threading.Lock()

    def add(self, verdicts: Verdicts) -> None:
        metrics.count(verdicts)
        with self._adding:
            self._buffer.append(verdicts)
            self._records += len(verdicts)
        if self._records > FLUSH_RECORDS and not _on_event_loop():
            self.flush()

    def add_small(self, verdicts: Verdicts, rows: TableBuilder, body_bytes: int) -> None:
        """Of a small batch, the `rows` that it was built from are cheaper to keep."""
        metrics.count(verdicts)
        kind = verdicts.bundle, rows.plan
        with self._adding:
            if kind not in self._small:
                self._small[kind] = Gathered(*kind)
            self._small[kind].add(verdicts, rows)
            self._records += max(len(verdicts), body_bytes // _BYTES_PER_RECORD)

    def incidents(self) -> list[dict[str, Any]]:
        self.flush()
        return self._aggregator.incidents()

    def flush(self) -> None:
        with self._flushing:
            with self._adding:
                batches, small = self._buffer, self._small
                self._buffer, self._small, self._records = [], {}, 0
            if not batches and not small:
                return
            try:
                batches += map(Gathered.as_one, small.values())
                self._aggregator.submit(evidence_of(batches))
                for verdicts in batches:
                    self._drift.add(verdicts)
            except Exception:
                log.exception("could not count a batch towards incidents and drift")

    @contextmanager
    def running(self) -> Iterator[None]:
        stop = threading.Event()

        def flush_until_stopped() -> None:
            due = 0.0
            while not stop.wait(SHORTEST_PAUSE):
                # Only what is known to be small may wait.
                if self._buffer or self._records > FLUSH_RECORDS or time.monotonic() >= due:
                    began = time.thread_time()
                    self.flush()
                    due = time.monotonic() + pause_after(time.thread_time() - began, LONGEST_PAUSE)

        thread = threading.Thread(target=flush_until_stopped, name="watchers", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            self.flush()
