"""Numbers as tools print them for people: `2.4 M`, `00:01:35.040`, `0 days 00:00:12.5`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.arrays import Floats
from flowsieve.flows.cells import as_floats

_DECIMAL = r"\d+(?:\.\d+)?"
_SCALED = rf"^\s*(?P<value>{_DECIMAL}) ?(?P<prefix>[KMGT])\s*$"
_PREFIXES = pa.array(list("KMGT"))
# nfdump's and pandas's clock notation, and the ISO 8601 form of pandas's `to_json`.
_ELAPSED = (
    r"^\s*(?:P?(?P<days>\d+) ?(?:days?,?|d|DT) *)?"
    rf"(?P<hours>\d+)[:H](?P<minutes>\d+)[:M](?P<seconds>{_DECIMAL})S?\s*$"
)
_SECONDS_IN = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


def scaled_counts(column: pa.StringArray) -> Floats:
    """nfdump's prefixes are powers of 1,000. Anything else gives NaN."""
    value, prefix = pc.extract_regex(column, _SCALED).flatten()
    return np.round(as_floats(value) * 1e3 ** (as_floats(pc.index_in(prefix, _PREFIXES)) + 1))


def elapsed_seconds(column: pa.StringArray) -> Floats:
    """Anything but a length of time gives NaN."""
    parts = pc.extract_regex(column, _ELAPSED).flatten()
    seconds = np.zeros(len(column))
    for part, factor in zip(parts, _SECONDS_IN.values(), strict=True):
        seconds += as_floats(pc.utf8_lpad(part, 1, "0")) * factor
    return seconds
