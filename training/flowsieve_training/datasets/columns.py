"""Finds out from a table's cells which columns are numbers, which words, and which may be blank."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.flows.cells import parse_numbers
from flowsieve.flows.formats.notation import plain_numbers
from flowsieve.schema import Input

MAX_WORDS = 1000
# Below this share, cells that are not numbers are faults in a column of numbers.
_TEXT_SHARE = 0.05
_ADDRESS_OR_TIME = re.compile(
    r"\d{1,3}(\.\d{1,3}){3}|[0-9a-f]*:[0-9a-f]*:[0-9a-f]*|\d+[-/.]\d+[-/.]\d+|\d:\d\d"
)


@dataclass
class ColumnSurvey:
    name: str
    filled: int = 0
    not_numbers: int = 0
    has_blanks: bool = False
    words: Counter[str] = field(default_factory=Counter)

    def add(self, cells: pa.StringArray) -> None:
        values, not_numbers = parse_numbers(cells)
        if len(not_numbers):  # the reader takes "1,231" for a number
            values, not_numbers = parse_numbers(plain_numbers(cells, "."))
        self.filled += len(cells) - cells.null_count
        self.not_numbers += len(not_numbers)
        self.has_blanks |= int(np.count_nonzero(~np.isfinite(values))) > len(not_numbers)
        if len(not_numbers) and len(self.words) <= MAX_WORDS:
            counts = pc.value_counts(pc.utf8_lower(cells.drop_null()))
            self.words.update(
                dict(zip(*(each.to_pylist() for each in counts.flatten()), strict=True))
            )

    def why_unusable(self) -> str | None:
        if not self.filled:
            return "empty"
        if self._is_numeric():
            return None
        if sum(bool(_ADDRESS_OR_TIME.search(word)) for word in self.words) > len(self.words) / 2:
            return "holds addresses or times"
        if len(self.words) > MAX_WORDS:
            return f"text with over {MAX_WORDS:,} different values"
        return "text that seldom repeats" if len(self.words) > self.filled / 2 else None

    def as_input(self) -> Input:
        words = None if self._is_numeric() else tuple(sorted(self.words))
        return Input(name=self.name, vocabulary=words, may_be_blank=self.has_blanks)

    def _is_numeric(self) -> bool:
        return self.not_numbers <= _TEXT_SHARE * self.filled
