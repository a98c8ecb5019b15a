"""The files, captures and pipes named on the command line, as batches of flows."""

import io
import os
import stat
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from queue import Empty, Queue
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import BinaryIO, cast

from flowsieve.errors import FlowsieveError, UnsupportedFormatError
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats import binary
from flowsieve.flows.reader import GZIP_MAGIC, PCAP_MAGICS, Reader, chunks_of, opened
from flowsieve.flows.sources.captures import read_capture
from flowsieve.flows.sources.following import POLL_SECONDS, follow, pipe_chunks

STANDARD_INPUT = "-"
_NEED_A_FILE = (*PCAP_MAGICS, binary.PARQUET_MAGIC, binary.ARROW_FILE_MAGIC)
_NOT_LOGS = (*_NEED_A_FILE, binary.ARROW_STREAM_MAGIC, GZIP_MAGIC)


class Source:
    """One argument of the command. An error ends this source alone, and is kept in `failure`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.records = 0
        self.is_capture = False
        self.failure: FlowsieveError | None = None
        self.position: Callable[[], int] | None = None
        """How many bytes have been read, where that can be known."""

    def status(self) -> os.stat_result | None:
        try:
            if self.name == STANDARD_INPUT:
                return os.fstat(sys.stdin.fileno())
            return Path(self.name).stat()
        except OSError:
            return None

    def read(self, reader: Reader, stop: Event | None = None) -> Iterator[Flows]:
        """With `stop`, a file is followed until that is set."""
        try:
            with self._opened() as stream:
                yield from self._read(cast("io.BufferedReader", stream), reader, stop)
        except FlowsieveError as error:
            self.failure = error

    def _opened(self) -> AbstractContextManager[BinaryIO]:
        return nullcontext(sys.stdin.buffer) if self.name == STANDARD_INPUT else opened(self.name)

    def _read(
        self, stream: io.BufferedReader, reader: Reader, stop: Event | None
    ) -> Iterator[Flows]:
        head = stream.peek(8)
        is_file = stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
        is_named_file = is_file and self.name != STANDARD_INPUT
        if stop and is_named_file:
            if head.startswith(_NOT_LOGS):
                raise UnsupportedFormatError("--follow reads uncompressed text logs only")
            return reader.read_chunks(follow(Path(self.name), stop))
        if is_named_file and head.startswith(_NEED_A_FILE):
            return self._read_seekable(Path(self.name), head, reader)
        if is_file:
            self.position = stream.tell
        if head.startswith(binary.ARROW_STREAM_MAGIC):
            return reader.read_stream(stream)
        if is_file or head.startswith(_NOT_LOGS) or sys.platform == "win32":
            return self._read_chunks(chunks_of(stream), reader)
        return reader.read_chunks(pipe_chunks(stream, stop or Event()))

    def _read_chunks(self, chunks: Iterator[bytes], reader: Reader) -> Iterator[Flows]:
        head = next(chunks, b"")
        if not head.startswith(_NEED_A_FILE):
            yield from reader.read_chunks(chain([head], chunks))
            return
        with TemporaryDirectory(prefix="flowsieve-") as folder:
            copy = Path(folder, "input")
            with copy.open("wb") as file:
                file.writelines(chain([head], chunks))
            yield from self._read_seekable(copy, head, reader)

    def _read_seekable(self, path: Path, head: bytes, reader: Reader) -> Iterator[Flows]:
        self.is_capture = head.startswith(PCAP_MAGICS)
        if self.is_capture:
            self.position = None
            yield from read_capture(path, reader)
            return
        with path.open("rb") as stream:
            self.position = stream.tell
            yield from reader.read_stream(stream)


Batch = tuple[Source, Flows | None]
"""None follows a source's last flows."""


def in_turn(sources: Sequence[Source], reader: Reader) -> Generator[Batch, None, None]:
    for source in sources:
        for flows in source.read(reader):
            yield source, flows
        yield source, None


def side_by_side(sources: Sequence[Source], reader: Reader, stop: Event) -> Iterator[Batch | None]:
    """Follow every source at once. None is yielded now and then while all are quiet."""
    batches: Queue[Batch | BaseException] = Queue(maxsize=2)

    def pump(source: Source) -> None:
        try:
            for flows in source.read(reader, stop):
                batches.put((source, flows))
            batches.put((source, None))
        except BaseException as error:
            batches.put(error)

    for source in sources:
        Thread(target=pump, args=(source,), daemon=True).start()
    running = len(sources)
    while running:
        try:
            batch = batches.get(timeout=5 * POLL_SECONDS)
        except Empty:
            yield None
            continue
        if isinstance(batch, BaseException):
            raise batch
        running -= batch[1] is None
        yield batch
