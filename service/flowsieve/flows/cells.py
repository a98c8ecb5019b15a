"""Turn cells into numbers and text, the same way for every container."""

import json
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.arrays import Floats, Indexes

# How exporters and spreadsheets write "no value".
BLANKS = ("", "-", "?", "(empty)", "null", "NULL", "None", "NA", "N/A", "#N/A")

as_json_text = json.JSONEncoder(separators=(",", ":"), default=str).encode

_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity|nan))$"
_NO_ROWS = np.empty(0, np.intp)


def show(value: object) -> str:
    """Quote a user's value for a message: short, and on one line."""
    text = repr(value[:60]) if isinstance(value, str) else repr(value)
    return text if len(text) <= 44 else text[:40] + "..."


def tidy_text(column: pa.StringArray) -> pa.StringArray:
    """Trim the cells, and make the blank ones null."""
    trimmed = pc.utf8_trim_whitespace(column)
    # Most columns have no cell this short, which is far quicker to rule out than to look up.
    shortest = pc.min(pc.binary_length(trimmed)).as_py()
    if shortest is None or shortest > max(map(len, BLANKS)):
        return trimmed
    blank = pc.is_in(trimmed, value_set=pa.array(BLANKS))
    return _blank_out(trimmed, blank) if blank.true_count else trimmed


def parse_numbers(column: pa.StringArray) -> tuple[Floats, Indexes]:
    """Give the values, NaN where there is none, and the rows that held something else."""
    try:
        return as_floats(column), _NO_ROWS
    except pa.ArrowInvalid:
        column = tidy_text(column)
        bad = pc.invert(pc.match_substring_regex(column, _NUMBER)).fill_null(False)
        rows = np.flatnonzero(bad.to_numpy(zero_copy_only=False))
        return as_floats(_blank_out(column, bad)), rows


def parse_further(
    column: pa.StringArray, parse: Callable[[pa.StringArray], Floats] | None
) -> tuple[Floats, Indexes]:
    """As `parse_numbers`, with a field's own way to read the cells that are no plain number."""
    values, rows = parse_numbers(column)
    if parse is None or not len(rows):
        return values, rows
    values = values.copy()
    values[rows] = parse(tidy_text(column.take(rows)))
    return values, rows[np.isnan(values[rows])]


def as_floats(column: pa.Array) -> Floats:
    values: Floats = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return values


def _blank_out(column: pa.StringArray, where: pa.BooleanArray) -> pa.StringArray:
    return pc.if_else(where, pa.nulls(len(column), pa.string()), column)
