"""Input that is still being written. Each source yields an empty chunk when it has caught up."""

import io
import os
import select
import time
from collections.abc import Iterator
from pathlib import Path
from threading import Event
from typing import BinaryIO

from flowsieve.errors import UnreadableInputError
from flowsieve.flows.limits import BATCH_BYTES, MAX_RECORD_BYTES

POLL_SECONDS = 0.2
_REMEMBERED_BYTES = 256


def pipe_chunks(pipe: io.BufferedReader, stop: Event) -> Iterator[bytes]:
    """Fill whole batches from a quick writer, and never keep a slow one's records waiting."""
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


def follow(path: Path, stop: Event) -> Iterator[bytes]:
    """Read a log from its start, and then each file that takes its name, until `stop` is set."""
    try:
        while not stop.is_set():
            try:
                log = path.open("rb", buffering=0)
            except FileNotFoundError:
                stop.wait(POLL_SECONDS)
                continue
            with log:
                yield from _until_rotated(log, path, stop)
    except OSError as error:
        raise UnreadableInputError(error.strerror) from error


def _until_rotated(log: BinaryIO, path: Path, stop: Event) -> Iterator[bytes]:
    unfinished = last_read = b""
    while not stop.is_set():
        # Asked before reading, so that whatever the old file got up to then is still read.
        replaced = _is_replaced(log, path)
        truncated = _is_truncated(log, last_read)
        chunk = b"" if truncated else log.read(BATCH_BYTES)
        if chunk:
            last_read = (last_read + chunk[-_REMEMBERED_BYTES:])[-_REMEMBERED_BYTES:]
            # A writer that does not append leaves a hole of zeros after a truncation.
            text = (unfinished + chunk).lstrip(b"\0")
            end = text.rfind(b"\n") + 1
            if len(text) - end > MAX_RECORD_BYTES:
                end = len(text)
            unfinished = text[end:]
            yield text[:end]
        elif replaced or truncated:
            yield unfinished and unfinished + b"\n"
            return
        if len(chunk) < BATCH_BYTES:
            yield b""
            stop.wait(0 if replaced else POLL_SECONDS)


def _is_replaced(log: BinaryIO, path: Path) -> bool:
    """A writer may go on using a renamed file until it first writes to the new one."""
    try:
        named = path.stat()
    except FileNotFoundError:
        return False
    return named.st_size > 0 and not os.path.samestat(named, os.fstat(log.fileno()))


def _is_truncated(log: BinaryIO, last_read: bytes) -> bool:
    """The size is no test: the log may have grown past its old end again since the last look."""
    log.seek(-len(last_read), os.SEEK_CUR)
    return log.read(len(last_read)) != last_read
