"""Zeek's and Suricata's records as inputs of the `portable` bundle, each judged alone."""

import json
import os
from datetime import datetime
from pathlib import Path

import numpy as np

# The race passes on the product's own table, so that the two cannot differ.
_PORTS = json.loads(Path(os.environ["RACE_PORT_INPUTS"]).read_text())
_PROTOCOLS = {"tcp": 6, "udp": 17, "icmp": 1, "TCP": 6, "UDP": 17, "ICMP": 1}
_NEVER_OPENED, _OPENED, _MIDSTREAM = 1, 2, 3
_STATES = (
    dict.fromkeys(("S0", "REJ", "RSTOS0", "SH"), _NEVER_OPENED)
    | dict.fromkeys(("S1", "SF", "S2", "S3", "RSTO", "RSTR"), _OPENED)
    | {"OTH": _MIDSTREAM}
)


def of_zeek(record):
    return (
        _PROTOCOLS.get(record["proto"], 0),
        record["id.resp_p"],
        _STATES.get(record["conn_state"], 0),
        record.get("duration", 0),
        record["orig_pkts"],
        record["resp_pkts"],
        record["orig_ip_bytes"],
        record["resp_ip_bytes"],
    )


def of_eve(record):
    flow = record["flow"]
    out, back = flow["pkts_toserver"], flow["pkts_toclient"]
    span = datetime.fromisoformat(flow["end"]) - datetime.fromisoformat(flow["start"])
    return (
        _PROTOCOLS.get(record["proto"], 0),
        record["dest_port"],
        0,
        span.total_seconds(),
        out,
        back,
        flow["bytes_toserver"] - 14 * out,
        flow["bytes_toclient"] - 14 * back,
    )


class Inputs:
    def __init__(self, names):
        self.names = names
        self.by_port = np.zeros((2**16, len(_PORTS)), np.float32)
        for column, ports in enumerate(_PORTS.values()):
            self.by_port[ports, column] = 1

    def __call__(self, rows):
        protocol, port, state, duration, out, back, sent, received = np.array(rows).T
        is_tcp, is_udp = protocol == 6, protocol == 17
        size_out, size_back = sent / np.maximum(out, 1), received / np.maximum(back, 1)
        empty = np.maximum(size_out, size_back) <= 64
        few = (out <= np.where(back > 0, 4, 12)) & (back <= 12)
        bare = (state == _NEVER_OPENED) & ((out <= 2) | (size_out <= 64))
        known = {
            "is_tcp": is_tcp,
            "is_udp": is_udp,
            "is_icmp": protocol == 1,
            "duration": duration,
            "packets_out": out,
            "packets_back": back,
            "bytes_out": sent,
            "bytes_back": received,
            "packet_size_out": size_out,
            "packet_size_back": size_back,
            "has_failed": np.where(is_tcp, bare | (empty & few), back == 0),
            "has_handshake": is_tcp & (state == _OPENED),
            "lacks_handshake": is_tcp & (state == _MIDSTREAM),
        }
        known |= zip(_PORTS, self.by_port[port.astype(int)].T * (is_tcp | is_udp), strict=True)
        inputs = np.zeros((len(rows), len(self.names)), np.float32)
        for name, values in known.items():
            inputs[:, self.names.index(name)] = values
        return inputs
