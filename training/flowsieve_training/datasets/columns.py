"""Finds out from a table's cells which columns are numbers, which words, and which may be blank."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.flows.cells import parse_numbers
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
        self.filled += len(cells) - cells.null_count
        self.not_numbers += len(not_numbers)
        self.has_blanks |= int(np.count_nonzero(~np.isfinite(values))) > len(not_numbers)
        if len(not_numbers) and len(self.words) <= MAX_WORDS:
            counts = pc.value_counts(pc.utf8_lower(cells.drop_null()))
            self.words.update(
                dict(zip(*(each.to_pylist() for each in counts.flatten()), strict=True))
            )

    def as_input(self) -> Input | None:
        """Give None for a column that is empty, or that only names its records."""
        if not self.filled:
            return None
        if self.not_numbers <= _TEXT_SHARE * self.filled:
            return Input(name=self.name, may_be_blank=self.has_blanks)
        naming = sum(bool(_ADDRESS_OR_TIME.search(word)) for word in self.words)
        if len(self.words) > min(MAX_WORDS, self.filled / 2) or naming > len(self.words) / 2:
            return None
        return Input(
            name=self.name, vocabulary=tuple(sorted(self.words)), may_be_blank=self.has_blanks
        )
