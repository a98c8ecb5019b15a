"""What a request to `/classify` asks for, from its query and headers."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl

from starlette.types import Scope

from flowsieve.errors import UnsupportedFormatError
from flowsieve.flows.cells import show
from flowsieve.http.access import Headers
from flowsieve.http.problems import RefusalError

_MAX_OPTION_BYTES = 1_000
_YES, _NO = ("", "1", "true", "yes", "on"), ("0", "false", "no", "off")
# The bytes decide the container. Types that clients send when they were told nothing are let by.
_READABLE_TYPE = re.compile(
    rb"\s*($|text/(plain|csv|tab-separated-values)|[^;]*(json|csv|parquet|arrow|gzip|octet-stream"
    rb"|x-www-form-urlencoded|ms-excel|zeek|tsv|log))",
    re.IGNORECASE,
)


class Options(NamedTuple):
    model: str | None
    explain: bool
    summary: bool
    says_json: bool


def options_of(scope: Scope, headers: Headers) -> Options:
    content = headers.get(b"content-type", b""), headers.get(b"content-encoding", b"")
    return _read_options(scope["query_string"], *content)


@lru_cache(maxsize=64)
def _read_options(query: bytes, content_type: bytes, content_encoding: bytes) -> Options:
    """Only accepted options are cached, so the cache's size is bounded too."""
    if len(query) + len(content_type) + len(content_encoding) > _MAX_OPTION_BYTES:
        raise RefusalError(400, "the query or a content header is too long")
    if not _READABLE_TYPE.match(content_type):
        raise UnsupportedFormatError(
            f"cannot read {show(content_type.decode('latin-1'))}; "
            "send JSON, NDJSON, CSV, a Zeek log, Parquet or Arrow as the body itself"
        )
    if content_encoding.lower() not in (b"", b"identity", b"gzip", b"x-gzip"):
        raise UnsupportedFormatError("the only content encoding read is gzip")
    given = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    model = given.pop("model", None)
    explain, reply = given.pop("explain", "false").lower(), given.pop("reply", "full")
    if given:
        unknown = show(next(iter(given)))
        raise RefusalError(400, f"{unknown} is not a query parameter; try model, explain or reply")
    if explain not in _YES + _NO:
        raise RefusalError(400, f"explain: expected true or false, got {show(explain)}")
    if reply not in ("full", "summary"):
        raise RefusalError(400, f"reply: expected full or summary, got {show(reply)}")
    return Options(model, explain in _YES, reply == "summary", b"json" in content_type.lower())
