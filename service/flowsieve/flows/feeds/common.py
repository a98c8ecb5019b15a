"""The parts that feeds are made of, under the names that `Counters` and `Endpoints` use."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.arrays import Floats, Mask
from flowsieve.flows.connections import Counters, Endpoints
from flowsieve.flows.distinct import map_distinct
from flowsieve.flows.feed import Check, Field, Origin, Presence, Reading
from flowsieve.flows.feeds.quantities import elapsed_seconds
from flowsieve.flows.protocols import read_protocols
from flowsieve.flows.table import Table

ETHERNET_HEADER = 14
IP_HEADER = 20
# Segmentation offload hands a meter packets far above any link's size.
LARGEST_PACKET = 1 << 19
LONGEST_SECONDS = 1e9

OUT = ("packets_out", "bytes_out")
BACK = ("packets_back", "bytes_back")
_SPAN = "expected a start and an end no earlier, each in ISO 8601 or as an epoch time"
DURATION_OR_TIMES = "expected a duration, or a start and an end no earlier"
_ENDPOINTS = ("source", "destination", "source_port", "destination_port", "start")
_IPV6_ENDPOINTS = ("source6", "destination6")


def count(*spellings: str) -> Field:
    return Field(spellings, highest=1e15)


def span(*spellings: str, units_a_second: float = 1) -> Field:
    return Field(
        spellings,
        highest=LONGEST_SECONDS * units_a_second,
        parse=lambda column: elapsed_seconds(column) * units_a_second,
        units_a_second=units_a_second,
    )


def text(*spellings: str) -> Field:
    return Field(spellings, text=True)


def optional(field: Field) -> Field:
    return replace(field, presence=Presence.OPTIONAL)


def address(*spellings: str) -> Field:
    return optional(text(*spellings))


def port(*spellings: str) -> Field:
    return Field(spellings, presence=Presence.OPTIONAL, highest=65535)


def text_is(table: Table, field: str, test: Callable[[str], bool]) -> Mask:
    """Test each record's text, in lower case. A record without the field fails."""
    if field not in table.texts:
        return np.zeros(len(table), np.bool_)
    return map_distinct(table.texts[field], lambda written: test(written.lower())) > 0


def has_text(table: Table, field: str) -> Mask:
    present: Mask = table.text(field).is_valid().to_numpy(zero_copy_only=False)
    return present


def named_protocol(table: Table) -> Floats:
    if "protocol" not in table.derived:
        table.derived["protocol"] = read_protocols(table.text("protocol"))
    numbers: Floats = table.derived["protocol"]
    return numbers


def endpoints(start: Callable[[Table], Floats], *, ipv6_apart: bool = False) -> Reading[Endpoints]:
    """Some exporters keep IPv6 addresses apart, in the fields `source6` and `destination6`."""

    def read(table: Table) -> Endpoints:
        return Endpoints(
            _address(table, "source"),
            _address(table, "destination"),
            _port(table.number("source_port")),
            _port(table.number("destination_port")),
            start(table),
        )

    return Reading(_ENDPOINTS + _IPV6_ENDPOINTS * ipv6_apart, read)


def _address(table: Table, name: str) -> pa.StringArray:
    ipv4, ipv6 = table.text(name), table.texts.get(name + "6")
    if ipv6 is None:
        return ipv4
    # The unused one of the pair is left out, or written as all zeros.
    return pc.coalesce(pc.if_else(pc.equal(ipv6, "::"), ipv4, ipv6), ipv4)


def _port(values: Floats) -> Floats:
    return np.where(np.floor(np.minimum(np.maximum(values, 0), 65535)) == values, values, np.nan)


def ip_counters(table: Table, protocol: Floats, duration: Floats) -> Counters:
    """For exporters that count IP packets. A side that the record lacks stays unknown."""
    number = table.number
    return Counters(
        protocol,
        duration,
        number("packets_out"),
        number("packets_back"),
        number("bytes_out"),
        number("bytes_back"),
    )


def without_frames(framed: Counters) -> Counters:
    """Take off the Ethernet headers. Padding and VLAN tags cannot be seen in a total, and stay."""
    out, back = framed.packets_out, framed.packets_back
    return Counters(
        framed.protocol,
        framed.duration,
        out,
        back,
        np.maximum(framed.bytes_out - ETHERNET_HEADER * out, IP_HEADER * out),
        np.maximum(framed.bytes_back - ETHERNET_HEADER * back, IP_HEADER * back),
    )


def possible_size(packets: str, size: str, advice: str = "") -> Check:
    """Both counts may be unknown, but not one alone."""

    def finds(table: Table) -> Mask:
        sent, total = table.number(packets), table.number(size)
        possible = (total >= IP_HEADER * sent) & (total <= LARGEST_PACKET * sent)
        return ~possible & ~np.isnan(sent)

    problem = f"expected {IP_HEADER} to {LARGEST_PACKET:,} bytes for each packet counted{advice}"
    return Check(size, problem, finds)


def _lacks_back_packets(table: Table) -> Mask:
    packets = table.number("packets_back")
    return np.isinf(packets) | (np.isnan(packets) & ~np.isnan(table.number("bytes_back")))


def possible_span(field: str, seconds: Callable[[Table], Floats], problem: str = _SPAN) -> Check:
    def finds(table: Table) -> Mask:
        duration = seconds(table)
        return ~((duration >= 0) & (duration <= LONGEST_SECONDS))

    return Check(field, problem, finds)


def origins(duration: Origin | None, per_packet: float = 0) -> dict[str, Origin]:
    """Where the portable inputs come from. `per_packet` is what the exporter adds to IP lengths."""
    same = {name: Origin((name,)) for name in ("protocol", "packets_out", "packets_back")}
    sizes = {name: Origin((name,), per_packet=per_packet) for name in ("bytes_out", "bytes_back")}
    return same | sizes | ({"duration": duration} if duration else {})


SIZE_OUT = possible_size(*OUT)
SIZE_BACK = possible_size(*BACK)
WHOLE_BACK = Check("packets_back", "missing, though the side has bytes", _lacks_back_packets)
SOME_PACKETS = Check(
    "packets_out",
    "expected a packet in one direction at least",
    lambda table: np.fmax(table.number("packets_out"), table.number("packets_back")) < 1,
)
# Zeek counts no packet whose checksum is bad, so a two-way record of none is ordinary.
SOME_PACKETS_IF_ONE_WAY = Check(
    "packets_out",
    "expected a packet in a one-way record",
    lambda table: (table.number("packets_out") < 1) & np.isnan(table.number("packets_back")),
)
KNOWN_PROTOCOL = Check(
    "protocol",
    "expected the name or number of an IP protocol",
    lambda table: np.isnan(named_protocol(table)),
)
STATED_SECONDS = Origin(("duration",))
STATED_MILLISECONDS = Origin(("duration",), scale=1e3)
END_MINUS_START = Origin(("end", "start"))
