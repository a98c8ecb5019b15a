"""CSV with any separator, and Zeek's logs."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from flowsieve.errors import InputTooLargeError
from flowsieve.flows.cells import BLANKS
from flowsieve.flows.feeds import recognise
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats.columnar import one_array, table_from_columns
from flowsieve.flows.formats.decoders.delimited_loop import decode_rows
from flowsieve.flows.formats.dialect import (
    SPACED_TAB,
    ZEEK_FIELDS,
    Dialect,
    is_preamble,
    sniff,
    split_line,
)
from flowsieve.flows.formats.lines import count_lines, whole_lines
from flowsieve.flows.formats.notation import (
    GROUPED_DIGITS,
    may_be_number,
    plain_numbers,
    without_guesses,
)
from flowsieve.flows.limits import BATCH_RECORDS, MAX_COMMENT_LINES, MAX_EMPTY_LINES
from flowsieve.flows.plan import Plan, Planner
from flowsieve.flows.table import Table

_TRAILING_SPACES = re.compile(rb"(?<! ) +(?=\r?\n)")
_TOTAL_ROW = re.compile(rb'"?(grand )?totals?:?"?[,;|\t]', re.IGNORECASE)
_MAX_LINES_IN_A_CELL = 20
_MAX_HEADERS_IN_A_BLOCK = 100
_MAX_LINES_IN_A_BLOCK = 4 * BATCH_RECORDS


def read_delimited(
    chunks: Iterable[bytes], planner: Planner, names: tuple[str, ...] | None
) -> Iterator[Flows]:
    plan, is_joined, filler = None, False, _Filler()
    for block, lines in chain.from_iterable(map(_bounded, filter(None, whole_lines(chunks)))):
        whole, records = block, 0
        for _ in range(_MAX_HEADERS_IN_A_BLOCK):
            if plan is None:
                # A log that is being written may so far hold only the lines above its header.
                if is_preamble(block):
                    break
                dialect, start = sniff(block, names)
                plan, block = planner.for_header(dialect.header), block[start:]
            if (quick := _read_plain_rows(block, lines, dialect, plan)) is not None:
                records += len(quick)
                yield Flows(plan, quick)
                break
            # Files joined end to end bring further headers, which show as faults until one is met.
            table, rest = None if is_joined else _read_block(block, dialect, plan), b""
            if table is None or table.bad_cells or table.broken_rows or b"#" in block:
                own, rest = _until_other_header(block, dialect, plan)
                if table is None or len(own) < len(block):
                    table, is_joined = _read_block(own, dialect, plan), True
            if len(table):
                records += len(table)
                yield Flows(plan, table)
            if not rest:
                break
            plan, block = None, rest
        else:
            raise InputTooLargeError(
                f"the header changes {_MAX_HEADERS_IN_A_BLOCK} times in a batch"
            )
        filler.count(whole, lines, records)


class _Filler:
    """Counts the lines that are no records, since no limit on records holds them back."""

    def __init__(self) -> None:
        self._comments = self._empty = 0

    def count(self, block: bytes, lines: int, records: int) -> None:
        comments = block.count(b"\n#") if lines > records + 100 else 0
        self._comments += comments - records
        self._empty += lines - comments - 2 * records
        if self._comments > MAX_COMMENT_LINES:
            raise InputTooLargeError(f"over {MAX_COMMENT_LINES:,} lines are comments, not records")
        if self._empty > MAX_EMPTY_LINES:
            raise InputTooLargeError(f"over {MAX_EMPTY_LINES:,} lines are empty")


def _bounded(block: bytes) -> Iterator[tuple[bytes, int]]:
    """Halve a block of very short lines, each of which costs a whole row. Count the lines."""
    lines = count_lines(block)
    if lines <= _MAX_LINES_IN_A_BLOCK:
        yield block, lines
        return
    middle = block.rfind(b"\n", 0, len(block) // 2) + 1 or block.find(b"\n") + 1
    yield from _bounded(block[:middle])
    yield from _bounded(block[middle:])


def _read_plain_rows(block: bytes, lines: int, dialect: Dialect, plan: Plan) -> Table | None:
    """With the compiled decoder, unless the block needs any of the mending below."""
    if dialect.decimal_mark != "." or _may_hold_grouped_digits(block, dialect, plan):
        return None
    if _total_row(block) is not None:
        return None
    if dialect.spaced_tabs:
        block = block.replace(SPACED_TAB.encode(), dialect.delimiter.encode())
    if dialect.delimiter == " " and (b" \n" in block or b" \r" in block):
        return None
    return decode_rows(block, lines, dialect, plan)


def _total_row(block: bytes) -> int | None:
    last_line = block.rfind(b"\n", 0, -1) + 1
    return last_line if _TOTAL_ROW.match(block, last_line) else None


def _read_block(block: bytes, dialect: Dialect, plan: Plan) -> Table:
    if not block.isascii():
        block = block.decode(errors="replace").encode()
    if dialect.spaced_tabs:
        block = block.replace(SPACED_TAB.encode(), dialect.delimiter.encode())
    if dialect.quoted and b'"' in block:
        block = _close_quotes(block, dialect)
    if plan.feed.trailer:
        block = plan.feed.trailer.sub(b"", block)
    if dialect.delimiter == " " and (b" \n" in block or b" \r" in block):
        block = _TRAILING_SPACES.sub(b"", block)
    block = block[: _total_row(block)]
    cells, misshapen = _parse(block, dialect, plan)
    if all(column.null_count > len(misshapen) for column in cells.columns):
        empty_row = rf'(?m)^[ \t\r"{re.escape(dialect.delimiter)}]*\n'.encode()
        cells, misshapen = _parse(re.sub(empty_row, b"", block), dialect, plan)

    unsure = () if dialect.decimal_mark else [plan.columns[name] for name in plan.slots]
    grouped = _may_hold_grouped_digits(block, dialect, plan)

    def as_written(index: int) -> pa.StringArray:
        column = cells.column(str(index))
        if index in grouped and pc.match_substring_regex(column, GROUPED_DIGITS).true_count:
            column = plain_numbers(column, dialect.decimal_mark)
        return without_guesses(column) if index in unsure else column

    def respelt(index: int) -> pa.StringArray:
        return plain_numbers(as_written(index), dialect.decimal_mark)

    has_commas = dialect.decimal_mark == ","
    table = table_from_columns(plan, cells.num_rows, respelt if has_commas else as_written)
    if not has_commas and any(may_be_number(cell.shown) for cell in table.bad_cells):
        table = table_from_columns(plan, cells.num_rows, respelt)
    table.broken_rows = misshapen
    return table


def _may_hold_grouped_digits(block: bytes, dialect: Dialect, plan: Plan) -> list[int]:
    """The columns that a caller asked for as text, and may yet find to be numbers."""
    is_plain = not dialect.quoted or (dialect.delimiter == "," and b'"' not in block)
    if is_plain or dialect.decimal_mark == ",":
        return []
    extra = (name for name in plan.texts if name not in {*plan.scored, *plan.feed.fields})
    return [plan.columns[name] for name in extra]


def _parse(block: bytes, dialect: Dialect, plan: Plan) -> tuple[pa.RecordBatch, dict[int, str]]:
    """Read the wanted cells as text. A record of the wrong width becomes a row of nulls."""
    wanted = [str(index) for index in sorted(set(plan.columns.values()))]
    filler = f" \t{dialect.delimiter}"
    left_out: dict[int, str | None] = {}

    def leave_out(row: arrow_csv.InvalidRow) -> str:
        is_record = row.text.strip(filler) and not row.text.lstrip().startswith("#")
        problem = f"expected {row.expected_columns} columns, got {row.actual_columns}"
        left_out[row.number - 1] = problem if is_record else None
        return "skip"

    parsed = arrow_csv.read_csv(
        pa.BufferReader(block or b"\n"),
        arrow_csv.ReadOptions(
            use_threads=False,
            block_size=len(block) + 2,
            column_names=list(map(str, range(len(dialect.header)))),
        ),
        arrow_csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char='"' if dialect.quoted and b'"' in block else False,
            invalid_row_handler=leave_out,
        ),
        arrow_csv.ConvertOptions(
            check_utf8=False,
            include_columns=wanted,
            column_types=dict.fromkeys(wanted, pa.string()),
            null_values=BLANKS,
            strings_can_be_null=True,
        ),
    )
    cells = pa.record_batch(list(map(one_array, parsed.columns)), wanted)
    problems = {line: problem for line, problem in left_out.items() if problem}
    if not problems:
        return cells, {}
    lines = np.full(cells.num_rows + len(left_out), -1)
    lines[np.delete(np.arange(len(lines)), list(left_out))] = np.arange(cells.num_rows)
    keep = lines >= 0
    keep[list(problems)] = True
    places = (np.cumsum(keep) - 1)[list(problems)].tolist()
    misshapen = dict(zip(places, problems.values(), strict=True))
    return cells.take(pa.array(lines[keep], mask=lines[keep] < 0)), misshapen


def _close_quotes(block: bytes, dialect: Dialect) -> bytes:
    """Keep a stray quote from swallowing the records after it."""
    lines = block.split(b"\n")
    odd = [index for index, line in enumerate(lines) if line.count(b'"') % 2]
    for index, closing in zip_longest(odd, odd[1:]):
        if not lines[index] or _is_one_record(lines[index].decode().rstrip("\r"), dialect):
            continue
        if closing is not None and closing - index < _MAX_LINES_IN_A_CELL:
            joined = b" ".join(line.rstrip(b"\r") for line in lines[index : closing + 1])
            if _is_one_record(joined.decode(), dialect):
                lines[index : closing + 1] = [joined] + [b""] * (closing - index)
                continue
        lines[index] = lines[index].replace(b'"', b"'")
    return b"\n".join(lines)


def _is_one_record(line: str, dialect: Dialect) -> bool:
    if line.count(dialect.delimiter) < len(dialect.header) - 1:
        return False
    try:
        cells = next(csv.reader([line], delimiter=dialect.delimiter, strict=True))
    except csv.Error:
        return False
    swallowed_a_row = any(cell.count(dialect.delimiter) >= len(cells) - 1 for cell in cells)
    return len(cells) == len(dialect.header) and not swallowed_a_row


def _until_other_header(block: bytes, dialect: Dialect, plan: Plan) -> tuple[bytes, bytes]:
    """Give the records under this header, without repeats of it, and whatever follows them."""
    shared = [name for name in plan.feed.signature if name in plan.columns] or plan.scored
    marker = max(map(plan.spelling, shared), key=len) if dialect.quoted else ZEEK_FIELDS
    pieces, kept_from, end = [], 0, 0
    while (found := block.find(marker.encode(), end)) >= 0:
        start, end = block.rfind(b"\n", 0, found) + 1, block.find(b"\n", found)
        # A client can put the marker in a Zeek log's cell, as the name that it looks up.
        if not dialect.quoted and block[start:found].strip(b" \t\xef\xbb\xbf"):
            continue
        cells = split_line(
            block[start:end].decode(errors="replace").strip("\r\ufeff"), dialect.delimiter
        )
        if tuple(cells if dialect.quoted else cells[1:]) == dialect.header:
            pieces.append(block[kept_from:start])
            kept_from = end
        elif not dialect.quoted or recognise(cells):
            return b"".join([*pieces, block[kept_from:start]]), block[start:]
    return b"".join([*pieces, block[kept_from:]]), b""
