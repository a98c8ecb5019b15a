"""What one flow shows by itself: the inputs that need no context."""

import numpy as np

from flowsieve.compiled import Loop, helper
from flowsieve.context.inputs import INPUTS
from flowsieve.context.records import FLOW, ICMP, ICMP6, TCP, UDP, Records, Row
from flowsieve.flows.connections import STATES

FIRST_EPHEMERAL_PORT = 32_768
PROXY_PORTS = (3128, 8080)
_SYN, _ACK = 0x02, 0x10
# IPv4 and TCP headers with the options of a SYN.
_HEADER_BYTES, _IPV6_EXTRA_BYTES = 64, 20
_HANDSHAKE_PACKETS, _RETRIED_PACKETS = 4, 12

UNCOMMON, WEB, DNS, LOGIN, WINDOWS_ADMIN, SMTP, ROUTINE = range(7)
PORTS = {
    WEB: (80, 443, 3128, 8080, 8443),
    DNS: (53,),
    LOGIN: (21, 22, 23, 1433, 1521, 2222, 2323, 3306, 3389, 5432, 5900, 5901, 6379, 27017),
    WINDOWS_ADMIN: (135, 139, 445, 5985, 5986),
    SMTP: (25, 465, 587),
    # Time, addresses, directories, VPNs, calls, logs, mail and push: all repeat on a timer.
    ROUTINE: (
        *(
            37,
            853,
            123,
            67,
            68,
            546,
            547,
            88,
            137,
            138,
            389,
            636,
            3268,
            3269,
            1900,
            5353,
            5355,
            3702,
        ),
        *(500, 4500, 1194, 51820, 3478, 19302, 5060, 5061, 161, 162, 514, 2055, 4739, 6343),
        *(110, 143, 993, 995, 1883, 8883, 5222, 5223, 5228, 631, 9100, 4789, 6081, 8472, 7680),
    ),
}
_PORT_KINDS = np.zeros(2**16, np.uint8)
for _kind, _ports in PORTS.items():
    _PORT_KINDS[list(_ports)] = _kind

_NEVER_OPENED = np.isin(STATES, ("S0", "REJ", "RSTOS0", "SH"))
_OPENED = np.isin(STATES, ("S1", "SF", "S2", "S3", "RSTO", "RSTR"))
_MIDSTREAM = np.isin(STATES, ("OTH",))


def _describe(flows: Records, inputs: Records) -> None:
    for number in range(len(flows)):
        flow, row = flows[number], inputs[number]
        if flow["is_sound"]:
            _describe_counters(flow, row)
            _describe_outcome(flow, row)
            if flow["port"] >= 0 and (flow["protocol"] == TCP or flow["protocol"] == UDP):
                _describe_port(flow["port"], row)


@helper
def _describe_counters(flow: Row, row: Row) -> None:
    protocol = flow["protocol"]
    row["is_tcp"], row["is_udp"] = protocol == TCP, protocol == UDP
    row["is_icmp"] = protocol in (ICMP, ICMP6)
    row["duration"] = flow["duration"]
    row["sampling_rate"] = flow["sampling"] if flow["sampling"] > 1 else 0.0
    extra = _IPV6_EXTRA_BYTES if flow["source_high"] != 0 else 0
    if flow["packets_out"] > 0:
        row["packets_out"] = packets = float(flow["packets_out"])
        row["bytes_out"] = size = max(float(flow["bytes_out"]) - extra * packets, 0.0)
        row["packet_size_out"] = size / packets
    if flow["packets_back"] > 0:
        row["packets_back"] = packets = float(flow["packets_back"])
        row["bytes_back"] = size = max(float(flow["bytes_back"]) - extra * packets, 0.0)
        row["packet_size_back"] = size / packets
    row["is_one_way"] = not flow["packets_back"] >= 0


@helper
def _describe_outcome(flow: Row, row: Row) -> None:
    """A flow has failed if it is TCP without data, or a datagram that is known to be unanswered."""
    flow["is_bare_syn"] = False
    if flow["protocol"] == TCP:
        state, flags = flow["state"], flow["tcp_flags"]
        never_opened = _NEVER_OPENED[state] or (flags & (_SYN | _ACK) == _SYN)
        empty = max(row["packet_size_out"], row["packet_size_back"]) <= _HEADER_BYTES
        most = _HANDSHAKE_PACKETS if row["packets_back"] > 0 else _RETRIED_PACKETS
        few = row["packets_out"] <= most and row["packets_back"] <= _RETRIED_PACKETS
        # Zeek also says S0 or SH of a whole session when it saw one side only.
        short = row["packets_out"] <= 2 or row["packet_size_out"] <= _HEADER_BYTES
        flow["is_bare_syn"] = never_opened and short
        flow["has_failed"] = flow["is_bare_syn"] or (empty and few)
        row["has_handshake"] = _OPENED[state] or (flags & (_SYN | _ACK) == _SYN | _ACK)
        row["lacks_handshake"] = _MIDSTREAM[state] or (flags != 0 and flags & _SYN == 0)
    else:
        flow["has_failed"] = flow["packets_back"] == 0
    row["has_failed"] = flow["has_failed"]


@helper
def _describe_port(port: int, row: Row) -> None:
    kind = _PORT_KINDS[port]
    row["port_is_web"], row["port_is_dns"] = kind == WEB, kind == DNS
    row["port_is_login"], row["port_is_smtp"] = kind == LOGIN, kind == SMTP
    row["port_is_windows_admin"], row["port_is_routine"] = kind == WINDOWS_ADMIN, kind == ROUTINE
    row["port_is_uncommon"] = kind == UNCOMMON
    row["port_is_proxy"] = port in PROXY_PORTS
    row["port_is_ephemeral"] = port >= FIRST_EPHEMERAL_PORT


describe = Loop(_describe, lambda: (np.zeros(0, FLOW), np.zeros(0, INPUTS)))
