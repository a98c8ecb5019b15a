"""The subclasses of uvicorn's HTTP protocol, and the only code that uses its internals.

They add what uvicorn lacks: limits on slow clients, long headers and the number of connections;
replies to clients that offer an upgrade or half-close; and a short path for small requests.
"""

import asyncio
from typing import TYPE_CHECKING, Any

import httptools
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from flowsieve.http.access import HEALTH_CHECKS
from flowsieve.http.admission import Bodies
from flowsieve.http.problems import problem
from flowsieve.http.request import Options
from flowsieve.http.settings import ServiceSettings
from flowsieve.runtime import metrics

if TYPE_CHECKING:
    from flowsieve.http.batching import Batcher

MAX_HEADER_BYTES = 32_768
# A client must finish, or move this much, within each time-out.
PROGRESS_BYTES = 16_384
_LOOKS_PER_TIMEOUT = 5
_REFUSED_BYTES_A_SECOND = 4_000_000
_CLOSE = {"Connection": "close"}
_REPLY = b"HTTP/1.1 200 OK\r\n%bcontent-type: application/json\r\ncontent-length: %d\r\n%b\r\n%b"


class LimitedConnection(HttpToolsProtocol):
    """Progress is looked at on a timer, so that a request pays almost nothing for it."""

    def __init__(self, *args: Any, settings: ServiceSettings, **options: Any) -> None:
        super().__init__(*args, **options)
        self._settings = settings
        self._received = self._before_request = self._outside_body = 0
        self._idle_looks = self._unread = 0
        self._progress: object = None
        self._received_when_answered = -1
        self._is_half_closed = False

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

    def data_received(self, data: bytes | memoryview) -> None:
        request = self.cycle
        self._received += len(data)
        self._outside_body += len(data)
        self._parse(data)
        if self.cycle is not request:
            self._outside_body, self._before_request = 0, self._received - len(data)
        elif self._outside_body > MAX_HEADER_BYTES:
            self._refuse(431, f"the headers are longer than {MAX_HEADER_BYTES:,} bytes")

    def _parse(self, data: bytes | memoryview) -> None:
        while True:
            try:
                self.parser.feed_data(data)
                return None
            except httptools.HttpParserError:
                self.logger.warning("Invalid HTTP request received.")
                return self._refuse(400, "the request is not valid HTTP/1.1")
            except httptools.HttpParserUpgrade as upgrade:
                if self.parser.get_method() == b"CONNECT":
                    return self._refuse(400, "this service is not a proxy")
                data = self._decline_upgrade() + data[upgrade.args[0] :]

    def _decline_upgrade(self) -> bytes:
        """The parser skips the body of a request that offers one, so it starts again without."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        headers = _header_lines([header for header in self.headers if header[0] != b"upgrade"])
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, headers)

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client that has sent everything may close its half and still wait for the reply."""
        self._is_half_closed = True
        self._close_when_answered()
        return self.scheme == "http"  # asyncio has no half-closed TLS

    def _close_when_answered(self) -> None:
        request = self.cycle
        if request is None or request.response_complete:
            self.transport.close()
        elif request.more_body and not self.pipeline:
            self._refuse(400, "the connection ended before the body did")

    def on_body(self, body: bytes) -> None:
        self._outside_body = 0
        request = self.cycle
        if request.body or request.response_complete or len(body) <= HIGH_WATER_LIMIT:
            super().on_body(body)
        else:
            # uvicorn would copy it into its buffer, and out again.
            request.body = body  # type: ignore[assignment]
            self.flow.pause_reading()
            request.message_event.set()

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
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
            self.cycle.body = bytearray()
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():
            # uvicorn would set a timer here for every request. `_look` does its job.
            self._received_when_answered = self._received
            self.flow.resume_reading()
        if self._is_half_closed:
            self._close_when_answered()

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
        has_begun = self.scope is not None or status == 400
        if has_begun and not is_answered and not self.transport.is_closing():
            metrics.requests(status).inc()
            refusal = problem(status, detail, _CLOSE)
            head = _header_lines(refusal.raw_headers)
            self.transport.write(b"%b%b\r\n%b" % (STATUS_LINE[status], head, bytes(refusal.body)))
        self.transport.close()


class DirectConnection(LimitedConnection):
    """Answers small requests itself, since an ASGI task costs more than their verdicts.

    It only ever answers 200. Anything else is handed to the app, as if it had not looked.
    """

    def __init__(self, *args: Any, batcher: Batcher, **options: Any) -> None:
        super().__init__(*args, **options)
        self._batcher = batcher
        self._kept: RequestResponseCycle
        self._awaited: Options | None = None
        """Set while the body of the kept request is arriving."""

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        is_plain = (
            cycle.more_body
            and app is self.config.loaded_app
            and not (cycle.waiting_for_100_continue or self.flow.write_paused)
        )
        if is_plain and (options := self._batcher.accepts(cycle.scope)):
            self._kept, self._awaited = cycle, options
        else:
            super()._start_asgi_task(cycle, app)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if options := self._awaited:
            self._awaited = None
            self._batcher.submit(options, bytes(self._kept.body), self._answer)

    def shutdown(self) -> None:
        # A task is what the server waits for, and tells when time is up.
        if self._awaited:
            self._awaited = None
            self._answer(None)
        super().shutdown()

    def _answer(self, reply: bytes | None) -> None:
        cycle = self._kept
        if reply is None:
            super()._start_asgi_task(cycle, self.app)
        elif not self.transport.is_closing():
            date = _header_lines(cycle.default_headers)
            closing = b"" if cycle.keep_alive else b"connection: close\r\n"
            self.transport.write(_REPLY % (date, len(reply), closing, reply))
            cycle.response_started = cycle.response_complete = True
            if closing:
                self.transport.close()
            self.on_response_complete()


def _header_lines(headers: list[tuple[bytes, bytes]]) -> bytes:
    return b"".join([b"%b: %b\r\n" % header for header in headers])
