"""Find incidents, leads and hosts, a page at a time."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from flowsieve.context.networks import Network
from flowsieve.errors import UnreadableInputError
from flowsieve.incidents.changes import Record
from flowsieve.incidents.notices import SEVERITIES, Severity
from flowsieve.incidents.store import records
from flowsieve.incidents.store.database import Database
from flowsieve.times import iso_time

Order = Literal["newest", "oldest", "severity"]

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


class Page(NamedTuple):
    items: list[Record]
    total: int
    cursor: str | None
    """Leads to the next page."""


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

    def one_of(self, column: str, values: Sequence[Any]) -> None:
        if values:
            self.add(f"{column} IN ({','.join('?' * len(values))})", *values)


def incidents(
    database: Database, wanted: Filter, order: Order, limit: int, cursor: str | None = None
) -> Page:
    where = _incidents_where(wanted)
    columns, cursor_type = _ORDERS[order]
    direction, beyond = ("ASC", ">") if order == "oldest" else ("DESC", "<")
    ordering = ",".join(f"{column} {direction}" for column in columns)
    index = "incidents_by_severity" if order == "severity" else "incidents_by_time"
    is_narrow = wanted.id or (wanted.host and _has_few_incidents(database, wanted.host))
    table = "incidents" if is_narrow else f"incidents INDEXED BY {index}"
    total = database.value(f"SELECT count(*) FROM {table} WHERE {where.text}", where.values)
    where = _incidents_where(wanted, row_by_row=total >= _FEW)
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
    source = "incidents INDEXED BY incidents_by_host WHERE host IS NOT NULL"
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
    ranks = {group[:2]: (*group[2:5], 0.0, *group[5:]) for group in groups}
    for key, (at_home, score, _, last) in leads_of.items():
        if rank := ranks.get(key):
            ranks[key] = (*rank[:3], score, rank[4], max(rank[5], last))
        elif with_leads:
            ranks[key] = (at_home, -1, -1, score, 0, last)
    first = _read_cursor(cursor, tuple[_Number])[0] if cursor else 0
    items, where = [], _incidents_where(wanted, row_by_row=True)
    for key in sorted(ranks, key=ranks.__getitem__, reverse=True)[first : first + limit]:
        at_home, _, severity, score, count, last = ranks[key]
        families, new, open_ = database.rows(
            "SELECT group_concat(DISTINCT family), total(triage = 'new'), total(status = 'open')"
            f" FROM {source} AND {where.text} AND host = ? AND site = ?",
            [*where.values, *key],
        )[0]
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
                "lead_score": score if key in leads_of else None,
                "last_seen": iso_time(last),
            }
        )
    return Page(items, len(ranks), _cursor([first + limit]) if first + limit < len(ranks) else None)


def _has_few_incidents(database: Database, networks: Sequence[Network]) -> bool:
    ranges, ends = _within("address", networks)
    query = f"SELECT 1 FROM incident_hosts WHERE {ranges} LIMIT 1 OFFSET {_FEW}"
    return not database.value(query, ends)


def _incidents_where(wanted: Filter, *, row_by_row: bool = False) -> _Where:
    """`row_by_row` suits a query that reads few rows: it does not list all matches first."""
    where = _Where(wanted)
    where.one_of("+severity", [SEVERITIES.index(each) for each in wanted.severity])
    where.one_of("triage", wanted.triage)
    where.one_of("status", wanted.status)
    if not wanted.status:
        where.add("status != 'withdrawn'")
    if wanted.allowed is not None:
        where.add(f"allowed_by IS {'NOT' * wanted.allowed} NULL")
    if wanted.host:
        ranges, ends = _within("address", wanted.host)
        matching = f"(SELECT number FROM incident_hosts AS listed WHERE ({ranges})"
        if row_by_row:
            where.add(f"EXISTS {matching} AND listed.number = incidents.number)", *ends)
        else:
            where.add(f"number IN {matching})", *ends)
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
