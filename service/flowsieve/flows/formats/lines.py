"""Chunks of text as whole lines. An empty chunk means that the input has paused."""

import re
from collections.abc import Iterable, Iterator

from flowsieve.errors import InputTooLargeError
from flowsieve.flows.limits import MAX_RECORD_BYTES

_BARE_RETURN = re.compile(rb"[^\r\n]{0,65536}+\r+[^\r\n]")


def ends_lines_with_return(head: bytes) -> bool:
    """As Excel for the Macintosh saves CSV."""
    return head.find(b"\r", 0, 65_536) >= 0 and _BARE_RETURN.match(head) is not None


def with_line_feeds(chunk: bytes) -> bytes:
    return chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Cut after the last line break of each chunk. Pauses are passed on."""
    pending = b""
    for chunk in chunks:
        pending += chunk
        end = pending.rfind(b"\n") + 1
        if len(pending) - end > MAX_RECORD_BYTES:
            raise InputTooLargeError(f"a line is longer than {MAX_RECORD_BYTES:,} bytes")
        if end or not chunk:
            yield pending[:end]
        pending = pending[end:]
    if pending:
        yield pending + b"\n"
