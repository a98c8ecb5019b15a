"""Bound what a worker holds: refuse early, and keep large requests away from small ones."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from flowsieve.errors import InputTooLargeError
from flowsieve.flows.limits import MEGABYTE
from flowsieve.http.problems import RefusalError
from flowsieve.http.settings import ServeSettings

MAX_QUEUE_SECONDS = 5.0


def overloaded() -> RefusalError:
    return RefusalError(429, "the service is at capacity; send this again shortly")


class Lane:
    """Threads that take requests in turn, so that the event loop stays free."""

    def __init__(self, name: str, threads: int = 1) -> None:
        self._threads, self._width = ThreadPoolExecutor(threads, name), threads
        self._arrivals: deque[float] = deque()

    async def run(self, work: Callable[[], bytes]) -> bytes:
        now = monotonic()
        # The first in line are being served; the next shows how long the wait has become.
        if (
            len(self._arrivals) > self._width
            and now - self._arrivals[self._width] > MAX_QUEUE_SECONDS
        ):
            raise overloaded()
        self._arrivals.append(now)

        def unless_stale() -> bytes:
            # A burst is let in before its wait shows.
            if monotonic() - now > 2 * MAX_QUEUE_SECONDS:
                raise overloaded()
            return work()

        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, unless_stale)
        finally:
            self._arrivals.remove(now)


class Bodies:
    """Counts the bytes of the request bodies in memory."""

    unread = 0
    """The bytes of replies that clients have yet to take. This process's connections keep it."""

    def __init__(self, settings: ServeSettings) -> None:
        self._max_body = settings.max_body_mb * MEGABYTE
        self._max_held = settings.max_pending_mb * MEGABYTE
        self._held = 0

    def admit(self, declared: int) -> None:
        """Refuse by the declared size, before anything is read."""
        if declared > self._max_body:
            raise self._too_large()
        held = self._held + Bodies.unread
        if held and held + declared > self._max_held:
            raise overloaded()

    async def read(self, message: Message, receive: Receive) -> bytes:
        """Read a body from its first message on. The caller must `release` it."""
        parts, size = [], 0
        try:
            while True:
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                parts.append(message["body"])
                size += len(parts[-1])
                self._held += len(parts[-1])
                if size > self._max_body:
                    raise self._too_large()
                # Bytes count as they arrive, so that a slow client reserves nothing.
                if self._held + Bodies.unread > max(size, self._max_held):
                    raise overloaded()
                if not message["more_body"]:
                    return b"".join(parts)
                message = await receive()
        except BaseException:
            self._held -= size
            raise

    def release(self, body: bytes) -> None:
        self._held -= len(body)

    def _too_large(self) -> InputTooLargeError:
        return InputTooLargeError(f"the body is larger than {self._max_body:,} bytes")
