"""The files, folders and pipes named on the command line, on their way through the pipeline."""

import argparse
import signal
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import Event
from typing import get_args

from flowsieve.cli.printing import warn
from flowsieve.detection.detector import Detector
from flowsieve.detection.sessions import Device
from flowsieve.detection.verdicts import Verdicts
from flowsieve.errors import FlowsieveError, UnreadableInputError
from flowsieve.flows.sources.batches import Batch
from flowsieve.flows.sources.files import STANDARD_INPUT, Progress, read_paths
from flowsieve.flows.sources.threads import read_ahead

Judged = tuple[Batch, Verdicts]
_FILES_NAMED = 3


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


class Inputs:
    """An error ends its own file alone. It is printed at once, and sets `failed`."""

    def __init__(self, paths: list[str], detector: Detector) -> None:
        self._paths, self._detector = paths, detector
        self._stop = Event()
        self._progress = Progress()
        self.failed = False

    @property
    def are_several(self) -> bool:
        return len(self._paths) > 1 or Path(self._paths[0]).is_dir()

    def read(
        self, *, merge: bool = True, explain: bool = False, show_progress: bool = True
    ) -> Generator[Judged, None, None]:
        with ExitStack() as stack:
            # Ending by an exception removes a half-written output and stops the flow meter.
            stack.enter_context(_on_signals(lambda: sys.exit(128 + signal.SIGTERM), signal.SIGTERM))
            advance = None
            if show_progress and sys.stderr.isatty():
                from flowsieve.cli.classifying.terminal import progress_bar

                advance = stack.enter_context(progress_bar(self._progress))
            sources = [self._read(self._paths, merge=merge)]
            for judged in stack.enter_context(closing(self._judged(sources, explain=explain))):
                if judged:
                    yield judged
                    if advance:
                        advance(judged[0])
        if left_out := self._progress.files_left_out:
            more = len(left_out) - _FILES_NAMED
            names = ", ".join(left_out[:_FILES_NAMED]) + (f" and {more:,} more" if more > 0 else "")
            warn(f"Not read as flow logs: {names}")

    def follow(self, *, explain: bool) -> Generator[Judged | None, None, None]:
        """None is given now and then while all is quiet."""
        from flowsieve.flows.sources.following import follow

        logs, pipes = [], []
        for name in self._paths:
            if name != STANDARD_INPUT and not Path(name).exists():
                self._fail(UnreadableInputError(f"{name}: No such file or directory"))
            elif name != STANDARD_INPUT and (Path(name).is_file() or Path(name).is_dir()):
                logs.append(name)
            else:
                pipes.append(name)
        sources = [self._read([pipe], merge=False) for pipe in pipes]
        if logs:
            sources.append(follow(logs, self._detector.reader, self._stop, {}, self._fail))
        with _on_signals(self._stop.set, signal.SIGINT, signal.SIGTERM):
            yield from self._judged(sources, explain=explain)

    def _read(self, paths: list[str], *, merge: bool) -> Generator[Batch, None, None]:
        return read_paths(
            paths,
            self._detector.reader(),
            merge=merge,
            on_failure=self._fail,
            progress=self._progress,
            stop=self._stop,
        )

    def _judged(
        self, sources: list[Generator[Batch, None, None]], *, explain: bool
    ) -> Generator[Judged | None, None, None]:
        with closing(read_ahead(sources, self._stop)) as batches:
            for batch in batches:
                if batch is None or batch.flows is None:
                    yield None
                else:
                    yield batch, self._detector.judge(batch.flows, explain=explain)

    def _fail(self, error: FlowsieveError) -> None:
        self.failed = True
        warn(f"flowsieve: {error}")


@contextmanager
def _on_signals(act: Callable[[], None], *numbers: signal.Signals) -> Iterator[None]:
    earlier = {number: signal.signal(number, lambda *_: act()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
