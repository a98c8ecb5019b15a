"""Work out how a delimited file is written: its separator, header and decimal mark."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from flowsieve.errors import UnreadableInputError
from flowsieve.flows.feeds import FEEDS, recognise
from flowsieve.flows.formats.notation import DecimalMark, decimal_mark
from flowsieve.flows.headerless import data_set_columns

_SAMPLE_BYTES = 1 << 17
_SAMPLE_LINES = 24
_TWO_SHORT_LINES = re.compile(rb"([^\n]{1,8192})\n([^\n]{1,8192})")
ZEEK_FIELDS = "#fields"
# IoT-23 joins its label columns on with three spaces.
SPACED_TAB = "   "
_PREAMBLE = re.compile(rb"(?:\s*#(?:\w*separator|\w+_field|path|open|close)\b.*\n)*+\s*")


@dataclass(frozen=True)
class Dialect:
    header: tuple[str, ...]
    delimiter: str
    decimal_mark: DecimalMark = "."
    spaced_tabs: bool = False
    quoted: bool = True


def is_preamble(text: bytes) -> bool:
    return _PREAMBLE.fullmatch(text) is not None


def sniff(text: bytes, names: tuple[str, ...] | None = None) -> tuple[Dialect, int]:
    """Give the dialect and where the records start. `names` stands in for a header row."""
    top = None if names else _TWO_SHORT_LINES.match(text)
    if top and (usual := _comma_header(top[1])):
        # Only a quoted cell could hold a decimal comma.
        is_plain = text.find(b'"', 0, _SAMPLE_BYTES) < 0
        if is_plain and top[2].count(b",") + 1 == len(usual.header):
            return usual, top.start(2)
    lines, offset = [], 0
    for raw in text[:_SAMPLE_BYTES].split(b"\n", 20 * _SAMPLE_LINES)[: 20 * _SAMPLE_LINES]:
        line = raw.decode(errors="replace").rstrip("\r ")
        start, offset = offset, offset + len(raw) + 1
        if line.lstrip().startswith(ZEEK_FIELDS):
            return _zeek_dialect(line.lstrip()), offset
        if line.strip(" \t,;|"):
            lines.append((line, start, offset))
        if len(lines) == _SAMPLE_LINES:
            break
    delimiter, rows, width = _split_best([line for line, _, _ in lines])
    mark = decimal_mark(rows, delimiter)
    for row, (_, start, end) in zip(rows, lines, strict=True):
        header = names if len(row) == width else None
        if header := header or _unnamed_columns(row):
            if len(header) != len(row):
                raise UnreadableInputError(f"expected {len(header)} columns, got {len(row)}")
            # A line above that is as long as a record is a damaged one, and no title.
            starts = (at for line, at, _ in lines if len(line) > 0.8 * (end - start - 2))
            return Dialect(header, delimiter, mark), min(next(starts, start), start)
        if not names and _is_header(row, width):
            return Dialect(_fit(row, width), delimiter, mark), end
    raise UnreadableInputError(
        "the input is text, but neither JSON nor a table with a header row; "
        "export the records as JSON, or as CSV with their column names"
    )


@lru_cache(maxsize=32)
def _comma_header(line: bytes) -> Dialect | None:
    """The dialect of an exporter's own CSV, which a sender repeats in every request."""
    header = tuple(line.decode(errors="replace").rstrip("\r ").split(","))
    return Dialect(header, ",") if recognise(header) and ZEEK_FIELDS not in header[0] else None


def _zeek_dialect(line: str) -> Dialect:
    delimiter = line[len(ZEEK_FIELDS) :][:1] or "\t"
    header = tuple(line.replace(SPACED_TAB, delimiter).split(delimiter)[1:])
    return Dialect(header, delimiter, spaced_tabs=SPACED_TAB in line, quoted=False)


def split_line(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter), [])
    except csv.Error:
        return []


def _split_best(lines: list[str]) -> tuple[str, list[list[str]], int]:
    """Choose the separator that cuts most lines into the same, largest, number of cells."""
    best: tuple[str, list[list[str]], int] = (",", [[] for _ in lines], 2)
    best_cells = 0
    for delimiter in ",;\t| ":
        # Names and dates hold spaces, so a space is the last resort.
        if (delimiter == " " and best_cells > 2 * len(lines)) or not any(
            delimiter in line for line in lines
        ):
            continue
        rows = [split_line(line, delimiter) for line in lines]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width = max(widths, key=lambda width: width * widths[width], default=0)
        if width * widths[width] > best_cells:
            best, best_cells = (delimiter, rows, width), width * widths[width]
    return best


def _unnamed_columns(row: list[str]) -> tuple[str, ...] | None:
    found = (feed.unnamed_columns(row) for feed in FEEDS if feed.unnamed_columns)
    return next(filter(None, found), None) or data_set_columns(row)


def _is_header(row: list[str], width: int) -> bool:
    """A title leaves most of its row empty."""
    filled = sum(bool(cell.strip()) for cell in row)
    return filled > max(1, width / 2) or recognise(row) is not None


def _fit(row: list[str], width: int) -> tuple[str, ...]:
    """Allow for a separator that ends the records but not the header, or the reverse."""
    if len(row) == width + 1 and not row[-1].strip():
        return tuple(row[:-1])
    return (*row, "") if len(row) == width - 1 else tuple(row)
