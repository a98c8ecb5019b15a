"""The file that `--output` names: NDJSON, CSV or Parquet."""

import gzip
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from flowsieve.cli.classifying.verdict_table import SCHEMA, as_lines, as_table, iso_times
from flowsieve.detection.verdicts import Verdicts
from flowsieve.errors import FlowsieveError

STANDARD_OUTPUT = "-"
_CSV, _PARQUET, _GZIP = ".csv", ".parquet", ".gz"
_NDJSON = (".ndjson", ".jsonl", ".json", ".log", ".txt", ".out", "")
_FORMULA_START = r"^[=+\-@\t\r]"


class Output:
    """Writes beside the file, which is replaced only by `keep`. A growing file is appended to."""

    def __init__(self, name: str, inputs: Iterable[os.stat_result], *, growing: bool) -> None:
        self._name, self._path = name, Path(name).resolve()
        self._format = _format_of(name, growing=growing)
        self._closing = ExitStack()
        self._draft: Path | None = None
        with self._writing():
            if self._path.is_file() and any(os.path.samestat(self._path.stat(), i) for i in inputs):
                raise FlowsieveError(f"--output {name} is one of the inputs")
            self._stream = self._open(growing=growing)
            is_new = not (growing and self._path.is_file() and self._path.stat().st_size)
            if name.lower().endswith(_GZIP):
                zipped = gzip.GzipFile("", "wb", compresslevel=3, fileobj=self._stream)
                self._stream = cast("BinaryIO", self._closing.enter_context(zipped))
            if self._format == _CSV and is_new:
                self._stream.write(",".join(SCHEMA.names).encode() + b"\n")
            elif self._format == _PARQUET:
                import pyarrow.parquet as pq

                self._parquet = self._closing.enter_context(pq.ParquetWriter(self._stream, SCHEMA))

    def _open(self, *, growing: bool) -> BinaryIO:
        if self._name == STANDARD_OUTPUT:
            return sys.stdout.buffer
        named = Path(self._name)
        if growing or (named.exists() and not named.is_file()):
            return self._closing.enter_context(named.open("ab"))
        self._draft = self._path.with_name(f".{self._path.name}.{os.getpid()}.part")
        stream = self._closing.enter_context(self._draft.open("xb"))
        if self._path.exists():
            self._draft.chmod(self._path.stat().st_mode)
        return stream

    def write(self, verdicts: Verdicts, file: str, first_record: int) -> None:
        with self._writing():
            if self._format == _PARQUET:
                self._parquet.write_table(as_table(verdicts, file, first_record))
            elif self._format == _CSV:
                self._stream.write(_as_csv(as_table(verdicts, file, first_record)))
            else:
                self._stream.write(as_lines(verdicts, file, first_record))
            self._stream.flush()

    def keep(self) -> None:
        with self._writing():
            self._closing.close()
            if self._draft:
                self._draft.replace(self._path)

    def close(self) -> None:
        try:
            with self._writing():
                self._closing.close()
        finally:
            if self._draft:
                self._draft.unlink(missing_ok=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            raise FlowsieveError(f"cannot write {self._name}: {error.strerror or error}") from error


def _format_of(name: str, *, growing: bool) -> str:
    suffix = Path(name.lower().removesuffix(_GZIP)).suffix
    if suffix not in (_CSV, _PARQUET, *_NDJSON) or name.lower().endswith(_PARQUET + _GZIP):
        raise FlowsieveError(f"--output {name}: end the name in .ndjson, .csv or .parquet")
    if growing and suffix == _PARQUET:
        raise FlowsieveError("--follow writes .ndjson or .csv: Parquet is unreadable until it ends")
    return suffix


def _as_csv(table: pa.Table) -> pa.Buffer:
    def cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_timestamp(column.type):
            return iso_times(column)
        if not pa.types.is_string(column.type):
            return column
        # A spreadsheet would run such a cell as a formula.
        risky = pc.match_substring_regex(column, _FORMULA_START)
        if not pc.any(risky).as_py():
            return column
        return pc.if_else(risky, pc.binary_replace_slice(column, 0, 0, "'"), column)

    sink = pa.BufferOutputStream()
    safe = pa.table(list(map(cells, table.columns)), table.column_names)
    arrow_csv.write_csv(safe, sink, arrow_csv.WriteOptions(include_header=False))
    return sink.getvalue()
