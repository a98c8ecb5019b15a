"""Train a recipe on labelled flows and write a bundle."""

import argparse
from pathlib import Path

from flowsieve.flows.feeds import use_feed_files
from flowsieve_training.commands import options
from flowsieve_training.datasets.loading import read_split
from flowsieve_training.evaluation.tables import print_figures, print_results, unused_column_figures
from flowsieve_training.experiments.left_out import leave_out
from flowsieve_training.export.bundle import check_destination
from flowsieve_training.training import train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help="a built-in name, or a TOML file")
    options.add_data_arguments(parser)
    options.add_feed_argument(parser)
    parser.add_argument(
        "--test",
        type=Path,
        nargs="+",
        default=[],
        metavar="PATH",
        help="test on these files, not on a part of --data",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new bundle")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write a report")
    parser.add_argument(
        "--leave-out",
        choices=options.LEFT_OUT_UNITS,
        action="append",
        default=[],
        help="also train without each of these in turn, and put the figures in the model card",
    )
    options.add_recipe_arguments(parser)


def run(args: argparse.Namespace) -> int:
    use_feed_files(args.feed)
    recipe = options.recipe_from(args.recipe, args)
    recipe.resolved()
    check_destination(args.out)
    options.check_report(args.report)
    with options.progress_bars() as progress:
        split = read_split(recipe.data, recipe.split, args.data, args.test, progress)
        left_out = [leave_out(recipe, split, unit, progress) for unit in args.leave_out]
        sections = [each.figures().markdown() for each in left_out]
        result = train(recipe, split, args.out, progress=progress, card_sections=sections)
    manifest, trained = result.bundle.manifest, result.trained
    if result.evaluation:
        print(f"Tested on {len(split.test):,} flows: {split.method}.\n")
        print_results(result.evaluation.results)
        if args.report:
            options.write_report(args.report, manifest.name, result.evaluation, trained)
    print_figures(each.figures() for each in left_out)
    print_figures(unused_column_figures(trained.unused_columns))
    print(
        f"Wrote {args.out} (version {manifest.version}): {trained.parameters:,} parameters, "
        f"fitted to {len(split.train):,} flows in {trained.seconds:.0f} s"
        + (", until the time budget ended." if trained.budget_limited else ".")
    )
    return 0
