"""A batch's DNS, TLS and HTTP records and sensor alerts, as the context and incidents take them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.arrays import as_indexes
from flowsieve.context.addresses import read_addresses
from flowsieve.context.domains import read_name
from flowsieve.context.records import (
    ANSWER,
    NAME_EVENT,
    QUERY,
    SESSION,
    UNNAMED,
    Records,
    fill_endpoints,
)
from flowsieve.flows.connections import NameEvents

_LONGEST_SIGNATURE = 200
_DNS_PORTS = (53, 5353, 5355)


class SensorAlert(NamedTuple):
    source: int
    destination: int
    signature: str
    severity: int


class Names(NamedTuple):
    events: Records
    texts: dict[int, str]
    """The names and domains of the events, by key."""
    queries: list[str]
    """Each distinct name in full, for lists of known-bad ones."""
    alerts: list[SensorAlert]


NO_NAMES = Names(np.zeros(0, NAME_EVENT), {}, [], [])


def names_of(found: NameEvents | None, flows: Records, own: pa.StringArray | None) -> Names:
    """`own` has the names that the flow records carry themselves."""
    names = Names(NO_NAMES.events, {}, [], [])
    parts = []
    if found is not None and len(found.rows):
        parts += _of_other_records(found, names)
    if own is not None and own.null_count < len(own):
        events = np.zeros(len(flows), NAME_EVENT)
        for field in set(NAME_EVENT.names or ()) & set(flows.dtype.names or ()):
            events[field] = flows[field]
        events["row"], events["kind"] = np.arange(len(flows)), SESSION
        events["kind"][np.isin(flows["port"], _DNS_PORTS)] = QUERY
        _fill_names(events, own, names)
        parts.append(events)
    if not parts:
        return NO_NAMES
    events = np.concatenate(parts)
    events = events[(events["name_kind"] != UNNAMED) & (events["destination"] != 0)]
    return names._replace(events=events[np.argsort(events["row"], kind="stable")])


def _of_other_records(found: NameEvents, names: Names) -> list[Records]:
    events = np.zeros(len(found.rows), NAME_EVENT)
    fill_endpoints(events, found.endpoints)
    events["row"] = found.rows
    is_alert, is_dns = (pc.equal(found.kind, kind) for kind in ("alert", "dns"))
    events["kind"] = np.where(is_dns.to_numpy(zero_copy_only=False), QUERY, SESSION)
    for at in pc.indices_nonzero(is_alert).to_pylist():
        signature = (found.name[at].as_py() or "")[:_LONGEST_SIGNATURE]
        ends = int(events["source"][at]), int(events["destination"][at])
        names.alerts.append(SensorAlert(*ends, signature, int(np.fmin(found.severity[at], 4))))
    _fill_names(events, pc.if_else(is_alert, None, found.name), names)
    asked = as_indexes(pc.list_parent_indices(found.answers))
    answers = events[asked]
    answers["destination"], answers["destination_high"] = read_addresses(found.answers.flatten())
    answers["kind"] = ANSWER
    return [events, answers]


def _fill_names(events: Records, column: pa.StringArray, names: Names) -> None:
    encoded = column.dictionary_encode(null_encoding="encode")
    texts = encoded.dictionary.to_pylist()
    read, places = list(map(read_name, texts)), as_indexes(encoded.indices)
    numbers = [(n.key, n.domain_key, n.query_key, n.subdomain_length, n.kind) for n in read]
    columns = np.array(numbers, np.uint64).reshape(-1, 5)[places].T
    fields = ("name", "domain", "query", "subdomain_length", "name_kind")
    for field, values in zip(fields, columns, strict=True):
        events[field] = values
    for name in read:
        names.texts[name.key], names.texts[name.domain_key] = name.shown, name.domain
    names.queries.extend(text for text, name in zip(texts, read, strict=True) if name.key)
