"""Days of an invented office, some of whose own software looks like a beacon."""

import random

import pyarrow as pa
import pyarrow.csv
from tests.support.traffic import (
    DOWNLOAD,
    LOGIN,
    LOOKUP,
    POLL,
    SYN,
    flows,
    host,
    shape,
)

HOUR, DAY = 3600, 86_400
DESKS = [host(number, "10.1.0.10") for number in range(30)]
# Each of these has an agent that reports to a relay of its own.
AGENTS = DESKS[:6]
# These share one licence server.
LICENSED = DESKS[6:9]
_REPORT = shape(0.4, 9, 1500, 8, 3900)
_LICENCE = shape(0.2, 6, 700, 5, 620)


def timer(day, kind, every, source, destination, port, jitter=0.1, hours=(0, 24), **more):
    """One host's calls to one service, whose times and sizes vary a little from day to day."""
    chance = random.Random(f"{day} {source} {destination}")
    sizes = {
        name: lambda _, size=kind[name]: round(size * chance.uniform(0.97, 1.03))
        for name in ("bytes_out", "bytes_back")
    }
    return flows(
        int((hours[1] - hours[0]) * HOUR / every) - 1,
        kind,
        lambda _: every * chance.uniform(1 - jitter, 1 + jitter),
        source,
        destination,
        port,
        at=day * DAY + hours[0] * HOUR + chance.uniform(0, every),
        **sizes,
        **more,
    )


def ordinary_day(day):
    chance, records = random.Random(day), []
    for desk in DESKS:
        records += timer(day, POLL, 1800, desk, "198.19.0.5", 443)
        for _ in range(60):
            at, scale = day * DAY + chance.uniform(8, 18) * HOUR, chance.lognormvariate(0, 1)
            page = {
                name: value if name == "protocol" else round(value * (0.3 + scale))
                for name, value in DOWNLOAD.items()
            }
            site = host(257 * int(chance.paretovariate(0.5) % 200))
            own = {"source_port": chance.randrange(49_152, 65_000)}
            records += flows(1, LOOKUP, 0, desk, "10.1.0.2", 53, at=at, **own)
            records += flows(1, page, 0, desk, site, 443, at=at + 0.05, **own)
    for number, desk in enumerate(AGENTS):
        records += timer(day, _REPORT, 300, desk, host(number * 1000, "100.128.0.9"), 8443)
    for desk in LICENSED:
        records += timer(day, _LICENCE, 600, desk, "192.0.2.40", 7070)
    return records


def attacks(day):
    """By the attacker's address. Each day has other hosts and other controllers."""
    one, two, three, four, five, six = DESKS[10 + 6 * day : 16 + 6 * day]
    at = day * DAY + 11 * HOUR
    return {
        one: timer(day, POLL, 60, one, host(day, "203.0.113.7"), 4444, 0.2, (9, 15)),
        two: timer(day, POLL, 300, two, host(day, "198.51.100.7"), 443, 0.2),
        three: timer(day, _REPORT, 1200, three, host(day, "192.88.99.7"), 8443, 0.2),
        four: flows(300, SYN, 0.02, four, "10.1.0.3", lambda n: n + 1, at=at),
        five: flows(200, SYN, 0.5, five, lambda n: host(n, "10.1.4.1"), 445, at=at),
        six: flows(80, LOGIN, 3, six, "10.1.0.4", 22, at=at),
    }


def data_theft(day, source):
    """A few uploads to a server of the office, which no shipped bundle takes for an attack."""
    upload = shape(20, 700, 900_000, 350, 19_000)
    return timer(day, upload, 600, source, "10.1.0.7", 2049, 0.6, (12, 18))


def write_log(path, *parts):
    records = sorted((each for part in parts for each in part), key=lambda each: each["start"])
    pyarrow.csv.write_csv(pa.Table.from_pylist(records).drop_columns("id"), path)
    return path
