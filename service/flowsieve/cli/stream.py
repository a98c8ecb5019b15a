"""`flowsieve stream`."""

import argparse

from flowsieve.cli.options import add_settings, read_settings
from flowsieve.kafka.settings import StreamSettings
from flowsieve.logs import start_logging


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, StreamSettings)


def run(args: argparse.Namespace) -> int:
    from flowsieve.kafka.process import run_worker

    settings = read_settings(args, StreamSettings)
    start_logging()
    run_worker(settings)
    return 0
