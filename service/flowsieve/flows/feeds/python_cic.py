"""Python cicflowmeter. It has Java CICFlowMeter's 2018 names, and means other things by them.

Lengths are whole frames. Release 0.3.0 changed times from microseconds to seconds, and began to
count each flow's first packet twice.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flowsieve.arrays import Floats, Mask
from flowsieve.flows.connections import Counters
from flowsieve.flows.feed import Check, Feed, Field, Presence, Reading, name_key
from flowsieve.flows.feeds import common
from flowsieve.flows.feeds.common import BACK, OUT, address, count, optional, port, span, text
from flowsieve.flows.protocols import TCP
from flowsieve.flows.table import Table
from flowsieve.flows.times import CALENDAR

_PYTHON_ORDER = ",flowduration,flowbytss,flowpktss,fwdpktss,bwdpktss,totfwdpkts,"
_JAVA_ORDER = ",flowduration,totfwdpkts,totbwdpkts,totlenfwdpkts,totlenbwdpkts,fwdpktlenmax,"
_CLUES = ("packet_rate", "shortest_gap", "smallest_out", "largest_out", "size_mean", "length_mean")


def is_python(header: Sequence[str]) -> bool:
    """Data frames put underscores into Java's names too, so the order of columns counts first."""
    keys = f",{','.join(map(name_key, header))},"
    if _PYTHON_ORDER in keys or _JAVA_ORDER in keys:
        return _PYTHON_ORDER in keys
    return "totlen_fwd_pkts" in {name.strip().lower() for name in header}


def _counters(table: Table) -> Counters:
    stated = common.ip_counters(table, table.number("protocol"), table.number("duration"))
    packets = stated.packets_out + stated.packets_back
    # The rate is per second in every release, so each record gives its own unit away.
    microseconds = table.number("packet_rate") * stated.duration > 1e3 * packets
    doubled = (
        ~microseconds
        & (stated.packets_out >= 2)
        & (table.number("shortest_gap") <= 0)
        & ((packets > 2) | (stated.duration == 0))
    )
    framed = replace(
        stated,
        duration=np.where(microseconds, stated.duration / 1e6, stated.duration),
        packets_out=stated.packets_out - doubled,
        bytes_out=stated.bytes_out - doubled * _first_length(table, stated),
    )
    return common.without_frames(framed)


def _first_length(table: Table, stated: Counters) -> Floats:
    """Exact for up to two real packets. Beyond that, TCP opens with about its smallest."""
    smallest, largest = table.number("smallest_out"), table.number("largest_out")
    guess = np.where(stated.protocol == TCP, smallest, stated.bytes_out / stated.packets_out)
    length = np.where(stated.packets_out == 3, stated.bytes_out - smallest - largest, guess)
    return np.fmin(np.fmax(length, smallest), largest)


def _has_java_values(table: Table) -> Mask:
    """Java measures payloads, which can be empty, and its two mean lengths differ."""
    means_differ = np.abs(table.number("size_mean") - table.number("length_mean")) > 1
    return (table.number("smallest_out") < common.IP_HEADER) | means_differ


def _unknown_unit(table: Table) -> Mask:
    rate = table.number("packet_rate")
    return (table.number("duration") > 0) & ~((rate > 0) & np.isfinite(rate))


FEED = Feed(
    name="python-cicflowmeter",
    fields={
        "source": address("src_ip"),
        "destination": address("dst_ip"),
        "source_port": port("src_port"),
        "destination_port": port("dst_port"),
        "start": optional(text("timestamp")),
        "protocol": Field(("protocol",), highest=255),
        "duration": span("flow_duration", units_a_second=1e6),
        "packets_out": count("tot_fwd_pkts"),
        "packets_back": count("tot_bwd_pkts"),
        "bytes_out": count("totlen_fwd_pkts"),
        "bytes_back": count("totlen_bwd_pkts"),
        "packet_rate": Field(("flow_pkts_s",), presence=Presence.MAY_BE_BLANK),
        "shortest_gap": Field(("flow_iat_min",), lowest=-1e15),
        "smallest_out": count("fwd_pkt_len_min"),
        "largest_out": count("fwd_pkt_len_max"),
        "size_mean": optional(count("pkt_size_avg")),
        "length_mean": optional(count("pkt_len_mean")),
    },
    signature=("duration", *OUT, *BACK),
    claims=is_python,
    units_may_vary=True,
    counters=Reading(("protocol", "duration", *OUT, *BACK, *_CLUES), _counters),
    checks=(
        Check(
            "bytes_out",
            "Python cicflowmeter's names hold Java CICFlowMeter's values; "
            "for Java records, keep Java's own names or its order of columns",
            _has_java_values,
        ),
        Check("packet_rate", "needed to tell seconds from microseconds", _unknown_unit),
        common.SIZE_OUT,
        common.SIZE_BACK,
        common.SOME_PACKETS,
    ),
    origins=common.origins(common.STATED_SECONDS, common.ETHERNET_HEADER),
    endpoints=common.endpoints(CALENDAR.start),
)
