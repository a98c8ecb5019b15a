"""Limits on connections, of which uvicorn has none: slow clients, long headers, their number."""

import asyncio
from contextlib import suppress
from typing import Any

from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from flowsieve.http.access import HEALTH_CHECKS
from flowsieve.http.admission import Bodies
from flowsieve.http.problems import problem
from flowsieve.http.settings import ServiceSettings
from flowsieve.runtime import metrics

MAX_HEADER_BYTES = 32_768
# A client must finish, or move this much, within each time-out.
PROGRESS_BYTES = 16_384
_LOOKS_PER_TIMEOUT = 5
_REFUSED_BYTES_A_SECOND = 4_000_000
_CLOSE = {"Connection": "close"}


class LimitedConnection(HttpToolsProtocol):
    """Progress is looked at on a timer, so that a request pays almost nothing for it."""

    def __init__(self, *args: Any, settings: ServiceSettings, **options: Any) -> None:
        super().__init__(*args, **options)
        self._settings = settings
        self._received = self._before_request = self._outside_body = 0
        self._idle_looks = self._unread = 0
        self._progress: object = None
        self._received_when_answered = -1

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > self._settings.max_connections:
            self.app = self._only_health_checks
        self._look_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._hold(0)
        super().connection_lost(exc)

    def pause_writing(self) -> None:
        self._hold(self.transport.get_write_buffer_size())
        super().pause_writing()

    def resume_writing(self) -> None:
        self._hold(0)
        super().resume_writing()

    def _hold(self, unread: int) -> None:
        Bodies.unread += unread - self._unread
        self._unread = unread

    def data_received(self, data: bytes) -> None:
        request = self.cycle
        self._received += len(data)
        self._outside_body += len(data)
        super().data_received(data)
        if self.cycle is not request:
            self._outside_body, self._before_request = 0, self._received - len(data)
        elif self._outside_body > MAX_HEADER_BYTES:
            self._refuse(431, f"the headers are longer than {MAX_HEADER_BYTES:,} bytes")

    def on_body(self, body: bytes) -> None:
        self._outside_body = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self.cycle.response_complete:
            self._rest_after_refusal()
        else:
            super().on_message_complete()

    def _rest_after_refusal(self) -> None:
        """A refused body had to be read, or the answer might be lost. Take no other at once."""
        size = self._received - self._before_request
        self.flow.pause_reading()
        self.loop.call_later(min(size / _REFUSED_BYTES_A_SECOND, 1), self._read_again)

    def _read_again(self) -> None:
        if not self.transport.is_closing():
            self.flow.resume_reading()

    def on_response_complete(self) -> None:
        # uvicorn would keep what came of a refused body for as long as the connection lives.
        if self.cycle.response_complete:
            self.cycle.body.clear()
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():
            # uvicorn would set a timer here for every request. `_look` does its job.
            self._received_when_answered = self._received
            self.flow.resume_reading()

    async def _only_health_checks(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in HEALTH_CHECKS:
            self.cycle.keep_alive = False
            return await self.config.loaded_app(scope, receive, send)  # type: ignore[no-any-return]
        metrics.requests(429).inc()
        refusal = problem(429, "the service has too many connections", _CLOSE)
        return await refusal(scope, receive, send)

    def _look_later(self) -> None:
        pause = self._settings.client_timeout / _LOOKS_PER_TIMEOUT
        self._timer = self.loop.call_later(pause, self._look)

    def _look(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        is_between_requests = self._received_when_answered == self._received and not unsent
        moved = (self._received // PROGRESS_BYTES, unsent // PROGRESS_BYTES)
        progress = (self.cycle, is_between_requests, moved)
        waits = is_between_requests or unsent or self._waits_for_request()
        self._idle_looks = self._idle_looks + 1 if waits and progress == self._progress else 0
        self._progress = progress if waits else None
        patience = self.timeout_keep_alive if is_between_requests else self._settings.client_timeout
        if self._idle_looks * self._settings.client_timeout < patience * _LOOKS_PER_TIMEOUT:
            self._look_later()
        elif is_between_requests:
            self.transport.close()
        elif unsent:
            self.transport.abort()
        else:
            self._refuse(408, f"too little came in {self._settings.client_timeout:g} seconds")

    def _waits_for_request(self) -> bool:
        if self.flow.read_paused:
            return False
        return self.cycle is None or self.cycle.response_complete or self.cycle.more_body

    def _refuse(self, status: int, detail: str) -> None:
        """Close, with an answer if a request has begun and has none yet."""
        request = self.cycle
        is_answered = (
            request is not None and request.scope is self.scope and request.response_started
        )
        if self.scope is not None and not is_answered and not self.transport.is_closing():
            metrics.requests(status).inc()
            refusal = problem(status, detail, _CLOSE)
            head = b"".join(b"%b: %b\r\n" % header for header in refusal.raw_headers)
            self.transport.write(b"%b%b\r\n%b" % (STATUS_LINE[status], head, bytes(refusal.body)))
        self.transport.close()


def allow_many_connections() -> None:
    """The usual limit of 1,024 open files would be met before ours, and with no answer."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
