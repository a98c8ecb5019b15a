"""Meter captures with Python cicflowmeter 0.5.0, for benchmarks/detection/portable.py to compare.

pip install cicflowmeter==0.5.0    # in an environment of its own, with Python 3.12
python -m benchmarks.detection.portable_cicflowmeter ../shared/pcaps OUT
"""

import sys
from pathlib import Path

from cicflowmeter.flow_session import FlowSession
from scapy.all import PcapReader

if __name__ == "__main__":
    captures, out = map(Path, sys.argv[1:])
    out.mkdir(parents=True, exist_ok=True)
    for capture in sorted(captures.rglob("*.pcap")):
        session = FlowSession(output_mode="csv", output=str(out / f"{capture.stem}.csv"))
        for packet in PcapReader(str(capture)):
            if "IP" in packet and ("TCP" in packet or "UDP" in packet):
                session.process(packet)
        session.flush_flows()
