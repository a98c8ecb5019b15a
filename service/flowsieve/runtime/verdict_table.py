"""Each flow's endpoints beside its verdict, as a table, as CSV and as records for JSON."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from flowsieve.arrays import Floats
from flowsieve.detection.verdicts import Verdicts
from flowsieve.flows.sources.batches import Batch

_COUNTS = ("packets_out", "packets_back", "bytes_out", "bytes_back")
_TIME = pa.timestamp("us", "UTC")
SCHEMA = pa.schema(
    {
        "verdict": pa.string(),
        "score": pa.float64(),
        "attack_type": pa.string(),
        "family": pa.string(),
        "confidence": pa.float64(),
        "error": pa.string(),
        "id": pa.string(),
        "start": _TIME,
        "source": pa.string(),
        "source_port": pa.int32(),
        "destination": pa.string(),
        "destination_port": pa.int32(),
        "protocol": pa.int32(),
        "model": pa.string(),
        "file": pa.string(),
        "record": pa.int64(),
        "explanation": pa.string(),
        "duration": pa.float64(),
        **dict.fromkeys(_COUNTS, pa.int64()),
    }
)
_Line = msgspec.defstruct(
    "_Line", [(name, Any, None) for name in SCHEMA.names], omit_defaults=True, gc=False
)
_FORMULA_START = r"^[=+\-@\t\r]"


def as_table(batch: Batch, verdicts: Verdicts) -> pa.Table:
    columns = _columns(batch, verdicts)
    if ids := verdicts.flows.table.ids:
        columns["id"] = [None if each is None else str(each) for each in ids]
    if verdicts.explanations:
        columns["explanation"] = [
            reasons and "; ".join(map(str, reasons)) for reasons in _explanations(verdicts)
        ]
    blank = pa.nulls(len(verdicts))
    return pa.table([columns.get(name, blank) for name in SCHEMA.names], SCHEMA.names).cast(SCHEMA)


def as_records(batch: Batch, verdicts: Verdicts) -> Iterator[object]:
    columns = _columns(batch, verdicts)
    if "start" in columns:
        columns["start"] = iso_times(columns["start"])
    values = {name: _values(column) for name, column in columns.items()}
    blank = [None] * len(verdicts)
    values["id"] = list(verdicts.flows.table.ids or blank)
    values["explanation"] = _explanations(verdicts)
    return map(_Line, *(values.get(name, blank) for name in SCHEMA.names), strict=False)


def as_csv(table: pa.Table) -> bytes:
    """The rows, without a header."""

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
    return bytes(sink.getvalue())


def iso_times(times: pa.Array) -> pa.StringArray:
    spaced = times.cast(pa.timestamp("us")).cast(pa.string())
    return pc.binary_join_element_wise(pc.binary_replace_slice(spaced, 10, 11, "T"), "Z", "")


def _columns(batch: Batch, verdicts: Verdicts) -> dict[str, Any]:
    table, count = verdicts.to_arrow(), len(verdicts)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns["model"] = pa.repeat(verdicts.manifest.name, count)
    columns["file"] = pa.repeat(batch.file.encode(errors="replace").decode(), count)
    columns["record"] = pa.array(np.arange(count) + batch.first_record)
    if ends := verdicts.flows.endpoints:
        columns |= {
            "start": _whole(ends.start * 1e6, highest=2.5e17).view(_TIME),
            "source": ends.source,
            "source_port": _whole(ends.source_port, highest=65535),
            "destination": ends.destination,
            "destination_port": _whole(ends.destination_port, highest=65535),
        }
    if counters := verdicts.flows.counters:
        columns["protocol"] = _whole(counters.protocol, highest=255)
    return columns


def _whole(values: Floats, highest: float) -> pa.Int64Array:
    known = (values >= 0) & (values <= highest)
    return pa.array(np.rint(np.where(known, values, 0)).astype(np.int64), mask=~known)


def _values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """As `to_pylist`, several times sooner."""
    values = np.full(len(column), None, object)
    known = column.is_valid().to_numpy(zero_copy_only=False)
    values[known] = column.drop_null().to_numpy(zero_copy_only=False)
    listed: list[Any] = values.tolist()
    return listed


def _explanations(verdicts: Verdicts) -> list[Any]:
    spread: list[Any] = [None] * len(verdicts)
    for row, reasons in zip(verdicts.attack_rows, verdicts.explanations or (), strict=False):
        spread[row] = reasons
    return spread
