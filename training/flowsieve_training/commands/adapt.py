"""Fit a bundle to the user's own network, and write the result as a new bundle."""

import argparse
from pathlib import Path

from flowsieve.cli.printing import printable
from flowsieve.detection.bundle import Bundle, find_bundles
from flowsieve.errors import BundleError, FlowsieveError
from flowsieve.flows.feeds import use_feed_files
from flowsieve.incidents.store import decided_incidents
from flowsieve_training.adaptation.adapt import adapt
from flowsieve_training.adaptation.incident_changes import listing
from flowsieve_training.adaptation.threshold import DEFAULT_RATE
from flowsieve_training.adaptation.user_flows import read_user_flows
from flowsieve_training.commands import options
from flowsieve_training.evaluation.tables import print_figures
from flowsieve_training.export.bundle import check_destination


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bundle", metavar="NAME|DIR", help="a shipped bundle, or a bundle's folder")
    add(
        "--benign",
        type=Path,
        nargs="+",
        action="extend",
        metavar="PATH",
        help="a day or more of your own unlabelled logs: files, or folders of them",
    )
    options.add_data_arguments(parser, required=False)
    add(
        "--triage",
        type=Path,
        metavar="STATE_DIR",
        help="learn from the incidents that were confirmed or dismissed there, and are in the logs",
    )
    options.add_site_arguments(parser)
    add(
        "--max-fpr",
        type=_rate,
        metavar="RATE",
        help=f"the share of benign flows that may be called attacks (default: {DEFAULT_RATE})",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="the new bundle")
    add("--trust-log", action="store_true", help="the logs are known to be clean: set none aside")
    add("--force", action="store_true", help="write the bundle whatever recall it costs")
    add("--seed", type=_seed, default=0, metavar="N", help="default: 0")


def run(args: argparse.Namespace) -> int:
    if not (args.benign or args.data):
        raise FlowsieveError(
            "give --benign with your own logs, --data with labelled flows, or both"
            + (
                ". --triage needs the logs, since a state folder keeps no flows"
                if args.triage
                else ""
            )
        )
    folder, *others = find_bundles(args.bundle)
    if others:
        raise BundleError(f"{args.bundle} holds several bundles: name one of its folders")
    if args.out.resolve().is_relative_to(folder.resolve()):
        raise BundleError(f"--out must be a new place: {folder} is left as it is")
    bundle = Bundle.load(folder)
    check_destination(args.out)
    use_feed_files(args.feed)
    decisions = decided_incidents(args.triage) if args.triage else []
    if args.triage and not decisions:
        print(f"No incident in {args.triage} has been confirmed or dismissed.")
    with options.progress_bars() as progress:
        given = read_user_flows(
            bundle,
            args.benign or (),
            args.data or (),
            decisions=decisions,
            label_settings=options.label_settings(args),
            home=args.home,
            progress=progress,
        )
        adapted = adapt(
            bundle,
            given,
            max_fpr=args.max_fpr,
            trust_log=args.trust_log,
            seed=args.seed,
            progress=progress,
        )
    found = adapted.findings
    for line in listing(found.incidents):
        print(printable(line))
    print_figures(found.tables())
    for note in found.notes:
        print(printable(note))
    if found.objections and not args.force:
        reasons = "; and ".join(found.objections)
        raise FlowsieveError(f"nothing was written: {reasons}. --force writes it anyway")
    manifest = adapted.write(args.out).manifest
    print(f"Wrote {args.out} ('{manifest.name}', version {manifest.version}).")
    return 0


def _rate(text: str) -> float:
    rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 1e-12 <= rate < 1:
        raise argparse.ArgumentTypeError("give a share between 0 and 1, such as 0.001 or 0.1%")
    return rate


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError("give a whole number from 0")
    return int(text)
