"""Several worker processes under one supervisor, which owns the context and the incidents."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from flowsieve.errors import FlowsieveError
from flowsieve.http.listener import listen
from flowsieve.http.settings import ServeSettings
from flowsieve.logs import start_logging

if TYPE_CHECKING:
    from flowsieve.incidents.store import Database
    from flowsieve.runtime.models import Models
    from flowsieve.runtime.state import State

_SPAWN = multiprocessing.get_context("spawn")
_RESTART_PAUSE_SECONDS = 1.0

log = logging.getLogger(__name__)


class _Slot(NamedTuple):
    """What a worker is given, and its replacement after it."""

    listening: socket.socket
    last_good_bundles: Path
    state_address: str
    database: Database
    gpu_address: Path | None


def _work(settings: ServeSettings, slot: _Slot, started: Connection) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    start_logging()
    threading.Thread(target=_stop_when_orphaned, daemon=True).start()
    from flowsieve.compiled import compile_in_background
    from flowsieve.detection.shared_gpu import use_gpu_process
    from flowsieve.http.server import serve
    from flowsieve.runtime.remote import shared_state
    from flowsieve.runtime.served import ServedPipeline, load_models

    def report_start() -> list[socket.socket]:
        started.send(True)
        return [slot.listening]

    use_gpu_process(slot.gpu_address)
    try:
        models = load_models(settings, slot.last_good_bundles)
        compile_in_background()
        pipeline = ServedPipeline(models, shared_state(slot.state_address))
        with pipeline.running():
            serve(settings, pipeline, slot.database, report_start)
    except FlowsieveError as error:
        log.error(str(error))
        raise SystemExit(1) from None
    except ConnectionError, EOFError:
        log.error("the supervisor is gone")
        raise SystemExit(1) from None


def _stop_when_orphaned() -> None:
    supervisor = multiprocessing.parent_process()
    assert supervisor is not None
    supervisor.join()
    os.kill(os.getpid(), signal.SIGTERM)


class _Worker:
    def __init__(self, settings: ServeSettings, slot: _Slot) -> None:
        # Both ends stay open here, so only the worker's message makes this one readable.
        self._started, self._theirs = _SPAWN.Pipe(duplex=False)
        self.process = _SPAWN.Process(target=_work, args=(settings, slot, self._theirs))
        self.process.start()
        assert self.process.pid
        self.pid = self.process.pid

    @property
    def has_started(self) -> bool:
        return self._started.poll()


def supervise(settings: ServeSettings) -> int:
    if not hasattr(signal, "SIGHUP"):
        raise FlowsieveError("--workers needs Linux or macOS")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flowsieve-")))
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
        from flowsieve.compiled import compile_in_background
        from flowsieve.http.server import state_for
        from flowsieve.runtime.gpu_process import running_gpu_process
        from flowsieve.runtime.inputs import Inputs
        from flowsieve.runtime.remote import share_state
        from flowsieve.runtime.served import ServedPipeline, load_models

        sockets = listen(settings, settings.workers)
        state = stack.enter_context(state_for(settings, sockets[0]))
        if state.store.database.path is None:
            raise FlowsieveError("--workers needs a state folder that can be written: --state-dir")
        compile_in_background()
        address = share_state(state)
        gpu = stack.enter_context(running_gpu_process(settings.device, folder))
        models = None
        if settings.has_inputs:
            models = load_models(settings)
            pipeline = ServedPipeline(models, state)
            stack.enter_context(pipeline.running())
            stack.enter_context(Inputs(settings).running(pipeline))
        # The tracker must give way quickly to a worker that waits for the context.
        sys.setswitchinterval(0.0005)
        slots = [
            _Slot(listening, folder / f"bundles-{number}", address, state.store.database, gpu)
            for number, listening in enumerate(sockets)
        ]
        return _keep_running(settings, slots, state, models)


def _keep_running(
    settings: ServeSettings, slots: list[_Slot], state: State, own_models: Models | None
) -> int:
    from prometheus_client.multiprocess import mark_process_dead

    from flowsieve.http.server import handle_signals

    stop = threading.Event()
    workers = [_Worker(settings, slot) for slot in slots]

    def pass_on_reload() -> None:
        if own_models:
            own_models.request_reload()
        for worker in workers:
            if worker.has_started and worker.process.is_alive():
                os.kill(worker.pid, signal.SIGHUP)

    handle_signals(stop.set, pass_on_reload)
    has_served = False
    try:
        while not stop.is_set():
            wait([worker.process.sentinel for worker in workers], 0.2)
            has_served = has_served or all(worker.has_started for worker in workers)
            for number, worker in enumerate(workers):
                if worker.process.is_alive() or stop.is_set():
                    continue
                if not worker.has_started and not has_served:
                    return 1
                log.error("replacing a worker", extra={"exit_code": worker.process.exitcode})
                # Its counters' files stay, so that no total goes down.
                mark_process_dead(worker.pid)  # type: ignore[no-untyped-call]
                state.abandon(worker.pid)
                if not worker.has_started:
                    time.sleep(_RESTART_PAUSE_SECONDS)
                workers[number] = _Worker(settings, slots[number])
        return 0
    finally:
        for slot in slots:
            slot.listening.close()
        for worker in workers:
            worker.process.terminate()
        for worker in workers:
            worker.process.join()
