"""`flowsieve stream`: a Kafka worker, with health checks and metrics beside it."""

import argparse
import gc
import threading
from contextlib import ExitStack, closing

from flowsieve.cli.options import add_settings, read_settings
from flowsieve.http.settings import ServiceSettings
from flowsieve.kafka.settings import StreamSettings
from flowsieve.logs import start_logging


class Settings(StreamSettings, ServiceSettings):
    model_config = ServiceSettings.model_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, Settings)


def run(args: argparse.Namespace) -> int:
    # Imported late, so that --help is quick.
    from flowsieve.compiled import compile_in_background
    from flowsieve.context.context import Context
    from flowsieve.http.server import handle_signals, status_server
    from flowsieve.kafka.clients import Clients
    from flowsieve.kafka.worker import Worker
    from flowsieve.runtime.served import DELIVERY_SECONDS, load_models, open_store
    from flowsieve.runtime.state import start_delivery

    settings = read_settings(args, Settings)
    start_logging()
    clients, models, stop = Clients(settings), load_models(settings), threading.Event()
    with ExitStack() as stack:
        store = stack.enter_context(closing(open_store(settings, f"stream-{settings.group}")))
        # A faulty option should stop the worker now, not when it is first given a partition.
        Context(settings.home).use_intel(settings.intel)
        delivery = start_delivery(
            store, settings.alerts, settings.alert_format, settings.console_url
        )
        stack.callback(delivery.close, DELIVERY_SECONDS)
        stack.enter_context(clients.explained())
        worker = Worker(settings, models, clients, store, stop)
        compile_in_background()
        handle_signals(stop.set, models.request_reload)
        stack.enter_context(status_server(settings, models, worker.trouble))
        stack.enter_context(models.watched())
        gc.freeze()
        # A batch holds thousands of messages, which the collector would go through again and again.
        gc.set_threshold(100_000)
        worker.run()
    return 0
