"""Flows that a server handles in a CPU second, as NetFlow and IPFIX and as CSV over HTTP.

python -m benchmarks serving.netflow [--rounds 7]

The cases take turns on one server, each with the same invented one-way flows and a site of its own.
All the server's processes are counted, and the first round only warms it up.
HTTP has the quickest terms: 10,000 flows a request, and a summary for a reply.
"""

import argparse
import random
import socket
import time
from functools import partial
from statistics import median

import psutil
from tests.support import netflow
from tests.support.observing import metric
from tests.support.server import running_server

A_DATAGRAM, A_REQUEST, A_ROUND = 30, 10_000, 150_000
VERSIONS = {5: "NetFlow 5", 9: "NetFlow 9", 10: "IPFIX"}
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


def post(server, bodies):
    for body in bodies:
        server.client.post("/classify?reply=summary", content=body).raise_for_status()


def export(exporter, port, datagrams):
    for number, datagram in enumerate(datagrams):
        exporter.sendto(datagram, ("127.0.0.1", port))
        if number % 50 == 0:
            time.sleep(0.001)


def measure(server, send, messages):
    before, scored = cpu_seconds(server), metric(server, "flows_total", verdict="benign")
    send(messages)
    wait_for_quiet(server)
    seconds = cpu_seconds(server) - before
    scored = metric(server, "flows_total", verdict="benign") - scored
    assert scored > 0.99 * A_ROUND, (
        f"only {scored:,.0f} flows were scored as the benign ones they are"
    )
    return scored / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds + 1
    flows = list(invent(rounds * A_ROUND))
    ports = {version: netflow.free_udp_port() for version in VERSIONS}
    options = [f"--netflow=v{version}=127.0.0.1:{port}" for version, port in ports.items()]
    with running_server(*options) as server, socket.socket(type=socket.SOCK_DGRAM) as exporter:
        cases = {"CSV over HTTP": (partial(post, server), list(as_bodies(flows)))}
        for version, name in VERSIONS.items():
            cases[name] = (
                partial(export, exporter, ports[version]),
                list(as_datagrams(version, flows)),
            )
        wait_for_quiet(server)
        rates = {name: [] for name in cases}
        for turn in range(rounds):
            for name, (send, messages) in cases.items():
                size = len(messages) // rounds
                rates[name].append(measure(server, send, messages[turn * size : (turn + 1) * size]))
    for name, (_, *warm) in rates.items():
        spread = f"{min(warm):,.0f} to {max(warm):,.0f}"
        print(f"{name:16}{median(warm):>12,.0f} flows a CPU second ({spread})")


if __name__ == "__main__":
    main()
