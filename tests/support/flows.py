"""Invented conversations, measured as Java CICFlowMeter 4 would measure them."""

import csv
import io
from itertools import pairwise
from statistics import fmean, stdev
from typing import NamedTuple

from flowsieve.flows.feeds.cic import FEATURES


class Packet(NamedTuple):
    time: int
    forward: bool
    payload: int
    header: int
    flags: str = ""
    window: int = 0


def _spread(name, values):
    values = values or [0]
    deviation = stdev(values) if len(values) > 1 else 0
    measures = {"max": max(values), "min": min(values), "mean": fmean(values), "std": deviation}
    return {f"{name}_{measure}": value for measure, value in measures.items()}


def _gaps(packets):
    return [later.time - earlier.time for earlier, later in pairwise(packets)]


def measure(packets, port):
    duration = packets[-1].time - packets[0].time
    lengths = [packet.payload for packet in packets]
    found = {"destination_port": port, "flow_duration": duration}
    for side, forward in (("fwd", True), ("bwd", False)):
        own = [packet for packet in packets if packet.forward == forward]
        sizes = [packet.payload for packet in own]
        found |= _spread(f"{side}_packet_length", sizes) | _spread(f"{side}_iat", _gaps(own))
        found |= {
            f"{side}_packets": len(own),
            f"{side}_bytes": sum(sizes),
            f"{side}_iat_total": sum(_gaps(own)),
            f"{side}_psh_flags": sum("P" in packet.flags for packet in own),
            f"{side}_header_length": sum(packet.header for packet in own),
            f"{side}_packets_per_s": len(own) / duration * 1e6,
            f"{side}_segment_size_mean": fmean(sizes or [0]),
            f"{side}_subflow_bytes": sum(sizes) // len(packets),
            f"{side}_initial_window": own[0].window if own else 0,
        }
    found |= _spread("packet_length", lengths) | _spread("flow_iat", _gaps(packets))
    for flag in ("fin", "syn", "rst", "psh", "ack"):
        found[f"{flag}_flags"] = sum(flag[0].upper() in packet.flags for packet in packets)
    found |= {
        "flow_bytes_per_s": sum(lengths) / duration * 1e6,
        "flow_packets_per_s": len(packets) / duration * 1e6,
        "packet_length_variance": found["packet_length_std"] ** 2,
        "packet_size_mean": fmean(lengths),
        "down_up_ratio": found["bwd_packets"] / found["fwd_packets"],
        "fwd_data_packets": sum(packet.forward and packet.payload > 0 for packet in packets),
        "fwd_segment_size_min": min(packet.header for packet in packets if packet.forward),
    }
    return {field.spellings[0]: round(found.get(name, 0), 3) for name, field in FEATURES.items()}


def lookup(variant=0):
    """A DNS question and its answer."""
    question = Packet(0, True, 35 + variant % 20, 8)
    return measure([question, Packet(23_400 + 37 * variant, False, 96 + variant % 90, 8)], 53)


def probe(variant=0):
    """One SYN of a port scan, which a closed port refuses."""
    syn = Packet(0, True, 0, 24, "S", 1024)
    return measure([syn, Packet(44 + variant % 30, False, 0, 20, "RA")], 3001 + variant % 5000)


def mixed(count):
    """Every fifth flow is a probe."""
    return [(probe if index % 5 == 4 else lookup)(index) for index in range(count)]


def as_csv(records, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(records[0]), lineterminator="\n", **dialect)
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode()
