"""Read a pipe as its lines come."""

import io
import select
import time
from collections.abc import Iterator
from threading import Event

from flowsieve.flows.limits import BATCH_BYTES

POLL_SECONDS = 0.2


def pipe_chunks(pipe: io.BufferedReader, stop: Event) -> Iterator[bytes]:
    """Fill whole batches from a quick writer, and never keep a slow one's records waiting.

    An empty chunk says that the writer has paused.
    """
    pending, due = bytearray(), 0.0
    while not stop.is_set():
        # What was peeked at is in the reader's buffer, where `select` cannot see it.
        if not due or select.select([pipe], [], [], POLL_SECONDS)[0]:
            piece = pipe.read1(BATCH_BYTES)
            if not piece:
                break
            if not pending:
                due = time.monotonic() + POLL_SECONDS
            pending += piece
        if len(pending) >= BATCH_BYTES:
            yield bytes(pending)
            pending.clear()
        elif time.monotonic() >= due and (end := pending.rfind(b"\n") + 1):
            yield from (bytes(pending[:end]), b"")
            del pending[:end]
            due = time.monotonic() + POLL_SECONDS
    yield bytes(pending)
