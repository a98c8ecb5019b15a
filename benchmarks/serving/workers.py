"""Serve with each device and number of workers, with every default on. It needs many cores.

python -m benchmarks serving.workers [--runs cpu:1 cuda:1 ...] [--models DIR] [--seconds 2]
"""

import argparse
import sys
import time
from collections import Counter
from functools import cache

import psutil
from benchmarks.serving.load import drive
from benchmarks.serving.office_logs import ZEEK_JSON, Traffic, as_lines
from benchmarks.serving.workloads import as_arrow, as_json, cic_flows
from prometheus_client.parser import text_string_to_metric_families
from tests.support.server import running_server

from flowsieve.detection import cuda

RUNS = [f"{device}:{workers}" for workers in (1, 4, 12) for device in ("cpu", "auto", "cuda")]
JSON, ARROW = "application/json", "application/vnd.apache.arrow.stream"
SENSOR_BATCH = 1000


@cache
def cic_bodies(flows, encode):
    return [encode(cic_flows(flows, skip=turn * flows)) for turn in range(4 if flows > 1 else 64)]


@cache
def sensor_bodies(flows):
    rows, starts = Traffic().peek(flows), range(0, flows, SENSOR_BATCH)
    return [as_lines(rows[at : at + SENSOR_BATCH], ZEEK_JSON) for at in starts]


def counters(server, name):
    families = text_string_to_metric_families(server.client.get("/metrics").text)
    counts = Counter()
    for sample in (sample for family in families for sample in family.samples):
        if sample.name == f"flowsieve_{name}_total" and sample.value:
            counts[" ".join(sample.labels.values())] += int(sample.value)
    return counts


def processes(server):
    parent = psutil.Process(server.process.pid)
    return [parent, *parent.children(recursive=True)]


def wait_until_idle(server, workers):
    """Every worker has loaded its bundles and its compiled loops, or has counted its flows."""
    while server.log_path.read_text().count(" runs on ") < workers:
        time.sleep(0.05)
    before, deadline = -1, time.monotonic() + 120
    while time.monotonic() < deadline:
        used = sum(sum(each.cpu_times()[:2]) for each in processes(server))
        if used - before < 0.1:
            return
        before = used
        time.sleep(0.25)


def measure(device, workers, args):
    """Print one row, and give the flows that were accepted and then counted towards nothing."""
    free = cuda.free_memory() if device != "cpu" else 0
    options = [f"--device={device}", f"--workers={workers}", "--alerts=none"]
    options += [f"--models={args.models}"] if args.models else []
    with running_server(*options) as server:
        wait_until_idle(server, workers)
        url, threads = f"{server.url}/classify", min(workers, 3, psutil.cpu_count() - 1)

        def rate(bodies, flows, kind=JSON, each=4, threads=threads, query=""):
            outcome = drive(url + query, bodies, kind, each * workers, args.seconds, threads)
            wait_until_idle(server, workers)
            return f"{outcome.requests_per_s * flows:,.0f}"

        lone = drive(url, cic_bodies(1, as_json), JSON, 1, 1)
        cells = [
            rate(cic_bodies(1000, as_json), 1000),
            rate(cic_bodies(10_000, as_arrow), 10_000, ARROW),
            rate(cic_bodies(1, as_json), 1, each=64),
            f"{lone.p50_ms:.2f} ms",
        ]
        if not args.models:
            sent = sensor_bodies(args.sensor_flows)
            cells.append(rate(sent[:50], SENSOR_BATCH, query="?context=off"))
            # One thread, since the context would know a flow that is sent twice.
            cells.append(rate(sent, SENSOR_BATCH, threads=1))
        taken = free and free - cuda.free_memory()
        memory = sum(each.memory_full_info().pss for each in processes(server))
        cells += [f"{size / 2**30:.1f} GiB" for size in (memory, taken)]
        time.sleep(0.5)
        refused = counters(server, "requests")["429"]
        dropped = counters(server, "uncounted_flows")
    print(f"| {device}, {workers} |", *(f"{cell} |" for cell in [*cells, refused]), flush=True)
    return dropped


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", nargs="+", default=RUNS, metavar="DEVICE:WORKERS")
    parser.add_argument("--models", help="a bundle for CIC flows (default: the shipped ones)")
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--sensor-flows", type=int, default=3_000_000, help="enough for one run")
    args = parser.parse_args()
    columns = ["Device, workers", "Named JSON", "Arrow", "Single flows", "Lone flow, median"]
    columns += [] if args.models else ["Zeek JSON, no context", "Zeek JSON"]
    columns += ["RAM", "GPU memory", "429s"]
    print("|", *(f"{column} |" for column in columns), "\n|---|" + "--:|" * (len(columns) - 1))
    faults = []
    for run in args.runs:
        device, workers = run.split(":")
        if dropped := measure(device, int(workers), args):
            faults.append(f"{run}: flows that count towards no incident: {dict(dropped)}")
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
