"""Score a bundle on labelled flows."""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from flowsieve import Detector
from flowsieve.detection.bundle import Bundle
from flowsieve.errors import BundleError, FlowsieveError
from flowsieve.flows.feeds import use_feed_files
from flowsieve_training.commands import options
from flowsieve_training.core.registry import Choice, TrainingDataError
from flowsieve_training.core.task import Progress
from flowsieve_training.datasets.labelled import LabelledFlows
from flowsieve_training.datasets.loading import AUTO, read_rows, read_split
from flowsieve_training.evaluation.networks import evaluate_networks
from flowsieve_training.evaluation.scoring import Evaluation, evaluate
from flowsieve_training.evaluation.tables import print_figures, print_results
from flowsieve_training.experiments.left_out import leave_out
from flowsieve_training.recipe import Recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="NAME|DIR", help="a shipped bundle, or a bundle's folder")
    options.add_data_arguments(parser)
    options.add_site_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write a report")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--test-part",
        action="store_true",
        help="given the bundle's training files, score only the part it was not fitted to",
    )
    mode.add_argument(
        "--leave-out",
        choices=options.LEFT_OUT_UNITS,
        help="train the bundle's recipe without each of these in turn, and test on it",
    )
    options.add_recipe_arguments(parser.add_argument_group("with --leave-out"))


def run(args: argparse.Namespace) -> int:
    options.check_report(args.report)
    bundle, *others = Detector.load(args.bundle).bundles.values()
    if others:
        raise BundleError(f"{args.bundle} holds several bundles: name one of its folders")
    use_feed_files(args.feed)
    if args.leave_out:
        return _run_left_out(bundle, args)
    if args.set or any(each is not None for each in (args.epochs, args.time_budget, args.seed)):
        raise FlowsieveError("--set, --epochs, --time-budget and --seed need --leave-out")
    with options.progress_bars() as progress:
        if bundle.manifest.reads_context:
            evaluation = _in_context(bundle, args, progress)
        else:
            rows = (_test_part if args.test_part else _all_rows)(bundle, args, progress)
            evaluation = evaluate(bundle, rows)
    if args.json:
        print(evaluation.results.model_dump_json())
    else:
        print_results(evaluation.results)
    if args.report:
        options.write_report(args.report, bundle.manifest.name, evaluation)
    return 0


def _run_left_out(bundle: Bundle, args: argparse.Namespace) -> int:
    if args.report:
        raise FlowsieveError("--report shows one evaluation, so it does not go with --leave-out")
    recipe = options.overridden(_recipe(bundle), args)
    with options.progress_bars() as progress:
        split = read_split(recipe.data, recipe.split, args.data, progress=progress)
        results = leave_out(recipe, split, args.leave_out, progress)
    if args.json:
        print(results.model_dump_json())
    else:
        print_figures([results.figures()])
    return 0


def _in_context(bundle: Bundle, args: argparse.Namespace, progress: Progress) -> Evaluation:
    if args.test_part:
        raise FlowsieveError(
            f"the test part of '{bundle.manifest.name}' is simulated, and its model card has those "
            "figures. Leave out --test-part, and give --data files that it was not built from"
        )
    stored = {key: value for key, value in _stored_data(bundle).items() if "label" in key}
    settings = stored | options.label_settings(args)
    evaluation, files = evaluate_networks(bundle, args.data, args.home, settings, progress)
    _warn_of_training_files(bundle, files)
    return evaluation


def _all_rows(bundle: Bundle, args: argparse.Namespace, progress: Progress) -> LabelledFlows:
    manifest = bundle.manifest
    choice = Choice.model_validate(_stored_data(bundle) | options.label_settings(args))
    rows = read_rows(
        choice, args.data, view=manifest.view, inputs=manifest.inputs, progress=progress
    )
    _warn_of_training_files(bundle, rows.files)
    return rows


def _stored_data(bundle: Bundle) -> dict[str, Any]:
    stored = bundle.manifest.provenance.recipe.get("data")
    return stored if isinstance(stored, dict) else {"name": AUTO}


def _warn_of_training_files(bundle: Bundle, files: Mapping[str, str]) -> None:
    manifest = bundle.manifest
    if seen := [file for file, sha in files.items() if sha in manifest.provenance.data.values()]:
        advice = " --test-part scores only the flows that it was not fitted to."
        print(
            f"'{manifest.name}' was built from {', '.join(seen)}, so these figures may flatter it."
            + ("" if manifest.reads_context else advice),
            file=sys.stderr,
        )


def _test_part(bundle: Bundle, args: argparse.Namespace, progress: Progress) -> LabelledFlows:
    recipe = options.overridden(_recipe(bundle), args)
    test = read_split(recipe.data, recipe.split, args.data, progress=progress).test
    trained_on = bundle.manifest.provenance.data
    if list(test.files.values()) != list(trained_on.values()):
        raise TrainingDataError(
            f"--test-part takes the training files, in their order: {', '.join(trained_on)}"
        )
    stored = bundle.manifest.results.get("test")
    if recipe.edge or not isinstance(stored, dict) or stored.get("flows") != len(test):
        raise TrainingDataError("the bundle's test part was not drawn from these files by a split")
    return test


def _recipe(bundle: Bundle) -> Recipe:
    try:
        return Recipe.model_validate(bundle.manifest.provenance.recipe)
    except ValidationError:
        raise BundleError(f"{bundle.folder} does not hold a recipe that can be run") from None
