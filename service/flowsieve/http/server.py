"""Run the app in this process until it is told to stop."""

import gc
import signal
import socket
import ssl
import sys
from collections.abc import Callable
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from flowsieve.errors import FlowsieveError
from flowsieve.http.app import service_app
from flowsieve.http.batching import Batcher
from flowsieve.http.connections import DirectConnection, LimitedConnection
from flowsieve.http.listener import allow_many_connections, listen
from flowsieve.http.settings import ServeSettings, ServiceSettings
from flowsieve.http.watchers import Incidents, Watchers
from flowsieve.runtime.alerting import Alerting
from flowsieve.runtime.models import Models

FLUSH_SECONDS = 3


def http_server(
    app: ASGIApp,
    settings: ServiceSettings,
    connection: Callable[..., LimitedConnection] = LimitedConnection,
) -> uvicorn.Server:
    allow_many_connections()
    config = uvicorn.Config(
        app,
        http=partial(connection, settings=settings),  # type: ignore[arg-type]
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # Longer than shippers and load balancers keep a connection idle, so that they close first.
        timeout_keep_alive=75,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
    )
    try:
        config.load()
    except ssl.SSLError as error:
        raise FlowsieveError(f"cannot use {settings.tls_cert} and its key: {error}") from error
    return uvicorn.Server(config)


def handle_signals(stop: Callable[[], None], reload: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop())
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: reload())


def serve(
    settings: ServeSettings,
    models: Models,
    aggregator: Incidents,
    sockets: Callable[[], list[socket.socket]],
) -> None:
    watchers = Watchers(aggregator)
    batcher = Batcher(settings, models, watchers)
    connection = partial(DirectConnection, batcher=batcher)
    server = http_server(service_app(settings, models, watchers), settings, connection)
    server.config.timeout_graceful_shutdown = settings.drain_seconds
    # uvicorn raises the signal again once it has drained, which must not end the process early.
    handle_signals(lambda: setattr(server, "should_exit", True), models.request_reload)
    # A thread at work on a large request must give way quickly to the event loop.
    sys.setswitchinterval(0.0005)
    # Start-up's objects live for ever; a collection that skips them is too short to notice.
    gc.freeze()
    with models.watched(), watchers.running():
        server.run(sockets())


def serve_alone(settings: ServeSettings) -> None:
    models = Models(settings.models, settings.device)
    sockets = listen(settings)
    alerting = Alerting(settings, f"serve-{sockets[0].getsockname()[1]}")
    alerting.start()
    try:
        serve(settings, models, alerting, lambda: sockets)
    finally:
        alerting.close(FLUSH_SECONDS)
