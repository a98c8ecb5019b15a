"""The `flowsieve` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

from flowsieve.cli.printing import warn
from flowsieve.errors import FlowsieveError, MissingExtraError


class Command(NamedTuple):
    """`module` has `add_arguments(parser)` and `run(args)`, and is imported only when chosen."""

    module: str
    summary: str
    extra: str | None = None


_TRAINING = "flowsieve_training.commands"

COMMANDS = {
    "serve": Command("flowsieve.cli.serve", "classify flows over HTTP"),
    "demo": Command("flowsieve.cli.demo", "serve the console with an invented day of traffic"),
    "classify": Command("flowsieve.cli.classify", "classify files, folders or captures"),
    "hunt": Command("flowsieve.cli.hunt", "rank the suspicious conversations in files or folders"),
    "stream": Command("flowsieve.cli.stream", "classify flows from Kafka", "kafka"),
    "alerts": Command("flowsieve.cli.alerts", "try the sinks, or send kept alerts again"),
    "adapt": Command(f"{_TRAINING}.adapt", "fit a bundle to your own network", "train"),
    "train": Command(f"{_TRAINING}.train", "train a recipe and export a bundle", "train"),
    "evaluate": Command(f"{_TRAINING}.evaluate", "score a bundle on labelled flows", "train"),
    "compare": Command(f"{_TRAINING}.compare", "train several recipes on one split", "train"),
    "recipes": Command(f"{_TRAINING}.recipes", "list the built-in recipes", "train"),
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        return _run(arguments)
    except FlowsieveError as error:
        warn(f"flowsieve: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _run(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="flowsieve", description="Find attacks in network flow records."
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    parsers = {
        name: commands.add_parser(name, help=entry.summary, description=entry.summary)
        for name, entry in COMMANDS.items()
    }
    if not arguments or arguments[0] not in COMMANDS:
        if parser.parse_args(arguments).version:
            print("flowsieve", import_module("importlib.metadata").version("flowsieve"))
        else:
            parser.print_help()
        return 0
    command = COMMANDS[arguments[0]]
    try:
        module = import_module(command.module)
        module.add_arguments(parsers[arguments[0]])
        status: int = module.run(parser.parse_args(arguments))
    except ModuleNotFoundError as error:
        if command.extra is None:
            raise
        raise MissingExtraError(command.extra, error.name) from error
    return status
