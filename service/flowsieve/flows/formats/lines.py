"""Chunks of text as whole lines. An empty chunk means that the input has paused."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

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
        end = chunk.rfind(b"\n") + 1
        rest = chunk[end:] if end else pending + chunk
        if len(rest) > MAX_RECORD_BYTES:
            raise InputTooLargeError(f"a line is longer than {MAX_RECORD_BYTES:,} bytes")
        if end:
            yield b"".join((pending, memoryview(chunk)[:end])) if pending or rest else chunk
        elif not chunk:
            yield b""
        pending = rest
    if pending:
        yield pending + b"\n"


def count_lines(block: bytes) -> int:
    """Several times as fast as `bytes.count`, in pieces that stay in the processor's cache."""
    data, step = np.frombuffer(block, np.uint8), 1 << 16
    pieces = (data[at : at + step] for at in range(0, len(data), step))
    return sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces)
