"""Bytes to flows: tell the container from its first bytes, and read it a batch at a time."""

import codecs
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO, cast

import pyarrow as pa

from flowsieve.errors import FlowsieveError, NoFittingBundleError, UnreadableInputError
from flowsieve.flows.cells import as_json_text
from flowsieve.flows.feeds import nfdump_text
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats import binary
from flowsieve.flows.formats.compression import chunks_of, is_compressed
from flowsieve.flows.formats.delimited import read_delimited
from flowsieve.flows.formats.dialect import sniff
from flowsieve.flows.formats.envelopes import is_envelope, unwrap
from flowsieve.flows.formats.json_records import JsonReader, Together, first_keys
from flowsieve.flows.formats.json_text import Block, decode_blocks, is_json
from flowsieve.flows.formats.kinds import refuse_other_kinds
from flowsieve.flows.formats.lines import ends_lines_with_return, whole_lines, with_line_feeds
from flowsieve.flows.formats.records import read_records
from flowsieve.flows.limits import BATCH_BYTES
from flowsieve.flows.plan import Planner, Target
from flowsieve.flows.table import concatenate

# As for a Splunk result that holds a syslog line that holds zeek-kafka's tag.
_MAX_ENVELOPES = 3


class Reader:
    """Reads any container for one choice of bundles. One reader may serve many threads."""

    def __init__(self, targets: Sequence[Target], extra: Sequence[str] = ()) -> None:
        self.planner = Planner(tuple(targets), tuple(extra))
        self.json = JsonReader(self.planner)

    def read_bytes(
        self, body: bytes, max_bytes: int | None = None, *, says_json: bool = False
    ) -> Iterator[Flows]:
        """`max_bytes` bounds what the input may expand to. Without it, a file's limits hold."""
        if body.startswith(binary.MAGICS):
            return binary.read_buffer(pa.py_buffer(body), self.planner, max_bytes)
        if is_compressed(body):
            chunks = chunks_of(io.BytesIO(body), max_bytes)
        else:
            chunks = (body[at : at + BATCH_BYTES] for at in range(0, len(body), BATCH_BYTES))
        return self.read_chunks(chunks, max_bytes=max_bytes, says_json=says_json)

    def read_records(self, records: Sequence[Any]) -> Flows:
        """Read dictionaries, which may be in an envelope, as one batch."""
        try:
            return read_records(records, self.planner)
        except NoFittingBundleError:
            if not is_envelope(records):
                raise
        head, chunks = _records_as_text("\n".join(map(as_json_text, records)).encode(), iter(()))
        if not head:
            raise UnreadableInputError("the envelope holds no records")
        if is_json(head):
            blocks = filter(None, decode_blocks(head, chunks, Block.decode_any))
            return read_records(list(chain.from_iterable(blocks)), self.planner)
        batches = list(read_delimited(chain([head], chunks), self.planner, None))
        if len({each.plan.header for each in batches}) != 1:
            raise UnreadableInputError("the envelope's lines must be records under one header")
        return Flows(batches[0].plan, concatenate([each.table for each in batches]))

    def read_together(self, bodies: Sequence[bytes]) -> list[Together]:
        """Merge small JSON bodies whose keys have been seen before. The rest are left out."""
        return self.json.read_together(bodies)

    def read_stream(self, stream: BinaryIO, names: Sequence[str] | None = None) -> Iterator[Flows]:
        """`names` are the columns of a table that has no header."""
        head = cast("io.BufferedReader", stream).peek(8)
        if head.startswith(binary.MAGICS) and stream.seekable():
            return binary.read_file(stream, self.planner)
        if head.startswith(binary.ARROW_STREAM_MAGIC):
            return binary.read_pipe(stream, self.planner)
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
        head = _first(chunks)
        if head.startswith(binary.MAGICS):
            yield from self._read_columnar(chain([head], chunks), max_bytes)
            return
        head, chunks = _records_as_text(head, chunks)
        if not head:
            return
        if is_json(head):
            yield from self.json.read(head, chunks)
        elif says_json and b"\n" not in head.strip() and not _is_table(head):
            # Clients label anything JSON, but a table has more than one line.
            raise UnreadableInputError("the body is not a JSON object or an array of them")
        else:
            header = tuple(names) if names else None
            yield from read_delimited(chain([head], chunks), self.planner, header)

    def _read_columnar(self, chunks: Iterator[bytes], max_bytes: int | None) -> Iterator[Flows]:
        if max_bytes is not None:
            yield from binary.read_buffer(pa.py_buffer(b"".join(chunks)), self.planner, max_bytes)
            return
        with _saved(chunks) as copy:
            yield from binary.read_file(copy, self.planner)


def _first(chunks: Iterator[bytes]) -> bytes:
    return next((chunk for chunk in chunks if chunk and not chunk.isspace()), b"")


def _is_table(line: bytes) -> bool:
    """Whether a lone line is a record of a feed that needs no header."""
    try:
        return sniff(line)[1] == 0
    except UnreadableInputError:
        return False


def _records_as_text(head: bytes, chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Give the first chunk and the rest as JSON or a table, with nothing round the records."""
    refuse_other_kinds(head)
    head = _first(chain([head.removeprefix(codecs.BOM_UTF8)], chunks))
    if ends_lines_with_return(head):
        head, chunks = with_line_feeds(head), map(with_line_feeds, chunks)
    for _ in range(_MAX_ENVELOPES):
        was_wrapped, chunks = unwrap(chain([head], chunks), head)
        head = _first(chunks)
        if not was_wrapped:
            break
    if nfdump_text.is_text(head):
        chunks = map(nfdump_text.as_csv, whole_lines(chain([head], chunks)))
        head = _first(chunks)
    return head, chunks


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
        if cast("io.BufferedReader", stream).peek(8).startswith(binary.MAGICS):
            return binary.read_names(stream)
        chunks = chunks_of(stream)
        head = _first(chunks)
        if head.startswith(binary.MAGICS):
            with _saved(chain([head], chunks)) as copy:
                return binary.read_names(copy)
        head, _ = _records_as_text(head, chunks)
        return first_keys(head) if is_json(head) else sniff(head)[0].header


@contextmanager
def _saved(chunks: Iterator[bytes]) -> Iterator[BinaryIO]:
    """Parquet and Arrow files are read from their end."""
    with TemporaryFile() as copy:
        copy.writelines(chunks)
        copy.seek(0)
        yield copy
