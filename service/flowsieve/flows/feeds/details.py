"""Connection states, TCP flags and sampling rates, however an exporter writes them."""

import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from flowsieve.arrays import Floats, Mask
from flowsieve.flows.connections import STATES, Details
from flowsieve.flows.distinct import map_distinct
from flowsieve.flows.feed import Check, Field, Presence, Reading
from flowsieve.flows.table import Table

FIN, SYN, RST, PSH, ACK, URG, ECE, CWR = (1 << bit for bit in range(8))

_FLAG_BY_LETTER = dict(zip("FSRPAUEC", (FIN, SYN, RST, PSH, ACK, URG, ECE, CWR), strict=True))
_STATE_CODES = {state.upper(): code for code, state in enumerate(STATES) if state}
_TRUTHS = {"T": 1, "TRUE": 1, "1": 1, "F": 0, "FALSE": 0, "0": 0}

Column = Callable[[Table], Floats | None]


def flags_from_text(column: pa.StringArray) -> Floats:
    """Read `18`, `0x12`, or letters such as nfdump's `...A..S.`."""
    return map_distinct(column, _flags)


def _flags(text: str) -> float:
    letters = set(text.strip().upper()) - {".", "_"}
    if letters <= _FLAG_BY_LETTER.keys():
        return sum(map(_FLAG_BY_LETTER.__getitem__, letters))
    return _whole_number(text, 0)


def _whole_number(text: str, base: int) -> float:
    try:
        return float(int(text, base))
    except ValueError, OverflowError:
        return math.nan


def flag_bits(*spellings: str) -> Field:
    """A field for TCP flags that are usually a number."""
    return Field(spellings, presence=Presence.OPTIONAL, parse=flags_from_text)


def stated_flags(table: Table) -> Floats | None:
    if "tcp_flags" in table.texts:
        return flags_from_text(table.text("tcp_flags"))
    return table.number("tcp_flags") if "tcp_flags" in table.slots else None


def hexadecimal_flags(table: Table) -> Floats | None:
    """Suricata's `"16"` is 0x16."""
    return _mapped(table, "tcp_flags", lambda text: _whole_number(text, 16))


def stated_rate(table: Table) -> Floats | None:
    return table.number("sampling") if "sampling" in table.slots else None


def sampled(rate: Column = stated_rate, field: str = "sampling") -> Check:
    def finds(table: Table) -> Mask:
        rates = rate(table)
        return np.zeros(len(table), np.bool_) if rates is None else rates > 1

    problem = "sampled records cannot be scored, since their counts do not describe the flow"
    return Check(field, problem, finds)


def reading(
    *fields: str, flags: Column = stated_flags, rate: Column = stated_rate
) -> Reading[Details]:
    """Read those of `fields` that are named as in `Details`. The rest serve `flags` and `rate`."""

    def read(table: Table) -> Details:
        bits, rates = flags(table), rate(table)
        return Details(
            state=_mapped(table, "state", lambda text: _STATE_CODES.get(text.upper(), math.nan)),
            # Exporters that do not look at flags write zero.
            tcp_flags=None if bits is None else np.where(_are_flags(bits), bits % 256, np.nan),
            sampling=None if rates is None else np.where(rates > 1, rates, 1.0),
            source_is_local=_mapped(table, "source_is_local", _truth),
            destination_is_local=_mapped(table, "destination_is_local", _truth),
        )

    return Reading(fields, read)


def _are_flags(bits: Floats) -> Mask:
    return (bits >= 1) & (bits < 1 << 16)


def _truth(text: str) -> float:
    return _TRUTHS.get(text.upper(), math.nan)


def _mapped(table: Table, field: str, read: Callable[[str], float]) -> Floats | None:
    column = table.texts.get(field)
    return None if column is None else map_distinct(column, read)
