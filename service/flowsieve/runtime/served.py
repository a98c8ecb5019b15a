"""The pipeline in a server: bundles that are reloaded, metrics, drift and background work."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from flowsieve.detection.detector import Detector
from flowsieve.detection.drift import DriftMonitor
from flowsieve.detection.verdicts import Verdicts
from flowsieve.flows.feeds import use_feed_files
from flowsieve.incidents.store import Store, state_root
from flowsieve.runtime import metrics
from flowsieve.runtime.models import Models
from flowsieve.runtime.pipeline import FLUSH_RECORDS, Observed, Pipeline
from flowsieve.runtime.settings import PipelineSettings
from flowsieve.runtime.state import Commit, Positions, State, start_delivery
from flowsieve.sinks import metrics as incident_metrics

DELIVERY_SECONDS = 3
_BEHIND_RECORDS = 8 * FLUSH_RECORDS
# Background work holds up requests while it runs, so it is kept to 0.25% of the time if it can be.
_SHORTEST_PAUSE, _LONGEST_PAUSE, _PAUSE_PER_CPU_SECOND = 0.25, 2.0, 400
# A request can interrupt such a thread, which still gets a quarter of a busy core.
_NICENESS = 5

log = logging.getLogger(__name__)


class ServedPipeline(Pipeline):
    def __init__(self, models: Models, state: State, drift: DriftMonitor | None = None) -> None:
        super().__init__(models.detector, state=state)
        self.models = models
        self._drift = drift or DriftMonitor()
        self._drift_lock = threading.Lock()
        self._is_full = threading.Event()
        self._trouble = state.trouble()

    @property
    def detector(self) -> Detector:
        return self.models.detector

    @property
    def is_behind(self) -> bool:
        """The tracker is not keeping up, so new work should be refused."""
        return self._buffer.size > _BEHIND_RECORDS

    def count(
        self, batch: Observed, verdicts: Verdicts, positions: Positions | None = None
    ) -> None:
        self._measure(batch, verdicts)
        super().count(batch, verdicts, positions)

    def count_later(self, batch: Observed, verdicts: Verdicts) -> None:
        """For the event loop, which must not wait for the tracker."""
        self._measure(batch, verdicts)
        self._keep(batch, verdicts, None)
        if self._buffer.size > FLUSH_RECORDS:
            self._is_full.set()

    def trouble(self) -> str | None:
        """Why incidents are not being kept."""
        return self._trouble

    def refresh(self) -> None:
        """Make the store show what this process has accepted."""
        self.flush()
        self.state.commit()

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with self.models.watched(), repeating("counting", self._tend, self._is_full):
                yield
        finally:
            self.flush()

    def _tend(self) -> None:
        # Asked here, since a health check must not wait for the supervisor.
        self._trouble = self.state.trouble()
        metrics.READY.set(not (self._trouble or self.models.failure))
        self.flush()

    def _score(self, batch: Observed, explain: bool) -> Verdicts:
        return self.models.judge(batch.detector, batch.flows, seen=batch.seen, explain=explain)

    def _judge_again(self) -> None:
        if not self.models.failure:
            super()._judge_again()

    def _measure(self, batch: Observed, verdicts: Verdicts) -> None:
        metrics.count(verdicts)
        if batch.site is not None:
            with self._drift_lock:
                self._drift.add(verdicts)


def load_models(settings: PipelineSettings, last_good: Path | None = None) -> Models:
    use_feed_files(settings.feed)
    return Models(settings.models, settings.device, last_good)


def open_store(settings: PipelineSettings, instance: str) -> Store:
    """A server that is started again under the same `instance` carries on."""
    return Store(
        state_root(settings.state_dir),
        instance,
        allow=settings.allow,
        home=settings.home,
        history_days=settings.history_days,
        history_mb=settings.history_mb,
        spool_limit=settings.spool_limit,
    )


@contextmanager
def running_state(
    settings: PipelineSettings, instance: str, own_url: str | None
) -> Iterator[State]:
    """Commit, deliver and save the context in the background, and once more at the end."""
    state = State(open_store(settings, instance), home=settings.home, intel=settings.intel)
    state.on_commit = lambda commit: _export(state.store, commit)
    url = settings.console_url or own_url
    state.delivery = start_delivery(state.store, settings.alerts, settings.alert_format, url)
    with ExitStack() as stack:
        stack.callback(state.close, DELIVERY_SECONDS)
        stack.enter_context(repeating("committing", state.commit))
        stack.enter_context(repeating("saving", state.save_context))
        yield state


def _export(store: Store, commit: Commit) -> None:
    metrics.count_commit(commit)
    incident_metrics.count(commit.notices, store.open_counts(), commit.silenced, commit.uncounted)


@contextmanager
def repeating(
    name: str, work: Callable[[], object], hurry: threading.Event | None = None
) -> Iterator[None]:
    """Do `work` on a thread of its own, more often the cheaper it is, or at once on `hurry`."""
    wake, stop = hurry or threading.Event(), threading.Event()

    def repeat() -> None:
        if sys.platform == "linux":  # Elsewhere the whole process would get nicer.
            os.nice(_NICENESS)
        pause = _SHORTEST_PAUSE
        while True:
            wake.wait(pause)
            wake.clear()
            if stop.is_set():
                return
            began = time.thread_time()
            try:
                work()
            except Exception:
                log.exception(f"{name} failed")
            pause = (time.thread_time() - began) * _PAUSE_PER_CPU_SECOND
            pause = min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        wake.set()
        thread.join()
