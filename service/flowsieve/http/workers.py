"""Several worker processes under one supervisor, which owns the incidents."""

import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from flowsieve.errors import FlowsieveError
from flowsieve.http.listener import listen
from flowsieve.http.settings import ServeSettings
from flowsieve.logs import start_logging

if TYPE_CHECKING:
    from flowsieve.incidents.evidence import Evidence
    from flowsieve.runtime.alerting import Alerting

_SPAWN = multiprocessing.get_context("spawn")
_STARTED, _ASK_INCIDENTS = "started", "incidents"
_RESTART_PAUSE_SECONDS = 1.0

log = logging.getLogger(__name__)


class _RemoteAggregator:
    """A worker's end of the pipe to its supervisor."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()

    def submit(self, evidence: "Evidence") -> None:
        with self._lock:
            self._pipe.send(evidence)

    def incidents(self) -> list[dict[str, Any]]:
        with self._lock:
            self._pipe.send(_ASK_INCIDENTS)
            return list(self._pipe.recv())


class _Post(NamedTuple):
    """What a worker's replacement inherits."""

    listening: socket.socket
    spare: Path


def _work(settings: ServeSettings, post: _Post, pipe: Connection) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    start_logging()
    threading.Thread(target=_stop_when_orphaned, daemon=True).start()
    from flowsieve.http.server import serve
    from flowsieve.runtime.models import Models

    def report_start() -> list[socket.socket]:
        pipe.send(_STARTED)
        return [post.listening]

    try:
        models = Models(settings.models, settings.device, post.spare)
        serve(settings, models, _RemoteAggregator(pipe), report_start)
    except FlowsieveError as error:
        log.error(str(error))
        raise SystemExit(1) from None


def _stop_when_orphaned() -> None:
    supervisor = multiprocessing.parent_process()
    assert supervisor is not None
    supervisor.join()
    os.kill(os.getpid(), signal.SIGTERM)


class _Worker:
    def __init__(self, settings: ServeSettings, post: _Post, alerting: "Alerting"):
        self.has_started = False
        ours, theirs = _SPAWN.Pipe()
        self.process = _SPAWN.Process(target=_work, args=(settings, post, theirs))
        self.process.start()
        theirs.close()
        self.relay = threading.Thread(target=self._relay, args=(ours, alerting), daemon=True)
        self.relay.start()

    def _relay(self, pipe: Connection, alerting: "Alerting") -> None:
        with pipe, suppress(EOFError, OSError):
            while True:
                message = pipe.recv()
                if not isinstance(message, str):
                    alerting.submit(message)
                elif message == _ASK_INCIDENTS:
                    pipe.send(alerting.incidents())
                else:
                    self.has_started = True


def supervise(settings: ServeSettings) -> int:
    if not hasattr(signal, "SIGHUP"):
        raise FlowsieveError("--workers needs Linux or macOS")
    with tempfile.TemporaryDirectory(prefix="flowsieve-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        from flowsieve.http.server import FLUSH_SECONDS
        from flowsieve.runtime.alerting import Alerting

        sockets = listen(settings, settings.workers)
        alerting = Alerting(settings, f"serve-{sockets[0].getsockname()[1]}")
        alerting.start()
        try:
            posts = [_Post(each, Path(folder, f"spare-{n}")) for n, each in enumerate(sockets)]
            return _keep_running(settings, posts, alerting)
        finally:
            alerting.close(FLUSH_SECONDS)


def _keep_running(settings: ServeSettings, posts: list[_Post], alerting: "Alerting") -> int:
    from prometheus_client.multiprocess import mark_process_dead

    from flowsieve.http.server import handle_signals

    stop = threading.Event()
    workers = [_Worker(settings, post, alerting) for post in posts]

    def pass_on_reload() -> None:
        for worker in workers:
            if worker.has_started and worker.process.pid and worker.process.is_alive():
                os.kill(worker.process.pid, signal.SIGHUP)

    handle_signals(stop.set, pass_on_reload)
    has_served = False
    try:
        while not stop.is_set():
            wait([worker.process.sentinel for worker in workers], 0.2)
            has_served |= all(worker.has_started for worker in workers)
            for slot, worker in enumerate(workers):
                if worker.process.is_alive() or stop.is_set():
                    continue
                if not worker.has_started and not has_served:
                    return 1
                log.error("replacing a worker", extra={"exit_code": worker.process.exitcode})
                # Its counters' files stay, so that no total goes down.
                mark_process_dead(worker.process.pid)  # type: ignore[no-untyped-call]
                if not worker.has_started:
                    time.sleep(_RESTART_PAUSE_SECONDS)
                workers[slot] = _Worker(settings, posts[slot], alerting)
        return 0
    finally:
        for post in posts:
            post.listening.close()
        for worker in workers:
            worker.process.terminate()
        for worker in workers:
            worker.process.join()
            worker.relay.join()
