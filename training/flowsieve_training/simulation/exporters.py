"""Connections as an exporter reports them: cut by timeouts, one way, sampled, late or rounded."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from flowsieve.context.networks import MAPPED
from flowsieve.context.records import FLOW, NAME_EVENT, QUERY, SESSION, TCP, UNNAMED, Records
from flowsieve.flows.connections import STATES
from flowsieve_training.simulation.sessions import ANSWERED, REFUSED, SILENT, Chance, Values
from flowsieve_training.simulation.site import Site

_WHOLE, _FIRST, _MIDDLE = range(3)
_MOST_PIECES = 150_000
_FIN, _SYN, _RST, _PSH, _ACK = 1, 2, 4, 8, 16
_COUNTS = ("packets_out", "packets_back", "bytes_out", "bytes_back")


@dataclass(frozen=True)
class Exporter:
    idle_timeout: float = 300
    active_timeout: float = np.inf
    has_states: bool = True
    has_flags: bool = False
    sides: str = "together"
    """`together` in two-way records; else `both`, `requests` alone, or replies to a `nat`."""
    sampling: int = 1
    by_end: bool = False
    lateness: float = 0
    time_step: float = 0
    drops_own_packets: bool = False
    """Zeek skips packets with a bad checksum, as a host's own have when it captures them."""

    @classmethod
    def random(cls, chance: Chance) -> Self:
        habits: dict[str, Any] = {
            "by_end": chance.happens(0.4),
            "lateness": chance.weighted({0: 0.68, chance.scale(10, 600): 0.1, 600: 0.22}),
            "time_step": chance.weighted({0: 0.88, 1: 0.1, 60: 0.02}),
        }
        kind = chance.weighted({"zeek": 0.4, "meter": 0.32, "netflow": 0.28})
        if kind == "zeek":
            return cls(drops_own_packets=chance.happens(0.1), **habits)
        if kind == "meter":
            idle, active = chance.one_of(
                (120, 1800), (120, 1800), (600, np.inf), (np.inf, np.inf), (30, 300)
            )
            return cls(idle, active, has_states=False, has_flags=chance.happens(0.35), **habits)
        idle, active = chance.one_of((15, 60), (15, 1800), (60, 300), (np.inf, np.inf))
        return cls(
            idle,
            active,
            has_states=False,
            has_flags=chance.happens(0.45),
            sides=chance.weighted({"both": 0.62, "requests": 0.23, "nat": 0.15}),
            sampling=chance.weighted({1: 0.84, 100: 0.1, 1000: 0.06}),
            **habits,
        )


class Exported(NamedTuple):
    flows: Records
    """As the context takes them, in the order of their arrival."""
    connections: Records
    """For each, the connection that it is of. Replies and pieces repeat theirs."""
    is_reply: Values


def export(site: Site, exporter: Exporter) -> Exported:
    chance = site.chance
    made, piece = _cut(np.concatenate(site.parts), exporter, chance)
    flows = np.zeros(len(made), FLOW)
    for name in (*_COUNTS, "duration", "source_port", "port", "protocol"):
        flows[name] = np.rint(made[name]) if name in _COUNTS else made[name]
    flows["source"], flows["destination"] = made["source"] | MAPPED, made["destination"] | MAPPED
    flows["start"], flows["is_sound"] = site.begin + made["start"], True
    _mark_outcomes(flows, made, piece, exporter, site)
    origin, is_reply = np.arange(len(flows)), np.zeros(len(flows), np.bool_)
    if exporter.sides != "together":
        flows, origin, is_reply = _one_way(flows, made, exporter, site)
    elif not exporter.has_states or chance.happens(0.3):
        # A piece whose first packet came from the server is listed the other way round.
        is_reply = (piece == _MIDDLE) & (made["source_port"] % 4 == 0)
        flows[is_reply] = _reversed(flows[is_reply])
    arrival = flows["start"] + flows["duration"] * exporter.by_end
    order = np.argsort(arrival + chance.between(0, exporter.lateness, len(flows)), kind="stable")
    if exporter.sampling > 1:
        order = order[_sample(flows, exporter.sampling, chance)[order]]
    if step := exporter.time_step:
        flows["start"] = flows["start"] // step * step
        flows["time_step"] = step * (step > 1)
    return Exported(flows.take(order), made.take(origin[order]), is_reply[order])


def _cut(made: Records, exporter: Exporter, chance: Chance) -> tuple[Records, Values]:
    """A timeout makes several records of a connection. So may the pauses between SYNs."""
    idle = made["quiet_seconds"] >= exporter.idle_timeout
    step = np.where(idle, made["quiet_seconds"], exporter.active_timeout)
    pieces = np.maximum(np.ceil(made["duration"] / step), 1)
    retried = (made["protocol"] == TCP) & (made["outcome"] != ANSWERED) & (made["packets_out"] > 1)
    retried &= made["packets_out"] < 10
    retried &= exporter.has_states & ((made["outcome"] == REFUSED) | (made["duration"] > 5))
    pieces[retried] = np.minimum(made["packets_out"][retried], chance.one_of(2, 3))
    step[retried] = made["duration"][retried] / (pieces[retried] - 0.9)
    most = max(_MOST_PIECES // (int(np.count_nonzero(pieces > 3)) + 1), 30)
    written = np.minimum(pieces, most).astype(int)
    origin = np.repeat(np.arange(len(made)), written)
    number = np.arange(len(origin)) - np.repeat(written.cumsum() - written, written)
    cut, (split,) = made.take(origin), (pieces[origin] > 1).nonzero()
    own = origin[split]
    cut["start"][split] += number[split] * (step[own] + chance.between(0, 0.002) * step[own])
    cut["duration"][split] = np.where(
        idle[own] | retried[own], 0.05, step[own] - made["quiet_seconds"][own]
    )
    for side in ("out", "back"):
        packets = made[f"packets_{side}"][own]
        share = np.ceil(packets / pieces[own] - 0.3).clip(packets > 0)
        cut[f"packets_{side}"][split] = share
        cut[f"bytes_{side}"][split] = share * made[f"bytes_{side}"][own] / packets.clip(1)
    piece = np.where(
        (pieces[origin] == 1) | retried[origin], _WHOLE, np.where(number, _MIDDLE, _FIRST)
    )
    return cut, piece


def _mark_outcomes(
    flows: Records, made: Records, piece: Values, exporter: Exporter, site: Site
) -> None:
    tcp, outcome = flows["protocol"] == TCP, made["outcome"]
    midway = (piece == _MIDDLE) | (made["quiet_seconds"] < 0)
    midway |= (outcome == ANSWERED) & (made["packets_back"] == 0)
    # Some connections were open before the capture began.
    midway |= (made["duration"] > 600) & (made["start"] < 100) & (made["source_port"] % 2 == 0)
    cases = [~tcp, midway, outcome == SILENT, outcome == REFUSED]
    if exporter.has_states:
        flows["state"] = np.select(
            cases, [0, *map(STATES.index, ("OTH", "S0", "REJ"))], STATES.index("SF")
        )
    if exporter.has_flags:
        refused = _SYN | (_RST | _ACK) * (exporter.sides == "together")
        flows["tcp_flags"] = np.select(
            cases, [0, _ACK | _PSH, _SYN, refused], _SYN | _ACK | _PSH | _FIN
        )
    if exporter.drops_own_packets:
        own = site.is_inside(made["source"]) & (flows["packets_back"] > 0)
        flows["packets_out"][own] = flows["bytes_out"][own] = 0
        flows["state"][own & tcp & ~midway & (outcome == ANSWERED)] = STATES.index("SHR")


def _reversed(flows: Records) -> Records:
    turned = flows.copy()
    pairs = [("source", "destination"), ("source_port", "port"), _COUNTS[:2], _COUNTS[2:]]
    for one, other in pairs:
        turned[one], turned[other] = flows[other], flows[one]
    return turned


def _one_way(
    flows: Records, made: Records, exporter: Exporter, site: Site
) -> tuple[Records, Values, Values]:
    (answered,) = ((flows["packets_back"] > 0) & (exporter.sides != "requests")).nonzero()
    replies = _reversed(flows.take(answered))
    replies["start"] += site.chance.one_of(0, 1) * site.chance.around(0.01, 1, len(replies))
    if exporter.has_flags:
        replies["tcp_flags"][made["outcome"][answered] == REFUSED] = _RST | _ACK
    if exporter.sides == "nat":
        outbound = ~site.is_inside(made["destination"][answered])
        replies["destination"][outbound] = site.outside(1)[0] | MAPPED
    both = np.concatenate([flows, replies])
    both["packets_back"] = both["bytes_back"] = np.nan
    return (
        both,
        np.concatenate([np.arange(len(flows)), answered]),
        np.arange(len(both)) >= len(flows),
    )


def _sample(flows: Records, rate: int, chance: Chance) -> Values:
    """Keep each packet by chance, and mark the records that still have one."""
    packets = flows["packets_out"].copy()
    # The invented floods and scans are short. Real ones that show through sampling are not.
    kept = chance.numbers.binomial(packets.astype(np.int64), 1 / rate**0.5)
    written = kept * chance.one_of(1, rate)
    flows["bytes_out"] *= written / packets.clip(1)
    flows["packets_out"], flows["sampling"] = written, rate
    flows["duration"] *= kept > 1
    flows["tcp_flags"][(kept < 3) & (flows["tcp_flags"] & _PSH != 0)] = _ACK
    return kept > 0


def name_events(exported: Exported) -> Records:
    """The TLS and HTTP records that a sensor writes beside its flows."""
    flows, made = exported.flows, exported.connections
    named = (made["name_kind"] != UNNAMED) & ~exported.is_reply
    (rows,) = (named | (flows["port"] == 53)).nonzero()
    events = np.zeros(len(rows), NAME_EVENT)
    for name in ("source", "destination", "source_port", "port", "start"):
        events[name] = flows[name][rows]
    events["row"], events["kind"] = rows, np.where(flows["port"][rows] == 53, QUERY, SESSION)
    events["name"] = events["domain"] = made["name"][rows]
    events["name_kind"] = made["name_kind"][rows]
    return events
