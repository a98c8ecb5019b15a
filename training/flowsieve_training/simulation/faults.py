"""What goes wrong on a healthy network: outages, retired servers and stray packets."""

import numpy as np

from flowsieve.context.networks import CLOUD, VENDOR
from flowsieve.context.records import HOUR, POPULAR_NAME, TCP, Records
from flowsieve_training.simulation import sessions
from flowsieve_training.simulation.sessions import REFUSED, SILENT, Shape
from flowsieve_training.simulation.site import BENIGN, Servers, Site
from flowsieve_training.simulation.workstations import timer

_MOST_RETRIES = 40_000


def outage(site: Site) -> None:
    """A busy service or the whole link stops answering, and its clients try again and again."""
    chance = site.chance
    begin = chance.between(0.1, 0.9) * site.seconds
    end = begin + chance.scale(120, 4 * HOUR)
    ordinary = [
        part for part in site.parts if len(part) and site.labels[part["activity"][0]] == BENIGN
    ]
    ordinary = [part for part in ordinary if site.is_inside(part["source"][0])]
    if not ordinary:
        return
    busy = max(chance.some(np.arange(len(ordinary)), 3), key=lambda at: len(ordinary[at]))
    server = chance.one_of(*ordinary[busy]["destination"][:100])
    whole_link, outcome = chance.happens(0.35), chance.one_of(SILENT, SILENT, REFUSED)
    failed = []
    for part in ordinary:
        struck = (
            ~site.is_inside(part["destination"]) if whole_link else part["destination"] == server
        )
        struck &= (part["start"] >= begin) & (part["start"] < end)
        if struck.any():
            part[struck] = _failed(site, part[struck], SILENT if whole_link else outcome)
            failed.append(part[struck])
    if not failed:
        return
    first = np.concatenate(failed)
    every, tries = chance.scale(1, 120), chance.count(2, 300)
    first = first[np.unique(first["source"] * 31 + first["destination"], return_index=True)[1]]
    first = first[: _MOST_RETRIES // 2]
    tries = min(tries, _MOST_RETRIES // len(first))
    again = np.repeat(first, tries)
    gaps = chance.around(every, chance.one_of(0.01, 0.3), len(again)).reshape(-1, tries)
    again["start"] += gaps.cumsum(axis=1).ravel()
    again = again[again["start"] < end]
    servers = Servers(again["destination"], again["name"], again["name_kind"])
    shape = Shape._make(again[name] for name in Shape._fields)
    site.add(BENIGN, again["start"], again["source"], servers, again["port"], shape)


def _failed(site: Site, connections: Records, outcome: int) -> Records:
    size = connections["bytes_out"] / connections["packets_out"].clip(1)
    lost = sessions.datagrams(site.chance.count(1, 4), size, 0, 0, 2)._replace(
        protocol=connections["protocol"]
    )
    attempt = sessions.attempts(site.chance, np.full(len(connections), outcome))
    for name, values in (
        sessions.either(connections["protocol"] == TCP, attempt, lost)._asdict().items()
    ):
        connections[name] = values
    return connections


def retired_service(site: Site) -> None:
    """Programs keep calling a server that is gone or blocked."""
    chance = site.chance
    users = chance.some(
        site.hosts, chance.one_of(len(site.hosts), chance.count(1, len(site.hosts)))
    )
    port = chance.one_of(443, 443, 80, 445, 9100, 5228, chance.odd_port())
    if chance.happens(0.5):
        servers = Servers(site.inside(chance.numbers.integers(-200, -100, 1)))
    elif site.are_many(users):
        servers = site.reputable(1, 0.3)
    elif site.has_real_addresses:
        servers = site.service(1, chance.one_of(VENDOR, VENDOR, CLOUD), {POPULAR_NAME: 1})
        port = chance.one_of(443, 443, 80, 5228)
    else:
        return
    times, sources = site.schedule(
        users, timer(chance), chance.one_of(0, 0.1, 0.8), chance.count(10, 8000)
    )
    shape = sessions.attempts(chance, np.full(len(times), chance.one_of(SILENT, SILENT, REFUSED)))
    site.add(BENIGN, times, sources, servers, port, shape)


def brief_failures(site: Site) -> None:
    """A program gives up after a minute or two. One that is shut out tries many of its servers."""
    chance = site.chance
    source, begin = chance.one_of(*site.hosts[:50]), site.random_times(1)
    count = chance.count(1, 14)
    shape = sessions.attempts(chance, np.full(count, chance.one_of(SILENT, REFUSED)))
    port = chance.one_of(443, 443, 80, chance.odd_port())
    servers = chance.each_of(site.outside(chance.count(1, 4)), count)
    site.add(
        BENIGN, begin + chance.between(0, chance.scale(2, 90), count), source, servers, port, shape
    )
    ports = chance.some(
        np.array([80, 443, 445, 139, 515, 631, 9100, 8080, 5900, 22]), chance.count(1, 4)
    )
    shape = sessions.attempts(chance, np.full(len(ports), chance.one_of(SILENT, REFUSED)))
    site.add(
        BENIGN, begin + chance.between(0, 5, len(ports)), source, site.servers[1], ports, shape
    )
