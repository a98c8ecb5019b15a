"""One batch for the rows of all the threads that wait for a device. Nothing waits for company."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from flowsieve.arrays import Matrix
from flowsieve.errors import DeviceError


@dataclass(slots=True, eq=False)
class _Request:
    rows: Matrix
    keep: Callable[..., Any]
    result: Any = None
    failure: str | None = "the batch was interrupted"
    is_done: bool = False


class Merger:
    """`run` takes up to `most_rows` in parts, and gives matrices with a row for each."""

    def __init__(
        self,
        run: Callable[[Sequence[Matrix]], Sequence[Matrix]],
        most_rows: int,
        lock: threading.Lock,
    ) -> None:
        self._run, self._most_rows, self._lock = run, most_rows, lock
        self._waiting: deque[_Request] = deque()

    def __call__[Kept](self, rows: Matrix, keep: Callable[..., Kept]) -> Kept:
        """`keep` is given these rows of each matrix, and must copy what it returns."""
        request = _Request(rows, keep)
        self._waiting.append(request)
        with self._lock:
            while not request.is_done:
                self._answer(self._next_batch())
        if request.failure is not None:
            raise DeviceError(request.failure)
        kept: Kept = request.result
        return kept

    def _next_batch(self) -> list[_Request]:
        batch = [self._waiting.popleft()]
        room = self._most_rows - len(batch[0].rows)
        while self._waiting and (room := room - len(self._waiting[0].rows)) >= 0:
            batch.append(self._waiting.popleft())
        return batch

    def _answer(self, batch: list[_Request]) -> None:
        try:
            matrices, stop = self._run([request.rows for request in batch]), 0
            for request in batch:
                start, stop = stop, stop + len(request.rows)
                request.result = request.keep(*(matrix[start:stop] for matrix in matrices))
                request.failure = None
        except Exception as error:
            # Only its text: the error itself would keep the device's memory in a cycle.
            for request in batch:
                request.failure = str(error)
        finally:
            for request in batch:
                request.is_done = True
