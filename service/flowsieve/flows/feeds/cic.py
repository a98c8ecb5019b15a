"""Java CICFlowMeter, in the spellings of the 2017 and 2018 data sets and of version 4.

Times are microseconds and lengths are transport payload.
"""

from collections.abc import Collection

from flowsieve.flows.feed import LARGEST_VALUE, Feed, Field, Presence


def _count(*spellings: str) -> Field:
    return Field(spellings, highest=1e15)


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
            fields[f"{side.lower()}_packet_length_{suffix}"] = _count(
                f"{side} Packet Length {measure}", f"{side} Pkt Len {measure}"
            )
        fields[f"packet_length_{suffix}"] = _count(
            f"Packet Length {measure}", f"{measure} Packet Length", f"Pkt Len {measure}"
        )
        for gap in ("Flow IAT", "Fwd IAT", "Bwd IAT", "Active", "Idle"):
            fields[f"{gap.lower().replace(' ', '_')}_{suffix}"] = _time(f"{gap} {measure}")
    return fields


def _per_direction(side: str) -> dict[str, Field]:
    fields = {
        "iat_total": _time(f"{side} IAT Total", f"{side} IAT Tot"),
        "psh_flags": _count(f"{side} PSH Flags"),
        "urg_flags": _count(f"{side} URG Flags"),
        "header_length": _header_length(f"{side} Header Length", f"{side} Header Len"),
        "packets_per_s": _rate(f"{side} Packets/s", f"{side} Pkts/s"),
        "segment_size_mean": _count(
            f"{side} Segment Size Avg", f"Avg {side} Segment Size", f"{side} Seg Size Avg"
        ),
        "bulk_bytes": _count(
            f"{side} Bytes/Bulk Avg", f"{side} Avg Bytes/Bulk", f"{side} Byts/b Avg"
        ),
        "bulk_packets": _count(
            f"{side} Packet/Bulk Avg", f"{side} Avg Packets/Bulk", f"{side} Pkts/b Avg"
        ),
        "bulk_rate": _rate(
            f"{side} Bulk Rate Avg", f"{side} Avg Bulk Rate", f"{side} Blk Rate Avg"
        ),
        "subflow_packets": _count(f"Subflow {side} Packets", f"Subflow {side} Pkts"),
        "subflow_bytes": _count(f"Subflow {side} Bytes", f"Subflow {side} Byts"),
        "bytes": _count(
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
    "fwd_packets": _count("Total Fwd Packet", "Total Fwd Packets", "Tot Fwd Pkts"),
    "bwd_packets": _count("Total Bwd packets", "Total Backward Packets", "Tot Bwd Pkts"),
    **_per_direction("Fwd"),
    **_per_direction("Bwd"),
    **_statistics(),
    "flow_bytes_per_s": _rate("Flow Bytes/s", "Flow Byts/s"),
    "flow_packets_per_s": _rate("Flow Packets/s", "Flow Pkts/s"),
    "packet_length_variance": _count("Packet Length Variance", "Pkt Len Var"),
    **{
        f"{flag.lower()}_flags": _count(f"{flag} Flag Count", f"{flag} Flag Cnt")
        for flag in ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE")
    },
    "cwr_flags": _count("CWR Flag Count", "CWE Flag Count"),
    "down_up_ratio": _count("Down/Up Ratio"),
    "packet_size_mean": _count("Average Packet Size", "Pkt Size Avg", "Avg Packet Size"),
    "fwd_initial_window": _window(
        "FWD Init Win Bytes", "Init_Win_bytes_forward", "Init Fwd Win Byts", "Init Fwd Win Bytes"
    ),
    "bwd_initial_window": _window(
        "Bwd Init Win Bytes", "Init_Win_bytes_backward", "Init Bwd Win Byts", "Init Bwd Win Bytes"
    ),
    "fwd_data_packets": _count("Fwd Act Data Pkts", "act_data_pkt_fwd", "Fwd Act Data Packets"),
    "fwd_segment_size_min": _header_length("Fwd Seg Size Min", "min_seg_size_forward"),
}


def _is_java(header: Collection[str]) -> bool:
    """Python cicflowmeter writes the 2018 names with underscores, and means other things."""
    return "totlen_fwd_pkts" not in {name.strip().lower() for name in header}


FEED = Feed(
    name="cicflowmeter",
    fields=FEATURES,
    signature=("flow_duration", "fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes"),
    claims=_is_java,
    own_view="cic",
)
