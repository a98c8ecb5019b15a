"""`flowsieve classify`: verdicts or incidents for files, captures and pipes."""

import argparse
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from threading import Event
from typing import get_args

from flowsieve.cli.classifying.inputs import Source, in_turn, side_by_side
from flowsieve.cli.classifying.job import Job, report_failure
from flowsieve.cli.classifying.output import STANDARD_OUTPUT, Output
from flowsieve.detection.detector import Detector
from flowsieve.detection.sessions import Device
from flowsieve.errors import FlowsieveError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="flow records or a capture; - is standard input")
    add("--model", metavar="NAME|DIR", help="the bundle to use (default: whichever fits the feed)")
    add("--device", choices=get_args(Device), default="auto", help="default: auto")
    add(
        "--output",
        metavar="FILE",
        help="write endpoints and verdicts to a .ndjson, .csv or .parquet file, or to -",
    )
    add("--incidents", action="store_true", help="print incidents instead of verdicts")
    add(
        "--allow",
        action="append",
        default=[],
        metavar="ENTRY",
        help="traffic that raises no incident; may be repeated",
    )
    add("--explain", action="store_true", help="give each attack's most telling fields")
    add("--follow", action="store_true", help="keep reading as the logs grow and rotate")


def run(args: argparse.Namespace) -> int:
    """Return 1 if some input could not be read to its end. The others are classified anyway."""
    if args.allow and not args.incidents:
        raise FlowsieveError("--allow applies to incidents: add --incidents")
    if args.incidents and args.output == STANDARD_OUTPUT:
        raise FlowsieveError("--incidents prints to standard output: give --output a file")
    sources = [Source(name) for name in args.files]
    with ExitStack() as stack:
        detector = Detector.load(args.model, args.device)
        output = None
        if args.output:
            inputs = filter(None, (source.status() for source in sources))
            output = stack.enter_context(closing(Output(args.output, inputs, growing=args.follow)))
        job = Job(args, detector, output)
        if args.follow:
            _follow(sources, detector, job)
        else:
            _read(sources, detector, job, has_progress=args.output != STANDARD_OUTPUT)
        failed = any(source.failure for source in sources)
        job.finish(failed=failed)
    return int(failed)


def _read(sources: Sequence[Source], detector: Detector, job: Job, *, has_progress: bool) -> None:
    with ExitStack() as stack:
        # Ending by an exception removes a half-written output and stops the flow meter.
        stack.enter_context(_on_signals(lambda: sys.exit(128 + signal.SIGTERM), signal.SIGTERM))
        advance = None
        if has_progress and sys.stderr.isatty():
            from flowsieve.cli.classifying.terminal import progress_bar

            advance = stack.enter_context(progress_bar(sources))
        for source, flows in stack.enter_context(closing(in_turn(sources, detector.reader()))):
            if flows is not None:
                job.add(source, flows)
                if advance:
                    advance(source)
            elif source.failure:
                report_failure(source)


def _follow(sources: Sequence[Source], detector: Detector, job: Job) -> None:
    stop = Event()
    with _on_signals(stop.set, signal.SIGINT, signal.SIGTERM):
        for batch in side_by_side(sources, detector.reader(), stop):
            if batch:
                source, flows = batch
                if flows is not None:
                    job.add(source, flows)
                elif source.failure:
                    report_failure(source)
            job.announce()


@contextmanager
def _on_signals(act: Callable[[], None], *numbers: signal.Signals) -> Iterator[None]:
    earlier = {number: signal.signal(number, lambda *_: act()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
