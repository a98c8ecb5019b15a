"""Offer one worker five times what it can take. Linux, two cores or more; under a minute.

python -m benchmarks.serving.overload [--seconds 15] [--flows 1000] [--times 5]
"""

import argparse
import asyncio
import os
import time
from collections import Counter
from urllib.parse import urlsplit

import psutil
import uvloop
from tests.support.exporters import to_ndjson, zeek_flow
from tests.support.observing import memory_mb, metric, request_head, wait_until_compiled
from tests.support.server import running_server

from flowsieve.http.listener import allow_many_connections

HEALTH_CHECK = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


class Load:
    """Sends on an idle connection, or on a new one: a slow server does not slow the offer."""

    def __init__(self, server):
        self.port = urlsplit(server.url).port
        self.idle = []
        self.statuses = Counter()

    async def send(self, request):
        reader, writer = (
            self.idle.pop() if self.idle else await asyncio.open_connection("127.0.0.1", self.port)
        )
        writer.write(request)
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
        await writer.drain()
        status = int(head.split()[1])
        assert status != 429 or b"retry-after" in head
        self.statuses[status] += 1
        if b"connection: close" in head:
            writer.close()
        else:
            self.idle.append((reader, writer))

    async def as_fast_as_served(self, request, seconds):
        async def client():
            while time.monotonic() < end:
                await self.send(request)

        end = time.monotonic() + seconds
        await asyncio.gather(*(client() for _ in range(4)))

    async def at_rate(self, request, rate, seconds):
        started, sent = time.monotonic(), 0
        async with asyncio.TaskGroup() as requests:
            while (elapsed := time.monotonic() - started) < seconds:
                for _ in range(int(elapsed * rate) - sent):
                    requests.create_task(self.send(request))
                    sent += 1
                await asyncio.sleep(0.002)


async def watch(server, waits, memory):
    probe = Load(server)
    while True:
        started = time.monotonic()
        await probe.send(HEALTH_CHECK)
        assert set(probe.statuses) == {200}
        waits.append(time.monotonic() - started)
        memory.append(memory_mb(server))
        await asyncio.sleep(0.1)


async def measured(server, load, running):
    """Requests served a second of the clock, and a second of the server's CPU time."""
    process = psutil.Process(server.process.pid)
    started, cpu = time.monotonic(), sum(process.cpu_times()[:2])
    await running
    served = load.statuses[200]
    return served / (time.monotonic() - started), served / (sum(process.cpu_times()[:2]) - cpu)


async def compare(server, args):
    body = to_ndjson(map(zeek_flow, range(args.flows)))
    request = request_head(len(body)) + body
    await Load(server).as_fast_as_served(request, 2)
    calm, flood, waits, memory = Load(server), Load(server), [], []
    capacity = await measured(server, calm, calm.as_fast_as_served(request, args.seconds / 2))
    before = memory_mb(server)
    watching = asyncio.create_task(watch(server, waits, memory))
    offer = flood.at_rate(request, args.times * capacity[0], args.seconds)
    useful = await measured(server, flood, offer)
    assert watching.cancel(), watching.exception()
    offered, half = flood.statuses.total() / args.seconds, len(memory) // 2
    assert flood.statuses[429] == metric(server, "requests_total", status="429")
    for name, value in {
        "capacity": f"{capacity[0] * args.flows:,.0f} flows/s",
        "offered": f"{offered * args.flows:,.0f} flows/s ({offered / capacity[0]:.1f} times)",
        "served": f"{useful[0] * args.flows:,.0f} flows/s ({useful[0] / capacity[0]:.0%})",
        "served, by CPU time": f"{useful[1] * args.flows:,.0f} ({useful[1] / capacity[1]:.0%})",
        "statuses": dict(flood.statuses),
        "slowest health check": f"{max(waits) * 1000:.0f} ms, of {len(waits)}",
        "memory before": f"{before:.0f} MB",
        "peak, by halves": f"{max(memory[:half]):.0f} and {max(memory[half:]):.0f} MB",
    }.items():
        print(f"{name:22}{value}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--flows", type=int, default=1000, help="Zeek records in a request")
    parser.add_argument("--times", type=float, default=5, help="the offer, over the capacity")
    args = parser.parse_args()
    allow_many_connections()
    server_core, *others = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [server_core])
    with running_server("--alerts=none") as server:
        wait_until_compiled(server)
        os.sched_setaffinity(0, others)
        uvloop.run(compare(server, args))


if __name__ == "__main__":
    main()
