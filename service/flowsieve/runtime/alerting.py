"""The aggregator on a thread of its own, with its sinks and its snapshot."""

import logging
import os
import threading
import time
from pathlib import Path

from flowsieve.incidents.aggregator import Aggregator
from flowsieve.incidents.evidence import Evidence
from flowsieve.incidents.incident import Record
from flowsieve.incidents.snapshot import SnapshotError
from flowsieve.runtime.pacing import pause_after
from flowsieve.runtime.settings import AlertSettings
from flowsieve.sinks import metrics
from flowsieve.sinks.delivery import Delivery
from flowsieve.sinks.folders import Folder, remove_abandoned, state_root
from flowsieve.sinks.senders import parse_routes

log = logging.getLogger(__name__)

_MOST_WAITING_ROWS = 500_000
# An evaluation covers every retained flow, so a costly one is repeated less often.
_LONGEST_PAUSE = 5.0
_LONGEST_PAUSE_WHEN_ASKED, _ASKED_PAUSE_PER_CPU_SECOND = 1.0, 5
_ANSWER_SECONDS = 2
# Likewise a small snapshot is saved often, and a large one once a minute.
_SOONEST_SAVE, _LATEST_SAVE, _SAVE_PAUSE_PER_CPU_SECOND = 2, 60, 1000


class Alerting:
    """`instance` names the snapshot: a server started again under that name carries on."""

    def __init__(self, settings: AlertSettings, instance: str = "default") -> None:
        self._aggregator = Aggregator(settings.allow)
        routes = parse_routes(settings.alerts, settings.alert_format)
        root = state_root(settings.state_dir)
        self._folder = Folder(root / "incidents", instance) if root else None
        self._delivery = Delivery(routes, root, instance, settings.spool_limit)
        self._changed = threading.Condition()
        self._waiting: list[Evidence] = []
        self._waiting_rows = 0
        self._submitted = self._published_up_to = 0
        self._closing = self._asked = False
        self._unsaved = False
        self._announced_at = self._evaluation_seconds = 0.0
        self._published: list[Record] = []
        self._thread = threading.Thread(target=self._run, name="incidents", daemon=True)
        if self._folder:
            remove_abandoned(self._folder.path.parent)
            self._restore(self._folder.path / "snapshot.zip")

    def start(self) -> None:
        self._delivery.start()
        self._thread.start()

    def submit(self, evidence: Evidence) -> None:
        """Never waits. If too much is waiting already, the evidence is dropped and counted."""
        with self._changed:
            if self._waiting_rows < _MOST_WAITING_ROWS:
                self._waiting.append(evidence)
                self._waiting_rows += len(evidence) + 1
                self._submitted += 1
                self._changed.notify_all()
                return
        metrics.UNCOUNTED.labels("overload").inc(len(evidence.rows))
        log.error("incidents are falling behind", extra={"dropped_flows": len(evidence.rows)})

    def incidents(self) -> list[Record]:
        """The incidents, with all that was submitted counted, unless that takes too long."""
        with self._changed:
            wanted = self._submitted
            if self._published_up_to < wanted:
                self._asked = True
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._published_up_to >= wanted, _ANSWER_SECONDS)
            return self._published

    def close(self, timeout: float) -> None:
        """Count what is waiting, announce it, save the state, and deliver while time lasts."""
        deadline = time.monotonic() + timeout
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join(timeout)
        self._delivery.close(max(deadline - time.monotonic(), 0))
        if self._folder:
            self._folder.release()

    def _run(self) -> None:
        save_at, closing = 0.0, False
        while not closing:
            with self._changed:
                if not self._waiting and not self._closing:
                    self._changed.wait(max(self._seconds_until_due(), 0))
                arrived, self._waiting, self._waiting_rows = self._waiting, [], 0
                closing, submitted = self._closing, self._submitted
            self._unsaved |= bool(arrived)
            try:
                while arrived:
                    self._aggregator.add(arrived.pop(0))
                if closing or self._seconds_until_due() <= 0:
                    self._announce(submitted, final=closing)
                if self._unsaved and (closing or time.monotonic() >= save_at):
                    began = time.thread_time()
                    self._save()
                    pause = (time.thread_time() - began) * _SAVE_PAUSE_PER_CPU_SECOND
                    save_at = time.monotonic() + min(max(pause, _SOONEST_SAVE), _LATEST_SAVE)
            except Exception:
                log.exception("could not update the incidents")
                metrics.UNCOUNTED.labels("failure").inc(1 + sum(len(each.rows) for each in arrived))
                self._announced_at, self._evaluation_seconds = time.monotonic(), _LONGEST_PAUSE

    def _seconds_until_due(self) -> float:
        cost = self._evaluation_seconds
        pause = pause_after(cost, _LONGEST_PAUSE)
        if self._asked:
            pause = min(cost * _ASKED_PAUSE_PER_CPU_SECOND, _LONGEST_PAUSE_WHEN_ASKED)
        return self._announced_at + pause - time.monotonic()

    def _announce(self, submitted: int, *, final: bool) -> None:
        began = time.thread_time()
        notices = self._aggregator.flush() if final else self._aggregator.notices()
        self._delivery.send(notices)
        self._unsaved |= bool(notices)
        metrics.record(notices)
        metrics.show([self._aggregator])
        incidents = self._aggregator.incidents()
        self._evaluation_seconds = time.thread_time() - began
        self._announced_at = time.monotonic()
        with self._changed:
            self._published, self._published_up_to = incidents, submitted
            self._asked &= submitted < self._submitted
            self._changed.notify_all()

    def _restore(self, path: Path) -> None:
        try:
            self._aggregator.restore(path.read_bytes())
            self._published = self._aggregator.incidents()
        except FileNotFoundError:
            pass
        except (OSError, SnapshotError) as error:
            log.error("starting without the earlier incidents", extra={"error": str(error)})

    def _save(self) -> None:
        if not self._folder:
            return
        partial = self._folder.path / "snapshot.partial"
        try:
            with partial.open("wb") as file:
                file.write(self._aggregator.snapshot())
                file.flush()
                os.fsync(file.fileno())
            partial.replace(partial.with_suffix(".zip"))
            self._unsaved = False
        except OSError as error:
            partial.unlink(missing_ok=True)
            log.error("cannot save the incidents", extra={"error": str(error)})
