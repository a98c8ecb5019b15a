"""A FastAPI route that answers every error as a problem."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from flowsieve.errors import FlowsieveError
from flowsieve.http.problems import problem, problem_for

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


class ProblemRoute(APIRoute):
    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                return await self.handle_with(handle, request)
            except RequestValidationError as error:
                return problem(400, _first_fault(error))
            except (FlowsieveError, MemoryError) as error:
                return problem_for(error)

        return guarded

    async def handle_with(self, handle: Handler, request: Request) -> Response:
        return await handle(request)


def _first_fault(error: RequestValidationError) -> str:
    fault = error.errors()[0]
    where = next((part for part in fault["loc"][1:] if isinstance(part, str)), fault["loc"][0])
    if fault["type"] == "extra_forbidden":
        return f"'{where[:64]}' is not known here; /docs lists what is"
    if isinstance(fault.get("input"), bytes):
        return "send the body as `Content-Type: application/json`"
    return f"{where}: {fault['msg'].removeprefix('Value error, ')[:300]}"
