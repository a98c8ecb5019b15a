"""Time every feed, container and option at 1, 100 and 100,000 flows, to find the worst gap.

python -m benchmarks.serving.sweep [--through python|http|cli] [--sizes 1 100 100000]
"""

import argparse
import csv
import gzip
import io
import json
import subprocess
import tempfile
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
from benchmarks.serving.workloads import SHARED, as_csv, cic_flows, repeated
from tests.support import exporters
from tests.support.server import FLOWSIEVE, running_server

from flowsieve import Detector
from flowsieve.http.replies import FullReply, SummaryReply

# Each sample, and how many lines stand above its records.
SAMPLES = {
    "CICFlowMeter 4, CSV": ("cic/java_v4_long_names.csv", 1),
    "Python cicflowmeter, CSV": ("cic/python_cicflowmeter_2023.csv", 1),
    "Zeek, TSV": ("zeek/zeek-conn.tsv.log", 8),
    "Zeek, JSON": ("zeek/zeek-conn.json.log", 0),
    "Suricata, flows": ("suricata/suricata-eve-flows.ndjson", 0),
    "Suricata, all events": ("suricata/suricata-eve.ndjson", 0),
    "NFStream, CSV": ("nfstream/android.nfstream-6.6.0.csv", 1),
    "nProbe, CSV": ("netflow/nprobe-nf-v2.csv", 1),
    "goflow2, JSON": ("netflow/goflow2-ipfix.ndjson", 0),
    "nfdump, CSV": ("netflow/nfdump-1.7.1.csv", 1),
    "AWS VPC": ("netflow/aws-vpc-v2.log", 0),
}


def sample(path, header_lines, count):
    lines = (SHARED / "feeds" / path).read_bytes().splitlines(keepends=True)
    # The last lines of some are a trailer.
    return b"".join([*lines[:header_lines], *repeated(lines[header_lines:-3], count)])


def cases(count):
    for name, (path, header_lines) in SAMPLES.items():
        yield name, sample(path, header_lines, count), ""
    records = json.loads((SHARED / "feeds/netflow/nfdump-1.7.1.json").read_text())
    yield "nfdump, JSON", json.dumps(repeated(records, count), indent=1).encode(), ""
    flows = cic_flows(count)
    table, text = pa.Table.from_pylist(flows), as_csv(flows)
    as_strings = list(csv.DictReader(io.StringIO(text.decode())))
    yield "CIC, JSON", exporters.to_json(flows), ""
    yield "CIC, envelope", exporters.to_json({"flows": flows}), ""
    yield "CIC, NDJSON", exporters.to_ndjson(flows), ""
    yield "CIC, numbers as strings", exporters.to_ndjson(as_strings), ""
    yield "CIC, CSV", text, ""
    yield "CIC, CSV with decimal commas", text.replace(b",", b";").replace(b".", b","), ""
    yield "CIC, CSV in gzip", gzip.compress(text, 1), ""
    yield "CIC, Parquet", exporters.to_parquet(table), ""
    yield "CIC, Arrow", exporters.to_arrow(table), ""
    yield "CIC, CSV, summary", text, "reply=summary"
    yield "CIC, CSV, explained", text, "explain"


@contextmanager
def through_python():
    detector = Detector.load(device="cpu")

    def classify(body, option):
        reply = SummaryReply() if option == "reply=summary" else FullReply()
        for flows in detector.reader().read_bytes(body):
            reply.add(detector.judge(flows, explain=option == "explain"))
        reply.body()

    yield classify


@contextmanager
def through_http():
    with running_server("--device=cpu", "--max-body-mb=512", "--alerts=none") as server:
        # httpx copies what is left of a body after every send, which outlasts the server's work.
        connection = HTTPConnection(urlsplit(server.url).netloc)

        def classify(body, option):
            connection.request("POST", f"/classify?{option}", body)
            reply = connection.getresponse()
            assert reply.read()
            assert reply.status == 200

        yield classify


@contextmanager
def through_cli():
    with tempfile.TemporaryDirectory() as folder:

        def classify(body, option):
            (file := Path(folder, "flows")).write_bytes(body)
            command = [FLOWSIEVE, "classify", file, *["--explain"] * (option == "explain")]
            subprocess.run(command, check=True, capture_output=True)

        yield classify


INTERFACES = {"python": through_python, "http": through_http, "cli": through_cli}


def best_seconds(job, *arguments):
    times = []
    while len(times) < 2 or (sum(times) < 0.3 and len(times) < 50):
        started = time.perf_counter()
        job(*arguments)
        times.append(time.perf_counter() - started)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--through", choices=INTERFACES, default="http")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 100, 100_000])
    args = parser.parse_args()
    rows = {}
    with INTERFACES[args.through]() as classify:
        for count in args.sizes:
            for name, body, option in cases(count):
                rows.setdefault(name, []).append(best_seconds(classify, body, option))
    print("| Input |", *(f"{count:,}, ms |" for count in args.sizes))
    print("|---|" + "--:|" * len(args.sizes))
    for name, seconds in rows.items():
        print(f"| {name} |", *(f"{each * 1e3:,.{2 * (each < 0.01)}f} |" for each in seconds))


if __name__ == "__main__":
    main()
