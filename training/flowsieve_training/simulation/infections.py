"""What a compromised host does: calling its controller, tunnels, spam, uploads and spreading."""

import numpy as np

from flowsieve.context.records import HOUR, ICMP, TCP
from flowsieve_training.simulation import sessions
from flowsieve_training.simulation.attacks import insider, paced
from flowsieve_training.simulation.sessions import REFUSED, SILENT, Chance, Shape, Values
from flowsieve_training.simulation.site import Site, spread_over


def _infected_at(site: Site) -> float:
    """Many hosts were infected before the capture began."""
    return float(site.chance.between(0, 0.7) * site.seconds * site.chance.happens(0.6))


def _call_times(site: Site, every: float) -> Values:
    """Implants sleep between calls, with the jitter that their operator chose."""
    chance = site.chance
    count = int(min(site.seconds / every + 2, chance.count(150, 3000)))
    style = chance.weighted({"steady": 0.36, "jittered": 0.48, "operated": 0.16})
    jitter = chance.scale(0.04, 0.55) if style != "steady" else 0
    # Even without jitter, the time that a call takes is added to the sleep.
    gaps = every * (1 + chance.between(-jitter, jitter, count)) + chance.around(
        chance.scale(0.05, 3), 0.5, count
    )
    if style == "steady" and chance.happens(0.5):  # Run by a scheduler.
        gaps = np.ceil(every) + chance.numbers.normal(0, chance.one_of(0, 0.02), count)
    if style == "operated":
        gaps *= np.where(
            chance.happens(chance.between(0.2, 0.6), count), chance.scale(0.1, 5, count), 1
        )
    times = _infected_at(site) + gaps.cumsum() - gaps[0] * chance.between(0, 1)
    return times[site.at_work(times)] if site.seconds > 12 * HOUR and chance.happens(0.2) else times


def _check_ins(chance: Chance, count: int, port: int) -> Shape:
    spread = chance.weighted({0: 0.25, 0.001: 0.2, 0.02: 0.27, 0.1: 0.19, 0.3: 0.09})
    encrypted = chance.happens({443: 0.75, 8443: 0.85, 80: 0.05}.get(port, 0.5))
    sent = chance.around(
        chance.scale(350, 3500) if encrypted else chance.scale(30, 1200), spread, count
    )
    received = chance.around(
        chance.scale(500, 6500) if encrypted else chance.scale(8, 2000), spread, count
    )
    received = received * (
        chance.scale(2, 15) if chance.happens(0.25) else 1
    )  # Padded to blend in.
    tasked = chance.happens(chance.one_of(0, 0, 0.02, 0.1, 0.3), count)
    sent, received = (
        np.where(tasked, size * chance.scale(1, 60, count), size) for size in (sent, received)
    )
    lasted = chance.scale(0.02, 2.5) if chance.happens(0.65) else chance.scale(5, 130)
    rounds = chance.count(2, 6) if encrypted else chance.one_of(1, 1, 2)
    return sessions.tcp(chance, sent, received, chance.around(lasted, 0.15, count), rounds)


def _control_port(chance: Chance) -> int:
    return int(
        chance.weighted({443: 0.5, 80: 0.2, 8080: 0.05, 8443: 0.04, chance.odd_port(): 0.21})
    )


def beacon(site: Site) -> None:
    chance = site.chance
    every = chance.weighted(
        {chance.scale(0.4, 10): 0.12, chance.scale(10, 900): 0.54, chance.scale(1200, 6000): 0.34}
    )
    if chance.happens(0.2):  # Operators choose round numbers, as vendors do.
        every = chance.one_of(5, 10, 30, 60, 60, 120, 300, 300, 600, 900, 1800, 3600)
    controllers, port = site.hostile(chance.one_of(1, 1, 1, 1, 2, 6)), _control_port(chance)
    over_udp = chance.happens(0.1)
    if over_udp:
        port, every = (
            chance.one_of(53, 53, 53, chance.odd_port(), chance.odd_port(), 443),
            min(every, chance.scale(1, 300)),
        )
    victims = (
        chance.some(site.hosts, chance.count(2, 2 + 2 * (len(site.hosts) > 20)))
        if chance.happens(0.25 if len(site.hosts) > 20 else 0.1)
        else [insider(site)]
    )
    for source in victims:
        times = _call_times(site, every)
        count = len(times)
        servers = spread_over(chance, controllers, np.zeros(count), chance.one_of(1, 30, 200))
        shape = _check_ins(chance, count, port)
        if over_udp:
            sizes = (
                chance.around(chance.scale(*limits), chance.one_of(0.001, 0.05), count)
                for limits in ((55, 250), (36, 300))
            )
            shape = sessions.datagrams(
                1, next(sizes), 1, next(sizes), chance.around(0.2, 0.5, count)
            )
        elif chance.happens(0.25):  # The controller is not always there.
            away = chance.happens(chance.between(0.05, 0.5), count // 10 + 1)[
                np.arange(count) // 10
            ]
            shape = sessions.either(away, sessions.attempts(chance, np.full(count, SILENT)), shape)
        site.add("beacon", times, source, servers, port, shape)
        if not over_udp and chance.happens(0.15):  # Results go back in a second connection.
            times = times + chance.between(0.1, 0.9, count)
            site.add(
                "beacon",
                times,
                source,
                servers,
                port,
                _check_ins(chance, count, port),
                same_activity=True,
            )


def unanswered_beacon(site: Site) -> None:
    """A bot whose controller is gone keeps trying, steadily or in rounds."""
    chance, servers = site.chance, site.hostile(site.chance.one_of(1, 1, 1, 3))
    times = _call_times(site, chance.scale(1.5, 1800))
    if chance.happens(0.35):
        gaps = chance.around(chance.scale(15, 150), 0.5, count := chance.count(3, 40))
        times = (
            _infected_at(site)
            + (gaps + chance.happens(0.1, count) * chance.scale(600, 6 * HOUR)).cumsum()
        )
    if not len(times):
        return
    servers = spread_over(chance, servers, np.zeros(len(times)), 1)
    shape = sessions.attempts(chance, np.full(len(times), chance.one_of(SILENT, SILENT, REFUSED)))
    if chance.happens(0.25):
        shape = sessions.either(
            chance.happens(0.2, len(times)), _check_ins(chance, len(times), 0), shape
        )
    port = chance.weighted({443: 0.35, 80: 0.1, chance.odd_port(): 0.55})
    site.add("beacon", times, insider(site), servers, port, shape)


def control_connection(site: Site) -> None:
    """A reverse shell or a remote access tool keeps one connection open."""
    chance, begin = site.chance, _infected_at(site)
    lasted = min(chance.scale(900, 48 * HOUR), site.seconds - begin)
    shape = sessions.kept_alive(
        chance, lasted, chance.scale(1, 60), chance.scale(40, 900), chance.scale(40, 900)
    )
    port = chance.weighted({443: 0.25, 80: 0.07, 8080: 0.08, chance.odd_port(): 0.6})
    source, controller = insider(site), site.hostile()
    if chance.happens(0.3):  # Some bots send a byte or two every few seconds, and no more.
        every = chance.scale(1, 10)
        packets = np.ceil(lasted / every)
        size = packets * chance.between(41, 70)
        shape, port = (
            Shape(TCP, lasted, packets, packets, size, size, quiet_seconds=every),
            chance.one_of(443, port),
        )
    site.add("control-connection", np.array([begin]), source, controller, port, shape)
    if chance.happens(0.4):  # It had to try a few times.
        times = begin - chance.around(60, 0.6, chance.count(1, 8)).cumsum()
        shape = sessions.attempts(chance, np.full(len(times), SILENT))
        site.add("beacon", times, source, controller, port, shape)


def dns_tunnel(site: Site, resolver: int) -> None:
    """Queries are long and fast, from a new port each or all from one."""
    chance, source, count = site.chance, insider(site), site.chance.count(100, 12_000)
    size_out = chance.weighted(
        {chance.between(88, 135): 0.35, chance.between(135, 290): 0.4, chance.between(66, 88): 0.25}
    )
    size_back = size_out + (
        chance.between(240, 900)
        if size_out < 88
        else chance.scale(50 if size_out < 105 else 20, 900)
    )
    every = chance.scale(0.002, 0.1 if size_out < 88 else 3)
    server = resolver if chance.happens(0.7) else site.hostile()
    if chance.happens(0.45):
        shape = sessions.datagrams(
            count, size_out, count * chance.between(0.9, 1), size_back, count * every
        )
        for _ in range(3):
            site.add("dns-tunnel", site.random_times(1), insider(site), server, 53, shape)
        return
    spread = chance.one_of(0.005, 0.05, 0.2)
    sizes = chance.around(size_out, spread, count), chance.around(size_back, spread, count)
    shape = sessions.datagrams(
        1, sizes[0], 1, sizes[1], chance.around(chance.scale(0.001, 0.3), 0.4, count)
    )
    site.add("dns-tunnel", paced(site, count, every), source, server, 53, shape)


def icmp_tunnel(site: Site) -> None:
    chance, packets = site.chance, site.chance.scale(150, 50_000)
    sizes = chance.scale(130, 1400), chance.scale(90, 1400)
    shape = sessions.datagrams(
        packets,
        sizes[0],
        packets * chance.between(0.7, 1.5),
        sizes[1],
        packets * chance.scale(0.005, 1),
        ICMP,
    )
    site.add(
        "icmp-tunnel", site.random_times(1), insider(site), site.hostile(), 0, shape, source_port=0
    )


def spam(site: Site) -> None:
    chance, count = site.chance, site.chance.count(100, 4000)
    servers = site.outside(800, chance.one_of(0, 0, 1))[chance.scale(1, 800, count).astype(int) - 1]
    talk = sessions.tcp(
        chance,
        chance.around(chance.scale(100, 5000), 0.3, count),
        chance.around(500, 0.4, count),
        chance.around(3, 0.7, count),
        5,
    )
    blocked = sessions.attempts(chance, np.full(count, chance.one_of(SILENT, SILENT, REFUSED)))
    shape = sessions.either(servers % 100 < chance.one_of(100, 60, 25), blocked, talk)
    site.add(
        "spam",
        paced(site, count, chance.scale(0.05, 8)),
        insider(site),
        servers,
        chance.one_of(25, 25, 25, 587),
        shape,
    )


def bulk_upload(site: Site) -> None:
    chance, total, count = (
        site.chance,
        site.chance.scale(3e8, 5e10),
        site.chance.one_of(1, 1, 1, 2, 4, 30, 300),
    )
    size = chance.around(total / count, chance.one_of(0.001, 0.5), count)
    lasted = np.minimum(size / chance.scale(3e5, 5e7), site.seconds / 2 / count)
    shape = sessions.tcp(chance, size, size / 3000 + 3000, lasted, 4)
    port = chance.one_of(443, 443, 443, 22, 80, 21, chance.odd_port())
    times = _infected_at(site) + (lasted + chance.scale(0.1, 30)).cumsum() - lasted
    site.add(
        "bulk-upload",
        times,
        insider(site),
        site.hostile(),
        port,
        shape,
    )


def lateral_movement(site: Site) -> None:
    """A workstation starts to run things on other workstations."""
    chance = site.chance
    source, hosts = int(chance.each_of(site.hosts, 1)[0]), chance.count(5, 60)
    targets = site.inside(chance.some(np.arange(max(len(site.hosts), 100)), hosts))
    visits = (
        chance.between(0.2, 0.7) * site.seconds
        + chance.around(chance.scale(3, 600), 0.7, hosts).cumsum()
    )
    ways = chance.one_of(
        (445,), (445, 135, 49_670), (135, 49_670), (5985,), (3389,), (22,), (445, 5985)
    )
    for number, port in enumerate(ways):
        heavy = port in (445, 3389, 5985, 22)
        sent = chance.around(
            chance.scale(8000, 2e6) if heavy else chance.scale(500, 9000), 0.5, hosts
        )
        received = chance.around(
            chance.scale(4000, 3e5) if heavy else chance.scale(400, 9000), 0.5, hosts
        )
        shape = sessions.tcp(
            chance,
            sent,
            received,
            chance.around(chance.scale(1, 200), 0.6, hosts),
            12 if heavy else 4,
        )
        site.add(
            "lateral-movement",
            visits + number,
            source,
            targets,
            port,
            shape,
            same_activity=number > 0,
        )
