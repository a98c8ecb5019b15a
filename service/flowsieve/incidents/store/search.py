"""Find incidents, leads and hosts, a page at a time."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from flowsieve.context.networks import Network
from flowsieve.errors import UnreadableInputError
from flowsieve.incidents.changes import Record
from flowsieve.incidents.notices import SEVERITIES, Severity
from flowsieve.incidents.store import records
from flowsieve.incidents.store.database import Database
from flowsieve.times import iso_time

Order = Literal["newest", "oldest", "severity"]

NO_HOST = "none"

# Up to this many matches are cheaper to look up one by one than to find by reading an index.
_FEW = 2000
_Number = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
# No triage changes these columns, so paging neither skips nor repeats while an analyst works.
_ORDERS: dict[Order, tuple[tuple[str, ...], Any]] = {
    "newest": (("first_seen", "number"), tuple[float, _Number]),
    "oldest": (("first_seen", "number"), tuple[float, _Number]),
    "severity": (("severity", "first_seen", "number"), tuple[_Number, float, _Number]),
}


@dataclass(frozen=True)
class Filter:
    """Every field that is given must match, each by any of its values."""

    id: Sequence[str] = ()
    host: Sequence[Network] = ()
    site: Sequence[str] = ()
    family: Sequence[str] = ()
    since: float | None = None
    until: float | None = None
    severity: Sequence[Severity] = ()
    status: Sequence[str] = ()
    triage: Sequence[str] = ()
    allowed: bool | None = None
    listed_under: str | None = None
    """An incident's `host`, or `NO_HOST`."""


class Page(NamedTuple):
    items: list[Record]
    total: int
    cursor: str | None
    """Leads to the next page."""


class _Rank(NamedTuple):
    """Hosts are compared by these, in this order."""

    has_incidents: bool
    at_home: int
    new_severity: int
    severity: int
    lead: float
    """The best lead's score. Beside incidents it is rounded, so that their number decides a tie."""
    incidents: int
    last: float


class _Where:
    def __init__(self, wanted: Filter) -> None:
        """Starts with the conditions that incidents and leads share."""
        self.text = "1"
        self.values: list[Any] = []
        for column in ("id", "site", "family"):
            self.one_of(column, getattr(wanted, column))
        # The + keeps SQLite from giving up the index that has the wanted order.
        if wanted.since is not None:
            self.add("+last_seen >= ?", wanted.since)
        if wanted.until is not None:
            self.add("+first_seen <= ?", wanted.until)

    def add(self, condition: str, *values: Any) -> None:
        self.text += f" AND ({condition})"
        self.values += values

    def found_by(self, database: Database, networks: Sequence[Network]) -> bool:
        """Keep the incidents with an address in these networks. True if they are few."""
        ranges, ends = _within("address", networks)
        query = f"SELECT json_group_array(number) FROM incident_hosts WHERE {ranges}"
        listed = database.value(query, ends)
        numbers = np.array(msgspec.json.decode(listed), np.int64)
        if len(numbers) < _FEW:
            self.add("number IN (SELECT value FROM json_each(?))", listed)
            return True
        # A byte for each incident. SQLite takes several times as long to build a set for IN.
        before = int(numbers.min()) - 1
        marks = np.zeros(numbers.max() - before, np.uint8)
        marks[numbers - before - 1] = 1
        self.add(
            "+number > ? AND substr(?, number - ?, 1) = x'01'", before, marks.tobytes(), before
        )
        return False

    def one_of(self, column: str, values: Sequence[Any]) -> None:
        if values:
            self.add(f"{column} IN ({','.join('?' * len(values))})", *values)


def incidents(
    database: Database, wanted: Filter, order: Order, limit: int, cursor: str | None = None
) -> Page:
    where = _incidents_where(wanted)
    has_few = bool(wanted.host) and where.found_by(database, wanted.host)
    columns, cursor_type = _ORDERS[order]
    direction, beyond = ("ASC", ">") if order == "oldest" else ("DESC", "<")
    ordering = ",".join(f"{column} {direction}" for column in columns)
    index = "incidents_by_severity" if order == "severity" else "incidents_by_time"
    is_narrow = wanted.id or wanted.listed_under or has_few
    table = "incidents" if is_narrow else f"incidents INDEXED BY {index}"
    total = database.value(f"SELECT count(*) FROM {table} WHERE {where.text}", where.values)
    if cursor:
        after = _read_cursor(cursor, cursor_type)
        where.add(f"({','.join(columns)}) {beyond} ({','.join('?' * len(after))})", *after)
    keys = database.rows(
        f"SELECT {','.join(columns)} FROM {table} WHERE {where.text} ORDER BY {ordering} LIMIT ?",
        [*where.values, min(limit + 1, total)],
    )
    found = records.load(
        database,
        f"number IN (SELECT value FROM json_each(?)) ORDER BY {ordering}",
        (records.json_list(key[-1] for key in keys[:limit]),),
    )
    following = _cursor(keys[limit - 1]) if len(keys) > limit else None
    return Page([incident.shown() for incident in found], total, following)


def leads(database: Database, wanted: Filter, limit: int, cursor: str | None = None) -> Page:
    """The best first."""
    where = _leads_where(wanted)
    total = database.value(f"SELECT count(*) FROM leads WHERE {where.text}", where.values)
    if cursor:
        where.add("(score, id) < (?, ?)", *_read_cursor(cursor, tuple[float, str]))
    rows = database.rows(
        f"SELECT score, id, host, record FROM leads WHERE {where.text}"
        " ORDER BY score DESC, id DESC LIMIT ?",
        [*where.values, limit + 1],
    )
    items = [msgspec.json.decode(record) | {"host": host} for *_, host, record in rows[:limit]]
    return Page(items, total, _cursor(rows[limit - 1][:2]) if len(rows) > limit else None)


def hosts(database: Database, wanted: Filter, limit: int, cursor: str | None = None) -> Page:
    """Incidents grouped by host, the most urgent host first, and then hosts with only leads.

    Dismissed and allowed incidents count only when the filter asks for them.
    """
    with_leads = not (wanted.severity or wanted.status or wanted.triage or wanted.allowed)
    if not wanted.triage and wanted.allowed is None:
        wanted = replace(wanted, triage=("new", "acknowledged", "confirmed"), allowed=False)
    where, lead_where = _incidents_where(wanted), _leads_where(wanted)
    has_few = bool(wanted.host) and where.found_by(database, wanted.host)
    index = "NOT INDEXED" if has_few else "INDEXED BY incidents_by_host"
    source = f"incidents {index} WHERE host IS NOT NULL"
    groups = database.rows(
        "SELECT host, site, max(at_home), max(iif(triage = 'new', severity, -1)), max(severity),"
        f" count(*), max(last_seen) FROM {source} AND {where.text} GROUP BY host, site",
        where.values,
    )
    lead_groups = database.rows(
        "SELECT host, site, max(at_home), max(score), count(*), max(last_seen) FROM leads"
        f" WHERE host IS NOT NULL AND {lead_where.text} GROUP BY host, site",
        lead_where.values,
    )
    leads_of = {group[:2]: group[2:] for group in lead_groups}
    ranks = {
        (host, site): _Rank(True, at_home, new_severity, severity, 0.0, count, last)
        for host, site, at_home, new_severity, severity, count, last in groups
    }
    for key, (at_home, score, _, last) in leads_of.items():
        if rank := ranks.get(key):
            ranks[key] = rank._replace(lead=round(score, 1), last=max(rank.last, last))
        elif with_leads:
            ranks[key] = _Rank(False, at_home, -1, -1, score, 0, last)
    first = _read_cursor(cursor, tuple[_Number])[0] if cursor else 0
    items = []
    for key in sorted(ranks, key=ranks.__getitem__, reverse=True)[first : first + limit]:
        _, at_home, _, severity, _, count, last = ranks[key]
        # Beside a lone max(), SQLite takes a bare column from the row that has the maximum.
        families, new, open_, foremost, _ = database.rows(
            "SELECT group_concat(DISTINCT family), total(triage = 'new'), total(status = 'open'),"
            " number, max((triage = 'new') * 1e13 + severity * 1e12 + last_seen)"
            " FROM incidents INDEXED BY incidents_by_host"
            f" WHERE host = ? AND site = ? AND {where.text}",
            [*key, *where.values],
        )[0]
        if count:
            query, values = "SELECT record FROM incident_details WHERE number = ?", [foremost]
        else:
            query = (
                f"SELECT record FROM leads WHERE host = ? AND site = ? AND {lead_where.text}"
                " ORDER BY score DESC LIMIT 1"
            )
            values = [*key, *lead_where.values]
        # A commit may have dropped it since the hosts were ranked.
        record = msgspec.json.decode(database.value(query, values) or b"{}")
        items.append(
            {
                "host": key[0],
                "site": key[1] or None,
                "at_home": bool(at_home),
                "severity": SEVERITIES[int(severity)] if count else None,
                "families": sorted(families.split(",")) if families else [],
                "incidents": count,
                "new": int(new),
                "open": int(open_),
                "leads": leads_of[key][2] if key in leads_of else 0,
                "lead_score": leads_of[key][1] if key in leads_of else None,
                "last_seen": iso_time(last),
                "reason": record.get("reason"),
            }
        )
    return Page(items, len(ranks), _cursor([first + limit]) if first + limit < len(ranks) else None)


def _incidents_where(wanted: Filter) -> _Where:
    """All but the filter by host, which is `found_by`."""
    where = _Where(wanted)
    where.one_of("+severity", [SEVERITIES.index(each) for each in wanted.severity])
    where.one_of("triage", wanted.triage)
    where.one_of("status", wanted.status)
    if not wanted.status:
        where.add("status != 'withdrawn'")
    if wanted.allowed is not None:
        where.add(f"allowed_by IS {'NOT' * wanted.allowed} NULL")
    if wanted.listed_under:
        where.add("host IS nullif(?, ?)", wanted.listed_under, NO_HOST)
    return where


def _leads_where(wanted: Filter) -> _Where:
    where = _Where(wanted)
    if wanted.host:
        sources, ends = _within("source", wanted.host)
        where.add(f"{sources} OR {_within('destination', wanted.host)[0]}", *ends, *ends)
    return where


def _within(column: str, networks: Sequence[Network]) -> tuple[str, list[bytes]]:
    ends = [end for network in networks for end in records.key_range(network)]
    return " OR ".join([f"{column} BETWEEN ? AND ?"] * len(networks)), ends


def _cursor(key: Sequence[Any]) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(key)).decode().rstrip("=")


def _read_cursor(cursor: str, kind: Any) -> Any:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=kind)
    except ValueError:
        raise UnreadableInputError("cursor: it is not one that this list gave out") from None
