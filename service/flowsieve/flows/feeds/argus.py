"""Argus, as `ra` prints it with a separator. Lengths are whole frames."""

import math
import socket
from dataclasses import replace

import numpy as np

from flowsieve.arrays import Floats, Mask
from flowsieve.flows.connections import Counters
from flowsieve.flows.distinct import map_distinct
from flowsieve.flows.feed import Check, Feed, Field, Reading
from flowsieve.flows.feeds import common, details
from flowsieve.flows.feeds.common import BACK, OUT, address, count, optional, span, text, text_is
from flowsieve.flows.protocols import UDP
from flowsieve.flows.table import Table
from flowsieve.flows.times import CALENDAR

_TOTALS = ("packets", "bytes")
# `man` is Argus's report on itself.
_NOT_IP = ("man", "arp", "rarp", "llc", "lldp", "ipx/spx", "isis", "loop", "eapol", "decr", "well")
_OVER_UDP = ("rtp", "rtcp", "udt")


def _port_number(written: str) -> float:
    """Without `-n` a port is its service's name. ICMP's type and code are hexadecimal."""
    try:
        return int(written, 16) if written.startswith("0x") else socket.getservbyname(written)
    except OSError, ValueError:
        return math.nan


def _port(spelling: str) -> Field:
    return replace(common.port(spelling), parse=lambda cells: map_distinct(cells, _port_number))


def _protocol(table: Table) -> Floats:
    over_udp = text_is(table, "protocol", _OVER_UDP.__contains__)
    return np.where(over_udp, UDP, common.named_protocol(table))


def _both_sides(table: Table) -> Table:
    """The destination's counts are often not printed, and are then the totals less the source's."""
    columns = [table.number(name) for name in OUT]
    for out, back, total in zip(OUT, BACK, _TOTALS, strict=True):
        stated = table.number(back)
        columns.append(np.where(np.isnan(stated), table.number(total) - table.number(out), stated))
    slots = {name: slot for slot, name in enumerate((*OUT, *BACK))}
    return Table(np.array(columns).T, slots, {})


def _counters(table: Table) -> Counters:
    duration = CALENDAR.or_duration(table.number("duration"), table)
    return common.without_frames(common.ip_counters(_both_sides(table), _protocol(table), duration))


def _impossible_back(table: Table) -> Mask:
    sides = _both_sides(table)
    return common.SIZE_BACK.finds(sides) | ~(sides.number("packets_back") >= 0)


def _flags(table: Table) -> Floats | None:
    """With `-Z b` the state is each side's flags, as in `S_RA`."""
    if "state_flags" not in table.texts:
        return None
    flags = details.flags_from_text(table.text("state_flags"))
    return np.where(text_is(table, "state_flags", lambda state: "_" in state), flags, np.nan)


FEED = Feed(
    name="argus",
    fields={
        "source": address("SrcAddr"),
        "destination": address("DstAddr"),
        "source_port": _port("Sport"),
        "destination_port": _port("Dport"),
        "start": optional(text("StartTime")),
        "end": optional(text("LastTime")),
        "duration": optional(span("Dur")),
        "protocol": text("Proto"),
        "packets": optional(count("TotPkts")),
        "bytes": optional(count("TotBytes")),
        "packets_out": count("SrcPkts"),
        "bytes_out": count("SrcBytes"),
        "packets_back": optional(count("DstPkts")),
        "bytes_back": optional(count("DstBytes")),
        "state_flags": optional(text("State")),
    },
    signature=("source", "source_port", "destination_port", "start", "packets", *OUT),
    advice="print them with: ra -n -u -c, -Zb -s stime dur proto saddr sport daddr dport state "
    "spkts dpkts sbytes dbytes",
    counters=Reading(("protocol", "duration", "start", "end", *_TOTALS, *OUT, *BACK), _counters),
    checks=(
        replace(common.KNOWN_PROTOCOL, finds=lambda table: np.isnan(_protocol(table))),
        common.SIZE_OUT,
        Check(
            "bytes_out",
            "expected possible counts for the destination too, or totals that leave them",
            _impossible_back,
        ),
        replace(
            common.SOME_PACKETS, finds=lambda table: common.SOME_PACKETS.finds(_both_sides(table))
        ),
        common.possible_span(
            "duration",
            lambda table: CALENDAR.or_duration(table.number("duration"), table),
            common.DURATION_OR_TIMES,
        ),
    ),
    origins=common.origins(common.STATED_SECONDS, common.ETHERNET_HEADER),
    endpoints=common.endpoints(CALENDAR.start),
    details=details.reading("state_flags", flags=_flags),
    skipped=Reading(("protocol",), lambda table: text_is(table, "protocol", _NOT_IP.__contains__)),
)
