"""Read the new lines of one log, from a position that holds under any name and compression."""

import hashlib
import io
import os
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import BinaryIO, cast

import msgspec

from flowsieve.errors import FlowsieveError, UnreadableInputError, UnsupportedFormatError
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats import binary
from flowsieve.flows.formats.compression import chunks_of, is_compressed
from flowsieve.flows.limits import BATCH_BYTES, MAX_RECORD_BYTES
from flowsieve.flows.reader import Reader, opened
from flowsieve.flows.sources.batches import OnFailure
from flowsieve.flows.sources.files import NEED_A_FILE, SAMPLE_BYTES
from flowsieve.flows.sources.merging import log_times

_CHECKED_BYTES = 256
_MOST_TITLE_LINES = 24
_MOST_HALVINGS = 10
_ZEEK_FIELDS = b"#fields"


class Position(msgspec.Struct, omit_defaults=True):
    """Offsets count bytes of text, from the end of the header."""

    offset: int = 0
    """Where the lines that are now being read start."""
    checksum: int = 0
    """Of the bytes just before `offset`."""
    records_before: int = 0
    records_done: int = 0
    """More than `records_before` while the lines at `offset` are partly done."""
    header: str | None = None
    """Zeek's latest `#fields` line, if it is not the first."""
    inode: int = 0
    finished: str = ""
    """The stamp of a file that has been read to its end."""


@dataclass(frozen=True)
class Beginning:
    """A log's text up to the end of its first record, by which it is known under any name."""

    header: bytes
    first_lines: bytes
    first_records: Flows

    @property
    def text(self) -> bytes:
        return self.header + self.first_lines

    @property
    def key(self) -> str:
        return hashlib.blake2b(self.text, digest_size=16).hexdigest()

    @property
    def start(self) -> float:
        return float(log_times(self.first_records)[0])


class Text:
    """The text in an open file, which may be compressed."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.status = os.fstat(stream.fileno())
        self.is_compressed = is_compressed(self._raw(0, 8))
        self._hole = self._leading_zeros()
        if self.is_compressed:
            self._stream = io.BufferedReader(cast("io.RawIOBase", stream))
        self._chunks: Iterator[bytes] | None = None
        self._buffer, self._buffered_from = b"", 0
        self.damage: FlowsieveError | None = None
        """Why a compressed file ends early. It may only be unfinished."""

    def read(self, offset: int, size: int) -> bytes:
        """What the file gained since it was opened is left for later, so a busy log ends too."""
        if not self.is_compressed:
            start = self._hole + offset
            return self._raw(start, max(0, min(size, self.status.st_size - start)))
        if self._chunks is None or offset < self._buffered_from:
            self._stream.seek(0)
            self._chunks = chunks_of(self._stream, size=SAMPLE_BYTES)
            self._buffer, self._buffered_from = b"", 0
        pieces, end = [self._buffer], self._buffered_from + len(self._buffer)
        try:
            while end < offset + size and (chunk := next(self._chunks, b"")):
                if end <= offset:
                    pieces, self._buffered_from = [], end
                pieces.append(chunk)
                end += len(chunk)
        except FlowsieveError as error:
            self.damage = error
        unwanted = min(offset, end) - self._buffered_from
        self._buffer = b"".join(pieces)[unwanted:]
        self._buffered_from += unwanted
        return self._buffer[:size]

    def _raw(self, offset: int, size: int) -> bytes:
        self._stream.seek(offset)
        return self._stream.read(size)

    def _leading_zeros(self) -> int:
        """A writer that does not append leaves a hole of zeros when its log is truncated."""
        if self._raw(0, 1) != b"\0":
            return 0
        offset = 0
        with suppress(OSError, AttributeError):
            offset = self._stream.seek(0, os.SEEK_DATA)
        while (chunk := self._raw(offset, SAMPLE_BYTES)) and not chunk.lstrip(b"\0"):
            offset += len(chunk)
        return offset + len(chunk) - len(chunk.lstrip(b"\0"))


def beginning_of(text: Text, reader: Reader, *, complete: bool) -> Beginning | None:
    """None until the first record is whole. A `complete` file's last line needs no line end."""
    sample = text.read(0, SAMPLE_BYTES)
    if sample.startswith((*NEED_A_FILE, binary.ARROW_STREAM_MAGIC)):
        raise UnsupportedFormatError("only text logs can be followed")
    if b"\n" not in sample and sample.count(b"\r") > 1:
        raise UnsupportedFormatError("only logs whose lines end in LF or CRLF can be followed")
    if len(sample) == SAMPLE_BYTES and b"\n" not in sample:
        sample = text.read(0, MAX_RECORD_BYTES)
    if not complete or text.damage or len(sample) >= SAMPLE_BYTES:
        sample = sample[: sample.rfind(b"\n") + 1]
    if not _parse(sample, reader):
        return None
    lines = sample.splitlines(keepends=True)
    ends = [0, *accumulate(map(len, lines))]
    comments = next((n for n, line in enumerate(lines) if line.strip()[:1] not in b"#"), 0)
    for count in range(comments, min(len(lines), comments + _MOST_TITLE_LINES)):
        with suppress(FlowsieveError):
            if found := _parse(sample[: ends[count + 1]], reader):
                # Several records at once: the lines above were no header, but broken records.
                header = ends[count] if sum(map(len, found)) == 1 else 0
                return Beginning(sample[:header], sample[header : ends[count + 1]], found[0])
    raise UnreadableInputError("only logs of one record a line can be followed")


def check_followable(path: str, reader: Reader) -> None:
    """Raise if this file is of a kind that will never give a record."""
    with opened(path) as stream:
        if is_compressed(stream.read(8)):
            raise UnsupportedFormatError("a compressed file does not grow: follow its folder")
        beginning_of(Text(stream), reader, complete=False)


def _parse(text: bytes, reader: Reader) -> list[Flows]:
    return list(filter(len, reader.read_chunks(iter([text]))))


class Tail:
    """Moves `position` as it reads. The caller adds the records it has taken to `records_done`."""

    def __init__(self, text: Text, beginning: Beginning, position: Position) -> None:
        self._text, self._beginning, self.position = text, beginning, position
        self.is_finished = False
        """Whether nothing is left over, not even a part of a line."""

    def read(
        self, reader: Callable[[], Reader], on_failure: OnFailure, *, complete: bool
    ) -> Generator[Flows]:
        position = self.position
        before, lines = self._at_position()
        if before is None and self._is_shorter_copy():
            self.is_finished = True
            return
        if before is None or zlib.crc32(before) != position.checksum:
            # Another log with the same first record.
            position.offset = position.checksum = 0
            position.records_before = position.records_done = 0
            position.header = None
            before, lines = self._at_position()
        position.inode = self._text.status.st_ino
        # The checksum is tried again for each batch, since a log may be truncated at any time.
        while before is not None and zlib.crc32(before) == position.checksum:
            is_last = len(lines) < BATCH_BYTES
            self.is_finished = not lines
            if not (is_last and complete and not self._text.damage):
                whole = lines.rfind(b"\n") + 1
                lines = lines[:whole] if whole or is_last else lines
            if not lines:
                return
            records = position.records_before
            for flows in self._records_in(lines, reader(), on_failure):
                done, records = position.records_done - records, records + len(flows)
                if done < len(flows):
                    yield flows.slice(done, len(flows)) if done > 0 else flows
            self._pass(before, lines, records)
            before, lines = self._at_position()

    def _at_position(self) -> tuple[bytes | None, bytes]:
        """The bytes before the position, unless the file is too short, and those after it."""
        checked = min(self.position.offset, _CHECKED_BYTES)
        offset = len(self._beginning.header) + self.position.offset - checked
        text = self._text.read(offset, checked + BATCH_BYTES)
        return (text[:checked] if len(text) >= checked else None), text[checked:]

    def _is_shorter_copy(self) -> bool:
        return self._text.is_compressed or self._text.status.st_ino != self.position.inode

    def _pass(self, before: bytes, lines: bytes, records: int) -> None:
        position = self.position
        position.offset += len(lines)
        position.checksum = zlib.crc32((before + lines[-_CHECKED_BYTES:])[-_CHECKED_BYTES:])
        position.records_before = records
        position.records_done = max(records, position.records_done)
        if (start := lines.rfind(b"\n" + _ZEEK_FIELDS) + 1) or lines.startswith(_ZEEK_FIELDS):
            position.header = lines[start:].partition(b"\n")[0].decode(errors="replace") + "\n"

    def _records_in(self, lines: bytes, reader: Reader, on_failure: OnFailure) -> list[Flows]:
        later_header = self.position.header
        header = later_header.encode() if later_header else self._beginning.header
        with suppress(FlowsieveError):
            return _parse(header + lines, reader)
        faults: list[FlowsieveError] = []
        found = self._salvage(lines, reader, faults, _MOST_HALVINGS)
        if faults:
            on_failure(UnreadableInputError(f"some lines were left out: {faults[0]}"))
        return found

    def _salvage(
        self, lines: bytes, reader: Reader, faults: list[FlowsieveError], halvings: int
    ) -> list[Flows]:
        """After the log's first record, a bad line is an unscored record, not an unknown file."""
        try:
            first, *others = _parse(self._beginning.text + lines, reader)
        except FlowsieveError as error:
            middle = lines.rfind(b"\n", 0, len(lines) // 2) + 1 or lines.find(b"\n") + 1
            if not halvings or middle in (0, len(lines)):
                faults.append(error)
                return []
            halves = lines[:middle], lines[middle:]
            return [f for half in halves for f in self._salvage(half, reader, faults, halvings - 1)]
        known = len(self._beginning.first_records)
        return [first.slice(known, len(first)), *others] if len(first) > known else others
