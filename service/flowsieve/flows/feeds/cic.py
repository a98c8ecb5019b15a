"""Java CICFlowMeter, in the spellings of the 2017 and 2018 data sets and of version 4.

Times are microseconds and lengths are transport payload.
"""

import numpy as np

from flowsieve.arrays import Floats
from flowsieve.flows.connections import Counters
from flowsieve.flows.feed import LARGEST_VALUE, Check, Feed, Field, Origin, Presence, Reading
from flowsieve.flows.feeds import common
from flowsieve.flows.feeds.common import address, count, optional, port, text
from flowsieve.flows.feeds.python_cic import is_python
from flowsieve.flows.protocols import TCP, UDP
from flowsieve.flows.table import Table
from flowsieve.flows.times import Clock

_TOTALS = ("flow_duration", "fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes")
_HEADER_CLUES = ("protocol", "fwd_initial_window", "fwd_header_length", "bwd_header_length")
_TCP_HEADER_RANGE = (20, 60)
_UDP_HEADER = 8


def _time(*spellings: str) -> Field:
    # Misordered packets give negative gaps, and some builds write an epoch time as idle time.
    return Field(spellings, lowest=-1e13, highest=1e17)


def _header_length(*spellings: str) -> Field:
    # The meter overflows these on fragments, so the published data has large negative ones.
    return Field(spellings, lowest=-1e12, highest=1e15)


def _window(*spellings: str) -> Field:
    return Field(spellings, lowest=-1, highest=2**30)


def _rate(*spellings: str) -> Field:
    # A flow of no duration has the rate Infinity or NaN.
    return Field(spellings, presence=Presence.MAY_BE_BLANK, lowest=-LARGEST_VALUE)


def _statistics() -> dict[str, Field]:
    fields = {}
    for measure in ("Max", "Min", "Mean", "Std"):
        suffix = measure.lower()
        for side in ("Fwd", "Bwd"):
            fields[f"{side.lower()}_packet_length_{suffix}"] = count(
                f"{side} Packet Length {measure}", f"{side} Pkt Len {measure}"
            )
        fields[f"packet_length_{suffix}"] = count(
            f"Packet Length {measure}", f"{measure} Packet Length", f"Pkt Len {measure}"
        )
        for gap in ("Flow IAT", "Fwd IAT", "Bwd IAT", "Active", "Idle"):
            fields[f"{gap.lower().replace(' ', '_')}_{suffix}"] = _time(f"{gap} {measure}")
    return fields


def _per_direction(side: str) -> dict[str, Field]:
    fields = {
        "iat_total": _time(f"{side} IAT Total", f"{side} IAT Tot"),
        "psh_flags": count(f"{side} PSH Flags"),
        "urg_flags": count(f"{side} URG Flags"),
        "header_length": _header_length(f"{side} Header Length", f"{side} Header Len"),
        "packets_per_s": _rate(f"{side} Packets/s", f"{side} Pkts/s"),
        "segment_size_mean": count(
            f"{side} Segment Size Avg", f"Avg {side} Segment Size", f"{side} Seg Size Avg"
        ),
        "bulk_bytes": count(
            f"{side} Bytes/Bulk Avg", f"{side} Avg Bytes/Bulk", f"{side} Byts/b Avg"
        ),
        "bulk_packets": count(
            f"{side} Packet/Bulk Avg", f"{side} Avg Packets/Bulk", f"{side} Pkts/b Avg"
        ),
        "bulk_rate": _rate(
            f"{side} Bulk Rate Avg", f"{side} Avg Bulk Rate", f"{side} Blk Rate Avg"
        ),
        "subflow_packets": count(f"Subflow {side} Packets", f"Subflow {side} Pkts"),
        "subflow_bytes": count(f"Subflow {side} Bytes", f"Subflow {side} Byts"),
        "bytes": count(
            f"Total Length of {side} Packet",
            f"Total Length of {side} Packets",
            f"TotLen {side} Pkts",
            f"{side} Packets Length Total",
        ),
    }
    return {f"{side.lower()}_{name}": field for name, field in fields.items()}


FEATURES: dict[str, Field] = {
    "destination_port": Field(("Dst Port", "Destination Port"), highest=65535),
    "flow_duration": Field(("Flow Duration",), lowest=-1e6, highest=1e14),
    "fwd_packets": count("Total Fwd Packet", "Total Fwd Packets", "Tot Fwd Pkts"),
    "bwd_packets": count("Total Bwd packets", "Total Backward Packets", "Tot Bwd Pkts"),
    **_per_direction("Fwd"),
    **_per_direction("Bwd"),
    **_statistics(),
    "flow_bytes_per_s": _rate("Flow Bytes/s", "Flow Byts/s"),
    "flow_packets_per_s": _rate("Flow Packets/s", "Flow Pkts/s"),
    "packet_length_variance": count("Packet Length Variance", "Pkt Len Var"),
    **{
        f"{flag.lower()}_flags": count(f"{flag} Flag Count", f"{flag} Flag Cnt")
        for flag in ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE")
    },
    "cwr_flags": count("CWR Flag Count", "CWE Flag Count"),
    "down_up_ratio": count("Down/Up Ratio"),
    "packet_size_mean": count("Average Packet Size", "Pkt Size Avg", "Avg Packet Size"),
    "fwd_initial_window": _window(
        "FWD Init Win Bytes", "Init_Win_bytes_forward", "Init Fwd Win Byts", "Init Fwd Win Bytes"
    ),
    "bwd_initial_window": _window(
        "Bwd Init Win Bytes", "Init_Win_bytes_backward", "Init Bwd Win Byts", "Init Bwd Win Bytes"
    ),
    "fwd_data_packets": count("Fwd Act Data Pkts", "act_data_pkt_fwd", "Fwd Act Data Packets"),
    "fwd_segment_size_min": _header_length("Fwd Seg Size Min", "min_seg_size_forward"),
}


def _counters(table: Table) -> Counters:
    # The 2017 machine-learning files have no protocol, but only TCP has a window.
    guessed = np.where(table.number("fwd_initial_window") >= 0, TCP, UDP)
    stated = table.number("protocol")
    protocol = np.where((stated >= 0) & (stated <= 255), stated, guessed)
    return Counters(
        protocol,
        np.maximum(table.number("flow_duration"), 0) / 1e6,
        table.number("fwd_packets"),
        table.number("bwd_packets"),
        _ip_bytes(table, "fwd", protocol),
        _ip_bytes(table, "bwd", protocol),
    )


def _ip_bytes(table: Table, side: str, protocol: Floats) -> Floats:
    """The stated header lengths overflow, and for UDP repeat those of an earlier TCP packet."""
    packets, (shortest, longest) = table.number(f"{side}_packets"), _TCP_HEADER_RANGE
    stated = table.number(f"{side}_header_length")
    tcp_headers = np.fmin(np.fmax(stated, shortest * packets), longest * packets)
    headers = np.where(protocol == TCP, tcp_headers, _UDP_HEADER * packets)
    return table.number(f"{side}_bytes") + headers + common.IP_HEADER * packets


FEED = Feed(
    name="cicflowmeter",
    fields={
        **FEATURES,
        "source": address("Src IP", "Source IP"),
        "destination": address("Dst IP", "Destination IP"),
        "source_port": port("Src Port", "Source Port"),
        "start": optional(text("Timestamp")),
        "protocol": Field(("Protocol",), presence=Presence.OPTIONAL, highest=255),
    },
    signature=_TOTALS,
    claims=lambda header: not is_python(header),
    own_view="cic",
    units_may_vary=True,
    counters=Reading((*_TOTALS, *_HEADER_CLUES), _counters),
    checks=(
        Check("fwd_packets", "expected a packet", lambda table: table.number("fwd_packets") < 1),
    ),
    origins={
        "duration": Origin(("flow_duration",), scale=1e6),
        "packets_out": Origin(("fwd_packets",)),
        "packets_back": Origin(("bwd_packets",)),
        "bytes_out": Origin(("fwd_bytes",), per_packet=-40),  # less the IP and TCP headers
        "bytes_back": Origin(("bwd_bytes",), per_packet=-40),
    },
    endpoints=common.endpoints(Clock(writes_dates=True, day_first=True).start),
)
