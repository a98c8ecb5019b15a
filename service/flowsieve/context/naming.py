"""Name events in the context: which name a flow went to, and DNS tunnels by their queries."""

import numpy as np

from flowsieve.compiled import helper
from flowsieve.context.clock import advance
from flowsieve.context.records import DAY, HOUR, POPULAR_NAME, QUERY, SESSION, UNNAMED, Row
from flowsieve.context.state import State
from flowsieve.context.tables import combine, find, row_for, was_seen

# A tunnel carries its data in subdomains that never repeat. Hashes in look-ups are shorter.
_TUNNEL_QUERIES, _TUNNEL_BYTES, _TUNNEL_NEW_SHARE = 60, 2500, 0.7
_POPULAR_DOMAIN_FACTOR = 100
_PROXY_PORT, _PROXY_DOMAINS = 3128, 4


@helper
def note_event(state: State, site_key: np.uint64, event: Row, now: float, inside: bool) -> None:
    """`inside` says that the server is a home host. Its own names are of no use; a proxy's are."""
    client_key = combine(site_key, event["source"])
    if event["kind"] == QUERY:
        _note_query(state, site_key, client_key, event, now)
        return
    key = combine(client_key, event["destination"])
    if inside:
        if event["kind"] != SESSION or not _is_proxy(state, site_key, event, now):
            return
        # One proxy stands for many servers, so there the name holds for one connection only.
        key = combine(key, np.uint64(max(event["source_port"], 0)))
    row = row_for(state.names, key, now, True)
    row["name"], row["name_kind"] = event["name"], event["name_kind"]
    row["expiry"] = now + (HOUR if inside else DAY)


@helper
def _is_proxy(state: State, site_key: np.uint64, event: Row, now: float) -> bool:
    """A host that is asked for several popular sites is none of them."""
    server = row_for(state.hosts, combine(site_key, event["destination"]), now, True)
    if event["name_kind"] == POPULAR_NAME and server["popular_domains"] < _PROXY_DOMAINS:
        server["popular_domains"] += not was_seen(
            state.recent, combine(server["key"], event["domain"])
        )
    return bool(event["port"] == _PROXY_PORT or server["popular_domains"] >= _PROXY_DOMAINS)


@helper
def _note_query(
    state: State, site_key: np.uint64, client_key: np.uint64, event: Row, now: float
) -> None:
    resolver = row_for(state.hosts, combine(site_key, event["destination"]), now, True)
    resolver["is_resolver"] = True
    resolver["expiry"] = max(resolver["expiry"], now + DAY)
    client = row_for(state.hosts, client_key, now, True)
    client["named_at"] = now
    client["expiry"] = max(client["expiry"], now + DAY)
    if event["subdomain_length"] == 0:
        return
    row = row_for(state.domains, combine(client_key, event["domain"]), now, True)
    _, hour, _ = advance(row, now)
    row["queries_an_hour"] *= hour
    row["bytes_an_hour"] *= hour
    row["repeats_an_hour"] *= hour
    row["expiry"] = now + HOUR
    if was_seen(state.recent, combine(client_key, event["query"])):
        # Resolvers ask for A and AAAA, and try again, so a few repeats say nothing.
        row["repeats_an_hour"] += 0.2
        return
    row["queries_an_hour"] += 1
    row["bytes_an_hour"] += event["subdomain_length"]
    factor = _POPULAR_DOMAIN_FACTOR if event["name_kind"] == POPULAR_NAME else 1
    queries = row["queries_an_hour"]
    if (
        queries >= _TUNNEL_QUERIES * factor
        and row["bytes_an_hour"] >= _TUNNEL_BYTES * factor
        and queries >= _TUNNEL_NEW_SHARE * (queries + row["repeats_an_hour"])
        and not client["is_resolver"]
    ):
        event["tunnel_queries"] = queries


@helper
def name_flow(state: State, pair_key: np.uint64, flow: Row) -> None:
    """Give the flow the name that its client last used for its server."""
    inside = flow["destination_is_home"]
    key = combine(pair_key, np.uint64(max(flow["source_port"], 0))) if inside else pair_key
    row = state.names.rows[find(state.names, key)]
    flow["name"], flow["name_kind"] = row["name"], row["name_kind"]
    flow["is_proxied"] = inside and flow["name_kind"] != UNNAMED
