"""Records that are already columns: Arrow, Parquet and data frames."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa

from flowsieve.arrays import Floats, Indexes
from flowsieve.errors import UnreadableInputError
from flowsieve.flows.cells import as_floats, as_json_text, parse_further, show, tidy_text
from flowsieve.flows.feed import Field
from flowsieve.flows.flows import Flows
from flowsieve.flows.limits import MAX_NESTING
from flowsieve.flows.plan import ID, Plan, Planner
from flowsieve.flows.table import BadCell, Ids, Table

_UNITS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def table_from_columns(
    plan: Plan, rows: int, column_at: Callable[[int], pa.Array], numbers: Floats | None = None
) -> Table:
    """Read what the plan asks for. `column_at` takes a position in the plan's header.

    A caller that has the `numbers` at hand gives them, a row for each slot.
    """
    wanted = [name for name in plan.columns if numbers is None or name not in plan.slots]
    columns = {name: column_at(plan.columns[name]) for name in wanted}
    texts: dict[str, pa.StringArray] = {}
    if numbers is None:
        numbers = _parse_together([columns[name] for name in plan.slots], rows)
    if numbers is None:
        numbers = np.empty((len(plan.slots), rows))
    else:
        columns = {name: column for name, column in columns.items() if name not in plan.slots}
    table = Table(numbers.T, plan.slots, texts)
    for name, column in columns.items():
        try:
            if name == ID:
                table.ids = Ids(_as_text(column), np.full(rows, pa.types.is_integer(column.type)))
            elif plan.fields[name].listed and pa.types.is_nested(column.type):
                cells = [
                    None if cell is None else as_json_text(cell) for cell in column.to_pylist()
                ]
                texts[name] = pa.array(cells, pa.string())
            elif plan.fields[name].packed:
                texts[name] = column
            elif plan.fields[name].text:
                texts[name] = _as_text(column)
            else:
                numbers[plan.slots[name]], bad_rows = _as_numbers(column, plan.fields[name])
                if len(bad_rows):
                    shown = map(show, column.take(bad_rows).to_pylist())
                    table.bad_cells += map(BadCell, bad_rows.tolist(), repeat(name), shown)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
            if name in plan.scored:
                problem = f"cannot read a column of {column.type}"
                raise UnreadableInputError(f"{plan.spelling(name)}: {problem}") from error
            if name in plan.slots:
                numbers[plan.slots[name]] = np.nan
    return table


def _parse_together(columns: list[pa.Array], rows: int) -> Floats | None:
    """One cast does for all columns, if they are text with nothing but numbers and nulls."""
    if columns and all(type(column) is pa.StringArray for column in columns):
        with suppress(pa.ArrowInvalid):
            return as_floats(pa.concat_arrays(columns)).reshape(len(columns), rows)
    return None


def _as_text(column: pa.Array) -> pa.StringArray:
    if pa.types.is_floating(column.type):
        column = pa.array(as_floats(column), from_pandas=True)
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))
    return tidy_text(column.cast(pa.string()))


def _as_numbers(column: pa.Array, field: Field) -> tuple[Floats, Indexes]:
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return column.to_numpy(zero_copy_only=False), np.empty(0, np.intp)
    if pa.types.is_timestamp(kind):
        seconds = as_floats(column.cast(pa.int64())) / _UNITS_A_SECOND[kind.unit]
        return seconds, np.empty(0, np.intp)
    if pa.types.is_duration(kind):
        if field.units_a_second is None:
            raise pa.ArrowNotImplementedError("the field is no length of time")
        ticks_a_unit = _UNITS_A_SECOND[kind.unit] / field.units_a_second
        return as_floats(column.cast(pa.int64())) / ticks_a_unit, np.empty(0, np.intp)
    return parse_further(column.cast(pa.string()), field.parse)


def leaves(fields: Sequence[pa.Field], depth: int = 0) -> Iterator[tuple[str, tuple[int, ...]]]:
    """List each column's dotted name and its position at every level of nesting."""
    for index, field in enumerate(fields):
        if pa.types.is_struct(field.type) and depth < MAX_NESTING:
            for name, path in leaves(list(field.type), depth + 1):
                yield f"{field.name}.{name}", (index, *path)
        else:
            yield field.name, (index,)


def read_arrow(data: pa.RecordBatch | pa.Table, planner: Planner) -> Flows:
    columns = list(leaves(list(data.schema)))

    def column_at(index: int) -> pa.Array:
        first, *nested = columns[index][1]
        column = one_array(data.column(first))
        for position in nested:
            column = column.flatten()[position]
        return column

    plan = planner.for_header(tuple(name for name, _ in columns))
    return Flows(plan, table_from_columns(plan, data.num_rows, column_at))


def read_pandas(frame: Any, planner: Planner) -> Flows:
    """Convert only the columns in use, since the others may hold anything."""

    def column_at(index: int) -> pa.Array:
        column = frame.iloc[:, index]
        try:
            return one_array(pa.array(column, from_pandas=True))
        except pa.ArrowException, OverflowError:
            return one_array(pa.array(column.astype("string"), from_pandas=True))

    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)  # zat keeps Zeek's times there
    plan = planner.for_header(tuple(map(str, frame.columns.tolist())))
    slots = frame.take([plan.columns[name] for name in plan.slots], axis=1)
    # One column at a time costs more than scoring a thousand flows does.
    is_plain = all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in set(slots.dtypes))
    numbers = slots.to_numpy(np.float64, copy=True).T if is_plain else None
    return Flows(plan, table_from_columns(plan, len(frame), column_at, numbers))


def one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
