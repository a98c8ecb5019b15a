"""Parquet and Arrow IPC files, whose few bytes can stand for a great many."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from flowsieve.errors import InputTooLargeError, UnreadableInputError
from flowsieve.flows.containers.columnar import leaves, read_arrow
from flowsieve.flows.flows import Flows
from flowsieve.flows.limits import BATCH_RECORDS
from flowsieve.flows.plan import Planner

PARQUET_MAGIC = b"PAR1"
ARROW_FILE_MAGIC = b"ARROW1"
ARROW_STREAM_MAGIC = b"\xff\xff\xff\xff"


@contextmanager
def _reading(container: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise UnreadableInputError(f"not a whole {container} file: {str(error)[:200]}") from error


def _check_expansion(size: int, max_bytes: int | None) -> None:
    if max_bytes is not None and size > max_bytes:
        raise InputTooLargeError(f"the columns expand to more than {max_bytes:,} bytes")


def read_parquet(source: pa.NativeFile, planner: Planner, max_bytes: int | None) -> Iterator[Flows]:
    import pyarrow.parquet as pq

    with _reading("Parquet"):
        file = pq.ParquetFile(source, buffer_size=1 << 16, pre_buffer=False)
        if not file.metadata.num_rows:
            return
        header = tuple(name for name, _ in leaves(list(file.schema_arrow)))
        planner.for_header(header)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        _check_expansion(sum(group.total_byte_size for group in groups), max_bytes)
        for batch in file.iter_batches(BATCH_RECORDS, use_threads=False):
            yield read_arrow(batch, planner)


def read_ipc(source: pa.NativeFile, planner: Planner, *, is_file: bool) -> Iterator[Flows]:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    with _reading("Arrow"):
        if is_file:
            file = pa.ipc.open_file(source, options=options)
            batches = map(file.get_batch, range(file.num_record_batches))
        else:
            batches = pa.ipc.open_stream(source, options=options)
        for batch in batches:
            batch.validate(full=True)
            for start in range(0, batch.num_rows, BATCH_RECORDS):
                yield read_arrow(batch.slice(start, BATCH_RECORDS), planner)


def read_names(source: pa.NativeFile, head: bytes) -> tuple[str, ...]:
    import pyarrow.parquet as pq

    with _reading("Parquet or Arrow"):
        if head.startswith(PARQUET_MAGIC):
            schema = pq.read_schema(source)
        else:
            is_file = head.startswith(ARROW_FILE_MAGIC)
            schema = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source).schema
    return tuple(name for name, _ in leaves(list(schema)))
