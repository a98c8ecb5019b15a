"""Train several recipes on one split and tabulate them."""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from flowsieve.errors import FlowsieveError
from flowsieve.flows.feeds import use_feed_files
from flowsieve_training.commands import options
from flowsieve_training.core.registry import RecipeError, TrainingDataError
from flowsieve_training.core.task import Progress
from flowsieve_training.datasets.loading import read_split
from flowsieve_training.evaluation.report import Entry, write_report
from flowsieve_training.evaluation.tables import print_figures, unused_column_figures
from flowsieve_training.experiments.comparison import comparison_figures, measure
from flowsieve_training.export.bundle import check_destination
from flowsieve_training.recipe import Recipe, parse_overrides
from flowsieve_training.training import train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recipes", nargs="+", metavar="RECIPE", help="the first one's data and split serve for all"
    )
    options.add_data_arguments(parser)
    options.add_feed_argument(parser)
    parser.add_argument(
        "--test", type=Path, nargs="+", default=[], metavar="PATH", help="test on these files"
    )
    parser.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="KEY=[VALUE,...]",
        help="train each recipe with each value; given twice, with each pair",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep the bundles in this folder")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write a report")
    options.add_recipe_arguments(parser)


def run(args: argparse.Namespace) -> int:
    use_feed_files(args.feed)
    options.check_report(args.report)
    with tempfile.TemporaryDirectory() as scratch:
        return _compare(_recipes_by_name(args), args.out or Path(scratch), args)


def _compare(recipes: dict[str, Recipe], out: Path, args: argparse.Namespace) -> int:
    folders = _folders(recipes, out)
    first = next(iter(recipes.values()))
    measured, entries, failures = [], list[Entry](), []
    with options.progress_bars() as progress:
        split = read_split(first.data, first.split, args.data, args.test, progress)
        if not len(split.test):
            raise TrainingDataError("there are too few distinct rows to set any aside for a test")
        for name, recipe in recipes.items():
            recipe = recipe.model_copy(update={"data": first.data, "split": first.split})
            try:
                result = train(recipe, split, folders[name], progress=_as(name, progress))
            except FlowsieveError as error:
                failures.append(f"{name} failed: {error}")
                continue
            measured.append(measure(name, result))
            if args.report and result.evaluation:
                entries.append((name, result.evaluation, result.trained))
    table = comparison_figures(f"Tested on {len(split.test):,} flows: {split.method}", measured)
    if args.json:
        print(json.dumps([each.model_dump(mode="json") for each in measured]))
    else:
        print_figures([table, *unused_column_figures(split.train.unused_columns)])
    for failure in failures:
        print(failure, file=sys.stderr)
    if entries:
        write_report(args.report, entries, table)
    return 1 if failures else 0


def _recipes_by_name(args: argparse.Namespace) -> dict[str, Recipe]:
    """Name every recipe and variant, and check its settings before any time is spent."""
    recipes_by_name: dict[str, Recipe] = {}
    for given, changes in product(args.recipes, _variants(args.vary)):
        recipe = options.recipe_from(given, args).overridden(changes)
        recipe.resolved()
        name = " ".join([recipe.name, *map(_brief, changes.values())])
        if name in recipes_by_name:
            raise RecipeError(f"two of the recipes to compare are named {name!r}")
        recipes_by_name[name] = recipe
    return recipes_by_name


def _variants(assignments: list[str]) -> Iterator[dict[str, object]]:
    choices = []
    for key, values in parse_overrides(assignments).items():
        if not isinstance(values, list) or not values:
            raise RecipeError(f'--vary {key} takes a list, such as [1, 2] or ["a", "b"]')
        if key.partition(".")[0] in ("data", "split"):
            raise RecipeError(f"--vary {key}: all recipes share one split, so use --set")
        choices.append([(key, value) for value in values])
    return map(dict, product(*choices))


def _brief(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(
            _brief(each) if key == "name" else f"{key}={_brief(each)}"
            for key, each in value.items()
        )
    return "+".join(map(_brief, value)) if isinstance(value, list) else str(value)


def _folders(recipes: dict[str, Recipe], out: Path) -> dict[str, Path]:
    folders: dict[str, Path] = {}
    for number, name in enumerate(recipes, 1):
        folder = out / (re.sub(r"[^\w.]+", "-", name).strip("-.")[:100] or "recipe")
        taken = folder in folders.values()
        folders[name] = folder.with_name(f"{folder.name}-{number}") if taken else folder
        check_destination(folders[name])
    return folders


def _as(name: str, progress: Progress) -> Progress:
    return lambda activity, done: progress(f"{name}: {activity}", done)
