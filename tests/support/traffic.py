"""Invented behaviour in the plain schema."""

import random
from functools import cache
from ipaddress import ip_address

from flowsieve import Detector, Pipeline

START = 1_767_225_600
CLIENT, SERVER, OUTSIDER = "10.0.0.66", "10.0.0.9", "203.0.113.7"


def shape(duration, packets_out, bytes_out, packets_back, bytes_back, protocol="tcp"):
    return dict(locals())


SYN = shape(0, 1, 44, 0, 0)
REFUSED = shape(0.001, 1, 60, 1, 40)
DATAGRAM = shape(0, 1, 76, 0, 0, "udp")
LOOKUP = shape(0.02, 1, 70, 1, 130, "udp")
LOGIN = shape(3, 14, 2300, 13, 2700)
POLL = shape(0.1, 5, 480, 5, 560)
DOWNLOAD = shape(4, 40, 3400, 90, 110_000)


def host(number, base="198.18.0.0"):
    return str(ip_address(base) + number)


def flows(count, kind, every, source=CLIENT, destination=SERVER, port=80, at=0, **more):
    """Any value may be a function of the flow's number, and `every` of a random generator."""
    values = {"source": source, "destination": destination, "destination_port": port}
    values |= {"source_port": lambda n: 40_000 + n % 20_000, "id": lambda n: f"F{n}", **more}
    chance, time, made = random.Random(count), START + at, []
    for n in range(count):
        own = {name: value(n) if callable(value) else value for name, value in values.items()}
        made.append({**kind, "start": round(time, 6), **own})
        time += every(chance) if callable(every) else every
    return made


def at_random(mean):
    return lambda chance: chance.expovariate(1 / mean)


def port_scan(count=100, **more):
    return flows(count, SYN, 0.01, **{"port": lambda n: n + 1, **more})


def spoofed_flood(count=2000, first=0):
    return flows(count, SYN, 0.001, source=lambda n: host(first + n), at=first / 1000)


def background(count=600):
    return flows(count, SYN, at_random(60), lambda n: host(n * 7 % 400), port=lambda n: n * 13 % 90)


# Five incidents, and a browser whose dead links look like a sweep until the rest is seen.
MIXED = [
    *background(200),
    *port_scan(30, source=host(900), at=50),
    *port_scan(60, at=100),
    *flows(300, SYN, 0.01, source=host, destination="10.0.0.80", at=200),
    *flows(30, LOGIN, 2, source="10.0.0.67", port=22, at=300),
    *flows(30, POLL, 60, source="10.0.0.68", destination=OUTSIDER, port=4444, at=400),
    *flows(100, DOWNLOAD, 0.2, source="10.0.0.69", destination=host, port=443),
    *flows(10, SYN, 1, source="10.0.0.69", destination=lambda n: host(n + 500), port=443),
]


def one_way(records):
    """Each direction as a record of its own, to the second, as NetFlow exporters give them."""
    halves = []
    for record in records:
        out = {**record, "start": int(record["start"])}
        packets, size = out.pop("packets_back"), out.pop("bytes_back")
        back = {"source": out["destination"], "destination": out["source"]}
        back |= {"source_port": out["destination_port"], "destination_port": out["source_port"]}
        halves += [out | back | {"packets_out": packets, "bytes_out": size}] * bool(packets) + [out]
    return halves


@cache
def detector():
    return Detector.load(device="cpu")


def incidents_of(records, step=10**9, **options):
    pipeline = Pipeline(detector(), **options)
    for first in range(0, len(records), step):
        pipeline.classify(records[first : first + step])
    return pipeline.incidents()


def outline(incidents):
    return [
        (each["family"], each["source"], each["destination"], each["flows"]) for each in incidents
    ]


def families_and_hosts(incidents):
    return sorted((each[:3] for each in outline(incidents)), key=str)
