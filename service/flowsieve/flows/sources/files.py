"""Files, folders, captures and pipes, as one run of batches in time order."""

import io
import math
import os
import stat
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import cast

from flowsieve.errors import FlowsieveError, UnreadableInputError
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats import binary
from flowsieve.flows.formats.compression import chunks_of, is_compressed
from flowsieve.flows.formats.kinds import PCAP_MAGICS
from flowsieve.flows.reader import Reader, opened
from flowsieve.flows.sources import folders
from flowsieve.flows.sources.batches import Batch, OnFailure
from flowsieve.flows.sources.captures import read_capture
from flowsieve.flows.sources.merging import has_flows, in_time_order, log_times
from flowsieve.flows.sources.pipes import pipe_chunks

STANDARD_INPUT = "-"
NEED_A_FILE = (*PCAP_MAGICS, binary.PARQUET_MAGIC, binary.ARROW_FILE_MAGIC)
SAMPLE_BYTES = 1 << 16
# Of more files than this, each is first sampled for its time, so that few are open together.
_MOST_OPENED_AT_ONCE = 8


@dataclass
class Progress:
    """Filled in as the files are read."""

    size: int = 0
    """Of all the files, as stored."""
    bytes_read: int = 0
    files_left_out: list[str] = field(default_factory=list)
    """What was found in folders and is no log."""


def read_paths(
    paths: Sequence[str | Path],
    reader: Reader,
    *,
    merge: bool = True,
    on_failure: OnFailure | None = None,
    progress: Progress | None = None,
    stop: Event | None = None,
) -> Generator[Batch]:
    """Read every file, and every log under each folder. `Detector.reader()` gives the reader.

    Without `merge` the files are read one after another. With `on_failure`, an error goes there
    and ends only its own file. `stop` ends the wait for a pipe.
    """
    run = _Run(reader, on_failure or _raise, progress or Progress(), stop or Event())
    files: list[_File] = []
    for name in map(str, paths):
        is_folder = name != STANDARD_INPUT and Path(name).is_dir()
        files += _logs_in(name, run) if is_folder else [_File(name, run)]
    run.progress.size = sum(file.size for file in files)
    if merge and len(files) > _MOST_OPENED_AT_ONCE:
        for file in files:
            if file.size and not file.found and file.name != STANDARD_INPUT:
                file.sample()
    for group in [files] if merge else [[file] for file in files]:
        with closing(in_time_order(group)) as merged:
            for file, flows in merged:
                if flows is not None:
                    yield file.batch(flows)


def _raise(error: FlowsieveError) -> None:
    raise error


@dataclass(frozen=True)
class _Run:
    reader: Reader
    on_failure: OnFailure
    progress: Progress
    stop: Event


def _logs_in(folder: str, run: _Run) -> list[_File]:
    files = [_File(each.path, run, found=True) for each in folders.files_in(folder, run.on_failure)]
    for file in files:
        if not file.is_capture:
            file.sample()
    readable = {folders.series_of(file.name) for file in files if file.has_records}
    kept = [
        file
        for file in files
        if file.has_records or file.is_capture or (file.fault and _is_missed(file.name, readable))
    ]
    # A sensor's captures hold the same traffic as its logs.
    if any(not file.is_capture and not file.names_only for file in kept):
        kept = [file for file in kept if not file.is_capture]
    for file in kept:
        if file.is_capture and not file.has_records and len(kept) > _MOST_OPENED_AT_ONCE:
            file.sample()
    left_out = {file.name for file in files if not file.is_empty} - {file.name for file in kept}
    run.progress.files_left_out += sorted(left_out)
    if not kept and not any(file.is_empty for file in files):
        reason = next((f" ({file.fault})" for file in files if file.fault), "")
        run.on_failure(UnreadableInputError(f"{folder}: no flow log or capture is in it{reason}"))
    return kept


def _is_missed(unreadable: str, readable_series: set[str]) -> bool:
    """Whether a file should have been a log. It is then read like one, and fails like one."""
    return (
        folders.is_named_as_flow_log(unreadable)
        or folders.series_of(unreadable) in readable_series
        or not os.access(unreadable, os.R_OK)
    )


class _File:
    def __init__(self, name: str, run: _Run, *, found: bool = False) -> None:
        self.name, self.found, self._run = name, found, run
        self.start = -math.inf
        self.is_capture = self.names_only = self.has_records = self.is_empty = False
        self.fault: FlowsieveError | None = None
        """Why it could not be sampled."""
        self.size = self._records = self._bytes_read = 0
        with suppress(OSError):
            status = os.fstat(0) if name == STANDARD_INPUT else Path(name).stat()
            self.size = status.st_size if stat.S_ISREG(status.st_mode) else 0
            if found:
                with Path(name).open("rb", buffering=0) as stream:
                    self.is_capture = stream.read(8).startswith(PCAP_MAGICS)

    def sample(self) -> None:
        """Learn from the first records what the file holds, and when it starts."""
        try:
            with closing(self._read(sampling=True)) as batches:
                flows = next(filter(len, batches), None)
            self.is_empty = flows is None
            if flows is None or (self.found and folders.holds_verdicts(self.name, flows)):
                return
        except FlowsieveError as error:
            self.fault = error
            return
        self.has_records, self.start = True, float(log_times(flows)[0])
        named = self.found and folders.is_named_as_name_log(self.name)
        self.names_only = named and not has_flows(flows)

    def read(self) -> Generator[Flows]:
        try:
            yield from self._read(sampling=False)
        except FlowsieveError as error:
            if self._records:
                error.args = (f"{error} (after {self._records:,} records)",)
            self._run.on_failure(error)
        self._advance(self.size)

    def batch(self, flows: Flows) -> Batch:
        first, self._records = self._records + 1, self._records + len(flows)
        return Batch(
            flows, self.name, first, from_capture=self.is_capture, names_only=self.names_only
        )

    def _read(self, *, sampling: bool) -> Generator[Flows]:
        # Not `sys.stdin`: Python aborts at exit if another thread is still waiting on that.
        is_standard = self.name == STANDARD_INPUT
        with open(0, "rb", closefd=False) if is_standard else opened(self.name) as source:
            stream = cast("io.BufferedReader", source)
            for flows in self._read_stream(stream, sampling=sampling):
                if self.size and not sampling:
                    self._advance(stream.tell())
                yield flows

    def _read_stream(self, stream: io.BufferedReader, *, sampling: bool) -> Iterator[Flows]:
        head, reader = stream.peek(8), self._run.reader
        if self.size and self.name != STANDARD_INPUT and head.startswith(NEED_A_FILE):
            if head.startswith(PCAP_MAGICS):
                return self._read_capture(Path(self.name))
            return reader.read_stream(stream)
        if head.startswith(binary.ARROW_STREAM_MAGIC):
            return reader.read_stream(stream)
        if sampling:
            # The reader gives what it has at each empty chunk.
            pieces = chunks_of(stream, size=SAMPLE_BYTES)
            return self._read_chunks(chain.from_iterable((each, b"") for each in pieces))
        is_binary = is_compressed(head) or head.startswith(NEED_A_FILE)
        if self.size or is_binary or sys.platform == "win32":
            return self._read_chunks(chunks_of(stream))
        return reader.read_chunks(pipe_chunks(stream, self._run.stop))

    def _read_chunks(self, chunks: Iterator[bytes]) -> Iterator[Flows]:
        head = next(chunks, b"")
        if not head.startswith(NEED_A_FILE):
            yield from self._run.reader.read_chunks(chain([head], chunks))
            return
        with TemporaryDirectory(prefix="flowsieve-") as folder:
            copy = Path(folder, "input")
            with copy.open("wb") as file:
                file.writelines(chain([head], chunks))
            if head.startswith(PCAP_MAGICS):
                yield from self._read_capture(copy)
            else:
                with copy.open("rb") as stream:
                    yield from self._run.reader.read_stream(stream)

    def _read_capture(self, path: Path) -> Iterator[Flows]:
        self.is_capture = True
        return read_capture(path, self._run.reader)

    def _advance(self, bytes_read: int) -> None:
        self._run.progress.bytes_read += bytes_read - self._bytes_read
        self._bytes_read = bytes_read
