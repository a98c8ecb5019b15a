"""`flowsieve classify`: verdicts or incidents for files, folders, captures and pipes."""

import argparse
from contextlib import ExitStack, closing

from flowsieve.cli.classifying.inputs import Inputs, add_input_arguments
from flowsieve.cli.classifying.output import STANDARD_OUTPUT, Output
from flowsieve.cli.classifying.results import Results
from flowsieve.detection.detector import Detector
from flowsieve.errors import FlowsieveError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    add = parser.add_argument
    add(
        "--output",
        metavar="FILE",
        help="write flows and verdicts to a .ndjson, .csv or .parquet file, or to -",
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
    """Return 1 if some input could not be read to its end, or none had a flow in it."""
    if args.allow and not args.incidents:
        raise FlowsieveError("--allow applies to incidents: add --incidents")
    if args.incidents and args.output == STANDARD_OUTPUT:
        raise FlowsieveError("--incidents prints to standard output: give --output a file")
    with ExitStack() as stack:
        output = None
        if args.output:
            output = Output(args.output, args.paths, growing=args.follow)
            stack.enter_context(output)
        detector = Detector.load(args.model, args.device)
        inputs = Inputs(args.paths, detector)
        results = Results(args, output, several_files=inputs.are_several)
        explain = args.explain and results.has_records
        if args.follow:
            batches = inputs.follow(explain=explain)
        else:
            batches = inputs.read(explain=explain, show_progress=args.output != STANDARD_OUTPUT)
        for judged in stack.enter_context(closing(batches)):
            if judged:
                results.add(*judged)
            if args.follow:
                results.announce()
        failed = inputs.failed or (results.summary.found_no_flows and not args.follow)
        if output:
            output.finish(failed=failed)
        if results.summary.verdicts.total() or not inputs.failed:
            results.finish()
    return int(failed)
