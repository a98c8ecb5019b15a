"""Parquet and Arrow IPC files, whose few bytes can stand for a great many.

Three sizes are each held to the limit before memory is spent on them: the decompressed pages or
buffers, the cells of the fields that are read, and the cost of handling each batch.
"""

import io
import mmap
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa

from flowsieve.errors import InputTooLargeError, UnreadableInputError
from flowsieve.flows.cells import show
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats.columnar import leaves, table_from_columns
from flowsieve.flows.formats.expansion import Allowance, Limit, written_out
from flowsieve.flows.formats.parquet_sizes import read_footer, widest_row
from flowsieve.flows.limits import BATCH_RECORDS, MEGABYTE
from flowsieve.flows.plan import Plan, Planner

PARQUET_MAGIC = b"PAR1"
ARROW_FILE_MAGIC = b"ARROW1"
ARROW_STREAM_MAGIC = b"\xff\xff\xff\xff"
MAGICS = (PARQUET_MAGIC, ARROW_FILE_MAGIC, ARROW_STREAM_MAGIC)

# In one batch. Text is copied several times on its way to a reply.
MAX_COLUMN_BYTES = 16 * MEGABYTE
# A batch takes as long to handle as this many bytes of cells, however few it has.
_BATCH_COST = 16_384
_DAMAGED = (
    pa.ArrowException, OSError, EOFError, ValueError, TypeError, LookupError, OverflowError,
    RecursionError, struct.error,
)  # fmt: skip


@contextmanager
def _reading(container: str) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        problem = f"the {container} file asks for more memory than there is"
        raise InputTooLargeError(problem) from error
    except _DAMAGED as error:
        reason = str(error)[:200].encode("unicode_escape").decode()
        raise UnreadableInputError(f"not a whole {container} file: {reason}") from error


def read_buffer(body: pa.Buffer, planner: Planner, max_bytes: int | None) -> Iterator[Flows]:
    limit = Limit.of_file(body.size) if max_bytes is None else Limit(max_bytes, max_bytes)
    return _read(body, pa.BufferReader(body), planner, limit)


def read_file(file: BinaryIO, planner: Planner) -> Iterator[Flows]:
    """The sizes are checked in a map of the file. Plain reads keep little of it in memory."""
    body = _mapped(file)
    return _read(body, pa.PythonFile(file, "r"), planner, Limit.of_file(body.size))


def read_pipe(pipe: BinaryIO, planner: Planner) -> Iterator[Flows]:
    """An Arrow stream that is still being written."""
    with _reading("Arrow"):
        stream = pa.ipc.open_stream(_CheckedMessages(pipe), options=_one_thread())
        yield from _read_batches(stream, planner.for_header(_names(stream.schema)), Limit.of_pipe())


def _mapped(file: BinaryIO) -> pa.Buffer:
    try:
        return pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError:  # It is in memory already, or on a file system that maps nothing.
        body = pa.py_buffer(file.read())
        file.seek(0)
        return body


def _read(
    body: pa.Buffer, source: pa.NativeFile, planner: Planner, limit: Limit
) -> Iterator[Flows]:
    read = _read_parquet if _starts_with(body, PARQUET_MAGIC) else _read_ipc
    return read(body, source, planner, limit)


def _starts_with(body: pa.Buffer, magic: bytes) -> bool:
    return bool(body[: len(magic)].to_pybytes() == magic)


def _one_thread() -> pa.ipc.IpcReadOptions:
    return pa.ipc.IpcReadOptions(use_threads=False)


def _read_parquet(
    body: pa.Buffer, source: pa.NativeFile, planner: Planner, limit: Limit
) -> Iterator[Flows]:
    import pyarrow.parquet as pq

    with _reading("Parquet"):
        # Before pyarrow parses it, and so that it is known to be small.
        footer = read_footer(body, limit)
        file = pq.ParquetFile(source, buffer_size=1 << 16, pre_buffer=False)
        if not file.metadata.num_rows:
            return
        plan = planner.for_header(_names(file.schema_arrow))
        wanted = {plan.header[index] for index in plan.columns.values()}
        widths = {
            index: None if column.physical_type == "BYTE_ARRAY" else column.length
            for index, column in enumerate(map(file.schema.column, range(len(file.schema))))
            if column.path in wanted and not column.max_repetition_level
        }
        if not widths:
            raise ValueError("every field is a list")
        width = widest_row(body, footer, widths, Allowance(limit))
        Allowance(limit).spend(width)
        # Rows are measured only once they are decoded, so take few enough to be safe.
        rows = min(BATCH_RECORDS, max(limit.at_once // 4 // width, 1))
        groups = range(file.num_row_groups)
        batches = file.reader.iter_batches(rows, groups, list(widths), use_threads=False)
        yield from _read_batches(batches, plan, limit)


def _read_ipc(
    body: pa.Buffer, source: pa.NativeFile, planner: Planner, limit: Limit
) -> Iterator[Flows]:
    from flowsieve.flows.formats.ipc_sizes import check_ipc

    with _reading("Arrow"):
        if is_file := _starts_with(body, ARROW_FILE_MAGIC):
            file = pa.ipc.open_file(source, options=_one_thread())
            batches = map(file.get_batch, range(file.num_record_batches))
        else:
            batches = file = pa.ipc.open_stream(source, options=_one_thread())
        check_ipc(body, Allowance(limit), is_file=is_file)
        yield from _read_batches(batches, planner.for_header(_names(file.schema)), limit)


class _CheckedMessages(io.RawIOBase):
    """Passes on each message of an Arrow stream once its sizes are known to be in bounds."""

    def __init__(self, pipe: BinaryIO) -> None:
        from flowsieve.flows.formats.ipc_sizes import check_message

        self._check: Callable[[Any], None] = partial(
            check_message, allowance=Allowance(Limit.of_pipe())
        )
        self._messages = pa.ipc.MessageReader.open_stream(pipe)
        self._pending = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._pending and len(buffer) and (message := next(self._messages, None)):
            self._check(message)
            self._pending = memoryview(message.serialize()).cast("B")
        piece, self._pending = self._pending[: len(buffer)], self._pending[len(buffer) :]
        buffer[: len(piece)] = piece
        return len(piece)


def _read_batches(batches: Iterable[pa.RecordBatch], plan: Plan, limit: Limit) -> Iterator[Flows]:
    cells, handling = Allowance(limit), Allowance(limit)
    paths: dict[str, tuple[int, ...]] = {}
    for batch in batches:
        handling.spend(_BATCH_COST, held=False)
        batch.validate()
        # Of a doubled column the first counts.
        paths = paths or dict(reversed(list(leaves(list(batch.schema)))))
        for start in range(0, batch.num_rows, BATCH_RECORDS):
            part = batch.slice(start, BATCH_RECORDS)
            column_at = partial(_column, part, plan, paths, cells)
            with cells.for_a_while():
                table = table_from_columns(plan, part.num_rows, column_at)
            yield Flows(plan, table)


def _column(
    batch: pa.RecordBatch,
    plan: Plan,
    paths: dict[str, tuple[int, ...]],
    allowance: Allowance,
    index: int,
) -> pa.Array:
    if plan.header[index] not in paths:
        return pa.nulls(batch.num_rows, pa.list_(pa.null()))
    first, *nested = paths[plan.header[index]]
    column = batch.column(first)
    for position in nested:
        column = column.flatten()[position]
    column = written_out(column, allowance)
    if column.nbytes > MAX_COLUMN_BYTES:
        raise InputTooLargeError(
            f"{show(plan.header[index])}: {len(column):,} cells expand to more than "
            f"{MAX_COLUMN_BYTES:,} bytes"
        )
    return column


def _names(schema: pa.Schema) -> tuple[str, ...]:
    return tuple(name for name, _ in leaves(list(schema)))


def read_names(file: BinaryIO) -> tuple[str, ...]:
    import pyarrow.parquet as pq

    with _reading("Parquet or Arrow"):
        source = pa.BufferReader(body := _mapped(file))
        if _starts_with(body, PARQUET_MAGIC):
            read_footer(body, Limit.of_file(body.size))
            return _names(pq.read_schema(source))
        is_file = _starts_with(body, ARROW_FILE_MAGIC)
        return _names((pa.ipc.open_file if is_file else pa.ipc.open_stream)(source).schema)
