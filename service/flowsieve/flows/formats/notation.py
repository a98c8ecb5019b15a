"""Numbers as spreadsheets save them: with a decimal comma, grouped digits or a typeset minus."""

import re
from collections.abc import Iterable
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

DecimalMark = Literal[".", ","] | None
"""None is for a file that does not show which it uses."""

_SPACES = " '\u00a0\u202f\u2019"
_MINUS = "\u2212"
GROUPED_DIGITS = rf"\d[,{_SPACES}]\d{{3}}"
# `1,234` and `1.234` could be either notation, so they are no evidence.
_SHOWS_POINT_NOTATION = re.compile(
    r"-?(0\.\d+|\d{4,}\.\d+|[\d,]+\.(\d\d?|\d{4,})|[\d,]+,\d{3}\.\d+)([eE][+-]?\d+)?"
    r"|[1-9]\d{0,2}(,\d{3}){2}"
)
_WITHOUT_SPACES = str.maketrans("", "", _SPACES)
_SWAPPED = str.maketrans(".,", ",.")


def decimal_mark(rows: Iterable[list[str]], delimiter: str) -> DecimalMark:
    """Go by most cells, since a list such as `80,8080` looks like a fraction too."""
    cells = [cell for row in rows for cell in row]
    commas = sum(_shows_points(cell.translate(_SWAPPED)) for cell in cells if "," in cell)
    # A spreadsheet that writes decimal commas separates cells with semicolons or tabs.
    if not commas and delimiter not in ";\t":
        return "."
    points = sum(_shows_points(cell) for cell in cells if "." in cell)
    if commas > points:
        return ","
    return "." if points else None


def _shows_points(cell: str) -> bool:
    return _SHOWS_POINT_NOTATION.fullmatch(cell.translate(_WITHOUT_SPACES)) is not None


def may_be_number(text: str) -> bool:
    """Whether `plain_numbers` is worth trying for a cell that did not read as one."""
    return text.rstrip("'\"")[-1:].isdigit()


def without_guesses(column: pa.StringArray) -> pa.StringArray:
    """In a file that shows no notation, spoil the cells that depend on it, and say why."""
    either = r"^ *(-?[1-9]\d{0,2}[.,]\d{3}) *$"
    return pc.replace_substring_regex(column, either, r"\1 (thousands, or a fraction?)")


def plain_numbers(column: pa.StringArray, mark: DecimalMark) -> pa.StringArray:
    """Respell the cells that are numbers in this notation, and leave the others."""
    if not pc.match_substring_regex(column, rf"^-?\d+([{mark or '.'}]\d+)?$").false_count:
        return pc.replace_substring(column, ",", ".")
    grouping = _SPACES + {".": ",", ",": ".", None: ""}[mark]
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)"
    number = rf"^ *[-{_MINUS}]?{whole}([{mark or '.'}]\d+)?([eE]\S+)? *$"
    # An IPv4 address can look like a number with grouped thousands.
    is_address = pc.match_substring_regex(column, r"^\d+\.\d+\.\d+\.\d+$")
    is_number = pc.and_not(pc.match_substring_regex(column, number), is_address)
    plain = pc.replace_substring_regex(column, f"[{grouping}]", "")
    plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), _MINUS, "-")
    return pc.if_else(is_number, plain, column)
