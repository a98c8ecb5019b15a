"""Memory under sustained load, small requests behind large ones, and a second worker.

python -m benchmarks.serving.sustained [--seconds 10]
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
from benchmarks.serving.load import SERVER_CORE, drive
from benchmarks.serving.workloads import as_json, cic_flows
from tests.support.observing import memory_mb, wait_until_compiled
from tests.support.server import running_server

JSON = "application/json"
OPTIONS = ("--device=cpu", "--alerts=none")


def waits_ms(server, seconds, method, path, body=None):
    connection, waits = HTTPConnection(urlsplit(server.url).netloc), []
    end = time.perf_counter() + seconds
    while (started := time.perf_counter()) < end:
        connection.request(method, path, body)
        reply = connection.getresponse()
        assert reply.read()
        assert reply.status == 200
        waits.append((time.perf_counter() - started) * 1e3)
        time.sleep(0.005)
    return "median {:.1f} ms, p99 {:.1f} ms".format(*np.percentile(waits, [50, 99]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=10)
    seconds = parser.parse_args().seconds
    batches = [as_json(cic_flows(1000, skip)) for skip in range(0, 8000, 1000)]
    with running_server(*OPTIONS, prefix=SERVER_CORE) as server, ThreadPoolExecutor() as pool:
        wait_until_compiled(server)
        url, memory = f"{server.url}/classify", [memory_mb(server)]
        for _ in range(6):
            drive(url, batches, JSON, 4, seconds)
            memory.append(memory_mb(server))
        print(f"MB when idle, and after each {seconds} s of full load:", *map(round, memory))
        large = as_json(cic_flows(10 * 2**20 * 1000 // len(batches[0])))
        load = pool.submit(drive, url, [large], JSON, 2, seconds)
        lone = as_json(cic_flows(1))
        print("Behind 10 MB requests:")
        print("  one flow:", waits_ms(server, seconds / 2, "POST", "/classify", lone))
        print("  /healthz:", waits_ms(server, seconds / 2, "GET", "/healthz"))
        assert not load.result().failures
    for workers in (1, 2):
        with running_server(*OPTIONS, f"--workers={workers}") as server:
            wait_until_compiled(server)
            drive(f"{server.url}/classify", batches, JSON, 16, 2)
            outcome = drive(f"{server.url}/classify", batches, JSON, 16, seconds)
            print(f"{workers} worker(s), on any core: {outcome.requests_per_s * 1000:,.0f} flows/s")


if __name__ == "__main__":
    main()
