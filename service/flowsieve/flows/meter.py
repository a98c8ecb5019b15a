"""Run as a program, this meters a capture with NFStream and prints its flows as plain CSV."""

import sys

from nfstream import NFStreamer

_COLUMNS = {
    "source": "src_ip",
    "destination": "dst_ip",
    "source_port": "src_port",
    "destination_port": "dst_port",
    "protocol": "protocol",
    "packets_out": "src2dst_packets",
    "packets_back": "dst2src_packets",
    "bytes_out": "src2dst_bytes",
    "bytes_back": "dst2src_bytes",
}
_IP_LAYER = 1


def print_flows(path: str) -> None:
    # One meter keeps the flows in the same order on every run.
    flows = NFStreamer(path, accounting_mode=_IP_LAYER, n_dissections=0, n_meters=1)
    print("start,duration", *_COLUMNS, sep=",")
    for flow in flows:
        times = flow.bidirectional_first_seen_ms / 1e3, flow.bidirectional_duration_ms / 1e3
        print(*times, *(getattr(flow, name) for name in _COLUMNS.values()), sep=",")


if __name__ == "__main__":
    try:
        print_flows(sys.argv[1])
    except ValueError as error:
        sys.exit(str(error))
