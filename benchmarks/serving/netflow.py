"""Flows that a server handles in a CPU second, as NetFlow and IPFIX and as CSV over HTTP.

python -m benchmarks serving.netflow [--flows 900000] [--rounds 3]

Every case gets the same invented one-way flows and a new server, all of whose processes are
counted. HTTP has the quickest terms: 10,000 flows a request, and a summary for a reply.
"""

import argparse
import random
import socket
import time
from statistics import median

import psutil
from tests.support import netflow
from tests.support.observing import metric
from tests.support.server import running_server

A_DATAGRAM, A_REQUEST, A_BURST = 30, 10_000, 150_000
HEADER = (
    "source,destination,source_port,destination_port,protocol,"
    "packets_out,bytes_out,start,duration,tcp_flags\n"
)
FIELDS = [*netflow.BASIC, (160, 8)]
BOOT_MS = netflow.NOW * 1000 - netflow.UPTIME_MS


def invent(count):
    """Clients that talk to web servers, a flow each way."""
    chance = random.Random(0)
    for number in range(count // 2):
        ends = (
            f"10.0.{chance.randrange(4)}.{chance.randrange(1, 250)}",
            f"198.18.{chance.randrange(8)}.{chance.randrange(1, 250)}",
        )
        ports, first = (chance.randrange(32768, 61000), 443), number * 400_000 * 2 // count
        last = first + chance.randrange(50, 9000)
        for way, most in ((1, 400), (-1, 1400)):
            packets = chance.randrange(6, 60)
            size = packets * chance.randrange(80, most)
            yield [*ends[::way], *ports[::way], 6, packets, size, first, last, 0x1B]


def as_datagrams(version, flows):
    for at in range(0, len(flows), A_DATAGRAM):
        some = flows[at : at + A_DATAGRAM]
        if version == 5:
            yield netflow.netflow_5(some, at)
            continue
        sets = [netflow.template(version, 256, FIELDS)] * (at % (20 * A_DATAGRAM) == 0)
        sets.append(netflow.data(256, FIELDS, *([*flow, BOOT_MS] for flow in some)))
        yield netflow.message(version, *sets, sequence=at // A_DATAGRAM if version == 9 else at)


def as_bodies(flows):
    lines = [
        ",".join(map(str, [*counts, (BOOT_MS + first) / 1e3, (last - first) / 1e3, flags])) + "\n"
        for *counts, first, last, flags in flows
    ]
    for at in range(0, len(lines), A_REQUEST):
        yield (HEADER + "".join(lines[at : at + A_REQUEST])).encode()


def cpu_seconds(server):
    root = psutil.Process(server.process.pid)
    return sum(sum(process.cpu_times()[:2]) for process in [root, *root.children(recursive=True)])


def wait_for_quiet(server):
    """Until loops are compiled and flows are counted."""
    before = -1
    while (now := cpu_seconds(server)) - before > 0.05:
        before = now
        time.sleep(1)


def measure(messages, flows, over_udp):
    """The first burst warms the server up, and is not counted."""
    port, size = netflow.free_udp_port(), A_BURST // (A_DATAGRAM if over_udp else A_REQUEST)
    options = ["--netflow", f"127.0.0.1:{port}"] * over_udp
    with running_server(*options) as server, socket.socket(type=socket.SOCK_DGRAM) as exporter:
        for at in range(0, len(messages), size):
            for number, message in enumerate(messages[at : at + size]):
                if not over_udp:
                    server.client.post(
                        "/classify?reply=summary", content=message
                    ).raise_for_status()
                    continue
                exporter.sendto(message, ("127.0.0.1", port))
                if number % 50 == 0:
                    time.sleep(0.001)
            wait_for_quiet(server)
            if not at:
                start = cpu_seconds(server)
        seconds = cpu_seconds(server) - start
        scored = sum(metric(server, "flows_total", verdict=kind) for kind in ("attack", "benign"))
    assert scored == flows, f"{flows - scored:,.0f} flows were lost"
    return (flows - A_BURST) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--flows", type=int, default=6 * A_BURST)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    flows = list(invent(args.flows))
    cases = {
        "CSV over HTTP": (list(as_bodies(flows)), len(flows), False),
        "NetFlow 5": (list(as_datagrams(5, flows)), len(flows), True),
        "NetFlow 9": (list(as_datagrams(9, flows)), len(flows), True),
        "IPFIX": (list(as_datagrams(10, flows)), len(flows), True),
    }
    rounds = [[measure(*case) for case in cases.values()] for _ in range(args.rounds)]
    for name, rates in zip(cases, zip(*rounds, strict=True), strict=True):
        print(f"{name:16}{median(rates):>12,.0f} flows a CPU second")


if __name__ == "__main__":
    main()
