"""The loop that takes a batch through the context, one record after another."""

from typing import NamedTuple

import numpy as np

from flowsieve.arrays import Floats
from flowsieve.compiled import Loop, helper
from flowsieve.context import counting
from flowsieve.context.clock import is_timely
from flowsieve.context.conversations import continues_connection, count_call
from flowsieve.context.inputs import INPUTS
from flowsieve.context.naming import name_flow, note_event
from flowsieve.context.networks import CLOUD, VENDOR, Ranges, is_group, kind_of, subnet_of
from flowsieve.context.records import (
    DAY,
    FLOW,
    MINUTE,
    NAME_EVENT,
    POPULAR_NAME,
    RARE_NAME,
    TCP,
    UDP,
    UNNAMED,
    Records,
    Row,
)
from flowsieve.context.replies import is_reply, service_code, take_reply
from flowsieve.context.state import REMEMBERED_CALLS, State, new_state
from flowsieve.context.tables import (
    BLANK,
    FIRST_ROW,
    USED,
    bucket_of,
    combine,
    find,
    prefetch_key,
    row_for,
    was_seen,
)
from flowsieve.instructions import prefetch

_COARSEST_TIME = 2 * MINUTE
# Past this many new clients a minute, those that fail and were never seen before get no rows.
_SPOOFING_RATE = 2000
_LOOK_AHEAD = 4
_SUBNET = np.uint64(0x5B)


class Surroundings(NamedTuple):
    home: Ranges
    known: Ranges
    """The networks of large vendors and clouds."""
    gaps: Floats
    """Room to work in."""


def _update(
    flows: Records,
    events: Records,
    site_key: np.uint64,
    state: State,
    around: Surroundings,
    inputs: Records,
) -> None:
    next_event = 0
    for number in range(len(flows) + 1):
        while next_event < len(events) and events[next_event]["row"] <= number:
            _take_event(events[next_event], site_key, state, around)
            next_event += 1
        for turn in range(2):
            ahead = number + (2 - turn) * _LOOK_AHEAD
            if ahead < len(flows):
                _prefetch(flows[ahead], site_key, state, inputs[ahead], turn == 1)
        if number < len(flows):
            _take_flow(flows[number], site_key, state, around, inputs[number])


@helper
def _prefetch(flow: Row, site_key: np.uint64, state: State, inputs: Row, rows_too: bool) -> None:
    """Most of a flow's time would go on waiting for memory."""
    source, server = combine(site_key, flow["source"]), combine(site_key, flow["destination"])
    pair, code = combine(source, flow["destination"]), service_code(flow["port"], flow)
    prefetch_key(state.hosts, source, rows_too)
    prefetch_key(state.hosts, server, rows_too)
    prefetch_key(state.pairs, pair, rows_too)
    prefetch_key(state.conversations, combine(pair, code), rows_too)
    prefetch_key(state.source_ports, combine(source, code), rows_too)
    prefetch_key(state.services, combine(server, code), rows_too)
    prefetch_key(state.services, _subnet_key(site_key, flow, code), rows_too)
    if rows_too and flow["is_sound"] and flow["start"] >= 0:
        prefetch(state.recent, bucket_of(state.recent, _fingerprint(pair, flow, inputs)))


@helper
def _subnet_key(site_key: np.uint64, flow: Row, code: np.uint64) -> np.uint64:
    subnet = subnet_of(flow["destination"], flow["destination_high"])
    return combine(combine(site_key ^ _SUBNET, subnet), code)


@helper
def _take_event(event: Row, site_key: np.uint64, state: State, around: Surroundings) -> None:
    now = event["start"]
    site = state.sites.rows[find(state.sites, site_key)]
    if site["key"] != 0 and not abs(now - site["last"]) < DAY:
        now = site["last"]
    if now >= 0:
        inside = kind_of(around.home, event["destination"], event["destination_high"]) != 0
        note_event(state, site_key, event, now, inside)


@helper
def _take_flow(
    flow: Row, site_key: np.uint64, state: State, around: Surroundings, inputs: Row
) -> None:
    if not flow["is_sound"] or flow["source"] == 0 or flow["destination"] == 0:
        return
    flow["source_is_home"] |= kind_of(around.home, flow["source"], flow["source_high"]) != 0
    flow["destination_is_home"] |= (
        kind_of(around.home, flow["destination"], flow["destination_high"]) != 0
    )
    now = flow["start"]
    if not now >= 0 or flow["time_step"] > _COARSEST_TIME:
        return
    source_key = combine(site_key, flow["source"])
    pair_key = combine(source_key, flow["destination"])
    fingerprint = _fingerprint(pair_key, flow, inputs)
    # Flows with one rounded time are spread over its step, so that they are not simultaneous.
    now += flow["time_step"] * (np.float64(fingerprint >> np.uint64(48)) / 2**16)
    site = row_for(state.sites, site_key, now, True)
    flow["is_resent"] = was_seen(state.recent, fingerprint)
    if flow["is_resent"]:
        now = min(now, site["last"])
    elif not is_timely(site, now, float(flow["duration"])):
        now = flow["start"] = site["last"]
    inputs["has_context"] = 1
    inputs["source_is_home"] = flow["source_is_home"]
    inputs["destination_is_home"] = flow["destination_is_home"]
    if is_group(flow["destination"], flow["destination_high"], flow["protocol"] == UDP):
        inputs["destination_is_group"] = 1
    elif is_reply(flow, site_key, state, inputs):
        take_reply(flow, site_key, state, now, inputs)
    else:
        if state.names.counts[USED] > FIRST_ROW:
            name_flow(state, pair_key, flow)
        _take_request(flow, site, source_key, state, around, now, inputs)


@helper
def _fingerprint(pair_key: np.uint64, flow: Row, inputs: Row) -> np.uint64:
    """Equal for a record and its resend."""
    ports = np.int64(flow["source_port"]) + 1 << 32 | np.int64(service_code(flow["port"], flow))
    key = combine(pair_key, np.uint64(ports))
    key = combine(key, np.uint64(flow["start"] * 1e6))
    key = combine(key, np.uint64(min(np.float64(flow["duration"]), 1e9) * 1e6))
    sizes = np.float64(inputs["bytes_out"]) + np.float64(inputs["bytes_back"]) * 65_537
    return combine(key, np.uint64(min(sizes, 1e19)))


@helper
def _take_request(
    flow: Row,
    site: Row,
    source_key: np.uint64,
    state: State,
    around: Surroundings,
    now: float,
    inputs: Row,
) -> None:
    # A name stands for all its addresses. One-way replies have none, so there addresses stay.
    by_name = flow["name_kind"] != UNNAMED and inputs["is_one_way"] == 0
    server = flow["name"] if by_name else flow["destination"]
    server_key, code = combine(site["key"], server), service_code(flow["port"], flow)
    pair_key = combine(source_key, server)
    destination = row_for(state.hosts, server_key, now, True)
    counting.age_host(destination, now)
    counting.extend(destination, now, MINUTE)
    keep = not (
        destination["new_clients_a_minute"] > _SPOOFING_RATE
        and inputs["packets_out"] + inputs["packets_back"] <= 8
        and find(state.hosts, source_key) == BLANK
    )
    source = row_for(state.hosts, source_key, now, keep)
    conversation = row_for(state.conversations, combine(pair_key, code), now, keep)
    pair = row_for(state.pairs, pair_key, now, keep)
    port = row_for(state.source_ports, combine(source_key, code), now, keep)
    service = row_for(state.services, combine(server_key, code), now, True)
    counting.age_host(source, now)
    counting.age_others(conversation, pair, port, service, now)

    if not flow["is_resent"]:
        continues = continues_connection(conversation, flow, inputs, now)
        # A keep-alive carries no data either.
        heard = inputs["packets_back"] + inputs["lacks_handshake"] > 0
        if continues and heard and flow["protocol"] == TCP and conversation["was_answered"]:
            flow["has_failed"] = False
            inputs["has_failed"] = 0
        failed, is_new = flow["has_failed"], conversation["flows"] == 0
        if is_new:
            _introduce(conversation, flow, source_key)
            counting.count_new_conversation(pair, port, source, service, destination, failed)
        counting.count_everywhere(
            conversation, port, source, service, destination, inputs, failed, continues
        )
        site["home_hosts"] += flow["source_is_home"] and source["flows"] == 3
        # TCP carries data only after an answer, even if the feed never shows that side.
        answered = not failed and (inputs["packets_back"] > 0 or flow["protocol"] == TCP)
        if answered and not conversation["was_answered"]:
            counting.count_first_answer(conversation, pair, port, service, destination)
        destination["is_resolver"] |= inputs["port_is_dns"] > 0 and conversation["was_answered"]
        if count_call(conversation, now, around.gaps) and not flow["destination_is_home"]:
            neighbours = row_for(state.services, _subnet_key(site["key"], flow, code), now, True)
            neighbours["clients"] += is_new and not failed
            counting.extend(neighbours, now, DAY * min(neighbours["clients"] / 8, 1.0))
            conversation["subnet_clients"] = neighbours["clients"]
        seconds = counting.worth_keeping(conversation, source, service)
        counting.extend(conversation, now, seconds)
        counting.extend(pair, now, max(seconds, min(pair["failed_ports_a_day"] - 1, 8.0) * DAY / 4))
        counting.extend(port, now, seconds)
        counting.extend(service, now, seconds * min(service["clients"], 8.0))
        counting.extend(source, now, seconds * 2)
        counting.extend(destination, now, seconds * min(destination["clients"], 8.0))

    counting.read_conversation(conversation, source, now, inputs)
    counting.read_source(pair, port, source, inputs)
    counting.read_destination(service, destination, inputs)
    _read_identity(flow, source, destination, around, now, inputs)
    inputs["home_hosts"], inputs["lateness"] = site["home_hosts"], site["lateness"]
    inputs["site_age"] = min(max(site["last"] - site["first"], 0.0), DAY / 2)


@helper
def _introduce(conversation: Row, flow: Row, source_key: np.uint64) -> None:
    """Keep who it is between, for a host's list of peers."""
    conversation["client"], conversation["name"] = source_key, flow["name"]
    conversation["server"] = flow["destination"]
    conversation["server_high"] = flow["destination_high"]
    conversation["port"], conversation["protocol"] = max(flow["port"], 0), flow["protocol"]


@helper
def _read_identity(
    flow: Row, source: Row, destination: Row, around: Surroundings, now: float, inputs: Row
) -> None:
    inputs["name_is_popular"] = flow["name_kind"] == POPULAR_NAME
    inputs["name_is_rare"] = flow["name_kind"] == RARE_NAME
    if flow["is_proxied"]:
        inputs["destination_is_home"] = 0
    elif not flow["destination_is_home"]:
        if destination["network"] == 0:
            kind = kind_of(around.known, flow["destination"], flow["destination_high"])
            destination["network"] = kind + 1
        inputs["destination_is_vendor"] = destination["network"] == VENDOR + 1
        inputs["destination_is_cloud"] = destination["network"] == CLOUD + 1
        shows_names = source["named_at"] > 0 and now - source["named_at"] < DAY
        inputs["address_was_not_looked_up"] = shows_names and flow["name_kind"] == UNNAMED


def surroundings(home: Ranges, known: Ranges) -> Surroundings:
    return Surroundings(home, known, np.zeros(REMEMBERED_CALLS))


update = Loop(
    _update,
    lambda: (
        np.zeros(0, FLOW),
        np.zeros(0, NAME_EVENT),
        np.uint64(1),
        new_state(0),
        surroundings(Ranges.of({}), Ranges.of({})),
        np.zeros(0, INPUTS),
    ),
)
