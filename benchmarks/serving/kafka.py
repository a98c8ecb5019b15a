"""Flows that one stream worker handles in a second of its CPU time, all threads counted.

python -m benchmarks.serving.kafka [--flows 400000] [CASE...]

The flows are invented, and are sent once the worker has started. The cluster is librdkafka's
built-in one, in this process, unless FLOWSIEVE_TEST_BROKERS names a real one.
"""

import argparse
import time

import msgspec
import psutil
from tests.support.exporters import as_goflow2, as_suricata, zeek_flow, zeek_probe
from tests.support.flows import mixed
from tests.support.kafka import PARTITIONS, Topics, any_cluster
from tests.support.observing import memory_mb, metric, wait_until, wait_until_compiled

CIC_RECORDS = mixed(100)


def mostly_benign(number):
    return zeek_flow(number) if number % 50 else zeek_probe(number)


# How each record is made, and how many go in a message.
CASES = {
    "zeek": (mostly_benign, 1),
    "zeek-batched": (mostly_benign, 500),
    "zeek-scan": (zeek_probe, 1),
    "suricata": (lambda number: as_suricata(mostly_benign(number)), 1),
    "goflow2": (lambda number: as_goflow2(mostly_benign(number)), 1),
    "cicflowmeter": (
        lambda number: CIC_RECORDS[number % len(CIC_RECORDS)] | {"id": str(number)},
        1,
    ),
}


def measure(cluster, make, per_message, flows):
    # The built-in cluster keeps 5 MB of a partition, so the input is compressed.
    topics = Topics(cluster, **{"linger.ms": 200, "queue.buffering.max.messages": flows})
    encode, share = msgspec.json.Encoder().encode_lines, flows // PARTITIONS
    starts = range(0, share, per_message)
    values = [encode(map(make, range(start, start + per_message))) for start in starts]
    messages = len(values) * PARTITIONS
    with topics.worker("--checkpoint-seconds=5", "--merge-seconds=1") as worker:
        wait_until_compiled(worker)
        process = psutil.Process(worker.process.pid)
        cpu = sum(process.cpu_times()[:2])
        for partition in range(PARTITIONS):
            topics.send(values, partition, f"sensor-{partition}")
        # Asking costs the worker time, so ask seldom.
        wait_until(lambda: time.sleep(0.5) or topics.committed() == messages, 300)
        cpu, memory = sum(process.cpu_times()[:2]) - cpu, memory_mb(worker)
        attacks = metric(worker, "flows_total", verdict="attack")
        scored = attacks + metric(worker, "flows_total", verdict="benign")
    assert scored == messages * per_message, "flows were lost"
    return f"{scored / cpu:>14,.0f}{attacks / scored:>10.0%}{memory:>8.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=CASES, metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--flows", type=int, default=400_000)
    args = parser.parse_args()
    print(f"{'':14}{'flows/CPU s':>14}{'attacks':>10}{'MB':>8}")
    for name in args.cases:
        with any_cluster() as cluster:
            print(f"{name:14}{measure(cluster, *CASES[name], args.flows)}", flush=True)


if __name__ == "__main__":
    main()
