"""Keep the process that holds the GPU running, for as long as there are workers."""

import logging
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from pathlib import Path

from flowsieve.detection import cuda
from flowsieve.detection.sessions import Device
from flowsieve.detection.shared_gpu import GpuServer, use_gpu_process
from flowsieve.errors import DeviceError
from flowsieve.logs import start_logging

_POLL_SECONDS = 0.5

log = logging.getLogger(__name__)


@contextmanager
def running_gpu_process(device: Device, private_folder: Path) -> Iterator[Path | None]:
    """Gives its address, which this process uses too, or None if no GPU will be used."""
    if device == "cpu" or not _has_driver():
        yield None
        return
    address, stop = private_folder / "gpu", threading.Event()
    # It stays open here, so a worker that connects during a restart only waits.
    with socket.create_server(str(address), family=socket.AF_UNIX) as listening:
        keeper = threading.Thread(target=_keep_running, args=(listening, _start(listening), stop))
        keeper.start()
        use_gpu_process(address)
        try:
            yield address
        finally:
            stop.set()
            keeper.join()


def _has_driver() -> bool:
    try:
        cuda.driver()
    except DeviceError:
        return False
    return True


def _start(listening: socket.socket) -> BaseProcess:
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(listening,))
    process.start()
    log.info("started the GPU's process", extra={"pid": process.pid})
    return process


def _keep_running(listening: socket.socket, process: BaseProcess, stop: threading.Event) -> None:
    while not stop.wait(_POLL_SECONDS):
        if not process.is_alive():
            log.error("the GPU's process ended", extra={"exit_code": process.exitcode})
            process = _start(listening)
    process.kill()
    process.join()


def _serve(listening: socket.socket) -> None:
    # A signal to the whole group must leave it running until the workers have drained.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    start_logging()
    threading.Thread(target=GpuServer().serve, args=(listening,), daemon=True).start()
    supervisor = multiprocessing.parent_process()
    assert supervisor is not None
    supervisor.join()
    os._exit(1)
