"""A stream worker's process: the worker, with health checks and metrics beside it."""

import gc
import threading

from flowsieve.http.access import Access
from flowsieve.http.app import status_app
from flowsieve.http.gate import Gate
from flowsieve.http.listener import listen
from flowsieve.http.server import handle_signals, http_server
from flowsieve.incidents.aggregator import Aggregator
from flowsieve.kafka.clients import Clients
from flowsieve.kafka.settings import StreamSettings
from flowsieve.kafka.worker import Worker
from flowsieve.runtime.models import Models


def run_worker(settings: StreamSettings) -> None:
    # A faulty allow-list should stop the worker now, not when it is first given a partition.
    Aggregator(settings.allow)
    clients = Clients(settings)
    models = Models(settings.models, settings.device)
    stop = threading.Event()
    with clients.explained():
        worker = Worker(settings, models, clients, stop)
        app = Gate(status_app(models, lambda: worker.trouble), Access(settings))
        server = http_server(app, settings)
        server.config.timeout_graceful_shutdown = 1
        handle_signals(stop.set, models.request_reload)
        http = threading.Thread(target=server.run, args=(listen(settings),), name="http")
        http.start()
        gc.freeze()
        # A batch holds thousands of messages, which the collector would go through again and again.
        gc.set_threshold(100_000)
        try:
            with models.watched():
                worker.run()
        finally:
            # Left running, uvloop's thread can crash the interpreter as that shuts down.
            server.should_exit = True
            http.join()
