"""Parquet and Arrow IPC files, whose few bytes can stand for a great many.

With `max_bytes`, three sizes must each stay under it: the decompressed pages or buffers, the
cells of the fields that are read, and the cost of handling each batch.
"""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa

from flowsieve.errors import InputTooLargeError, UnreadableInputError
from flowsieve.flows.cells import show
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats.columnar import leaves, table_from_columns
from flowsieve.flows.formats.expansion import Allowance, written_out
from flowsieve.flows.formats.parquet_sizes import read_footer, widest_row
from flowsieve.flows.limits import BATCH_RECORDS, MEGABYTE
from flowsieve.flows.plan import Plan, Planner

PARQUET_MAGIC = b"PAR1"
ARROW_FILE_MAGIC = b"ARROW1"
ARROW_STREAM_MAGIC = b"\xff\xff\xff\xff"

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
    except MemoryError:
        raise
    except _DAMAGED as error:
        raise UnreadableInputError(f"not a whole {container} file: {str(error)[:200]}") from error


def read_parquet(source: pa.NativeFile, planner: Planner, max_bytes: int | None) -> Iterator[Flows]:
    import pyarrow.parquet as pq

    with _reading("Parquet"):
        # Before pyarrow parses it, and so that it is known to be small.
        footer = {} if max_bytes is None else read_footer(_whole(source))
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
        rows = BATCH_RECORDS
        if max_bytes is not None:
            width = widest_row(_whole(source), footer, widths, Allowance(max_bytes))
            Allowance(max_bytes).spend(width)
            # Rows are measured only once they are decoded, so take few enough to be safe.
            rows = min(rows, max(max_bytes // 4 // width, 1))
        groups = range(file.num_row_groups)
        batches = file.reader.iter_batches(rows, groups, list(widths), use_threads=False)
        yield from _read_batches(batches, plan, max_bytes)


def read_ipc(
    source: pa.NativeFile, planner: Planner, max_bytes: int | None, *, is_file: bool
) -> Iterator[Flows]:
    from flowsieve.flows.formats.ipc_sizes import check_ipc

    options = pa.ipc.IpcReadOptions(use_threads=False)
    with _reading("Arrow"):
        if is_file:
            file = pa.ipc.open_file(source, options=options)
            batches = map(file.get_batch, range(file.num_record_batches))
        else:
            batches = file = pa.ipc.open_stream(source, options=options)
        if max_bytes is not None:
            check_ipc(_whole(source), Allowance(max_bytes), is_file=is_file)
        yield from _read_batches(batches, planner.for_header(_names(file.schema)), max_bytes)


def _read_batches(
    batches: Iterable[pa.RecordBatch], plan: Plan, max_bytes: int | None
) -> Iterator[Flows]:
    cells, handling = Allowance(max_bytes), Allowance(max_bytes)
    paths: dict[str, tuple[int, ...]] = {}
    for batch in batches:
        handling.spend(_BATCH_COST)
        batch.validate()
        # Of a doubled column the first counts.
        paths = paths or dict(reversed(list(leaves(list(batch.schema)))))
        for start in range(0, batch.num_rows, BATCH_RECORDS):
            part = batch.slice(start, BATCH_RECORDS)
            column_at = partial(_column, part, plan, paths, cells)
            yield Flows(plan, table_from_columns(plan, part.num_rows, column_at))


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
    if allowance.max_bytes is not None and column.nbytes > MAX_COLUMN_BYTES:
        raise InputTooLargeError(
            f"{show(plan.header[index])}: {len(column):,} cells expand to more than "
            f"{MAX_COLUMN_BYTES:,} bytes"
        )
    return column


def _whole(source: pa.NativeFile) -> pa.Buffer:
    """An input with a limit is in memory already, so this copies nothing."""
    return source.get_stream(0, source.size()).read_buffer(source.size())


def _names(schema: pa.Schema) -> tuple[str, ...]:
    return tuple(name for name, _ in leaves(list(schema)))


def read_names(source: pa.NativeFile, head: bytes) -> tuple[str, ...]:
    import pyarrow.parquet as pq

    with _reading("Parquet or Arrow"):
        if head.startswith(PARQUET_MAGIC):
            return _names(pq.read_schema(source))
        is_file = head.startswith(ARROW_FILE_MAGIC)
        return _names((pa.ipc.open_file if is_file else pa.ipc.open_stream)(source).schema)
