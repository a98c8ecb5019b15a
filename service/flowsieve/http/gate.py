"""The one wrapper around every route: access first, and every error as a problem."""

from asyncio import CancelledError
from collections.abc import Awaitable, Callable

from starlette.types import ASGIApp, Receive, Scope, Send

from flowsieve.http.access import Access, Headers
from flowsieve.http.problems import problem_for
from flowsieve.runtime import metrics

Handler = Callable[[Scope, Headers, Receive, Send], Awaitable[None]]


class Gate:
    """`POST /classify` goes straight to its handler, since FastAPI's routing would cost more."""

    def __init__(self, app: ASGIApp, access: Access, classify: Handler | None = None) -> None:
        self._app = app
        self._access = access
        self._classify = classify

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        path, headers = scope["path"], dict(scope["headers"])
        try:
            self._access.check(path, headers)
            if path == "/classify" and scope["method"] == "POST" and self._classify:
                return await self._classify(scope, headers, receive, send)
        except (Exception, CancelledError) as error:
            response = problem_for(error)
            if path == "/classify":
                metrics.requests(response.status_code).inc()
            return await response(scope, receive, send)
        return await self._app(scope, receive, send)
