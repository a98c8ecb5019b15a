"""The files, folders and pipes named on the command line, on their way through the pipeline."""

import argparse
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import Event
from time import monotonic
from typing import get_args

from flowsieve.cli.options import add_pipeline_options, pipeline_options
from flowsieve.cli.printing import warn
from flowsieve.detection.sessions import Device
from flowsieve.detection.verdicts import Verdicts
from flowsieve.errors import FlowsieveError
from flowsieve.flows.sources.batches import Batch
from flowsieve.flows.sources.files import STANDARD_INPUT, Progress, read_paths
from flowsieve.flows.sources.threads import read_ahead
from flowsieve.incidents.changes import Record
from flowsieve.runtime.pipeline import Observed, Pipeline
from flowsieve.runtime.sites import checked_site

Judged = tuple[Batch, Verdicts]
_FILES_NAMED = 3
_ERRORS_KEPT = 100
_COMMIT_SECONDS = 0.9
_COMMIT_RECORDS = 1_000_000


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        metavar="PATH",
        help="flow records, a capture or a folder of logs; - is standard input",
    )
    add("--model", metavar="NAME|DIR", help="the bundle to use (default: whichever fits the feed)")
    add("--device", choices=get_args(Device), default="auto", help="default: auto")
    add("--site", default="", metavar="NAME", help="the network that the flows are from")
    add("--report", type=Path, metavar="FILE.html", help="write the console's views as one page")
    add_pipeline_options(parser)


def open_pipeline(args: argparse.Namespace, *, context: bool = True) -> Pipeline:
    return Pipeline(args.model, device=args.device, context=context, **pipeline_options(args))


class Inputs:
    """An error ends its own file alone. It is printed at once, and kept in `errors`."""

    def __init__(self, args: argparse.Namespace, pipeline: Pipeline) -> None:
        self._paths: list[str] = args.paths
        self._pipeline, self._site = pipeline, checked_site(args.site)
        self._is_live = "alerts" in args
        self._uncommitted, self._committed_at = 0, monotonic()
        self.on_notices: Callable[[list[Record]], None] = lambda _: None
        self._stop = Event()
        self._progress = Progress()
        self.errors: deque[str] = deque(maxlen=_ERRORS_KEPT)

    @property
    def failed(self) -> bool:
        return bool(self.errors)

    @property
    def are_several(self) -> bool:
        return len(self._paths) > 1 or Path(self._paths[0]).is_dir()

    def read(
        self, *, merge: bool = True, explain: bool = False, show_progress: bool = True
    ) -> Generator[Judged]:
        with ExitStack() as stack:
            # Ending by an exception removes a half-written output and stops the flow meter.
            stack.enter_context(_on_signals(lambda: sys.exit(128 + signal.SIGTERM), signal.SIGTERM))
            advance = None
            if show_progress and sys.stderr.isatty():
                from flowsieve.cli.classifying.terminal import progress_bar

                advance = stack.enter_context(progress_bar(self._progress))
            sources = [self._read(self._paths, merge=merge)]
            for judged in stack.enter_context(closing(self._judged(sources, explain=explain))):
                yield judged
                if advance:
                    advance(judged[0])
        if left_out := self._progress.files_left_out:
            more = len(left_out) - _FILES_NAMED
            names = ", ".join(left_out[:_FILES_NAMED]) + (f" and {more:,} more" if more > 0 else "")
            warn(f"Not read as flow logs: {names}")

    def follow(self, *, explain: bool) -> Generator[Judged]:
        from flowsieve.flows.sources.following import follow
        from flowsieve.flows.sources.tailing import check_followable

        logs, sources, reader = [], [], self._pipeline.detector.reader
        for name in self._paths:
            path = Path(name)
            if name == STANDARD_INPUT or (path.exists() and not (path.is_file() or path.is_dir())):
                sources.append(self._read([name], merge=False))
                continue
            try:
                if not path.is_dir():
                    check_followable(name, reader())
                logs.append(name)
            except FlowsieveError as error:
                self._fail(error)
        if logs:
            sources.append(follow(logs, reader, self._stop, self._pipeline.positions(), self._fail))
        self._is_live = True
        with _on_signals(self._stop.set, signal.SIGINT, signal.SIGTERM):
            yield from self._judged(sources, explain=explain)

    def _read(self, paths: list[str], *, merge: bool) -> Generator[Batch]:
        return read_paths(
            paths,
            self._pipeline.detector.reader(),
            merge=merge,
            on_failure=self._fail,
            progress=self._progress,
            stop=self._stop,
        )

    def _judged(self, sources: list[Generator[Batch]], *, explain: bool) -> Generator[Judged]:
        """Reading, the context, the models and the caller each have a thread."""
        pipeline = self._pipeline
        observed = read_ahead([self._observe(read_ahead(sources, self._stop))], self._stop)
        with closing(read_ahead([self._judge(observed, explain)], self._stop)) as judged:
            for step in judged:
                if isinstance(step, Batch):
                    pipeline.advance(step.positions)
                elif step:
                    batch, seen, verdicts = step
                    # In this order, no saved position is ahead of the output.
                    yield batch, verdicts
                    pipeline.count(seen, verdicts, batch.positions)
                    self._uncommitted += len(verdicts)
                self._commit_if_due()

    def _observe(
        self, batches: Generator[Batch | None]
    ) -> Generator[tuple[Batch, Observed] | Batch]:
        with closing(batches):
            for batch in filter(None, batches):
                if batch.flows is None:
                    yield batch
                else:
                    yield batch, self._pipeline.observe(batch.flows, self._site)

    def _judge(
        self, steps: Generator[tuple[Batch, Observed] | Batch | None], explain: bool
    ) -> Generator[tuple[Batch, Observed, Verdicts] | Batch]:
        with closing(steps):
            for step in filter(None, steps):
                if isinstance(step, Batch):
                    yield step
                else:
                    yield *step, self._pipeline.judge(step[1], explain=explain)

    def _commit_if_due(self) -> None:
        """Where nobody waits for notices, the clock has no say, so a run can be repeated."""
        is_awaited = self._is_live and monotonic() - self._committed_at >= _COMMIT_SECONDS
        if is_awaited or self._uncommitted >= _COMMIT_RECORDS:
            self.on_notices(self._pipeline.commit())
            self._uncommitted, self._committed_at = 0, monotonic()

    def _fail(self, error: FlowsieveError) -> None:
        self.errors.append(str(error))
        warn(f"flowsieve: {error}")


@contextmanager
def _on_signals(act: Callable[[], None], *numbers: signal.Signals) -> Iterator[None]:
    earlier = {number: signal.signal(number, lambda *_: act()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
