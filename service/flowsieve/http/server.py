"""Run the app in this process until it is told to stop."""

import gc
import signal
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from flowsieve.compiled import compile_in_background
from flowsieve.errors import FlowsieveError
from flowsieve.http.access import Access
from flowsieve.http.app import service_app, status_app
from flowsieve.http.batching import Batcher
from flowsieve.http.connections import DirectConnection, LimitedConnection
from flowsieve.http.gate import Gate
from flowsieve.http.listener import allow_many_connections, listen, url_of
from flowsieve.http.settings import ServeSettings, ServiceSettings
from flowsieve.incidents.store import Database
from flowsieve.runtime.inputs import Inputs
from flowsieve.runtime.models import Models
from flowsieve.runtime.served import ServedPipeline, load_models, running_state
from flowsieve.runtime.state import State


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


@contextmanager
def status_server(
    settings: ServiceSettings, models: Models, trouble: Callable[[], str | None]
) -> Iterator[None]:
    """Serve health checks and metrics on a thread, beside other work."""
    server = http_server(Gate(status_app(models, trouble), Access(settings)), settings)
    server.config.timeout_graceful_shutdown = 1
    thread = threading.Thread(target=server.run, args=(listen(settings),), name="http")
    thread.start()
    try:
        yield
    finally:
        # Left running, uvloop's thread can crash the interpreter as that shuts down.
        server.should_exit = True
        thread.join()


def handle_signals(stop: Callable[[], None], reload: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop())
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: reload())


def serve(
    settings: ServeSettings,
    pipeline: ServedPipeline,
    database: Database,
    sockets: Callable[[], list[socket.socket]],
) -> None:
    connection = partial(DirectConnection, batcher=Batcher(settings, pipeline))
    server = http_server(service_app(settings, pipeline, database), settings, connection)
    server.config.timeout_graceful_shutdown = settings.drain_seconds
    # uvicorn raises the signal again once it has drained, which must not end the process early.
    handle_signals(lambda: setattr(server, "should_exit", True), pipeline.models.request_reload)
    # A thread at work on a large request must give way quickly to the event loop.
    sys.setswitchinterval(0.0005)
    # Start-up's objects live for ever; a collection that skips them is too short to notice.
    gc.freeze()
    server.run(sockets())


def serve_alone(settings: ServeSettings, files: Sequence[Path] = ()) -> None:
    """`files` are read before the first request."""
    models = load_models(settings)
    sockets = listen(settings)
    compile_in_background()
    with state_for(settings, sockets[0]) as state:
        pipeline = ServedPipeline(models, state)
        if files:
            pipeline.add_file(*files)
        with pipeline.running(), Inputs(settings).running(pipeline):
            serve(settings, pipeline, state.store.database, lambda: sockets)


def state_for(settings: ServeSettings, listening: socket.socket) -> AbstractContextManager[State]:
    host, port = listening.getsockname()[:2]
    url = url_of(settings, listening)
    # An alert cannot link to "every address".
    own_url = None if host in ("0.0.0.0", "::") else url
    return running_state(settings, f"serve-{port}", own_url)
