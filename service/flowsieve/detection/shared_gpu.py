"""One process holds the GPU for all workers. Rows travel in shared memory, orders on a socket.

Each CUDA process costs hundreds of megabytes, and a GPU runs only one process's work at a time.
"""

import fcntl
import hashlib
import mmap
import os
import socket
import struct
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from flowsieve.arrays import Matrix
from flowsieve.detection.gpu_stages import GpuStages
from flowsieve.detection.sessions import detect_in_slices, in_slices
from flowsieve.errors import DeviceError

_SCALE, _DETECT, _CLASSIFY = range(3)
# What to do, the number of rows and the threshold.
_ORDER = struct.Struct("iid")

_address: Path | None = None


def use_gpu_process(address: Path | None) -> None:
    """From now on this process leaves the GPU to the one that listens there."""
    global _address
    _address = address


@contextmanager
def opened_gpu(models: Sequence[bytes], width: int) -> Iterator[GpuStages | SharedStages]:
    """Workers take turns inside, so that none times the GPU while the others do."""
    if _address is None:
        yield GpuStages.open(models, width)
        return
    with _address.with_suffix(".lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        yield SharedStages(_address, models, width)


class _Exchange:
    """The matrices that a worker's thread and the GPU's process both see."""

    def __init__(self, descriptor: int, widths: Sequence[int], rows: int) -> None:
        os.ftruncate(descriptor, 4 * rows * sum(widths))
        values = np.frombuffer(mmap.mmap(descriptor, 0), np.float32)
        os.close(descriptor)
        parts = np.split(values, rows * np.cumsum(widths[:-1]))
        self.features, self.scaled, self.scores, self.shares = (
            part.reshape(rows, -1) for part in parts
        )


class _Channel:
    """One thread's line to the GPU's process, which keeps a bundle open while it has any."""

    def __init__(self, address: Path, key: bytes, bundle: tuple[Sequence[bytes], int]) -> None:
        with socket.socket(socket.AF_UNIX) as line:
            line.connect(str(address))
            self._connection = Connection(line.detach())
        self._connection.send(key)
        if not (is_open := self._answer()):
            self._connection.send(bundle)
        self.widths, self.sizes = is_open or self._answer()
        self.exchange = _Exchange(recv_handle(self._connection), self.widths, self.sizes[-1])

    def scale(self, features: Matrix) -> Matrix:
        self._order(_SCALE, features, self.exchange.features)
        return self.exchange.scaled[: len(features)].copy()

    def detect(self, features: Matrix, threshold: float) -> tuple[Matrix, Matrix]:
        attacks = self._order(_DETECT, features, self.exchange.features, threshold)
        return self.exchange.scores[: len(features)].copy(), self.exchange.scaled[:attacks].copy()

    def classify(self, scaled: Matrix) -> Matrix:
        self._order(_CLASSIFY, scaled, self.exchange.scaled)
        return self.exchange.shares[: len(scaled)].copy()

    def _order(self, kind: int, rows: Matrix, place: Matrix, threshold: float = 0) -> int:
        place[: len(rows)] = rows
        self._connection.send_bytes(_ORDER.pack(kind, len(rows), threshold))
        return int(self._answer())

    def _answer(self) -> Any:
        if isinstance(answer := self._connection.recv(), str):
            raise DeviceError(answer)
        return answer


class SharedStages:
    """A bundle's stages in the GPU's process."""

    def __init__(self, address: Path, models: Sequence[bytes], width: int) -> None:
        key = b"".join(hashlib.sha256(model).digest() for model in models)
        self._connect = partial(_Channel, address, key, (models, width))
        self._idle: deque[_Channel] = deque()
        self.widths, self.sizes = self._with_channel(lambda first: (first.widths, first.sizes))

    def scale(self, features: Matrix) -> Matrix:
        return self._with_channel(lambda to: in_slices(to.scale, features, to.sizes[-1]))

    def detect(self, features: Matrix, threshold: float) -> tuple[Matrix, Matrix]:
        return self._with_channel(
            lambda to: detect_in_slices(to, features, threshold, to.sizes[-1])
        )

    def classify(self, scaled: Matrix) -> Matrix:
        return self._with_channel(lambda to: in_slices(to.classify, scaled, to.sizes[-1]))

    def _with_channel[Result](self, work: Callable[[_Channel], Result]) -> Result:
        """A channel that has failed is not used again."""
        try:
            channel = self._take_idle() or self._connect()
            result = work(channel)
        except (OSError, EOFError) as error:
            raise DeviceError("the process that holds the GPU has ended") from error
        self._idle.append(channel)
        return result

    def _take_idle(self) -> _Channel | None:
        with suppress(IndexError):
            return self._idle.pop()
        return None


class GpuServer:
    """Answers each channel on a thread of its own. Orders that wait together share a batch."""

    def __init__(self) -> None:
        self._open: WeakValueDictionary[bytes, GpuStages] = WeakValueDictionary()

    def serve(self, listening: socket.socket) -> NoReturn:
        while True:
            connection = Connection(listening.accept()[0].detach())
            threading.Thread(target=self._attend, args=(connection,), daemon=True).start()

    def _attend(self, connection: Connection) -> None:
        with connection, suppress(EOFError, ConnectionError):
            key = connection.recv()
            try:
                _obey(connection, self._stages_for(key, connection))
            except EOFError, ConnectionError:
                raise
            except Exception as error:  # onnxruntime's errors share no other base
                self._open.pop(key, None)  # A reload then opens it afresh.
                connection.send(str(error))

    def _stages_for(self, key: bytes, connection: Connection) -> GpuStages:
        if (stages := self._open.get(key)) is None:
            connection.send(None)
            stages = self._open[key] = GpuStages.open(*connection.recv())
        return stages


def _obey(connection: Connection, stages: GpuStages) -> NoReturn:
    connection.send((stages.widths, stages.sizes))
    with TemporaryFile() as file:
        descriptor = os.dup(file.fileno())
    send_handle(connection, descriptor, None)
    exchange = _Exchange(descriptor, stages.widths, stages.sizes[-1])
    while True:
        kind, count, threshold = _ORDER.unpack(connection.recv_bytes())
        if kind == _DETECT:
            exchange.scores[:count], attacks = stages.detect(exchange.features[:count], threshold)
            count = len(attacks)
            exchange.scaled[:count] = attacks
        elif kind == _CLASSIFY:
            exchange.shares[:count] = stages.classify(exchange.scaled[:count])
        else:
            exchange.scaled[:count] = stages.scale(exchange.features[:count])
        connection.send(count)
