"""How an exporter's records are described: their fields, and what those mean."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import pyarrow as pa

from flowsieve.arrays import Floats, Mask
from flowsieve.flows.connections import Counters, Details, Endpoints, NameEvents
from flowsieve.flows.table import Table

# Above any real count, rate or nanosecond epoch, and far enough below float32's limit to scale.
LARGEST_VALUE = 1e30


_PUNCTUATION = re.compile(r"[\W_]+")


def name_key(name: str) -> str:
    """Reduce a field name to what its spellings share: ` Flow Bytes/s` gives `flowbytess`."""
    return _PUNCTUATION.sub("", name).casefold() or name


class Presence(Enum):
    REQUIRED = auto()
    MAY_BE_BLANK = auto()  # a table must have the column, but a JSON record may leave the key out
    OPTIONAL = auto()


@dataclass(frozen=True, slots=True)
class Field:
    """One field. Spellings are compared by `name_key`; nested JSON keys are joined by dots."""

    spellings: tuple[str, ...]
    text: bool = False
    presence: Presence = Presence.REQUIRED
    lowest: float = 0.0
    highest: float = LARGEST_VALUE
    parse: Callable[[pa.StringArray], Floats] | None = None
    """Reads the cells of a number field that are no plain number, and gives NaN if it cannot."""
    units_a_second: float | None = None
    """For a length of time, so that a typed duration column can be put in the field's unit."""
    listed: bool = False
    """A text field whose cell may be a list, which then arrives as its JSON text."""
    packed: bool = False
    """An address that a decoder of ours gives as `PACKED_ADDRESS` in place of text."""


@dataclass(frozen=True, slots=True)
class Reading[Result]:
    """Something worked out from a table, and the fields it takes."""

    fields: tuple[str, ...]
    read: Callable[[Table], Result]


@dataclass(frozen=True, slots=True)
class Check:
    """A fault that no single cell shows. `finds` marks the records that have it."""

    field: str
    problem: str
    finds: Callable[[Table], Mask]


@dataclass(frozen=True, slots=True)
class Origin:
    """The field behind a portable input: it holds `input * scale + per_packet * packets`.

    Two fields are a difference, the first less the second.
    """

    fields: tuple[str, ...]
    scale: float = 1.0
    per_packet: float = 0.0


@dataclass(frozen=True, eq=False)
class Feed:
    """One exporter. Everything that names fields uses the keys of `fields`."""

    name: str
    fields: Mapping[str, Field]
    signature: tuple[str, ...]
    """Fields that tell this feed from the others. A header needs more than half of them."""
    claims: Callable[[Sequence[str]], bool] | None = None
    """A further test of the names as written, for feeds that differ only in punctuation."""
    advice: str = ""
    """How to make the exporter write the fields that a header lacks."""
    own_view: str | None = None
    """The view whose inputs are this feed's fields, unconverted. It is preferred to `portable`."""
    counters: Reading[Counters] | None = None
    """Makes the feed fit `portable` bundles."""
    origins: Mapping[str, Origin] = dataclasses.field(default_factory=dict)
    """By portable input, so that explanations can use the exporter's names and units."""
    checks: tuple[Check, ...] = ()
    """Run whenever the counters are what is scored."""
    sampled: Check | None = None
    """Finds the records whose counts come from a sample of the packets."""
    backwards: Callable[[Table], Mask] | None = None
    """Finds the two-way records that list the responder first."""
    units_may_vary: bool = False
    """Whether a setting or a conversion could have changed the units, with no sign of it."""
    endpoints: Reading[Endpoints] | None = None
    details: Reading[Details] | None = None
    name_events: Reading[NameEvents | None] | None = None
    is_other_log: Callable[[frozenset[str]], bool] | None = None
    """Given the `name_key` of each field, whether this is a log of the exporter's with no flows."""
    skipped: Reading[Mask] | None = None
    """Marks records that are not flows."""
    unnamed_columns: Callable[[list[str]], tuple[str, ...] | None] | None = None
    """Given the cells of a first row that is no header, the column names, if it is this feed's."""
    trailer: re.Pattern[bytes] | None = None
    """Lines that the exporter adds to a delimited file after its records."""

    def has_other_fields(self, header: Sequence[str]) -> bool:
        return self.is_other_log is not None and self.is_other_log(frozenset(map(name_key, header)))

    @cached_property
    def marks(self) -> tuple[frozenset[str], ...]:
        """The `name_key`s of each field of the signature."""
        return tuple(
            frozenset(map(name_key, self.fields[name].spellings)) for name in self.signature
        )


def locate(fields: Mapping[str, Field], header: Sequence[str]) -> dict[str, int]:
    """Find each field's column. Of a doubled column the first counts."""
    exact = {name.strip(): index for index, name in reversed(list(enumerate(header)))}
    loose = {name_key(name): index for index, name in reversed(list(enumerate(header)))}
    columns = {}
    for name, field in fields.items():
        for spelling in field.spellings:
            index = exact.get(spelling, loose.get(name_key(spelling)))
            if index is not None:
                columns[name] = index
                break
    return columns
