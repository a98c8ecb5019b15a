"""`flowsieve hunt`: the most suspicious conversations in files, folders and captures."""

import argparse
import sys
from contextlib import closing

from flowsieve.cli.classifying.inputs import Inputs, add_input_arguments, open_pipeline
from flowsieve.cli.classifying.report import Report
from flowsieve.cli.classifying.summary import Summary
from flowsieve.cli.printing import json_lines, print_lines, warn

_SHOWN_AT_A_TERMINAL = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument(
        "--top",
        type=count,
        metavar="N",
        help=f"how many leads to print (default: {_SHOWN_AT_A_TERMINAL} at a terminal, else all)",
    )


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def run(args: argparse.Namespace) -> int:
    summary, addressed = Summary(detailed=False, explained=False), False
    report = args.report and Report(args.report)
    with open_pipeline(args) as pipeline:
        inputs = Inputs(args, pipeline)
        with closing(inputs.read()) as batches:
            for batch, verdicts in batches:
                summary.add(batch, verdicts)
                if report:
                    report.add(batch, verdicts)
                ends = verdicts.flows.endpoints
                addressed |= ends is not None and ends.source.null_count < len(verdicts)
        leads = pipeline.leads()
        if inputs.failed and not summary.verdicts.total():
            return 1
        if report:
            report.save(pipeline, inputs.errors)
        if sys.stdout.isatty():
            from flowsieve.cli.classifying.terminal import print_leads

            print_leads(leads, args.top or _SHOWN_AT_A_TERMINAL, summary, pipeline.incidents())
        else:
            print_lines(json_lines(leads[: args.top]))
    summary.print_conclusions()
    if is_blind := bool(summary.routes) and not addressed:
        warn("These flows have no addresses, so there are no conversations to rank.")
    return int(inputs.failed or summary.found_no_flows or is_blind)
