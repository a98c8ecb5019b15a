"""Options and progress bars that the training commands share."""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from rich import progress as bars
from rich.console import Console

from flowsieve import outputs
from flowsieve_training.core.task import Progress
from flowsieve_training.evaluation.scoring import Evaluation
from flowsieve_training.fitting import Trained
from flowsieve_training.recipe import Recipe, load_recipe, parse_overrides

LEFT_OUT_UNITS = ("family", "data-set")
_SECONDS_BETWEEN_LINES = 60


def add_data_arguments(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        nargs="+",
        action="extend",
        required=required,
        metavar="PATH",
        help="labelled files, or folders of them",
    )
    parser.add_argument("--label", metavar="COLUMN", help="the label column of your own table")
    parser.add_argument("--benign-label", metavar="VALUE", help="what it calls benign flows")


def add_site_arguments(parser: argparse.ArgumentParser) -> None:
    _add_list(parser, "--home", "CIDR", "one of your own networks")
    add_feed_argument(parser)


def add_feed_argument(parser: argparse.ArgumentParser) -> None:
    _add_list(parser, "--feed", "FILE.toml", "a feed of your own")


def _add_list(parser: argparse.ArgumentParser, flag: str, metavar: str, summary: str) -> None:
    parser.add_argument(
        flag, action="append", default=[], metavar=metavar, help=f"{summary}; may be repeated"
    )


def add_recipe_arguments(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a setting of the recipe, such as binary.model.epochs=5",
    )
    parser.add_argument("--epochs", type=int, help="train every network for this many epochs")
    parser.add_argument(
        "--time-budget", type=float, metavar="SECONDS", help="stop fitting after about this long"
    )
    parser.add_argument("--seed", type=int, help="the recipe's seed; the split has split.seed")


def label_settings(args: argparse.Namespace) -> dict[str, str]:
    given = {"label_column": args.label, "benign_label": args.benign_label}
    return {key: value for key, value in given.items() if value is not None}


def overridden(recipe: Recipe, args: argparse.Namespace) -> Recipe:
    given = {"epochs": args.epochs, "time_budget": args.time_budget, "seed": args.seed}
    return recipe.overridden(
        parse_overrides(args.set)
        | {key: value for key, value in given.items() if value is not None}
        | {f"data.{key}": value for key, value in label_settings(args).items()}
    )


def recipe_from(name: str, args: argparse.Namespace) -> Recipe:
    return overridden(load_recipe(name), args)


def check_report(path: Path | None) -> None:
    """Refuse a report that would replace another file, before any time is spent."""
    if path and path.parent.exists():
        outputs.check_report(path)


def write_report(
    path: Path, name: str, evaluation: Evaluation, trained: Trained | None = None
) -> None:
    from flowsieve_training.evaluation import report  # its plotting library is slow to import

    report.write_report(path, [(name, evaluation, trained)])


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Show a bar for each activity on a terminal, or else a line for each and one a minute."""
    console = Console(stderr=True)
    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        speed_estimate_period=300,
        console=console,
        disable=not console.is_terminal,
        redirect_stdout=False,
    )
    shown: dict[str, bars.TaskID] = {}
    last_line = time.monotonic()

    def show(activity: str, done: float) -> None:
        nonlocal last_line
        if activity not in shown:
            shown[activity] = display.add_task(activity, total=1)
            if display.disable:
                console.out(activity, highlight=False)
            last_line = time.monotonic()
        display.update(shown[activity], completed=done)
        due = display.disable and time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES
        if due and (left := display.tasks[shown[activity]].time_remaining):
            console.out(f"{activity}: {done:.0%}, {timedelta(seconds=left)} left", highlight=False)
            last_line = time.monotonic()

    with display:
        yield show
