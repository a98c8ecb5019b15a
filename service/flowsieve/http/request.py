"""What a request to `/classify` asks for, from its query and headers."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl

from starlette.types import Scope

from flowsieve.errors import FlowsieveError, UnsupportedFormatError
from flowsieve.flows.cells import show
from flowsieve.http.access import Headers
from flowsieve.http.problems import RefusalError
from flowsieve.runtime.sites import checked_site

_MAX_OPTION_BYTES = 1_000
_YES, _NO = ("", "1", "true", "yes", "on"), ("0", "false", "no", "off")
# The bytes decide the container. Types that clients send when they were told nothing are let by.
_READABLE_TYPE = re.compile(
    rb"\s*($|text/(plain|csv|tab-separated-values)|[^;]*(json|csv|parquet|arrow|zip|zstd|xz|octet-stream"
    rb"|x-www-form-urlencoded|ms-excel|zeek|tsv|log))",
    re.IGNORECASE,
)


class Options(NamedTuple):
    model: str | None
    explain: bool
    summary: bool
    says_json: bool
    site: str
    context: bool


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
    if content_encoding.lower() not in (b"", b"identity", b"gzip", b"x-gzip", b"zstd"):
        raise UnsupportedFormatError("the content encodings read are gzip and zstd")
    try:
        given = dict(parse_qsl(query.decode(), keep_blank_values=True, errors="strict"))
        site = checked_site(given.pop("site", ""))
    except UnicodeError:
        raise RefusalError(400, "the query is not UTF-8") from None
    except FlowsieveError as error:
        raise RefusalError(400, str(error)) from None
    model, reply = given.pop("model", None), given.pop("reply", "full")
    explain, context = _pop_switch(given, "explain", "off"), _pop_switch(given, "context", "on")
    if given:
        unknown, known = show(next(iter(given))), "model, site, context, explain or reply"
        raise RefusalError(400, f"{unknown} is not a query parameter; try {known}")
    if reply not in ("full", "summary"):
        raise RefusalError(400, f"reply: expected full or summary, got {show(reply)}")
    says_json = b"json" in content_type.lower()
    return Options(model, explain, reply == "summary", says_json, site, context)


def _pop_switch(given: dict[str, str], name: str, default: str) -> bool:
    value = given.pop(name, default).lower()
    if value not in _YES + _NO:
        raise RefusalError(400, f"{name}: expected true or false, got {show(value)}")
    return value in _YES
