"""nfdump's JSON, CSV and text. Lengths are IP packets, and most records are one-way."""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from flowsieve.arrays import Floats, Mask
from flowsieve.flows.connections import Counters
from flowsieve.flows.feed import LARGEST_VALUE, Feed, Field, Reading
from flowsieve.flows.feeds import common, details, direction
from flowsieve.flows.feeds.common import BACK, OUT, address, count, optional, port, span, text
from flowsieve.flows.feeds.quantities import scaled_counts
from flowsieve.flows.table import Table
from flowsieve.flows.times import CALENDAR

# Unsampled counts share a smaller factor, or this one in fewer records, by chance.
_SMALLEST_RATE = 10
_FEWEST_DIFFERENT_RECORDS = 3
# The usual rates of 100 and more are multiples of these.
_ROUND_RATES = (100, 128, 250)
_WRAPPED_SECONDS = 2**64 / 1000
_MOST_EXPORTERS = 1000  # each costs a pass over the batch
# The totals come in a block of their own when no line end follows them.
_SUMMARY = re.compile(
    rb"Summary\W+flows\W+bytes\W.*\n(?:\s*.*\n)?|\A\d+(?:,\d+){5}\r?\n\Z|No match\w+ flows.*\n"
)


def _count(*spellings: str) -> Field:
    return replace(count(*spellings), parse=scaled_counts)


def _duration(table: Table) -> Floats:
    """nfcapd 1.7.1 exchanges the start and end of `softflowd -b`, and the duration then wraps."""
    stated = table.number("duration")
    wrapped = np.abs(stated - _WRAPPED_SECONDS) < common.LONGEST_SECONDS
    seconds = CALENDAR.or_duration(np.where(wrapped, np.nan, stated), table)
    return np.where(wrapped | (table.number("packets_back") >= 0), np.abs(seconds), seconds)


def _counters(table: Table) -> Counters:
    counters = common.ip_counters(table, common.named_protocol(table), _duration(table))
    # The CSV has zeros for a side that was not measured. `nfdump -B` gives real counts.
    paired = counters.packets_back > 0
    return replace(
        counters,
        packets_back=np.where(paired, counters.packets_back, np.nan),
        bytes_back=np.where(paired, counters.bytes_back, np.nan),
    )


def _is_round(factors: NDArray[np.int64]) -> Mask:
    divides: Mask = np.any([factors % rate == 0 for rate in _ROUND_RATES], axis=0)
    return divides & (factors > 0)


def _sampling_rate(table: Table) -> Floats:
    """nfcapd multiplies the counts by the rate and keeps only a flag, which 1:1 samplers set too.

    So the rate is the factor that all of an exporter's counts share.
    """
    rates, flag = np.ones(len(table)), table.number("sampled")
    may_be_sampled = (flag != 0) & (table.number("packets_out") > 0)
    large = may_be_sampled & (table.number("packets_out") >= _SMALLEST_RATE)
    if not large.any():
        return rates
    counts = np.array([table.number(name)[large] for name in (*OUT, *BACK)])
    counts = np.where((counts > 0) & (counts <= 1e15), counts, 0).astype(np.int64)
    rows, packets, factors = np.flatnonzero(large), counts[0], np.gcd.reduce(counts)
    # One sampled packet becomes a round number of equal packets in no time.
    is_one_packet = _is_round(factors) & (factors == packets)
    if is_one_packet.any():
        is_one_packet &= _duration(table)[rows] == 0
        rates[rows[is_one_packet]] = packets[is_one_packet]
    exporters = np.nan_to_num(table.number("exporter"))
    unsampled = exporters[may_be_sampled & ~large]
    for exporter in np.setdiff1d(exporters[rows], unsampled)[:_MOST_EXPORTERS]:
        own = exporters[rows] == exporter
        shared = np.gcd.reduce(factors[own])
        # A round number of equal packets may be a flood that was counted in full.
        is_no_chance = np.all(flag[rows[own]] > 0) or np.any(factors[own] != packets[own])
        if shared >= _SMALLEST_RATE and (
            (_is_round(shared) and is_no_chance)
            or np.unique(counts[:, own], axis=1).shape[1] >= _FEWEST_DIFFERENT_RECORDS
        ):
            rates[rows[own]] = shared
    return rates


FEED = Feed(
    name="nfdump",
    fields={
        "source": address("src4_addr", "sa", "srcAddr", "Src IP Addr"),
        "destination": address("dst4_addr", "da", "dstAddr", "Dst IP Addr"),
        "source6": address("src6_addr"),
        "destination6": address("dst6_addr"),
        "source_port": port("src_port", "sp", "Src Pt"),
        "destination_port": port("dst_port", "dp", "Dst Pt"),
        "start": optional(
            text(
                "first",
                "t_first",
                "ts",
                "firstSeen",
                "Date first seen",
                "Date flow start",
                "Event time",
            )
        ),
        "end": optional(text("last", "t_last", "te", "lastSeen", "Date last seen")),
        "duration": replace(optional(span("td", "duration")), highest=LARGEST_VALUE),
        "protocol": text("proto", "pr"),
        "packets_out": _count("in_packets", "ipkt", "packets", "In Pkt"),
        "bytes_out": _count("in_bytes", "ibyt", "bytes", "In Byte"),
        "packets_back": optional(_count("out_packets", "opkt", "Out Pkt")),
        "bytes_back": optional(_count("out_bytes", "obyt", "Out Byte")),
        "tcp_flags": optional(text("tcp_flags", "flg", "flags")),
        "sampled": optional(count("sampled")),
        "exporter": optional(count("export_sysid", "exid")),
    },
    signature=("source", "start", *OUT),
    advice="print them with: nfdump -6 -o json, or -o csv, -o line or -o long",
    counters=Reading(("protocol", "duration", "start", "end", *OUT, *BACK), _counters),
    checks=(
        common.KNOWN_PROTOCOL,
        common.SIZE_OUT,
        common.SIZE_BACK,
        common.WHOLE_BACK,
        common.SOME_PACKETS,
        common.possible_span("end", _duration),
    ),
    sampled=details.sampled(_sampling_rate, "packets_out"),
    backwards=lambda table: direction.listed_backwards(table, details.stated_flags(table)),
    origins=common.origins(common.STATED_SECONDS),
    endpoints=common.endpoints(CALENDAR.start, ipv6_apart=True),
    details=details.reading("tcp_flags", "sampled", "exporter", rate=_sampling_rate),
    trailer=_SUMMARY,
)
