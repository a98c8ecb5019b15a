"""Deliver the store's alerts at least once and in order, each sink on its own thread."""

import logging
import random
import threading
import time
from collections import Counter

import msgspec

from flowsieve.incidents.store import Store
from flowsieve.incidents.store.outbox import Alert, Outbox
from flowsieve.sinks import metrics
from flowsieve.sinks.routes import Route
from flowsieve.sinks.senders import RejectedError

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 30
# Other processes add alerts too: workers, `flowsieve alerts resend`, and servers that stop.
_POLL_SECONDS, _TAKE_OVER_SECONDS = 1, 10
_REMOVED = "removed"


def send_alert(route: Route, alert: Alert, console_url: str | None) -> None:
    if not alert.formatted:
        route.send(msgspec.json.decode(alert.body), console_url)
    elif route.sink.kind in ("stdout", "file", "syslog", "webhook"):
        route.sink.send(alert.body)
    else:
        raise RejectedError("version 0.1 formatted this alert for another kind of sink")


class Delivery:
    """Make it before the store's first commit, which queues alerts for these sinks."""

    def __init__(self, store: Store, routes: list[Route], console_url: str | None = None) -> None:
        self._outbox = outbox = store.outbox
        self._labels = {route.subscription.sink: route.label for route in routes}
        self._senders = [_Sender(route, outbox, console_url) for route in routes]
        self._closing = threading.Event()
        self._left: Counter[str] = Counter()
        self._watcher = threading.Thread(target=self._watch, name="alerts", daemon=True)
        outbox.on_alerts, outbox.on_drop = self._wake, self._count_drop
        outbox.subscribe([route.subscription for route in routes])
        self._take_over()

    def start(self) -> None:
        for thread in (*self._senders, self._watcher):
            thread.start()

    def close(self, timeout: float) -> None:
        """Deliver what can be in this time. The rest waits for the next start."""
        deadline = time.monotonic() + timeout
        self._closing.set()
        for sender in self._senders:
            sender.finish()
        for thread in (*self._senders, self._watcher):
            if thread.is_alive():
                thread.join(max(deadline - time.monotonic(), 0))
        for sender in self._senders:
            sender.abandoned = True
        unsaved = self._outbox.unsaved()
        for sink, label in self._labels.items():
            self._count_drop(sink, unsaved[sink], "disk")
            if (left := self._outbox.waiting(sink) - unsaved[sink]) > 0:
                log.warning("alerts are left waiting", extra={"sink": label, "left": left})

    def _wake(self) -> None:
        for sender in self._senders:
            sender.wake.set()

    def _count_drop(self, sink: str, count: int, reason: str) -> None:
        if count:
            label = self._labels.get(sink, _REMOVED)
            metrics.DROPPED.labels(label, reason).inc(count)
            log.error("dropped alerts", extra={"sink": label, "alerts": count, "reason": reason})

    def _watch(self) -> None:
        while not self._closing.wait(_TAKE_OVER_SECONDS):
            self._take_over()

    def _take_over(self) -> None:
        left = self._outbox.take_over()
        for sink in left.keys() - self._left.keys():
            log.warning(
                "alerts wait for a sink that is no longer configured",
                extra={
                    "sink": sink,
                    "alerts": left[sink],
                    "to_send_them": f"flowsieve alerts resend --from {sink} --alerts SINK",
                },
            )
        if left or self._left:
            metrics.WAITING.labels(_REMOVED).set(left.total())
            metrics.DELIVERED.labels(_REMOVED)
        self._left = left


class _Sender(threading.Thread):
    def __init__(self, route: Route, outbox: Outbox, console_url: str | None) -> None:
        super().__init__(name=f"sink-{route.label}", daemon=True)
        self._route = route
        self._outbox = outbox
        self._console_url = console_url
        self._finishing = threading.Event()
        self.wake = threading.Event()
        self.abandoned = False
        self._waiting = metrics.WAITING.labels(route.label)
        self._delivered = metrics.DELIVERED.labels(route.label)
        self._failures = metrics.FAILURES.labels(route.label)
        for reason in ("full", "rejected", "disk", "expired"):
            metrics.DROPPED.labels(route.label, reason)

    def finish(self) -> None:
        self._finishing.set()
        self.wake.set()

    def run(self) -> None:
        delay, about = 0.0, {"sink": self._route.label}
        while not self.abandoned:
            self.wake.clear()
            last_try = self._finishing.is_set()
            try:
                self._drain()
            except Exception as error:  # whatever a sink raises, its alerts must keep their turn
                self._failures.inc()
                if not delay and not self.abandoned:
                    details = about | {"error": f"{type(error).__name__}: {error}"}
                    log.error("cannot deliver alerts; they wait and are retried", extra=details)
                delay = min(max(delay * 2, _FIRST_RETRY_SECONDS), _LONGEST_RETRY_SECONDS)
            else:
                if delay:
                    log.info("delivering alerts again", extra=about)
                delay = 0.0
            if last_try:
                break
            if delay:
                self._finishing.wait(delay * random.uniform(0.5, 1))
            else:
                self.wake.wait(_POLL_SECONDS)
        self._route.sink.close()

    def _drain(self) -> None:
        sink = self._route.subscription.sink
        while not self.abandoned:
            self._waiting.set(self._outbox.waiting(sink))
            if not (alerts := self._outbox.oldest(sink)):
                return
            for alert in alerts:
                if not self.abandoned:
                    self._send(alert)

    def _send(self, alert: Alert) -> None:
        try:
            send_alert(self._route, alert, self._console_url)
        except RejectedError as error:
            self._outbox.finish(alert, str(error))
            metrics.DROPPED.labels(self._route.label, "rejected").inc()
            log.error(
                "an alert was rejected; `flowsieve alerts resend` sends it again",
                extra={"sink": self._route.label, "answer": str(error)},
            )
        else:
            self._outbox.finish(alert)
            self._delivered.inc()
