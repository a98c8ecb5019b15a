"""Mixed feeds, reloads, bad input and disconnects for a long time: is anything lost or leaked?

python -m benchmarks.serving.soak [--minutes 30] [--rate 6000] [--workers 2]
"""

import argparse
import itertools
import json
import random
import shutil
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support import exporters
from tests.support.flows import mixed
from tests.support.observing import (
    connect,
    memory_mb,
    metric,
    request_head,
    wait_until,
    wait_until_compiled,
)
from tests.support.server import running_server

from flowsieve.detection.bundle import SHIPPED
from flowsieve.detection.verdicts import VERDICTS

CLIENTS = 4
MOST_GROWTH = 0.05
CIC_RECORDS = mixed(1000)
UNREADABLE = (b'[{"ts": 1, ', b"\x00\x01\x02", b"PAR1 cut", b"\x1f\x8b cut", b'{"hello": 1}')


class Client:
    """Sends at a steady rate, and keeps count of what it was told."""

    def __init__(self, server, seed):
        self.server = server
        self.random = random.Random(seed)
        self.numbers = itertools.count(seed, CLIENTS)
        self.sent = 0
        self.events = Counter()

    def run(self, rate, seconds):
        started = time.monotonic()
        while (elapsed := time.monotonic() - started) < seconds:
            time.sleep(min(max(self.sent / rate - elapsed, 0), seconds - elapsed))
            steps = (self.classify, self.send_junk, self.leave_early, self.leave_unanswered)
            self.random.choices(steps, (17, 1, 1, 1))[0]()
        return self

    def batch(self):
        """A body, how many records it has, and how many of those are faulty."""
        size = self.random.choice((1, 1, 10, 100, 1000, 3000))
        flows = [
            (exporters.zeek_flow if number % 10 else exporters.zeek_probe)(number)
            for number in itertools.islice(self.numbers, size)
        ]
        records, field = self.random.choice(
            (
                lambda: (flows, "orig_pkts"),
                lambda: ([exporters.as_goflow2(flow) for flow in flows], "packets"),
                lambda: ([exporters.as_suricata(flow) for flow in flows], None),
                lambda: (CIC_RECORDS[: size // 5 + 1], "Flow Duration"),
            )
        )()
        names = list(exporters.CONTAINERS) if field else ["json", "ndjson", "gzip", "parquet"]
        faulty = bool(field) and len(records) > 1 and self.random.random() < 0.3
        if faulty:
            records[-1] = records[-1] | {field: -(10**15)}
        return exporters.CONTAINERS[self.random.choice(names)](records), len(records), faulty

    def classify(self):
        body, size, faulty = self.batch()
        results = self.server.client.post("/classify", content=body).raise_for_status().json()
        verdicts = Counter(result["verdict"] for result in results["results"])
        assert (verdicts.total(), verdicts["unscored"]) == (size, faulty), results["results"][-1]
        self.sent += size
        self.events.update({"answered requests": 1, "faulty records": int(faulty)})

    def send_junk(self):
        reply = self.server.client.post("/classify", content=self.random.choice(UNREADABLE))
        assert reply.status_code in (400, 422), reply.text
        self.events["unreadable requests"] += 1

    def leave_early(self):
        body, *_ = self.batch()
        with connect(self.server) as connection:
            connection.sendall(request_head(len(body)) + body[: len(body) // 2])
        self.events["disconnects"] += 1

    def leave_unanswered(self):
        body, size, _ = self.batch()
        with connect(self.server) as connection:
            connection.sendall(request_head(len(body)) + body)
            assert connection.recv(12) == b"HTTP/1.1 200"
        self.sent += size
        self.events["disconnects"] += 1


def keep_reloading(server, models, pause, done):
    """In turn: a new version that is noticed, a truncated one, and a sound one with a signal."""
    manifest, graph = models / "portable/manifest.json", models / "portable/binary.onnx"
    content, sound = json.loads(manifest.read_text()), graph.read_bytes()
    for turn in itertools.count():
        if done.wait(pause):
            return
        manifest.write_text(json.dumps(content | {"version": f"soak-{turn}"}))
        graph.write_bytes(sound[:100] if turn % 3 == 1 else sound)
        if turn % 3:
            server.process.send_signal(signal.SIGHUP)


def soak(seconds, rate, workers):
    with tempfile.TemporaryDirectory() as folder:
        models = Path(shutil.copytree(SHIPPED, Path(folder) / "models"))
        alerts = Path(folder) / "alerts"
        options = (f"--models={models}", f"--workers={workers}", f"--alerts=file:{alerts}")
        done, memory = threading.Event(), []
        with running_server(*options) as server, ThreadPoolExecutor(CLIENTS + 1) as pool:
            wait_until_compiled(server)
            reloading = pool.submit(keep_reloading, server, models, min(seconds / 5, 15), done)
            running = [
                pool.submit(Client(server, seed).run, rate / CLIENTS, seconds)
                for seed in range(CLIENTS)
            ]
            try:
                while not any(each.done() for each in running):
                    memory.append(memory_mb(server))
                    time.sleep(min(seconds / 50, 1))
                clients = [each.result() for each in running]
            finally:
                done.set()
            reloading.result()
            wait_until(lambda: server.client.get("/incidents").json()["incidents"])
            counted = {name: int(metric(server, "flows_total", verdict=name)) for name in VERDICTS}
            reloads = {
                f"reloads {name}": int(metric(server, "reloads_total", outcome=name))
                for name in ("loaded", "refused")
            }
            log = [json.loads(line) for line in server.log_path.read_text().splitlines()]
        fifth = len(memory) // 5
        return {
            "flows sent": sum(client.sent for client in clients),
            "flows counted": sum(counted.values()),
            **counted,
            **sum((client.events for client in clients), Counter()),
            **reloads,
            "exceptions logged": sum("exception" in entry for entry in log),
            "median MB, by fifths of the run": [
                round(statistics.median(memory[part * fifth :][:fifth])) for part in range(5)
            ],
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=int, default=6000, help="flows a second")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    report = soak(args.minutes * 60, args.rate, args.workers)
    for name, value in report.items():
        print(f"{name:34}{value}")
    # The incidents' bounded state fills first, so growth is judged from the middle on.
    *_, middle, _, end = report["median MB, by fifths of the run"]
    is_whole = report["flows sent"] == report["flows counted"] and not report["exceptions logged"]
    return not is_whole or end > middle * (1 + MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
