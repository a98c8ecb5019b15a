"""`flowsieve classify`: verdicts or incidents for files, folders, captures and pipes."""

import argparse
from contextlib import ExitStack, closing
from pathlib import Path

from flowsieve.cli.classifying.inputs import Inputs, add_input_arguments, open_pipeline
from flowsieve.cli.classifying.output import STANDARD_OUTPUT, Output
from flowsieve.cli.classifying.report import Report
from flowsieve.cli.classifying.results import Results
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
    add("--explain", action="store_true", help="give each attack's most telling fields")
    add("--no-context", action="store_true", help="judge each record alone and remember nothing")
    add("--follow", action="store_true", help="keep reading as the logs grow and rotate")


def run(args: argparse.Namespace) -> int:
    """Return 1 if some input could not be read to its end, or none had a flow in it."""
    _check(args)
    report = args.report and Report(args.report)
    with ExitStack() as stack:
        output = None
        if args.output:
            output = stack.enter_context(Output(args.output, args.paths, growing=args.follow))
        pipeline = stack.enter_context(open_pipeline(args, context=not args.no_context))
        inputs = Inputs(args, pipeline)
        results = Results(args, output, several_files=inputs.are_several)
        explain = args.explain and results.has_records
        if args.follow:
            inputs.on_notices = results.announce
            batches = inputs.follow(explain=explain)
        else:
            batches = inputs.read(
                merge=not args.no_context,
                explain=explain,
                show_progress=args.output != STANDARD_OUTPUT,
            )
        for batch, verdicts in stack.enter_context(closing(batches)):
            results.add(batch, verdicts)
            if report:
                report.add(batch, verdicts)
        failed = inputs.failed or (results.summary.found_no_flows and not args.follow)
        if output:
            output.finish(failed=failed)
        if results.summary.verdicts.total() or not inputs.failed:
            results.finish(pipeline)
            if report:
                report.save(pipeline, inputs.errors)
    return int(failed)


def _check(args: argparse.Namespace) -> None:
    wants_incidents = args.incidents or "alerts" in args
    if "allow" in args and not (wants_incidents or args.report or "state_dir" in args):
        raise FlowsieveError("--allow applies to incidents: add --incidents")
    if args.no_context and wants_incidents:
        raise FlowsieveError("--no-context remembers nothing, so it gives no incidents or alerts")
    if args.report and args.output and args.report.resolve() == Path(args.output).resolve():
        raise FlowsieveError("--report and --output need a file each")
    if args.incidents and args.output == STANDARD_OUTPUT:
        raise FlowsieveError("--incidents prints to standard output: give --output a file")
