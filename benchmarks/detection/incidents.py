"""What tracking incidents costs, and what it finds.

python -m benchmarks.detection.incidents captures FILE...     the incidents in each file
python -m benchmarks.detection.incidents overhead ZEEK_LOG... throughput with and without tracking
python -m benchmarks.detection.incidents spoofed              memory under spoofed sources
"""

import argparse
import gzip
import resource
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve import Detector
from flowsieve.flows.sources.captures import read_capture
from flowsieve.incidents.aggregator import Aggregator
from flowsieve.incidents.evidence import evidence_of

ZEEK_FIELDS = (
    *("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "service"),
    *("duration", "orig_bytes", "resp_bytes", "conn_state", "missed_bytes", "history"),
    *("orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes"),
)
START = 1_700_000_000


def captures(detector, args):
    for path in args.files:
        if path.suffix == ".pcap":
            batches = map(detector.judge, read_capture(path, detector.reader()))
        else:
            batches = detector.classify_file(path)
        aggregator, flows = Aggregator(), 0
        for verdicts in batches:
            aggregator.add(evidence_of([verdicts]))
            flows += len(verdicts)
        print(f"{path.name}: {flows:,} flows")
        for incident in aggregator.incidents():
            print(f"  {incident['family']}: {incident['reason']}")


def benign_day(path):
    """A labelled log's benign records, moved to begin at one common time."""
    with gzip.open(path, "rt") as log:
        lines = [line.split() for line in log]
    header = next(line[1:] for line in lines if line[0] == "#fields")
    records = [dict(zip(header, line, strict=False)) for line in lines if line[0][0] != "#"]
    benign = [record for record in records if record["label"] == "Benign"]
    first = min(float(record["ts"]) for record in benign)
    return [{**record, "ts": float(record["ts"]) - first + START} for record in benign]


def write_office(paths, flows, output):
    """Give each host of an office one of the days, until there are enough flows."""
    days, lines, host = [benign_day(path) for path in paths], [], 0
    while len(lines) < flows:
        for record in days[host % len(days)]:
            own = {
                "ts": f"{record['ts'] + host * 1.7:.6f}",
                "uid": f"C{len(lines):017}",
                "id.orig_h": f"10.1.{host // 250}.{host % 250 + 1}",
            }
            lines.append("\t".join(own.get(name) or record[name] for name in ZEEK_FIELDS))
        host += 1
    header = "#separator \\x09\n#fields\t" + "\t".join(ZEEK_FIELDS)
    output.write_text("\n".join([header, *sorted(lines), ""]))
    return len(lines), host


def overhead(detector, args):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "conn.log"
        flows, hosts = write_office(args.files, args.flows, path)
        runs = [one_pass(detector, path) for _ in range(args.repeats)]
    score, write, track, incidents = (min(column) for column in zip(*runs, strict=True))
    print(f"{flows:,} benign flows of {hosts} hosts, {incidents} incidents; CPU time, best run")
    print(f"tracking: {track / flows * 1e6:.2f} us a flow")
    for name, seconds in (("read and score", score), ("read, score, write JSON", score + write)):
        print(
            f"{name}: {flows / seconds:,.0f} flows/s, with tracking "
            f"{flows / (seconds + track):,.0f} ({track / (seconds + track):.0%} less)"
        )


def one_pass(detector, path):
    aggregator, write, track = Aggregator(), 0.0, 0.0
    began = time.process_time()
    for verdicts in detector.classify_file(path):
        scored = time.process_time()
        aggregator.add(evidence_of([verdicts]))
        tracked = time.process_time()
        msgspec.json.encode(verdicts.to_results())
        track, write = track + tracked - scored, write + time.process_time() - tracked
    read = time.process_time()
    incidents = aggregator.incidents()
    return read - began - track - write, write, track + time.process_time() - read, len(incidents)


def syns(source, destination, port, start):
    count = len(start)
    constants = {
        "protocol": 6,
        "duration": 0,
        "packets_out": 1,
        "bytes_out": 44,
        "packets_back": 0,
        "bytes_back": 0,
    }
    columns = {
        "source": source,
        "destination": destination,
        "destination_port": port,
        "start": start,
    }
    columns |= constants | {"source_port": np.arange(count) % 30000 + 32768}
    return pa.table(
        {
            name: pa.repeat(value, count) if np.isscalar(value) else value
            for name, value in columns.items()
        }
    )


def dotted(numbers):
    octets = (pa.array(numbers >> shift & 255).cast(pa.string()) for shift in (24, 16, 8, 0))
    return pc.binary_join_element_wise(*octets, ".")


def spoofed(detector, args):
    def add(table):
        aggregator.add(evidence_of([detector.classify(table)]))

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    aggregator, step = Aggregator(), 20_000
    add(syns("10.0.0.66", "10.0.0.9", np.arange(1, 101), START + np.arange(100) / 10))
    aggregator.notices()
    before, began = peak(), time.process_time()
    for first in range(0, args.flows, step):
        numbers = np.arange(first, first + step)
        target = dotted(numbers * 7 + (40 << 24)) if args.scattered else "10.0.0.9"
        add(syns(dotted(numbers * 3 + (20 << 24)), target, 80, START + numbers / 100_000))
    for incident in aggregator.incidents():
        print(f"{incident['family']}: {incident['reason']}")
    size = len(aggregator.snapshot()) / 2**20
    print(f"{time.process_time() - began:.0f} s of CPU; snapshot {size:.0f} MB")
    print(f"peak memory of the process: {before:.0f} MB before, {peak():.0f} MB after")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for run, flows in ((captures, None), (overhead, 1_000_000), (spoofed, 10_000_000)):
        command = commands.add_parser(run.__name__)
        command.set_defaults(run=run)
        if flows:
            command.add_argument("--flows", type=int, default=flows)
        if run is spoofed:
            command.add_argument("--scattered", action="store_true", help="a new target each")
        else:
            command.add_argument("files", type=Path, nargs="+")
        if run is overhead:
            command.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    arguments.run(Detector.load(device="cpu"), arguments)
