"""Bytes to flows: tell the container from its first bytes, and read it a batch at a time."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO, cast

import pyarrow as pa

from flowsieve.errors import (
    FlowsieveError,
    InputTooLargeError,
    UnreadableInputError,
    UnsupportedFormatError,
)
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats import binary
from flowsieve.flows.formats.delimited import read_delimited
from flowsieve.flows.formats.dialect import sniff
from flowsieve.flows.formats.json_records import JsonReader, Together, first_keys
from flowsieve.flows.limits import BATCH_BYTES
from flowsieve.flows.plan import Planner, Target

GZIP_MAGIC = b"\x1f\x8b"
PCAP_MAGICS = (
    b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\n\r\r\n",
)  # fmt: skip
_NOT_READ = {
    PCAP_MAGICS: "a packet capture, which only `flowsieve classify FILE` reads, uncompressed",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "UTF-16 text; save it as UTF-8",
    (b"PK\x03\x04",): "a zip archive or a workbook; unpack it, or save it as CSV",
    (b"\x28\xb5\x2f\xfd",): "compressed with zstd; use gzip",
}
_JSON_START = re.compile(rb"\s*[\[{]")
_JSON_LINE = re.compile(rb'^\{".*\}\r?$', re.MULTILINE)


class Reader:
    """Reads any container for one choice of bundles. One reader may serve many threads."""

    def __init__(self, targets: Sequence[Target], extra: Sequence[str] = ()) -> None:
        self.planner = Planner(tuple(targets), tuple(extra))
        self.json = JsonReader(self.planner)

    def read_bytes(
        self, body: bytes, max_bytes: int | None = None, *, says_json: bool = False
    ) -> Iterator[Flows]:
        """`max_bytes` bounds what compressed input may expand to."""
        if _is_binary(body):
            return self._read_binary(body, pa.BufferReader(body), max_bytes)
        if body.startswith(GZIP_MAGIC):
            chunks = chunks_of(io.BytesIO(body), max_bytes)
        else:
            chunks = (body[at : at + BATCH_BYTES] for at in range(0, len(body), BATCH_BYTES))
        return self.read_chunks(chunks, max_bytes=max_bytes, says_json=says_json)

    def read_together(self, bodies: Sequence[bytes]) -> list[Together]:
        """Merge small JSON bodies whose keys have been seen before. The rest are left out."""
        return self.json.read_together(bodies)

    def read_stream(self, stream: BinaryIO, names: Sequence[str] | None = None) -> Iterator[Flows]:
        """`names` are the columns of a table that has no header."""
        head = cast("io.BufferedReader", stream).peek(8)
        if _is_binary(head) and (stream.seekable() or head.startswith(binary.ARROW_STREAM_MAGIC)):
            return self._read_binary(head, pa.PythonFile(stream, "r"), None)
        return self.read_chunks(chunks_of(stream), names)

    def read_chunks(
        self,
        chunks: Iterator[bytes],
        names: Sequence[str] | None = None,
        max_bytes: int | None = None,
        *,
        says_json: bool = False,
    ) -> Iterator[Flows]:
        """An empty chunk means that the input has paused: what has come is read at once."""
        head = next((chunk for chunk in chunks if chunk and not chunk.isspace()), b"")
        if _is_binary(head):
            whole = pa.BufferReader(b"".join(chain([head], chunks)))
            yield from self._read_binary(head, whole, max_bytes)
            return
        for magics, description in _NOT_READ.items():
            if head.startswith(magics):
                raise UnsupportedFormatError(f"the input is {description}")
        head = head.removeprefix(codecs.BOM_UTF8)
        if not head or head.isspace():
            return
        # A log may begin with the tail of a record, or with a line of the shipper's own.
        if _JSON_START.match(head) or _JSON_LINE.search(head, 0, 4096):
            yield from self.json.read(head, chunks)
        elif says_json and b"\n" not in head.strip():
            # Clients label anything JSON, but a table has more than one line.
            raise UnreadableInputError("the body is not a JSON object or an array of them")
        else:
            header = tuple(names) if names else None
            yield from read_delimited(chain([head], chunks), self.planner, header)

    def _read_binary(
        self, head: bytes, source: pa.NativeFile, max_bytes: int | None
    ) -> Iterator[Flows]:
        if head.startswith(binary.PARQUET_MAGIC):
            return binary.read_parquet(source, self.planner, max_bytes)
        is_file = head.startswith(binary.ARROW_FILE_MAGIC)
        return binary.read_ipc(source, self.planner, max_bytes, is_file=is_file)


def _is_binary(head: bytes) -> bool:
    magics = (binary.PARQUET_MAGIC, binary.ARROW_FILE_MAGIC, binary.ARROW_STREAM_MAGIC)
    return head.startswith(magics)


def chunks_of(stream: BinaryIO, max_bytes: int | None = None) -> Iterator[bytes]:
    """Read a stream in batch-sized pieces, through gzip if it is compressed."""
    buffered = stream if hasattr(stream, "peek") else io.BufferedReader(stream)  # type: ignore[type-var]
    is_gzip = cast("io.BufferedReader", buffered).peek(2).startswith(GZIP_MAGIC)
    source = gzip.GzipFile(fileobj=buffered) if is_gzip else buffered
    size = 0
    try:
        while chunk := source.read(BATCH_BYTES):
            size += len(chunk)
            if max_bytes is not None and size > max_bytes:
                raise InputTooLargeError(f"the body expands to more than {max_bytes:,} bytes")
            yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UnreadableInputError(f"not a whole gzip file: {error}") from error


@contextmanager
def opened(path: Path | str) -> Iterator[BinaryIO]:
    """Open a file, and put its name on any error met while it is open."""
    try:
        stream = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise UnreadableInputError(f"{path}: {error.strerror}") from error
    with stream:
        try:
            yield stream
        except FlowsieveError as error:
            error.args = (f"{path}: {error}",)
            raise


def read_file(
    path: Path | str,
    targets: Sequence[Target],
    *,
    extra: Sequence[str] = (),
    names: Sequence[str] | None = None,
) -> Iterator[Flows]:
    with opened(path) as stream:
        yield from Reader(targets, extra).read_stream(stream, names)


def read_header(path: Path | str, names: Sequence[str] | None = None) -> tuple[str, ...]:
    """The names of a file's fields."""
    if names:
        return tuple(names)
    with opened(path) as stream:
        head = next(chunks_of(stream), b"").removeprefix(codecs.BOM_UTF8)
        if _is_binary(head):
            stream.seek(0)
            return binary.read_names(pa.PythonFile(stream, "r"), head)
        if _JSON_START.match(head):
            return first_keys(head)
        return sniff(head)[0].header
