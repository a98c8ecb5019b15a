"""Records that come from the server: half of one-way ones, and two-way ones that start midway."""

import numpy as np

from flowsieve.compiled import helper
from flowsieve.context import counting
from flowsieve.context.conversations import count_answer
from flowsieve.context.records import ICMP, TCP, UDP, Row
from flowsieve.context.state import State
from flowsieve.context.tables import BLANK, combine, find, row_for
from flowsieve.context.traits import FIRST_EPHEMERAL_PORT

_FIRST_UNPRIVILEGED_PORT = 1024
_RST_ACK, _RESET_BYTES = 0x14, 40


@helper
def service_code(port: int, flow: Row) -> np.uint64:
    """ICMP's types and codes, which exporters put in the ports, are one service."""
    has_ports = flow["protocol"] == TCP or flow["protocol"] == UDP
    return np.uint64(np.int64(flow["protocol"]) << 20 | (np.int64(port) + 1 if has_ports else 0))


@helper
def is_reply(flow: Row, site_key: np.uint64, state: State, inputs: Row) -> bool:
    """Ports decide where they can, since a reply may arrive before its request."""
    one_way = inputs["is_one_way"] > 0
    if inputs["is_icmp"] > 0 and _is_icmp_notice(flow):
        return True
    if flow["is_bare_syn"] or (inputs["has_handshake"] > 0 and not one_way):
        return False
    if one_way and flow["tcp_flags"] == _RST_ACK:
        return True
    source, destination = _port_class(flow["source_port"]), _port_class(flow["port"])
    if inputs["is_tcp"] + inputs["is_udp"] == 0 or flow["source_port"] <= 0:
        source = destination
    unanswered_tcp = one_way and flow["has_failed"] and flow["protocol"] == TCP
    # A reset is bare headers, while nearly every SYN has options.
    may_be_reset = unanswered_tcp and inputs["packet_size_out"] <= _RESET_BYTES
    if source > destination and not may_be_reset:
        return False
    forward = combine(combine(site_key, flow["source"]), flow["destination"])
    reverse = combine(combine(site_key, flow["destination"]), flow["source"])
    if source > destination:
        # A scanned host refuses from its high ports too.
        scanned = state.pairs.rows[find(state.pairs, reverse)]["failed_ports_a_day"]
        own = state.pairs.rows[find(state.pairs, forward)]["failed_ports_a_day"]
        return bool(scanned > 4 + 2 * own)
    if source < destination and (one_way or source == 0):
        # A scanner may borrow a server's port, but then it has failed on other ports too.
        failed = state.pairs.rows[find(state.pairs, forward)]["failed_ports_an_hour"]
        return bool(
            failed <= 4 or failed < state.pairs.rows[find(state.pairs, reverse)]["new_ports_a_day"]
        )
    if not one_way and source == destination and flow["source_is_home"]:
        return False
    number = find(state.conversations, combine(reverse, service_code(flow["source_port"], flow)))
    asked = state.conversations.rows[number]
    if unanswered_tcp:
        if not may_be_reset:
            return bool(asked["packet_size_out"] > _RESET_BYTES)
        failed = state.pairs.rows[find(state.pairs, forward)]["failed_ports_a_day"]
        if state.pairs.rows[find(state.pairs, reverse)]["failed_ports_a_day"] > failed / 2:
            return True
    return bool(asked["flows"] > 0)


@helper
def _port_class(port: int) -> int:
    """Servers tend to have the lower one."""
    return int(port >= _FIRST_UNPRIVILEGED_PORT) + int(port >= FIRST_EPHEMERAL_PORT)


@helper
def _is_icmp_notice(flow: Row) -> bool:
    """Errors and neighbour discovery. Zeek has the type as source port, NetFlow as a top byte."""
    kind = flow["source_port"] if flow["source_port"] > 0 else flow["port"] >> 8
    if flow["protocol"] == ICMP:
        return kind in (3, 4, 5, 11, 12)
    return bool(1 <= kind <= 4 or 130 <= kind <= 143)


@helper
def take_reply(flow: Row, site_key: np.uint64, state: State, now: float, inputs: Row) -> None:
    """A reply shows only that its sender answers. Many that nobody asked for are a flood."""
    inputs["is_reply"] = 1
    code = service_code(flow["source_port"], flow)
    client_key = combine(site_key, flow["destination"])
    server_key = combine(site_key, flow["source"])
    pair_key = combine(client_key, flow["source"])
    number = find(state.conversations, combine(pair_key, code))
    conversation = state.conversations.rows[number]
    # Behind NAT the reply goes to another address, but some host did ask this service.
    if (
        number == BLANK
        and flow["protocol"] != TCP
        and find(state.services, combine(server_key, code)) == BLANK
    ):
        client = row_for(state.hosts, client_key, now, True)
        counting.age_host(client, now)
        if not flow["is_resent"]:
            client["stray_replies_a_minute"] += 1
            client["stray_bytes_a_minute"] += inputs["bytes_out"]
        inputs["stray_replies_a_minute"] = client["stray_replies_a_minute"]
        inputs["stray_bytes_a_minute"] = client["stray_bytes_a_minute"]
    if number == BLANK or flow["is_resent"] or (flow["has_failed"] and flow["protocol"] == TCP):
        return
    count_answer(conversation, inputs["bytes_out"], inputs["packet_size_out"])
    if not conversation["was_answered"]:
        counting.count_first_answer(
            conversation,
            row_for(state.pairs, pair_key, now, False),
            row_for(state.source_ports, combine(client_key, code), now, False),
            row_for(state.services, combine(server_key, code), now, False),
            row_for(state.hosts, server_key, now, False),
        )
