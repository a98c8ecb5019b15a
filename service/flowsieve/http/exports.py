"""A list as a file to download, written a page at a time."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import msgspec
from starlette.responses import StreamingResponse

from flowsieve.incidents.changes import Record
from flowsieve.incidents.store.search import Page

_PAGE = 2000
_WHO = ("site", "host", "source", "destination", "port", "name")
_WHEN = ("flows", "first_seen", "last_seen", "reason")
_COLUMNS = {
    "incidents": (
        *("id", "severity", "family", "attack_type", "status", "triage"),
        *(*_WHO, *_WHEN, "note", "allowed_by"),
    ),
    "leads": ("id", "score", "family", "attack_type", *_WHO, "protocol", *_WHEN, "factors"),
    "hosts": (
        *("host", "site", "at_home", "severity", "families", "incidents", "new", "open"),
        *("leads", "lead_score", "last_seen", "reason"),
    ),
    "entries": ("id", "entry", "note", "created", "expires", "from_settings"),
}


def download(
    name: str, form: Literal["csv", "json"], read: Callable[[int, str | None], Page]
) -> StreamingResponse:
    """`read` takes a limit and a cursor."""

    def pages(page: Page) -> Iterator[list[Record]]:
        yield page.items
        while page.cursor:
            page = read(_PAGE, page.cursor)
            yield page.items

    # The first page is read now, so that a failure still gets its status.
    found = pages(read(_PAGE, None))
    return StreamingResponse(
        _as_csv(_COLUMNS[name], found) if form == "csv" else _as_json(name, found),
        media_type="text/csv" if form == "csv" else "application/json",
        headers={"Content-Disposition": f'attachment; filename="flowsieve-{name}.{form}"'},
    )


def _as_json(name: str, pages: Iterator[list[Record]]) -> Iterator[bytes]:
    """In the shape of one long page."""
    yield f'{{"{name}":['.encode()
    total = 0
    for items in filter(None, pages):
        yield b"," * bool(total) + msgspec.json.encode(items)[1:-1]
        total += len(items)
    yield b'],"total":%d,"next_cursor":null}' % total


def _as_csv(columns: Sequence[str], pages: Iterator[list[Record]]) -> Iterator[str]:
    # Excel reads UTF-8 only after a byte-order mark.
    yield "\ufeff" + ",".join(columns) + "\r\n"
    for items in pages:
        text = io.StringIO()
        # Text is quoted, since some spreadsheets also split cells at a semicolon.
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([_cell(item.get(column)) for column in columns] for item in items)
        yield text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, list):
        value = " | ".join(value)
    # A spreadsheet would run such a cell as a formula.
    if isinstance(value, str) and value.lstrip(" \n").startswith(tuple("=+-@\t\r")):
        return f"'{value}"
    return value
