"""Pass verdicts on to what counts over time: incidents and drift."""

import logging
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from flowsieve.alerts.evidence import Evidence, evidence_of
from flowsieve.detection.drift import DriftMonitor
from flowsieve.detection.verdicts import Verdicts

FLUSH_SECONDS = 0.25
# Past this many records the caller flushes, which keeps the buffer small at any rate.
FLUSH_RECORDS = 32_768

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
        self._buffer: deque[Verdicts] = deque()
        self._records = 0
        self._flushing = threading.Lock()

    def add(self, verdicts: Verdicts) -> None:
        self._buffer.append(verdicts)
        self._records += len(verdicts)
        if self._records > FLUSH_RECORDS and not _on_event_loop():
            self.flush()

    def incidents(self) -> list[dict[str, Any]]:
        self.flush()
        return self._aggregator.incidents()

    def flush(self) -> None:
        with self._flushing:
            self._records = 0
            batches = [self._buffer.popleft() for _ in range(len(self._buffer))]
            if not batches:
                return
            try:
                self._aggregator.submit(evidence_of(batches))
                for verdicts in batches:
                    self._drift.add(verdicts)
            except Exception:
                log.exception("could not count a batch towards incidents and drift")

    @contextmanager
    def running(self) -> Iterator[None]:
        stop = threading.Event()

        def flush_until_stopped() -> None:
            while not stop.wait(FLUSH_SECONDS):
                self.flush()

        thread = threading.Thread(target=flush_until_stopped, name="watchers", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            self.flush()
