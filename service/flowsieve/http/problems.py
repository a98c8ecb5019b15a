"""Errors as RFC 9457 problems. This is the one place that gives an error its HTTP status."""

import logging
from asyncio import CancelledError
from http import HTTPStatus

import msgspec
from starlette.responses import Response

from flowsieve.errors import (
    DeviceError,
    FlowsieveError,
    InputTooLargeError,
    NoFittingBundleError,
    UnreadableInputError,
    UnsupportedFormatError,
)
from flowsieve.incidents.store.triage import ConflictError, NotFoundError

MEDIA_TYPE = "application/problem+json"

log = logging.getLogger(__name__)


class RefusalError(FlowsieveError):
    """A refusal that only HTTP has."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


_STATUSES: dict[type[BaseException], int] = {
    UnreadableInputError: 400,
    NotFoundError: 404,
    ConflictError: 409,
    InputTooLargeError: 413,
    UnsupportedFormatError: 415,
    NoFittingBundleError: 422,
    DeviceError: 503,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "5"},
}


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    body = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail.encode(errors="replace").decode(),
    }
    headers = _HEADERS.get(status, {}) | (headers or {})
    return Response(msgspec.json.encode(body), status, headers, MEDIA_TYPE)


def problem_for(error: BaseException) -> Response:
    # uvicorn cancels the requests that outlast the drain.
    if isinstance(error, CancelledError):
        return problem(503, "the service is stopping; send this again")
    if isinstance(error, MemoryError):
        log.error("a request ran out of memory")
        return problem(503, "the service is out of memory; send this again, or in smaller parts")
    status = error.status if isinstance(error, RefusalError) else _STATUSES.get(type(error))
    if status is None:
        log.error("a request failed", exc_info=error)
        return problem(500, "flowsieve failed on this request; its log says why")
    return problem(status, str(error))
