"""The one path from flows to verdicts and incidents, for HTTP, files, UDP, Kafka and Python."""

import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from flowsieve.context.connections import connections_of
from flowsieve.context.context import Seen
from flowsieve.detection.detector import Detector
from flowsieve.detection.sessions import Device
from flowsieve.detection.verdicts import Verdicts
from flowsieve.flows.feeds import use_feed_files
from flowsieve.flows.flows import Flows
from flowsieve.incidents.changes import Record
from flowsieve.incidents.sampling import ExplanationSampler
from flowsieve.incidents.store import Store, state_root
from flowsieve.runtime.checkpoints import Ticket
from flowsieve.runtime.sites import checked_site
from flowsieve.runtime.state import Positions, State, start_delivery
from flowsieve.runtime.verdict_buffer import Judged, VerdictBuffer

if TYPE_CHECKING:
    from flowsieve.sinks.formats import Format

FLUSH_RECORDS = 16_384
_DELIVERY_SECONDS = 10

AnyPath = str | os.PathLike[str]


class Observed(NamedTuple):
    """A batch that is ready to be judged. `site` is None if it must leave no trace."""

    detector: Detector
    flows: Flows
    site: str | None
    seen: Seen | None = None
    ticket: Ticket | None = None


class Pipeline:
    """Judges flows by what came before them, and groups the verdicts into incidents and leads.

    `models` is a `Detector` or what `Detector.load` takes. The other arguments are the options of
    `flowsieve classify`. Only `state_dir` makes it write files, and only `alerts` starts threads;
    with either, close it or use `with`. A server passes its own `state` in place of those options.
    """

    def __init__(
        self,
        models: Detector | str | Path | None = None,
        *,
        device: Device = "auto",
        context: bool = True,
        home: Sequence[str] = (),
        intel: Sequence[AnyPath] = (),
        feed: Sequence[AnyPath] = (),
        allow: Sequence[str] = (),
        alerts: Sequence[str] = (),
        alert_format: Format = "json",
        state_dir: AnyPath | None = None,
        state: State | None = None,
    ) -> None:
        use_feed_files(_listed(feed))
        self._detector = models if isinstance(models, Detector) else Detector.load(models, device)
        self._has_context = context
        self._commits_each_batch = bool(alerts or state_dir)
        if state is None:
            root = state_root(Path(state_dir)) if state_dir else None
            store = Store(root, allow=_listed(allow), home=_listed(home))
            state = State(store, home=_listed(home), intel=_listed(intel))
            if alerts:
                state.delivery = start_delivery(store, _listed(alerts), alert_format)
        self.state = state
        self._buffer = VerdictBuffer()
        self._sampler = ExplanationSampler()
        self._flushing = threading.Lock()
        self._unjudged: deque[Observed] = deque()
        self._process = os.getpid()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def detector(self) -> Detector:
        return self._detector

    @property
    def store(self) -> Store:
        return self.state.store

    def classify(
        self,
        records: Any,
        *,
        site: str = "",
        model: str | None = None,
        explain: bool = False,
        context: bool = True,
    ) -> Verdicts:
        """Classify a dictionary, a list of them, a data frame or an Arrow table."""
        flows = self.detector.read(records, model=model)
        verdicts = self.process(flows, site=checked_site(site), explain=explain, context=context)
        return self._committed(verdicts)

    def classify_file(
        self, *paths: AnyPath, site: str = "", explain: bool = False
    ) -> Iterator[Verdicts]:
        """Classify logs, folders and captures a batch at a time, merged in time order."""
        from flowsieve.flows.sources.files import read_paths

        checked_site(site)
        for batch in read_paths(_listed(paths), self.detector.reader()):
            if batch.flows is not None:
                yield self._committed(self.process(batch.flows, site=site, explain=explain))

    def add_file(self, *paths: AnyPath, site: str = "") -> None:
        """Read logs, folders and captures for their incidents and leads alone."""
        deque(self.classify_file(*paths, site=site), maxlen=0)

    def incidents(self) -> list[Record]:
        """Every open or closed incident, the oldest first."""
        self.commit()
        return self.store.incidents()

    def leads(self) -> list[Record]:
        """Suspicious conversations, the most suspicious first."""
        self.commit()
        return self.store.leads()

    def process(
        self,
        flows: Flows,
        *,
        site: str = "",
        explain: bool = False,
        context: bool = True,
        positions: Positions | None = None,
        detector: Detector | None = None,
    ) -> Verdicts:
        """Observe, judge and count flows. `detector` is the one whose reader made them."""
        batch = self.observe(flows, site, context=context, detector=detector)
        verdicts = self.judge(batch, explain=explain)
        self.count(batch, verdicts, positions)
        return verdicts

    def observe(
        self,
        flows: Flows,
        site: str = "",
        *,
        context: bool = True,
        detector: Detector | None = None,
        patience: float = -1,
    ) -> Observed:
        """Update the context. Call it in record order, and pass the result to `judge`."""
        detector = detector or self.detector
        if not (context and self._has_context):
            return Observed(detector, flows, None)
        connections = connections_of(flows, site)
        if connections is None:
            return Observed(detector, flows, site)
        seen, ticket = self.state.observe(connections, self._process, patience)
        return Observed(detector, flows, site, seen, ticket)

    def judge(self, batch: Observed, *, explain: bool = False) -> Verdicts:
        """Run the two stages, on any thread. Pass the result to `count`."""
        try:
            return self._score(batch, explain)
        except Exception:
            # The context would take these flows for a resend, so a second try must count them.
            if batch.seen is not None:
                self._unjudged.append(batch)
            raise

    def count(
        self, batch: Observed, verdicts: Verdicts, positions: Positions | None = None
    ) -> None:
        """Pass verdicts on towards incidents. `positions` are committed together with them."""
        self._keep(batch, verdicts, positions)
        if self._buffer.size > FLUSH_RECORDS:
            self.flush()

    def advance(self, positions: Positions) -> None:
        """Move read positions past input that held no records."""
        self._buffer.add(None, None, positions)

    def positions(self) -> dict[str, str]:
        """The committed read positions."""
        return self.state.positions()

    def flush(self) -> None:
        """Hand the buffered verdicts to the tracker."""
        with self._flushing:
            self._judge_again()
            if not (waiting := self._buffer.take()):
                return
            evidence, left = [], sum(len(each.verdicts) for each in waiting.batches)
            try:
                for each, records in waiting.evidence(self._sampler):
                    evidence.append(each)
                    left -= records
            finally:
                self.state.count(evidence, waiting.tickets, waiting.positions)
                if left:
                    self.state.give_up(left)

    def commit(self, *, final: bool = False) -> list[Record]:
        """Count what is waiting, write it to the store, and give the notices that were due.

        `final` adds the updates that would otherwise be held back to pace them.
        """
        self.flush()
        self.state.save_context()
        return self.state.commit(final=final)

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self.state.close(_DELIVERY_SECONDS)

    def _committed(self, verdicts: Verdicts) -> Verdicts:
        """No thread commits for a Python program, and its alerts should not wait for its end."""
        if self._commits_each_batch:
            self.commit()
        return verdicts

    def _score(self, batch: Observed, explain: bool) -> Verdicts:
        return batch.detector.judge(batch.flows, seen=batch.seen, explain=explain)

    def _keep(self, batch: Observed, verdicts: Verdicts, positions: Positions | None) -> None:
        judged = None
        if batch.site is not None:
            judged = Judged(batch.detector, verdicts, batch.seen, batch.site)
        self._buffer.add(judged, batch.ticket, positions)

    def _judge_again(self) -> None:
        while self._unjudged:
            batch = self._unjudged.popleft()._replace(detector=self.detector)
            try:
                # Not `_score`: flows that fail twice must not take a reloaded server out again.
                self._keep(batch, batch.detector.judge(batch.flows, seen=batch.seen), None)
            except Exception:
                self._buffer.add(None, batch.ticket, None)
                self.state.give_up(len(batch.flows))


def _listed(given: Sequence[AnyPath] | AnyPath) -> list[str]:
    """One text is a sequence too, of letters."""
    values = [given] if isinstance(given, str | os.PathLike) else given
    return [os.fspath(each) for each in values]
