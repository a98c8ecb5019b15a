"""Ordinary traffic of servers: directories, databases, monitoring, backups, mail and the web."""

import numpy as np

from flowsieve.context.records import HOUR
from flowsieve_training.simulation import sessions
from flowsieve_training.simulation.sessions import REFUSED, SILENT
from flowsieve_training.simulation.site import BENIGN, Site
from flowsieve_training.simulation.workstations import lookups, poll_shape, timer


def directory(site: Site, most: int) -> None:
    """Windows hosts ask a domain controller in bursts of short, alike sessions."""
    chance, controller = site.chance, site.servers[0]
    for port in (88, 389, 445, 135, int(chance.between(49_152, 49_700))):
        every = chance.one_of(900, 900, 1800, 5400)
        times, sources = site.schedule(site.hosts, every, chance.one_of(0, 0.3, 0.9), most // 15)
        burst = np.repeat(
            np.arange(len(times)), chance.numbers.geometric(chance.between(0.15, 1), len(times))
        )
        count, spread = len(burst), chance.one_of(0.01, 0.3, 0.8)
        sent, received = (chance.around(chance.scale(200, 4000), spread, count) for _ in range(2))
        shape = sessions.tcp(
            chance,
            sent,
            received,
            chance.around(chance.scale(0.005, 30), 0.5, count),
            chance.count(1, 8),
        )
        site.add(
            BENIGN,
            times[burst] + chance.around(0.1, 1.5, count),
            sources[burst],
            controller,
            port,
            shape,
        )


def internal_service(site: Site, most: int) -> None:
    """File shares, intranet pages, printers and agents, used by one host or by all."""
    chance = site.chance
    users = chance.some(site.hosts, chance.count(1, len(site.hosts)))
    port = chance.one_of(
        445, 445, 443, 80, 8080, 9100, 3389, 22, 1433, chance.odd_port(), chance.odd_port()
    )
    servers = chance.some(site.servers, chance.count(1, 5))
    if chance.happens(0.5):
        jitter = chance.one_of(0, 0, 0.2) if len(users) > 3 or port not in (22, 3389, 1433) else 0
        every = max(timer(chance), 60 if port in (22, 3389) else 10)
        times, sources = site.schedule(users, every, jitter, most)
        shape = poll_shape(chance, len(times), port)
    else:
        count = min(len(users) * chance.count(2, 200), most)
        times, sources = site.random_times(count, at_work=True), chance.each_of(users, count)
        sent, received = (chance.around(chance.scale(1000, 2e5), 1.6, count) for _ in range(2))
        shape = sessions.tcp(
            chance, sent, received, chance.around(chance.scale(0.1, 900), 1.5, count), 6
        )
    site.add(BENIGN, times, sources, chance.each_of(servers, len(times)), port, shape)


def rush(site: Site) -> None:
    """A minute or two of a large site's busiest service, which the rest leaves out for speed."""
    chance, count = site.chance, site.chance.count(2000, 12_000)
    times = site.random_times(1) + chance.between(0, count / chance.scale(20, 3000), count)
    clients = site.inside(
        chance.numbers.integers(max(len(site.hosts), chance.count(30, 3000)), size=count)
    )
    if chance.happens(0.3):  # A public server's clients are outsiders.
        clients = chance.each_of(site.outside(chance.count(100, 3000)), count)
    port = chance.one_of(53, 53, 53, 443, 88, 445, 3128, chance.odd_port())
    shape = lookups(chance, count) if port == 53 else poll_shape(chance, count, port)
    site.add(
        BENIGN,
        times,
        clients,
        chance.one_of(site.servers[0], site.servers[0], site.reputable()),
        port,
        shape,
    )


def database(site: Site) -> None:
    """An application that opens a connection for each query. Its queries and answers vary."""
    chance, count = site.chance, site.chance.count(300, 12_000)
    pace = chance.scale(0.02, 20)
    times = chance.numbers.exponential(pace, count).cumsum() + chance.between(0, 60)
    sent = chance.around(chance.scale(300, 4000), chance.between(0.1, 0.6), count)
    received = chance.around(chance.scale(500, 20_000), chance.between(0.25, 1.5), count)
    shape = sessions.tcp(
        chance,
        sent,
        received,
        chance.around(chance.scale(0.002, 0.3), 0.7, count),
        chance.count(2, 8),
    )
    port = chance.one_of(3306, 5432, 1433, 6379, 27017, 389, 8080, 443, chance.odd_port())
    clients = chance.each_of(site.servers[1:][: chance.count(1, 4)], count)
    site.add(BENIGN, times, clients, site.servers[0], port, shape)


def monitoring(site: Site, most: int) -> None:
    """One server checks many hosts on a timer, and some of them are always off."""
    chance = site.chance
    targets = chance.some(np.concatenate([site.hosts, site.servers[:-1]]), chance.count(2, 1500))
    every = chance.one_of(10, 30, 60, 60, 300, 300, 900, 3600)
    monitor, off = site.servers[-1], chance.one_of(0, chance.between(0, 0.25))
    together = chance.happens(0.5)
    for _ in range(chance.count(1, 4)):
        rounds = int(min(site.seconds / every + 1, max(most / len(targets), 4)))
        phases = chance.between(0, every / 20 if together else every, len(targets))
        times = (phases[:, None] + every * np.arange(rounds)).ravel()
        checked = np.repeat(targets, rounds)
        up, port = (
            checked * 31 % 100 >= 100 * off,
            chance.one_of(0, 0, 161, 22, 22, 135, 5985, 445, 443, 10_050, 9100),
        )
        if port == 0:
            shape = sessions.pings(chance, up)
        elif port == 161:
            shape = sessions.datagrams(chance.count(1, 20), 90, up * 2, 160, 0.02)
        else:
            failure = sessions.attempts(chance, np.where(checked % 3, SILENT, REFUSED))
            banner = sessions.tcp(chance, chance.scale(1, 100), chance.scale(20, 1200), 0.02)
            check = chance.one_of(banner, poll_shape(chance, len(times), port))
            check = banner if port == 22 and every < 60 else check  # Logins are too costly.
            shape = sessions.either(up, check, failure)
        site.add(BENIGN, times, monitor, checked, port, shape)


def administration(site: Site) -> None:
    """Someone logs in to servers now and then, or a tool runs long jobs on them."""
    chance, count = site.chance, site.chance.count(3, 80)
    sent, received = (chance.around(chance.scale(8000, 1e6), 1.2, count) for _ in range(2))
    shape = sessions.tcp(chance, sent, received, chance.around(chance.scale(5, 1500), 1, count), 25)
    source = site.outside(1) if chance.happens(0.25) else site.hosts[0]
    targets = chance.each_of(site.servers[: chance.count(1, 20)], count)
    site.add(
        BENIGN,
        site.random_times(count, at_work=True),
        source,
        targets,
        chance.one_of(22, 3389, 5985),
        shape,
    )


def collectors(site: Site, most: int) -> None:
    """Logs and metrics over UDP are never answered. Backups are large."""
    chance = site.chance
    senders = chance.some(site.hosts, chance.count(1, len(site.hosts)))
    times, sources = site.schedule(senders, chance.scale(5, 600), 0.9, most)
    packets = chance.around(chance.scale(1, 300), 0.8, len(times))
    shape = sessions.datagrams(
        packets,
        chance.around(chance.scale(120, 1200), 0.3, len(times)),
        0,
        0,
        packets.clip(0, 60) - 0.5 * (packets > 0.5),
    )
    site.add(
        BENIGN,
        times,
        sources,
        site.servers[1],
        chance.one_of(514, 2055, 162, chance.odd_port()),
        shape._replace(duration=np.abs(shape.duration)),
    )
    senders = senders[:200]
    size = chance.around(chance.scale(1e7, 2e10), 1, len(senders))
    times = site.random_times(1) + chance.between(0, HOUR, len(senders))
    shape = sessions.tcp(chance, size, size / 4000, size / 3e7, 5)
    site.add(
        BENIGN,
        times,
        senders,
        site.servers[1],
        chance.one_of(445, 873, 22, chance.odd_port()),
        shape,
    )


def recursion(site: Site) -> None:
    """A resolver asks name servers all over the Internet."""
    chance, count = site.chance, site.chance.count(200, 15_000)
    servers = site.outside(3000)[chance.scale(1, 3000, count).astype(int) - 1]
    shape = lookups(chance, count)
    dead = servers % 100 < chance.between(0, 12)
    shape = sessions.either(
        dead, sessions.datagrams(1, 75, 0, 0, 0), shape._replace(bytes_back=shape.bytes_back * 2.5)
    )
    site.add(BENIGN, site.random_times(count, at_work=True), site.servers[0], servers, 53, shape)


def mail(site: Site) -> None:
    chance, count = site.chance, site.chance.count(30, 3000)
    others = site.outside(600)[chance.scale(1, 600, count).astype(int) - 1]
    for outbound in (True, False):
        shape = sessions.tcp(
            chance,
            chance.around(20_000, 1.4, count),
            chance.around(4000, 0.4, count),
            chance.around(2, 0.8, count),
            7,
        )
        dead = (others % 100 < chance.between(0, 8)) & outbound
        shape = sessions.either(dead, sessions.attempts(chance, np.full(count, SILENT)), shape)
        ends = (site.servers[1], others) if outbound else (others[::-1], site.servers[1])
        site.add(BENIGN, site.random_times(count, at_work=True), *ends, 25, shape)


def public_service(site: Site, server: int) -> int:
    """Visitors, a crowd of them, a crawler, and uptime checks. Gives its port."""
    chance, port = site.chance, site.chance.one_of(443, 443, 80, site.chance.odd_port())
    for crowd in (False, True)[: 1 + chance.happens(0.3)]:
        count = chance.count(100, 15_000)
        visitors = count // chance.count(2, 12) + 1
        who = chance.numbers.integers(visitors, size=count)
        times = site.random_times(visitors)
        times = times[0] + chance.between(0, chance.scale(300, 3000), visitors) if crowd else times
        sizes = chance.around(1800, 0.6, count), chance.around(chance.scale(5000, 1e5), 1.4, count)
        shape = sessions.tcp(chance, *sizes, chance.around(4, 1.5, count), 4)
        shape = sessions.either(
            chance.happens(0.04, count), sessions.attempts(chance, np.zeros(count, int)), shape
        )
        site.add(
            BENIGN,
            times[who] + chance.around(2, 2, count),
            site.outside(visitors)[who],
            server,
            port,
            shape,
        )
    times, sources = site.schedule(
        site.outside(chance.count(1, 8)), timer(chance), chance.one_of(0, 0.2), 3000
    )
    site.add(BENIGN, times, sources, server, port, poll_shape(chance, len(times), port))
    return int(port)


def data_ports(site: Site) -> None:
    """Passive FTP and calls open a new port for each transfer. Windows asks peers for updates."""
    chance, count = site.chance, site.chance.count(10, 600)
    times = site.random_times(1) + chance.around(chance.scale(0.1, 30), 1, count).cumsum()
    shape = sessions.tcp(chance, 0, chance.around(50_000, 2, count), chance.around(0.5, 1, count))
    server = chance.one_of(site.servers[0], site.outside(1))
    site.add(
        BENIGN,
        times,
        site.hosts[0],
        server,
        chance.numbers.integers(chance.one_of(1024, 30_000), 65_000, count),
        shape,
    )
    count = min(len(site.hosts) * chance.count(2, 25), 5000)
    peers = chance.each_of(site.hosts, count)
    talk = sessions.tcp(chance, 200, chance.around(3000, 3, count), 20, 2)
    shape = sessions.either(
        peers % 10 < chance.between(2, 9), talk, sessions.attempts(chance, np.full(count, SILENT))
    )
    site.add(
        BENIGN, site.random_times(count), chance.each_of(site.hosts, count), peers, 7680, shape
    )
