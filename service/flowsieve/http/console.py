"""The console: one static page, which fetches everything it shows from this server."""

import gzip
import time
from functools import cache

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse

from flowsieve.http.report import MEDIA_TYPES, STATIC
from flowsieve.invented_day import invented_day

_FILES = {
    path.relative_to(STATIC).as_posix(): path
    for path in STATIC.rglob("*")
    if path.suffix in MEDIA_TYPES
}
_HEADERS = {
    # With trusted types required, the browser itself refuses to turn a string into markup.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def page() -> FileResponse:
    return await asset("index.html")


@router.get("/console/sample.csv.gz")
def sample() -> Response:
    return Response(_sample(), headers=_HEADERS, media_type="application/gzip")


@router.get("/console/{name:path}")
async def asset(name: str) -> FileResponse:
    if name not in _FILES:
        raise HTTPException(404, "the console has no such file")
    return FileResponse(_FILES[name], headers=_HEADERS, media_type=MEDIA_TYPES[_FILES[name].suffix])


@cache
def _sample() -> bytes:
    """Made once, since it is served without a token."""
    return gzip.compress(invented_day(time.time()), 3)
