"""Harmless traffic of no particular kind, so that what a model has not seen is not an attack."""

import numpy as np

from flowsieve.context.records import HOUR, ICMP
from flowsieve_training.simulation import sessions
from flowsieve_training.simulation.sessions import REFUSED, SILENT, Chance, Shape, Values
from flowsieve_training.simulation.site import BENIGN, Site


def _irregular_times(site: Site, bursts: int, most_in_a_burst: int) -> Values:
    """Events that people or the world set off, each with a short burst of connections."""
    chance = site.chance
    sizes = chance.scale(1, most_in_a_burst + 1, bursts).astype(int)
    burst = np.repeat(np.arange(bursts), sizes)
    pace = min(chance.scale(0.02, 12), 90 / most_in_a_burst)
    gaps = chance.around(pace, chance.one_of(0.01, 0.3, 1), len(burst)).cumsum()
    begins = (
        site.random_times(1) / 2 + chance.around(chance.scale(200, 8 * HOUR), 1.4, bursts).cumsum()
    )
    return begins[burst] % site.seconds + gaps - gaps[burst.searchsorted(burst)]


def _any_session(chance: Chance, count: int, largest: float) -> Shape:
    spread = chance.one_of(0.001, 0.03, 0.2, 1)
    sent = chance.around(chance.scale(20, largest), spread, count)
    received = chance.around(chance.scale(20, largest), spread, count)
    lasted = chance.around(chance.scale(0.003, 200), chance.one_of(0.01, 0.8), count)
    return sessions.tcp(chance, sent, received, lasted, chance.count(1, 8))


def occasional_calls(site: Site) -> None:
    """Cameras, feed readers and installers call one server a few times, at no steady pace."""
    chance = site.chance
    sources = chance.some(site.everyone, chance.count(1, 4))
    small = chance.happens(0.6)
    times = _irregular_times(site, chance.count(1, 9 if small else 60), chance.one_of(1, 2, 4, 25))
    count = len(times)
    shape = _any_session(chance, count, 6000 if small else 3e6)
    if not small:
        shape = shape._replace(bytes_out=shape.bytes_out + 3000, bytes_back=shape.bytes_back + 6000)
    if chance.happens(0.15):
        times = times[: chance.count(1, 2)]
        count = len(times)
        shape = sessions.attempts(chance, np.full(count, chance.one_of(SILENT, REFUSED, 0)))
    elif chance.happens(0.15):
        out = chance.around(chance.scale(1, 40), 0.5, count)
        back = out * chance.one_of(0, 1, 1, 2)
        shape = sessions.datagrams(
            out, chance.scale(40, 1200), back, chance.scale(40, 1200), out - out.min()
        )
    port = chance.one_of(443, 443, 80, 80, 8080, 22, 21, 587, chance.odd_port(), chance.odd_port())
    site.add(BENIGN, times, chance.each_of(sources, count), site.reputable(1, 0.55), port, shape)


def device_chatter(site: Site) -> None:
    """Computers question routers, printers and televisions in bursts of alike requests."""
    chance = site.chance
    times = _irregular_times(site, chance.count(1, 20), chance.one_of(3, 20, 120))
    times = np.sort(times)
    times += np.arange(len(times)) * 0.25
    port = chance.one_of(80, 5357, 8008, 631, 49_152, 445, chance.odd_port(), chance.odd_port())
    times = times[:15] if port == 445 else times
    device = chance.one_of(site.gateway, *site.hosts[-2:], site.servers[1])
    site.add(
        BENIGN,
        times,
        chance.one_of(*site.hosts[:9]),
        device,
        port,
        _any_session(chance, len(times), 1500),
    )


def repeated_lookups(site: Site, resolver: int) -> None:
    """A program asks for one name over and over, from new ports or from one."""
    chance = site.chance
    times = _irregular_times(site, chance.count(1, 30), chance.one_of(2, 30, 400))
    count, size = len(times), chance.between(54, 96)
    packets = np.ceil(chance.around(chance.one_of(0.5, 0.5, 2, 5, 150), 0.4, count))
    times, packets = (times[:3], packets[:3]) if packets.mean() > 50 else (times, packets)
    count = len(times)
    size_out = chance.around(size, chance.one_of(0.001, 0.03, 0.15), count)
    size_back = size_out + chance.scale(1, 300 if size < 80 and count < 300 else 45)
    back = packets * chance.happens(chance.one_of(1, 1, 0.9, 0), count)
    lasted = chance.around(0.05, 1, count) + (packets > 1) * chance.scale(0.01, 200, count)
    shape = sessions.datagrams(packets, size_out, back, size_back, lasted)
    site.add(BENIGN, times, chance.one_of(*site.everyone[:12]), resolver, 53, shape)


def connectivity_checks(site: Site) -> None:
    """Systems fetch a tiny plain page on the minute, to see whether they are online."""
    chance = site.chance
    users = chance.some(site.everyone, chance.count(1, len(site.hosts)))
    times, sources = site.schedule(users, chance.one_of(300, 300, 300, 600, 900, 1800), 0, 2000)
    lasted = chance.around(chance.scale(0.03, 1.5), 0.2, len(times))
    shape = sessions.tcp(chance, chance.between(50, 200), chance.between(60, 450), lasted)
    site.add(BENIGN, times, sources, site.reputable(1, 0.5), 80, shape)


def latency_checks(site: Site) -> None:
    """Games, VPN clients and browsers' helpers ping many servers, most of which answer."""
    chance, count = site.chance, site.chance.count(15, 500)
    times = site.random_times(1) + chance.around(chance.scale(0.02, 20), 1.2, count).cumsum()
    servers = np.concatenate([site.outside(count // 3 + 1, kind) for kind in range(3)])
    answered = chance.happens(chance.between(0.55, 1), count)
    size = chance.around(chance.between(60, 110), chance.one_of(0, 0.15), count)
    shape = sessions.datagrams(1, size, answered, size, 0.03 * answered, ICMP)
    source = chance.one_of(*site.hosts[:9])
    site.add(
        BENIGN,
        times,
        source,
        chance.some(servers, count),
        0,
        shape,
        source_port=chance.one_of(8, 0),
    )


def stragglers(site: Site) -> None:
    """The last packets of connections that began earlier, or that the exporter had given up."""
    chance, count = site.chance, site.chance.count(5, 300)
    out, back = (chance.numbers.integers(0, 4, count) for _ in range(2))
    size = chance.one_of(40, 52)
    shape = Shape(
        6,
        chance.around(0.05, 2, count),
        out + 1,
        back,
        (out + 1) * size,
        back * size,
        quiet_seconds=-1,
    )
    servers = site.outside(count // 3 + 1, chance.one_of(0, 1, 2))
    ports = np.where(chance.happens(0.9, count), chance.one_of(443, 80), chance.odd_port())
    site.add(
        BENIGN,
        site.random_times(count),
        chance.each_of(site.everyone, count),
        chance.each_of(servers, count),
        ports,
        shape,
    )


def heartbeats(site: Site) -> None:
    """A device keeps a connection to its maker alive with a few bytes, which timeouts cut up."""
    chance = site.chance
    every, source = chance.one_of(60, 120, 180, 240, 300, 600, 1800), chance.one_of(*site.hosts[:9])
    times, _ = site.schedule(np.array([source]), every, chance.one_of(0, 0, 0.02), 1500)
    count, packets = len(times), chance.numbers.integers(1, chance.one_of(2, 4, 5), len(times))
    connection = chance.happens(chance.scale(0.002, 0.15), count).cumsum()
    opens = np.diff(connection, prepend=-1) > 0
    lasted = np.where(packets > 1, chance.between(0, every / 2, count), 0.1)
    packets = packets + opens * chance.count(2, 8)
    bytes_out, bytes_back = (
        packets * chance.one_of(40, 52, chance.between(45, 130)) for _ in range(2)
    )
    shape = Shape(
        chance.one_of(6, 6, 6, 17),
        lasted,
        packets,
        packets,
        bytes_out,
        bytes_back,
        quiet_seconds=-1.0 * ~opens,
    )
    port = chance.one_of(443, 1883, 8883, chance.odd_port(), chance.odd_port())
    source_ports = (chance.count(1025, 60_000) + connection * 7919) % 60_000 + 1025
    site.add(BENIGN, times, source, site.reputable(1, 0.68), port, shape, source_port=source_ports)
