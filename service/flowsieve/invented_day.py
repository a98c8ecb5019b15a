"""A day in an invented office, with a few attacks in it, as CSV in the plain schema.

The console's sample and `flowsieve demo` show it. Outside addresses are from ranges that are set
aside for documentation and tests.
"""

import csv
import io
import math
import random
from collections.abc import Iterator
from typing import NamedTuple

HOUR = 3600
DAY = 24 * HOUR

PCS = tuple(f"10.20.1.{number}" for number in range(11, 35))
RESOLVER, FILES, PORTAL, GATEWAY = "10.20.0.2", "10.20.0.10", "10.20.0.80", "10.20.0.22"
INFECTED, SCANNER, TUNNELLER = PCS[6], PCS[12], PCS[20]
_SITES = (
    *(
        "www.wikipedia.org",
        "www.microsoft.com",
        "www.python.org",
        "www.mozilla.org",
        "www.debian.org",
    ),
    *("www.bbc.co.uk", "stackoverflow.com", "www.openstreetmap.org", "www.google.com"),
    *("outlook.office.com", "www.apple.com", "zoom.us"),
)


class _Flow(NamedTuple):
    start: float
    source: str
    destination: str
    destination_port: int
    duration: float
    packets_out: int
    bytes_out: int
    packets_back: int
    bytes_back: int
    state: str = "SF"
    protocol: str = "tcp"
    name: str = ""


def invented_day(end: float) -> bytes:
    """The same flows every time, in the 24 hours before `end`."""
    chance = random.Random(1)
    parts = (_office, _visitors, _beacon, _sweep, _port_scan, _guessing, _tunnel, _flood)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(("source_port", *_Flow._fields))
    for flow in sorted(flow for part in parts for flow in part(chance)):
        start, duration = round(end - DAY + flow.start, 3), round(flow.duration, 4)
        port = chance.randrange(49152, 65536)
        writer.writerow((port, *flow._replace(start=start, duration=duration)))
    return text.getvalue().encode()


def _session(
    at: float, source: str, to: str, port: int, seconds: float, sent: float, received: float
) -> _Flow:
    """A whole TCP connection that carried this much data."""
    back = 6 + int(received / 1400 + sent / 2800)
    out = 7 + int(sent / 1400 + received / 2800)
    return _Flow(
        at, source, to, port, seconds, out, int(sent) + 52 * out, back, int(received) + 52 * back
    )


def _lookup(at: float, source: str, name: str, seconds: float = 0.012) -> _Flow:
    size = 46 + len(name)
    return _Flow(at, source, RESOLVER, 53, seconds, 1, size, 1, size + 48, "SF", "udp", name)


def _attempt(at: float, source: str, to: str, port: int, *, refused: bool) -> _Flow:
    if refused:
        return _Flow(at, source, to, port, 0.0004, 1, 44, 1, 40, "REJ")
    return _Flow(at, source, to, port, 0, 1, 44, 0, 0, "S0")


def _busy_moment(chance: random.Random) -> float:
    return chance.triangular(0, DAY - 60, 0.55 * DAY)


def _around(chance: random.Random, typical: float) -> float:
    return chance.lognormvariate(math.log(typical), 1)


def _office(chance: random.Random) -> Iterator[_Flow]:
    for pc in PCS:
        for _ in range(chance.randrange(50, 110)):
            at, site = _busy_moment(chance), int(chance.triangular(0, len(_SITES), 0))
            name, server = _SITES[site], f"192.0.2.{10 + 7 * site}"
            yield _lookup(at, pc, name, _around(chance, 0.01))
            for _ in range(chance.randrange(1, 5)):
                at += chance.uniform(0.05, 3)
                sizes = _around(chance, 4), _around(chance, 1800), _around(chance, 40_000)
                yield _session(at, pc, server, 443, *sizes)._replace(name=name)
        for _ in range(chance.randrange(6, 20)):
            sizes = _around(chance, 20), _around(chance, 9000), _around(chance, 200_000)
            yield _session(_busy_moment(chance), pc, FILES, 445, *sizes)


def _visitors(chance: random.Random) -> Iterator[_Flow]:
    for _ in range(900):
        sizes = _around(chance, 2), _around(chance, 1200), _around(chance, 30_000)
        visitor = f"198.18.0.{chance.randrange(1, 250)}"
        yield _session(chance.uniform(0, DAY - 60), visitor, PORTAL, 443, *sizes)


def _beacon(chance: random.Random) -> Iterator[_Flow]:
    """A PC is infected, and calls its controller every two minutes."""
    at = 9.5 * HOUR
    while at < DAY - 5:
        sizes = chance.uniform(0.2, 0.4), chance.gauss(610, 6), chance.gauss(240, 3)
        call = _session(at, INFECTED, "203.0.113.66", 8443, *sizes)
        yield call._replace(name="cdn.sync-status.example")
        at += chance.uniform(108, 132)


def _sweep(chance: random.Random) -> Iterator[_Flow]:
    """The infected PC looks for file shares."""
    for number in range(1, 255):
        at = 15.2 * HOUR + number * 0.4
        yield _attempt(at, INFECTED, f"10.20.2.{number}", 445, refused=chance.random() < 0.1)


def _port_scan(chance: random.Random) -> Iterator[_Flow]:
    for turn, port in enumerate(chance.sample(range(1, 10_000), 1000)):
        yield _attempt(12.7 * HOUR + turn * 0.03, SCANNER, FILES, port, refused=True)


def _guessing(chance: random.Random) -> Iterator[_Flow]:
    """An outsider guesses SSH passwords."""
    at = 4.3 * HOUR
    for _ in range(600):
        at += chance.uniform(1.5, 4)
        sizes = chance.uniform(2, 3), chance.gauss(1250, 12), chance.gauss(2100, 8)
        flow = _session(at, "198.51.100.23", GATEWAY, 22, *sizes)
        yield flow._replace(packets_out=14, packets_back=13)


def _tunnel(chance: random.Random) -> Iterator[_Flow]:
    """Data leaves in the names of DNS queries."""
    at = 20.4 * HOUR
    for _ in range(900):
        at += chance.expovariate(1 / 1.5)
        labels = (chance.randbytes(chance.randrange(20, 30)).hex() for _ in range(2))
        yield _lookup(at, TUNNELLER, f"{'.'.join(labels)}.t.px-relay.example", 0.09)


def _flood(chance: random.Random) -> Iterator[_Flow]:
    for _ in range(3000):
        at = 22.6 * HOUR + chance.triangular(0, 20, 6)
        yield _attempt(at, "198.51.100.140", PORTAL, 443, refused=False)
