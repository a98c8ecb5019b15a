"""The inputs that a server reads by itself: followed logs, NetFlow and interfaces."""

import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from flowsieve.detection.detector import Detector
from flowsieve.errors import FlowsieveError
from flowsieve.flows.flows import Flows
from flowsieve.flows.plan import Target
from flowsieve.flows.reader import Reader
from flowsieve.runtime import metrics
from flowsieve.runtime.served import ServedPipeline, repeating
from flowsieve.runtime.settings import InputSettings, address_of, site_and_rest
from flowsieve.runtime.state import Positions

if TYPE_CHECKING:
    from flowsieve.flows.sources.collector import Collector
    from flowsieve.flows.sources.interface import Interface

_MOST_WARNINGS = 1000

log = logging.getLogger(__name__)


class _CurrentReader:
    """Gives the reader of the bundles in service, which may change while flows are on their way."""

    def __init__(self, pipeline: ServedPipeline) -> None:
        self._pipeline = pipeline
        self._detectors: dict[Target, Detector] = {}

    def __call__(self) -> Reader:
        detector = self._pipeline.detector
        self._detectors |= {bundle.target: detector for bundle in detector.bundles.values()}
        return detector.reader()

    def detector_of(self, flows: Flows) -> Detector:
        """The newest detector with a bundle that takes these flows' fields."""
        self()
        return self._detectors[flows.plan.target]


class Inputs:
    """Each input has a thread. One that fails makes the server unready."""

    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings
        self._stop = threading.Event()
        self._warned: set[tuple[str, str]] = set()
        self._exported: Counter[tuple[str, str]] = Counter()

    @contextmanager
    def running(self, pipeline: ServedPipeline) -> Iterator[None]:
        """An input that cannot be opened raises here."""
        self._pipeline = pipeline
        with ExitStack() as stack:
            jobs: dict[str, Callable[[], None]] = {}
            listeners = []
            for site, listener in self._open_listeners():
                listeners.append(stack.enter_context(closing(listener)))
                jobs[listener.name] = partial(self._listen, listener, site)
            for site, paths in self._followed().items():
                name = f"follow {site}".rstrip()
                jobs[name] = partial(self._follow, name, paths, site)
            if listeners:
                stack.enter_context(repeating("input metrics", partial(self._export, listeners)))
            for name, job in jobs.items():
                thread = threading.Thread(target=self._run, args=(name, job), name=name)
                thread.start()
                stack.callback(thread.join)
            stack.callback(self._stop.set)
            yield

    def _open_listeners(self) -> Iterator[tuple[str, Collector | Interface]]:
        settings = self._settings
        for site, where in map(site_and_rest, settings.netflow):
            from flowsieve.flows.sources.collector import Collector

            yield site, Collector(*address_of(where), exporters=settings.netflow_exporter)
        for site, name in map(site_and_rest, settings.interface):
            from flowsieve.flows.sources.interface import Interface

            yield site, Interface(name)

    def _followed(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for given in self._settings.follow:
            site, path = ("", given) if Path(given).exists() else site_and_rest(given)
            paths[site].append(Path(path))
        return paths

    def _run(self, name: str, job: Callable[[], None]) -> None:
        failures = metrics.INPUT_EVENTS.labels(name, "failures")
        try:
            job()
        except Exception as error:
            unexpected = not isinstance(error, FlowsieveError)
            log.error(f"{name} has stopped: {error}", exc_info=unexpected)
            self._pipeline.state.report(f"{name} has stopped")
            failures.inc()

    def _listen(self, listener: Collector | Interface, site: str) -> None:
        reader = _CurrentReader(self._pipeline)
        for flows in listener.read(reader, self._stop):
            self._process(listener.name, reader.detector_of(flows), flows, site)

    def _follow(self, name: str, paths: list[Path], site: str) -> None:
        from flowsieve.flows.sources.following import follow

        def report(error: FlowsieveError) -> None:
            log.error(str(error))
            metrics.INPUT_EVENTS.labels(name, "failures").inc()

        # A site's name has no line break.
        prefix = f"{site}\n"
        positions, reader = self._pipeline.positions().items(), _CurrentReader(self._pipeline)
        saved = {key.removeprefix(prefix): at for key, at in positions if key.startswith(prefix)}
        for batch in follow(paths, reader, self._stop, saved, report):
            moved = {prefix + key: at for key, at in batch.positions.items()}
            if batch.flows is None:
                self._pipeline.advance(moved)
            else:
                self._process(name, reader.detector_of(batch.flows), batch.flows, site, moved)

    def _process(
        self,
        name: str,
        detector: Detector,
        flows: Flows,
        site: str,
        positions: Positions | None = None,
    ) -> None:
        self._pipeline.process(flows, site=site, positions=positions, detector=detector)
        # No reply carries these, so the log does, once.
        for warning in flows.warnings:
            self._warn_once(name, warning, warning)
        for error in list(flows.errors.values())[:1]:
            self._warn_once(name, "unscored", f"some records are unscored, such as: {error}")

    def _warn_once(self, name: str, kind: str, message: str) -> None:
        if (name, kind) not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add((name, kind))
            log.warning(message, extra={"input": name})

    def _export(self, listeners: list[Collector | Interface]) -> None:
        for listener in listeners:
            for event, total in dict(listener.counts).items():
                labels = listener.name, event
                metrics.INPUT_EVENTS.labels(*labels).inc(total - self._exported[labels])
                self._exported[labels] = total
