"""List the built-in recipes, or show every setting of one."""

import argparse
import inspect
import json
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from flowsieve_training.commands import options
from flowsieve_training.core.registry import Registry
from flowsieve_training.plugins import MODELS, STEPS, TUNERS
from flowsieve_training.recipe import Recipe, built_in_names, load_recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument(
        "recipe", nargs="?", metavar="RECIPE", help="show its settings, as --set takes them"
    )
    shown.add_argument(
        "--parts",
        action="store_true",
        help="list the steps, models and tuners, with their settings",
    )
    options.add_recipe_arguments(parser.add_argument_group("with RECIPE"))
    parser.set_defaults(label=None, benign_label=None)


def run(args: argparse.Namespace) -> int:
    if args.recipe:
        _show(options.recipe_from(args.recipe, args).resolved())
    elif args.parts:
        for registry in (STEPS, MODELS, TUNERS):
            _print_columns(registry.kind, _parts(registry))
    else:
        _print_columns("recipe", {name: load_recipe(name).description for name in built_in_names()})
    return 0


def _show(recipe: Recipe) -> None:
    for remark in filter(None, (recipe.description, *recipe.notes)):
        print(f"# {remark}")
    document = recipe.model_dump(mode="json", exclude={"name", "description", "notes"})
    for key, value in _flattened("", document):
        print(f"# {key} is not set" if value is None else f"{key} = {_as_toml(value)}")


def _flattened(prefix: str, table: dict[str, Any]) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if key == "steps" and isinstance(value, list):
            names = [step["name"] for step in value]
            for number, step in enumerate(value):
                name = step.pop("name")
                if names.count(name) > 1:
                    name, step = number, {"name": name, **step}
                yield from _flattened(f"{prefix}steps.{name}.", step)
        elif isinstance(value, dict) and value and not any("." in inner for inner in value):
            yield from _flattened(f"{prefix}{key}.", value)
        else:
            yield prefix + key, value


def _as_toml(value: object) -> str:
    if not isinstance(value, dict):
        return json.dumps(value)
    pairs = (f"{json.dumps(key)} = {_as_toml(inner)}" for key, inner in value.items())
    return "{" + ", ".join(pairs) + "}"


def _parts(registry: Registry[Any]) -> dict[str, str]:
    described = {}
    for name in registry.entries:
        plugin = registry.find(name)
        settings = ", ".join(key for key in plugin.model_fields if key != "enabled")
        summary = inspect.cleandoc(plugin.__doc__ or "").partition("\n")[0]
        described[name] = summary + (f"\n  {settings}" if settings else "")
    return described


def _print_columns(kind: str, described: dict[str, str]) -> None:
    table = Table(box=None, pad_edge=False)
    table.add_column(kind.capitalize(), no_wrap=True, style="bold")
    table.add_column("What it is")
    for name, description in described.items():
        table.add_row(name, Text(description))
    console = Console()
    console.print(table, width=None if console.is_terminal else 160, crop=False)
