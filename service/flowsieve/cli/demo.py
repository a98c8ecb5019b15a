"""`flowsieve demo`: the console, with an invented day in a state folder that is thrown away."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from flowsieve.cli.options import add_settings, read_settings
from flowsieve.cli.printing import warn
from flowsieve.http.server import serve_alone
from flowsieve.http.settings import ServeSettings, ServiceSettings
from flowsieve.invented_day import invented_day
from flowsieve.logs import start_logging


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, ServiceSettings)


def run(args: argparse.Namespace) -> int:
    access = read_settings(args, ServiceSettings)
    start_logging()
    with TemporaryDirectory(prefix="flowsieve-demo-") as folder:
        day = Path(folder, "day.csv")
        day.write_bytes(invented_day(time.time()))
        # Built without the variables, which may name a real server's inputs, sinks and state.
        settings = ServeSettings.model_construct(
            **dict(access), state_dir=Path(folder, "state"), alerts=["none"]
        )
        warn("Serving an invented day at the address below. Ctrl-C ends it, and nothing is kept.")
        serve_alone(settings, [day])
    return 0
