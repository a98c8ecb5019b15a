"""The domain names and alerts in a sensor's records that are not flows."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.arrays import Floats, Mask
from flowsieve.flows.connections import Endpoints, NameEvents, rows_of
from flowsieve.flows.feed import Field, Presence
from flowsieve.flows.table import Table

_KINDS = pa.array(["alert", "dns", "tls", "http"])
_LONGEST_NAME = 255
_FIRST_CLIENT_PORT = 1024
_HOST = r"(?P<host>\[[0-9A-Fa-f:.]+\]|[^\s/:@?#]+)"
# What a client asks of a proxy: `http://host/path`, or `host:port` after CONNECT.
_ABSOLUTE_URI = rf"^[A-Za-z]+://(?:[^/@]*@)?{_HOST}"
_AUTHORITY = rf"^{_HOST}:\d+$"
_ADDRESS = r"^(?:\d{1,3}(?:\.\d{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)$"


def listed(*spellings: str) -> Field:
    return Field(spellings, text=True, presence=Presence.OPTIONAL, listed=True)


def first_of(table: Table, *fields: str) -> pa.StringArray:
    """For each record, the first of these fields that it has."""
    present = [table.texts[name] for name in fields if name in table.texts]
    return pc.coalesce(*present) if len(present) > 1 else (*present, table.text(fields[0]))[0]


def only(column: pa.StringArray, rows: Mask) -> pa.StringArray:
    return pc.if_else(rows, column, pa.scalar(None, pa.string()))


def extracted(column: pa.StringArray, pattern: str) -> pa.StringArray:
    """The pattern's one group, or null."""
    if column.null_count == len(column):
        return column
    return pc.extract_regex(column, pattern).flatten()[0]


def requested_host(host: pa.StringArray, uri: pa.StringArray) -> pa.StringArray:
    """A proxy goes by the request's target, whatever the Host header says."""
    asked = [extracted(uri, _ABSOLUTE_URI), extracted(uri, _AUTHORITY)]
    return pc.utf8_trim(pc.coalesce(*asked, extracted(host, _AUTHORITY), host), "[]")


def from_service_port(ends: Endpoints) -> Mask:
    return (ends.source_port < _FIRST_CLIENT_PORT) & (ends.destination_port >= _FIRST_CLIENT_PORT)


def events(
    ends: Endpoints,
    *,
    query: pa.StringArray,
    answers: pa.StringArray,
    server_name: pa.StringArray,
    host: pa.StringArray,
    signature: pa.StringArray | None = None,
    severity: Floats | None = None,
    from_server: Callable[[Endpoints], Mask] | None = None,
) -> NameEvents | None:
    """One event for each record that has a name. An alert may carry the others too, and wins."""
    if signature is None:
        signature = pa.nulls(len(query), pa.string())
    named = np.array([_has_value(each) for each in (signature, query, server_name, host)])
    rows = np.flatnonzero(named.any(axis=0))
    if not len(rows):
        return None
    kinds = named.argmax(axis=0)[rows]
    domain = pc.utf8_rtrim(pc.utf8_lower(pc.coalesce(query, server_name, host)), ".")
    if from_server and (backwards := from_server(ends)).any():
        ends = _turned(ends, backwards)
    return NameEvents(
        rows,
        _KINDS.take(kinds),
        rows_of(ends, rows),
        pc.utf8_slice_codeunits(pc.coalesce(signature, domain).take(rows), 0, _LONGEST_NAME),
        _addresses(only(answers.take(rows), kinds == 1)),
        np.where(kinds == 0, np.nan if severity is None else severity[rows], np.nan),
    )


def _has_value(column: pa.StringArray) -> Mask:
    valid: Mask = column.is_valid().to_numpy(zero_copy_only=False)
    return valid


def _turned(ends: Endpoints, rows: Mask) -> Endpoints:
    return Endpoints(
        pc.if_else(rows, ends.destination, ends.source),
        pc.if_else(rows, ends.source, ends.destination),
        np.where(rows, ends.destination_port, ends.source_port),
        np.where(rows, ends.source_port, ends.destination_port),
        ends.start,
    )


def _addresses(answers: pa.StringArray) -> pa.ListArray:
    """Pick the addresses out of `a,b` or of a list's JSON text, which also hold other names."""
    pieces = pc.split_pattern(pc.replace_substring(answers.fill_null(""), '"', ","), ",")
    words = pc.utf8_trim(pieces.flatten(), " []'")
    is_address = pc.match_substring_regex(words, _ADDRESS).to_numpy(zero_copy_only=False)
    before = np.concatenate([[0], np.cumsum(is_address)]).astype(np.int32)
    return pa.ListArray.from_arrays(before[pieces.offsets.to_numpy()], words.filter(is_address))
