"""Run as a program, this meters a capture with NFStream and prints its flows as plain CSV."""

import csv
import os
import struct
import sys
from operator import attrgetter
from pathlib import Path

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
_LONGEST_RECORD = 1 << 24
_PCAPNG = b"\n\r\r\n"


def print_flows(path: str) -> None:
    # One meter keeps the flows in the same order on every run.
    flows = NFStreamer(path, accounting_mode=_IP_LAYER, n_dissections=0, n_meters=1)
    table, cells = csv.writer(sys.stdout, lineterminator="\n"), attrgetter(*_COLUMNS.values())
    table.writerow(("start", "duration", *_COLUMNS))
    for flow in flows:
        times = flow.bidirectional_first_seen_ms / 1e3, flow.bidirectional_duration_ms / 1e3
        table.writerow((*times, *cells(flow)))


def check_whole(path: str) -> None:
    """NFStream passes over what it cannot read. Only a last packet cut short is no loss."""
    with Path(path).open("rb") as capture:
        head = capture.read(24)
        if head.startswith(_PCAPNG):
            header = struct.Struct((">" if head[8] == 0x1A else "<") + "4xI")
            counted = header.size  # a block's length includes its header
            capture.seek(0)
        else:
            header, counted = struct.Struct((">" if head[0] == 0xA1 else "<") + "8xI4x"), 0
        while len(record := capture.read(header.size)) == header.size:
            (length,) = header.unpack(record)
            if not counted <= length <= _LONGEST_RECORD:
                raise ValueError(f"it is damaged near byte {capture.tell():,}")
            capture.seek(length - counted, os.SEEK_CUR)


if __name__ == "__main__":
    try:
        print_flows(sys.argv[1])
        check_whole(sys.argv[1])
    except ValueError as error:
        sys.exit(str(error))
