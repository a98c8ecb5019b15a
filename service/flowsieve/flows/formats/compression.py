"""gzip, zstd, bzip2, xz and zip, read a piece at a time and held to the expansion limits."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any, cast

import pyarrow as pa

from flowsieve.errors import InputTooLargeError, UnreadableInputError, UnsupportedFormatError
from flowsieve.flows.cells import show
from flowsieve.flows.formats.kinds import is_text
from flowsieve.flows.limits import BATCH_BYTES, MAX_BYTES_AT_ONCE, MAX_EXPANSION_RATIO

# pzstd starts with a frame that holds no data.
_MAGICS = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18)|(?P<xz>\xfd7zXZ)"
    rb"|(?P<bzip2>BZh[1-9](?:1AY|\x17rE))|(?P<zip>PK\x03\x04|PK\x05\x06)"
)
_OPENERS: dict[str, Callable[[Any], Any]] = {
    "gzip": gzip.open,
    "zstd": partial(pa.CompressedInputStream, compression="zstd"),
    "bzip2": bz2.open,
    "xz": lzma.open,
}
_DAMAGED = (
    OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile,
    pa.ArrowException,
)  # fmt: skip
# As in a zip of rotated logs, or CloudWatch's gzip that Firehose has compressed again.
_MAX_LAYERS = 2
_MAX_MEMBERS = 10_000
_ENCRYPTED, _LISTED_FILE = 1, b"PK\x01\x02"
_NOT_DATA = re.compile(r"(^|/)(__MACOSX/|\.[^./]|readme|licen[cs]e)|/$", re.IGNORECASE)


def is_compressed(head: bytes) -> bool:
    return _MAGICS.match(head) is not None


def chunks_of(
    stream: IO[bytes], max_bytes: int | None = None, *, size: int = BATCH_BYTES
) -> Iterator[bytes]:
    """Read a stream in pieces, decompressed. Without `max_bytes`, the ratio is the limit."""
    if not hasattr(stream, "peek"):
        stream = io.BufferedReader(stream)  # type: ignore[type-var]
    return _Expansion(max_bytes, size).chunks(stream, layer=0)


class _Counted(io.RawIOBase):
    """Reports the size of each read, and leaves closing the stream to its owner."""

    def __init__(self, stream: IO[bytes], count: Callable[[int], None]) -> None:
        self._stream, self._count = stream, count

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = cast("io.BufferedReader", self._stream).readinto(buffer)
        self._count(size)
        return size


class _Expansion:
    """What one input has expanded to. An inner layer counts too, as it takes time to read."""

    def __init__(self, max_bytes: int | None, chunk_size: int) -> None:
        self._max_bytes, self._chunk_size = max_bytes, chunk_size
        self._stored = self._expanded = 0

    def chunks(self, stream: IO[bytes], layer: int) -> Iterator[bytes]:
        match = _MAGICS.match(_head(stream))
        if match is None:
            yield from iter(partial(stream.read, self._chunk_size), b"")
            return
        if layer == _MAX_LAYERS or (layer and match.lastgroup == "zip"):
            raise UnsupportedFormatError("the input holds further archives; unpack it first")
        with _reading(kind := str(match.lastgroup)):
            if kind == "zip":
                yield from self._zipped(stream)
            else:
                source = stream if layer else _Counted(stream, self._store)
                yield from self.chunks(self._limited(_OPENERS[kind](source)), layer + 1)

    def _zipped(self, stream: IO[bytes]) -> Iterator[bytes]:
        """The archive's files, end to end."""
        with _seekable(stream) as file, self._archive(file) as archive:
            members = _data_files(archive)
            self._store(file.seek(0, io.SEEK_END))
            for member in members:
                with archive.open(member) as opened:
                    chunks = self.chunks(self._limited(opened), layer=1)
                    head = next(chunks, b"")
                    if len(members) > 1:
                        _check_joinable(member.filename, head)
                    yield head
                    yield from chunks
                if len(members) > 1:
                    yield b"\n"

    def _archive(self, file: IO[bytes]) -> zipfile.ZipFile:
        # The list of files takes ten times its size once parsed. A body is in memory already.
        if self._max_bytes is not None:
            _check_count(file.read().count(_LISTED_FILE))
        return zipfile.ZipFile(file)

    def _limited(self, decompressed: IO[bytes]) -> IO[bytes]:
        return io.BufferedReader(_Counted(decompressed, self._spend))

    def _store(self, size: int) -> None:
        self._stored += size

    def _spend(self, size: int) -> None:
        self._expanded += size
        if self._max_bytes is not None and self._expanded > self._max_bytes:
            raise InputTooLargeError(f"the body expands to more than {self._max_bytes:,} bytes")
        if self._expanded > MAX_BYTES_AT_ONCE + MAX_EXPANSION_RATIO * self._stored:
            raise InputTooLargeError(
                f"the input expands to more than {MAX_EXPANSION_RATIO:,} times its size; "
                "if you trust it, decompress it first"
            )


def _head(stream: IO[bytes]) -> bytes:
    return cast("io.BufferedReader", stream).peek(8)


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise InputTooLargeError(f"the {kind} file asks for more memory than there is") from error
    except _DAMAGED as error:
        raise UnreadableInputError(f"not a whole {kind} file: {str(error)[:200]}") from error


@contextmanager
def _seekable(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """A zip archive lists its files at its end."""
    if stream.seekable():
        yield stream
        return
    with TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        yield copy


def _data_files(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    if not {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist()):
        raise UnsupportedFormatError("the input is a workbook or a document; save it as CSV")
    members = [each for each in archive.infolist() if not _NOT_DATA.search(each.filename)]
    if not members:
        raise UnreadableInputError("the zip archive holds no data file")
    _check_count(len(members))
    for member in members:
        if member.flag_bits & _ENCRYPTED:
            raise UnsupportedFormatError("the zip archive needs a password; unpack it first")
        # For the other methods, zipfile puts no bound on what one read expands to.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnsupportedFormatError("the zip archive does not use deflate; unpack it first")
    return sorted(members, key=lambda member: member.filename)


def _check_count(files: int) -> None:
    if files > _MAX_MEMBERS:
        raise InputTooLargeError(f"a zip archive may hold {_MAX_MEMBERS:,} files; unpack it first")


def _check_joinable(name: str, head: bytes) -> None:
    if not is_text(head) or head.lstrip().startswith(b"["):
        raise UnsupportedFormatError(
            f"of several files in a zip archive, each must be lines of text, and {show(name)} "
            "is not; unpack the archive and give its folder"
        )
