"""The routes for triage and hunting: incidents, leads, hosts and allow entries."""

import copy
import logging
import sqlite3
import time
from collections.abc import Callable
from ipaddress import ip_network
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, FastAPI, Path, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import IPvAnyAddress
from starlette.types import Message

from flowsieve.errors import FlowsieveError
from flowsieve.http import incident_schemas as schemas
from flowsieve.http.exports import download
from flowsieve.http.openapi import store_responses
from flowsieve.http.problem_route import Handler, ProblemRoute
from flowsieve.http.problems import RefusalError, problem
from flowsieve.incidents.allow import Entry
from flowsieve.incidents.changes import Record
from flowsieve.incidents.notices import StoredIncident
from flowsieve.incidents.store import Database, search, triage
from flowsieve.times import iso_time

log = logging.getLogger(__name__)

_LARGEST_BODY = 2**18
_SHOWN_FOR_A_HOST = 100
_ALLOW_SECONDS = schemas.ALLOW_DAYS * 24 * 3600
_LATEST_EXPIRY = 2**33
_OR_CSV: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}}}}


class _Route(ProblemRoute):
    """Bounds the body."""

    async def handle_with(self, handle: Handler, request: Request) -> Response:
        try:
            return await handle(await _with_small_body(request))
        except sqlite3.Error as error:
            log.error("a request could not use the store", extra={"error": str(error)})
            return problem(503, f"the store cannot be used: {error}")


def add_incident_routes(
    app: FastAPI,
    database: Database,
    refresh: Callable[[], object],
    peers: Callable[[str, str], list[Record]],
) -> None:
    """`refresh` waits until the flows so far are in the store. `peers` takes a host and a site."""
    # A connection of its own, so that a search never holds up a commit.
    database = copy.copy(database) if database.path else database
    router = APIRouter(
        route_class=_Route,
        # The gate checks the token. This only makes the docs page ask for it.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses=store_responses(),
    )
    _add_lists(router, database, refresh, peers)
    _add_triage(router, database)
    _add_allow_entries(router, database, refresh)
    app.include_router(router)


def _add_lists(
    router: APIRouter,
    database: Database,
    refresh: Callable[[], object],
    peers: Callable[[str, str], list[Record]],
) -> None:
    def listed(
        name: str, query: schemas.LeadQuery, find: Callable[..., search.Page], *order: search.Order
    ) -> Response:
        def read(limit: int, cursor: str | None) -> search.Page:
            return find(database, query.as_filter(), *order, limit, cursor)

        refresh()
        if query.export:
            return download(name, query.export, read)
        page = read(query.limit, query.cursor)
        return _reply({name: page.items, "total": page.total, "next_cursor": page.cursor})

    @router.get("/incidents", response_model=schemas.IncidentPage, responses=_OR_CSV)
    def list_incidents(query: Annotated[schemas.IncidentQuery, Query()]) -> Response:
        """A filter may be repeated, or take values separated by commas."""
        return listed("incidents", query, search.incidents, query.order)

    @router.get("/leads", response_model=schemas.LeadPage, responses=_OR_CSV)
    def list_leads(query: Annotated[schemas.LeadQuery, Query()]) -> Response:
        """Suspicions that are not sure enough for an alert, the best first."""
        return listed("leads", query, search.leads)

    @router.get("/hosts", response_model=schemas.HostPage, responses=_OR_CSV)
    def rank_hosts(query: Annotated[schemas.HostQuery, Query()]) -> Response:
        """Incidents and leads grouped by host, the most urgent host first."""
        return listed("hosts", query, search.hosts)

    @router.get("/hosts/{address}", response_model=schemas.Host)
    def show_host(address: IPvAnyAddress, query: Annotated[schemas.SiteQuery, Query()]) -> Response:
        """Peers are those at the given site, or else at the default one."""
        refresh()
        host = str(getattr(address, "ipv4_mapped", None) or address).partition("%")[0]
        wanted = search.Filter(host=[ip_network(host)], site=[query.site] if query.site else [])
        incidents = search.incidents(database, wanted, "newest", _SHOWN_FOR_A_HOST)
        leads = search.leads(database, wanted, _SHOWN_FOR_A_HOST)
        usual = peers(host, query.site or "")
        names = (each["name"] for each in (*incidents.items, *leads.items, *usual))
        return _reply(
            {
                "host": host,
                "site": query.site,
                "incidents": incidents.items,
                "total_incidents": incidents.total,
                "leads": leads.items,
                "total_leads": leads.total,
                "names": list(dict.fromkeys(filter(None, names))),
                "peers": usual,
            }
        )


def _add_triage(router: APIRouter, database: Database) -> None:
    @router.get("/incidents/{id}", response_model=schemas.IncidentDetail)
    def show_incident(id: str) -> Response:
        return _reply(_in_detail(*triage.find(database, [id])))

    @router.patch("/incidents/{id}", response_model=schemas.IncidentDetail)
    def triage_incident(id: str, decision: schemas.Decision) -> Response:
        return _reply(_in_detail(*triage.decide(database, [id], decision.triage, decision.note)))

    @router.patch("/incidents", response_model=schemas.Decided)
    def triage_incidents(decisions: schemas.Decisions) -> Response:
        """If one of the ids is unknown, nothing changes."""
        decided = triage.decide(database, decisions.ids, decisions.triage, decisions.note)
        return _reply({"incidents": list(map(_in_detail, decided))})


def _add_allow_entries(
    router: APIRouter, database: Database, refresh: Callable[[], object]
) -> None:
    @router.get("/allow", response_model=schemas.AllowEntries, responses=_OR_CSV)
    def list_allow_entries(query: Annotated[schemas.AllowQuery, Query()]) -> Response:
        entries = list(map(_shown, triage.entries(database, time.time())))
        if query.export == "csv":
            return download("entries", "csv", lambda *_: search.Page(entries, 0, None))
        return _reply({"entries": entries})

    @router.post("/allow", response_model=schemas.AllowEntry, status_code=201)
    def add_allow_entry(new: schemas.NewAllowEntry) -> Response:
        """It takes effect at once, and marks the incidents that it covers."""
        now = time.time()
        expires = new.expires.timestamp() if new.expires else None
        if "expires" not in new.model_fields_set:
            expires = now + _ALLOW_SECONDS
        if expires is not None and not now < expires < _LATEST_EXPIRY:
            raise RefusalError(400, "expires: give a time to come, or null for never")
        try:
            entry = Entry.parse(new.entry)
        except FlowsieveError as error:
            raise RefusalError(400, str(error)) from error
        refresh()
        return _reply(_shown(triage.allow(database, entry, expires, new.note)), 201)

    @router.delete("/allow/{id}", status_code=204)
    def undo_allow_entry(id: Annotated[int, Path(ge=0, lt=2**53)]) -> None:
        """Its marks go too."""
        triage.undo_allow(database, id)


def _in_detail(incident: StoredIncident) -> Record:
    entry = Entry.narrowest(incident.record)
    offer = entry and {"entry": str(entry), "expires": iso_time(time.time() + _ALLOW_SECONDS)}
    return incident.shown() | {"allow_offer": offer}


def _shown(entry: triage.AllowEntry) -> Record:
    return entry._asdict() | {
        "created": iso_time(entry.created),
        "expires": entry.expires and iso_time(entry.expires),
        "from_settings": bool(entry.from_settings),
    }


def _reply(content: Record, status: int = 200) -> Response:
    # Validating stored records again would cost more than finding them.
    return Response(msgspec.json.encode(content), status, media_type="application/json")


async def _with_small_body(request: Request) -> Request:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > _LARGEST_BODY:
            raise RefusalError(413, f"the body is larger than {_LARGEST_BODY // 1024} KiB")

    async def receive() -> Message:
        return {"type": "http.request", "body": bytes(body)}

    return Request(request.scope, receive)
