"""Take records out of what a SIEM, a shipper or syslog put round them, whatever their feed.

The first records decide. An envelope is opened only if it is no record of a known feed itself.
Its contents come out as lines of text, and are then read like any other input.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice, tee
from typing import Any

from flowsieve.errors import FlowsieveError, InputTooLargeError, UnreadableInputError
from flowsieve.flows.cells import as_json_text
from flowsieve.flows.feeds import recognise
from flowsieve.flows.formats.dialect import is_preamble, sniff, split_line
from flowsieve.flows.formats.json_text import MALFORMED, Block, Unreadable, decode_blocks, is_json
from flowsieve.flows.formats.lines import whole_lines
from flowsieve.flows.formats.records import flattened
from flowsieve.flows.limits import MAX_FIELDS, MAX_NESTING, MEGABYTE, is_too_wide

# The keys that lead to the records. None stands for an object's only key, as zeek-kafka's tag.
Path = tuple[str | None, ...]

_KEYS = (
    *("hits", "_source"),  # Elasticsearch and OpenSearch
    *("result", "results", "_raw", "event"),  # Splunk
    *("logEvents", "events", "message", "@message"),  # CloudWatch and Firehose
    *("log", "json"),  # Fluent Bit, Docker and Filebeat
)
_COLUMNS = ("_raw", "message", "@message")
_MAY_BE_WRAPPED = re.compile(rb'"(?:%b)"\s*:' % "|".join(_KEYS).encode())
_MAY_BE_TAGGED = re.compile(rb'[\s\[]*\{\s*"[^"]*"\s*:\s*\{')
_SAMPLE_BYTES, _SAMPLE_RECORDS = 2048, 20
# A search's reply is one document, and is decoded whole.
MAX_DOCUMENT_BYTES = 64 * MEGABYTE
MAX_DOCUMENT_VALUES = 3_000_000

_PRIORITY = rb"(?:\d{1,6} )?<\d{1,3}>"
_RFC_5424 = rb"1 (?:\S++ ){5}(?:-|(?:\[(?:[^\]\\\n]|\\.)*+\])++) "
_TIME = rb"(?:[A-Z][a-z]{2} [ \d]?\d (?:\d{4} )?\d\d:\d\d:[\d.]++|\d{4}-\d\d-\d\dT[\d:.Z+-]++) "
_HOST_AND_TAG = rb"(?:(?:[^\s{]++ ){0,3}(?=\{)|(?:[^\s{]++ ){0,2}?[^\s{]+:(?: |(?=\{)))?"
_SYSLOG = re.compile(
    rb"^(?:(?:%b)?(?:%b|%b%b)|%b)(?:\xef\xbb\xbf)?(?:@cee: ?)?"
    % (_PRIORITY, _RFC_5424, _TIME, _HOST_AND_TAG, _PRIORITY),
    re.MULTILINE,
)


def unwrap(chunks: Iterator[bytes], head: bytes) -> tuple[bool, Iterator[bytes]]:
    """Whether there was an envelope, and the chunks without it. `head` is the first of them."""
    if _SYSLOG.match(head):
        lines = head[: 64 * _SAMPLE_BYTES].splitlines()[:_SAMPLE_RECORDS]
        if any(_is_record(_without_syslog(line)) for line in lines if _SYSLOG.match(line)):
            return True, map(_without_syslog, whole_lines(chunks))
    if not is_json(head):
        return _unwrap_table(chunks, head)
    if not (_MAY_BE_TAGGED.match(head) or _MAY_BE_WRAPPED.search(head, 0, _SAMPLE_BYTES)):
        return False, chunks
    ahead, chunks = tee(chunks)
    with suppress(UnreadableInputError):
        blocks = decode_blocks(
            next(ahead), ahead, _documents, first_block=8192, longest=MAX_DOCUMENT_BYTES
        )
        if path := _path_in(next(filter(None, blocks), None), depth=0):
            return True, _contents(chunks, path)
    return False, chunks


def is_envelope(documents: Sequence[Any]) -> bool:
    return bool(_path_in(list(documents[:_SAMPLE_RECORDS]), depth=0))


def _without_syslog(lines: bytes) -> bytes:
    # rsyslog writes a tab as #011.
    return _SYSLOG.sub(b"", lines).replace(b"#011", b"\t")


def _is_record(line: bytes, depth: int = 0) -> bool:
    """Whether this text is a feed's, perhaps in a further envelope."""
    if depth < MAX_NESTING and _SYSLOG.match(line):
        line = _without_syslog(line)
    with suppress(FlowsieveError, *MALFORMED):
        if line.lstrip().startswith(b"{"):
            return _path_in(json.loads(line), depth + 1) is not None
        if line.strip() and is_preamble(line + b"\n"):
            return True
        return _is_feed(sniff(line[:_SAMPLE_BYTES])[0].header)
    return False


def _is_feed(names: Iterable[str]) -> bool:
    header = tuple(islice(names, MAX_FIELDS + 1))
    return not is_too_wide(header) and recognise(header) is not None


def _path_in(value: Any, depth: int) -> Path | None:
    """The way to the records: empty if these are records themselves, and None if there are none."""
    if depth > MAX_NESTING:
        return None
    if isinstance(value, str):
        return () if _is_record(value.encode(errors="replace"), depth) else None
    if isinstance(value, list):
        paths = (_path_in(each, depth + 1) for each in value[: _SAMPLE_RECORDS >> depth or 2])
        return next((path for path in paths if path is not None), None) if value else ()
    if not isinstance(value, dict):
        return None
    # Splunk's own fields may be cut short or doubled, so the original goes first.
    if "_raw" in value and _path_in(value["_raw"], depth + 1) == ():
        return ("_raw",)
    # Security Onion leaves Suricata's packet counts in the original. Alerts also come among
    # Zeek's documents, so they decide nothing.
    if _is_from_suricata(value) and _path_in(value.get("message"), depth + 1) == ():
        return None if "rule" in value else ("message",)
    if _is_feed(name for name, _ in flattened(value)):
        return ()
    for key in _KEYS:
        if key in value and (path := _path_in(value[key], depth + 1)) is not None:
            return (key, *path)
    if isinstance(value.get("_source"), dict):
        return ("_source",)
    if len(value) == 1 and isinstance(only := next(iter(value.values())), dict):
        return (None,) if _path_in(only, depth + 1) == () else None
    return None


def _is_from_suricata(document: dict[str, Any]) -> bool:
    event = document.get("event")
    module = event.get("module") if isinstance(event, dict) else document.get("event.module")
    return module == "suricata"


def _documents(block: Block) -> list[Any]:
    if sum(map(block.text.count, (b",", b"{", b"["))) > MAX_DOCUMENT_VALUES:
        raise InputTooLargeError(
            f"a document has over {MAX_DOCUMENT_VALUES:,} values; export one record a line"
        )
    # CloudWatch tests a new subscription with a message of its own.
    return [
        each
        for each in block.decode_any()
        if not (isinstance(each, dict) and each.get("messageType") == "CONTROL_MESSAGE")
    ]


def _contents(chunks: Iterator[bytes], path: Path) -> Iterator[bytes]:
    """One chunk comes out for each few megabytes, so that batches stay large."""

    def lines_of(block: Block) -> bytes:
        return "".join(_lines(_documents(block), path)).encode(errors="replace")

    pending = bytearray()
    for lines in decode_blocks(next(chunks), chunks, lines_of, longest=MAX_DOCUMENT_BYTES):
        pending += lines or b""
        if pending and (lines is None or len(pending) > 2 * MEGABYTE):
            yield bytes(pending)
            pending.clear()
        if lines is None:
            yield b""
    yield bytes(pending)


def _lines(value: Any, path: Path) -> Iterator[str]:
    """What lacks the path comes out as it is, and is then reported as a faulty record."""
    if isinstance(value, list):
        for each in value:
            yield from _lines(each, path)
    elif path and isinstance(value, dict) and path[0] in value:
        yield from _lines(value[path[0]], path[1:])
    elif path and isinstance(value, dict) and path[0] is None and len(value) == 1:
        yield from _lines(list(value.values()), path[1:])
    elif isinstance(value, Unreadable):
        yield value.problem + "\n"
    else:
        text = value if isinstance(value, str) else as_json_text(value)
        yield text.rstrip("\r\n") + "\n"


def _unwrap_table(chunks: Iterator[bytes], head: bytes) -> tuple[bool, Iterator[bytes]]:
    """A console's CSV export, with each record as the text of one cell."""
    if not any(name.encode() in head[:_SAMPLE_BYTES].lower() for name in _COLUMNS):
        return False, chunks
    lines = head[: 64 * _SAMPLE_BYTES].splitlines(keepends=True)[:_SAMPLE_RECORDS]
    for index, top in enumerate(lines):
        text = top.decode(errors="replace")
        delimiter = max(",;\t", key=text.count)
        header = [name.strip().lower() for name in split_line(text, delimiter)]
        if (name := next((name for name in _COLUMNS if name in header), None)) is None:
            continue
        cell_of = partial(_cell, delimiter=delimiter, column=header.index(name))
        if _is_feed(header) or not any(_is_record(cell_of(line)) for line in lines[index + 1 :]):
            break
        rest = chain([next(chunks)[sum(map(len, lines[: index + 1])) :]], chunks)
        return True, (
            b"".join(cell_of(line) for line in block.splitlines(keepends=True) if line != top)
            for block in whole_lines(rest)
        )
    return False, chunks


def _cell(line: bytes, delimiter: str, column: int) -> bytes:
    cells = split_line(line.decode(errors="replace"), delimiter)
    return cells[column].strip().encode() + b"\n" if column < len(cells) else line
