"""The file that `--output` names: NDJSON, CSV or Parquet."""

import gzip
import os
import sys
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, cast

import msgspec
import pyarrow as pa

from flowsieve.cli.printing import json_lines, warn
from flowsieve.detection.verdicts import Verdicts
from flowsieve.errors import FlowsieveError
from flowsieve.flows.limits import BATCH_BYTES, MAX_RECORD_BYTES
from flowsieve.flows.sources.batches import Batch
from flowsieve.flows.sources.files import STANDARD_INPUT
from flowsieve.outputs import check_replaceable, replacing, writing
from flowsieve.runtime.verdict_table import SCHEMA, as_csv, as_records, as_table

STANDARD_OUTPUT = "-"
_CSV, _PARQUET, _GZIP = ".csv", ".parquet", ".gz"
_NDJSON = (".ndjson", ".jsonl", ".json", ".log", ".txt", ".out", "")
_COMPRESSION_LEVEL = 3
_UNREADABLE = (
    ValueError, EOFError, RecursionError, gzip.BadGzipFile, zlib.error, pa.ArrowException,
    msgspec.DecodeError,
)  # fmt: skip


class _NotKeptError(Exception):
    """Ends `replacing` without the replacement."""


class Output(ExitStack):
    """Writes beside the file, which only `finish` replaces. A growing file is appended to."""

    def __init__(self, name: str, inputs: Sequence[str], *, growing: bool) -> None:
        super().__init__()
        self._name, self._path, self._growing = name, Path(name), growing
        self._format = _format_of(name, growing=growing)
        self._is_gzip = name.lower().endswith(_GZIP)
        self._columns: list[str] = SCHEMA.names
        self._has_earlier = self._has_records = False
        if name == STANDARD_OUTPUT:
            self._stream = sys.stdout.buffer
            return
        if _is_among(self._path, inputs):
            raise FlowsieveError(f"--output {name} is one of the inputs")
        check_replaceable(self._path, self._is_ours)
        with writing(name):
            self._has_earlier = self._path.is_file() and self._path.stat().st_size > 0
            self._open()

    def _open(self) -> None:
        if not self._growing:
            self._stream = self.enter_context(replacing(self._path))
        else:
            if self._has_earlier:
                self._mend()
                self._columns = self._columns_in(self._path)
            self._stream = self.enter_context(self._path.open("ab"))
        if self._format == _PARQUET:
            import pyarrow.parquet as pq

            self._parquet = self.enter_context(pq.ParquetWriter(self._stream, SCHEMA))
        elif self._format == _CSV and not (self._growing and self._has_earlier):
            self._append(",".join(SCHEMA.names).encode() + b"\n")

    def write(self, batch: Batch, verdicts: Verdicts) -> None:
        self._has_records = True
        with writing(self._name):
            if self._format == _PARQUET:
                self._parquet.write_table(as_table(batch, verdicts))
            elif self._format == _CSV:
                self._append(as_csv(as_table(batch, verdicts).select(self._columns)))
            else:
                self._append(json_lines(as_records(batch, verdicts)))

    def finish(self, *, failed: bool) -> None:
        """What a failed run did classify is kept only where it replaces nothing."""
        if not failed or self._growing or (self._has_records and not self._has_earlier):
            with writing(self._name):
                self.close()
            return
        with suppress(_NotKeptError), self:
            raise _NotKeptError
        if self._has_earlier:
            warn(f"The run failed, so the earlier {self._name} was kept.")

    def _append(self, text: bytes) -> None:
        # Each piece is a whole gzip member, so the file is readable however the process ends.
        self._stream.write(gzip.compress(text, _COMPRESSION_LEVEL) if self._is_gzip else text)
        self._stream.flush()

    def _earlier(self, path: Path) -> BinaryIO:
        return cast("BinaryIO", gzip.open(path)) if self._is_gzip else path.open("rb")

    def _columns_in(self, path: Path) -> list[str]:
        if self._format == _PARQUET:
            import pyarrow.parquet as pq

            return list(pq.read_schema(path).names)
        with self._earlier(path) as earlier:
            line = earlier.readline(MAX_RECORD_BYTES)
        if self._format == _CSV:
            return line.decode().rstrip("\n").split(",")
        return list(msgspec.json.decode(line, type=dict[str, object]))

    def _is_ours(self, path: Path) -> bool:
        """With a column of the user's own, such as labels, the file is theirs."""
        try:
            columns = self._columns_in(path)
        except _UNREADABLE:
            return False
        is_whole = self._format in _NDJSON or {"model", "file", "record"} <= set(columns)
        return is_whole and columns[:1] == ["verdict"] and set(columns) <= set(SCHEMA.names)

    def _mend(self) -> None:
        """Drop the part of a line that a process killed while writing has left."""
        with self._earlier(self._path) as earlier, suppress(EOFError):
            if not self._is_gzip:
                earlier.seek(-1, os.SEEK_END)
            last = b""
            try:
                while chunk := earlier.read(BATCH_BYTES):
                    last = chunk
            except (gzip.BadGzipFile, zlib.error) as error:
                raise FlowsieveError(f"{self._name} is damaged: give another name") from error
            if last.endswith(b"\n"):
                return
        with self._earlier(self._path) as earlier, replacing(self._path) as draft:
            mended = gzip.open(draft, "wb", _COMPRESSION_LEVEL) if self._is_gzip else None  # noqa: SIM115
            with suppress(EOFError):
                (mended or draft).writelines(line for line in earlier if line.endswith(b"\n"))
            if mended:
                mended.close()


def _is_among(output: Path, inputs: Sequence[str]) -> bool:
    for name in inputs:
        with suppress(OSError):
            status = os.fstat(0) if name == STANDARD_INPUT else Path(name).stat()
            if output.is_file() and os.path.samestat(output.stat(), status):
                return True
    return False


def _format_of(name: str, *, growing: bool) -> str:
    suffix = Path(name.lower().removesuffix(_GZIP)).suffix
    if suffix not in (_CSV, _PARQUET, *_NDJSON) or name.lower().endswith(_PARQUET + _GZIP):
        raise FlowsieveError(f"--output {name}: end the name in .ndjson, .csv or .parquet")
    if growing and suffix == _PARQUET:
        raise FlowsieveError("--follow writes .ndjson or .csv: Parquet is unreadable until it ends")
    return suffix
