"""`flowsieve serve`."""

import argparse

from flowsieve.cli.options import add_settings, read_settings
from flowsieve.http.settings import ServeSettings
from flowsieve.logs import start_logging


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, ServeSettings)


def run(args: argparse.Namespace) -> int:
    settings = read_settings(args, ServeSettings)
    start_logging()
    # Imported late: with workers, prometheus_client must find its folder set when it is imported.
    if settings.workers > 1:
        from flowsieve.http.workers import supervise

        return supervise(settings)
    from flowsieve.http.server import serve_alone

    serve_alone(settings)
    return 0
