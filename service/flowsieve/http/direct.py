"""Answer small requests from the connection itself. An ASGI task costs more than their verdicts."""

from typing import Any

from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from flowsieve.errors import FlowsieveError
from flowsieve.http.access import Access
from flowsieve.http.batching import Batcher
from flowsieve.http.classify import SMALL_BODY
from flowsieve.http.connections import LimitedConnection
from flowsieve.http.request import Options, options_of

_REPLY = b"HTTP/1.1 200 OK\r\n%bcontent-type: application/json\r\ncontent-length: %d\r\n%b\r\n%b"


class DirectConnection(LimitedConnection):
    """It only ever answers 200. Anything else is handed to the app, as if it had not looked."""

    def __init__(self, *args: Any, access: Access, batcher: Batcher, **options: Any) -> None:
        super().__init__(*args, **options)
        self._access = access
        self._batcher = batcher
        self._kept: RequestResponseCycle
        self._awaited: Options | None = None
        """Set while the body of the kept request is arriving."""

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        is_plain = cycle.more_body and not (
            cycle.waiting_for_100_continue or self.flow.write_paused
        )
        if is_plain and app is self.config.loaded_app and (options := self._if_small(cycle.scope)):
            self._kept, self._awaited = cycle, options
        else:
            super()._start_asgi_task(cycle, app)

    def _if_small(self, scope: Any) -> Options | None:
        if scope["path"] != "/classify" or scope["method"] != "POST":
            return None
        headers = dict(scope["headers"])
        if not 0 < int(headers.get(b"content-length", 0)) <= SMALL_BODY:
            return None
        try:
            self._access.check("/classify", headers)
            options = options_of(scope, headers)
        except FlowsieveError:
            return None
        return None if options.explain or options.summary else options

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if options := self._awaited:
            self._awaited = None
            self._batcher.submit(options.model, bytes(self._kept.body), self._answer)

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
            date = b"".join([b"%b: %b\r\n" % header for header in cycle.default_headers])
            closing = b"" if cycle.keep_alive else b"connection: close\r\n"
            self.transport.write(_REPLY % (date, len(reply), closing, reply))
            cycle.response_started = cycle.response_complete = True
            if closing:
                self.transport.close()
            self.on_response_complete()
