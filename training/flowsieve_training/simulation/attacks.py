"""Scans, password guessing and floods, over the paces and sizes that public tools document."""

import numpy as np

from flowsieve.context.records import DAY, ICMP, TCP, UDP
from flowsieve_training.simulation import sessions
from flowsieve_training.simulation.servers import public_service
from flowsieve_training.simulation.sessions import ANSWERED, REFUSED, SILENT, Chance, Shape, Values
from flowsieve_training.simulation.site import BENIGN, Site

_COMMON_PORTS = np.array(
    [
        *(80, 23, 443, 21, 22, 25, 3389, 110, 445, 139, 143, 53, 135, 3306, 8080, 1723, 111, 995),
        *(993, 5900, 1025, 587, 8888, 199, 1720, 465, 548, 113, 81, 6001, 1433, 2323, 5555, 6379),
    ]
)


_LOGIN_PORTS = (21, 22, 23, 3389, 5900, 445, 1433, 3306, 143, 587, 5985)


def paced(site: Site, count: int, every: float) -> Values:
    """Times of an attack that starts early enough to be seen for a while."""
    chance = site.chance
    gaps = chance.around(every, chance.one_of(0, 0, 0.002, 0.1, 0.5, 1.2), count)
    return chance.between(0, max(site.seconds - gaps.sum(), 0.1 * site.seconds)) + gaps.cumsum()


def insider(site: Site) -> int:
    """Often a busy workstation; else a server, or a host that is otherwise silent."""
    idle = site.inside(site.chance.numbers.integers(30_000, 40_000))
    busy, server = site.chance.each_of(site.hosts, 1)[0], site.chance.one_of(*site.servers[:2])
    return int(site.chance.weighted({idle: 0.25, busy: 0.6, server: 0.15}))


def _attacker(site: Site, outside: float) -> int:
    return int(site.outside(1)[0]) if site.chance.happens(outside) else insider(site)


def _victim(site: Site, attacker: int, outside: float) -> int:
    if site.is_inside(attacker) and site.chance.happens(outside):
        return int(site.outside(1)[0])
    return int(site.chance.one_of(*site.servers, *site.hosts[-5:], site.inside(np.int64(45_000))))


def _probes(chance: Chance, count: int, open_share: float, protocol: int) -> Shape:
    is_open = chance.happens(open_share, count)
    if protocol == ICMP:
        return sessions.pings(chance, is_open)
    if protocol == UDP:
        return sessions.datagrams(
            chance.one_of(1, 2), chance.one_of(28, 28, chance.scale(40, 440)), is_open, 120, 0
        )
    closed = np.where(chance.happens(chance.one_of(0, 0, 1, 1, 0.3), count), REFUSED, SILENT)
    return sessions.attempts(chance, np.where(is_open, ANSWERED, closed), by_scanner=True)


def _scanner_port(chance: Chance) -> int | None:
    return chance.one_of(None, int(chance.between(33_000, 65_000)))  # type: ignore[no-any-return]


def port_scan(site: Site) -> None:
    chance, source = site.chance, _attacker(site, 0.35)
    slow = chance.happens(0.35)
    count = chance.count(25, 300) if slow else chance.count(10, 3000)
    ports = chance.one_of(
        np.arange(1, count + 1) + chance.one_of(0, 19, 1000, chance.count(30_000, 62_000)),
        chance.some(np.arange(1, chance.one_of(max(count, 1024), 10_000, 65_535) + 1), count),
        np.concatenate([_COMMON_PORTS, chance.scale(1, 60_000, count).astype(int)])[:count],
    )
    first = _victim(site, source, 0.2)
    targets = np.repeat(first + np.arange(chance.one_of(1, 1, 1, 3, 8)), len(ports))
    ports = np.tile(ports, len(targets) // len(ports))
    order = chance.numbers.permutation(len(ports)) if chance.happens(0.5) else np.arange(len(ports))
    times = paced(site, len(ports), chance.scale(20, 1200) if slow else chance.scale(0.0003, 10))
    shape = _probes(chance, len(ports), chance.scale(0.002, 0.1), chance.one_of(TCP, TCP, TCP, UDP))
    # Scanners try silent ports again, and people run a scan again.
    for turn in range(1 if slow or chance.happens(0.6) else chance.count(2, 5)):
        times = times + bool(turn) * chance.scale(0.1, 3000)
        site.add(
            "port-scan",
            times,
            source,
            targets[order],
            ports[order],
            shape,
            source_port=_scanner_port(chance),
            same_activity=turn > 1,
        )


def sweep(site: Site) -> None:
    chance, source = site.chance, _attacker(site, 0.2)
    count = chance.count(9, chance.one_of(60, 4000))
    protocol = chance.weighted({TCP: 0.65, ICMP: 0.25, UDP: 0.1})
    worm = site.is_inside(source) and chance.happens(0.4)
    targets = (
        site.outside(count) if worm else site.inside(np.arange(count) + chance.one_of(0, 0, 5000))
    )
    port = chance.one_of(*_COMMON_PORTS[:16], 445, 22, 23, chance.odd_port())
    port = {UDP: chance.one_of(161, 137, 1900, chance.odd_port()), ICMP: 0}.get(protocol, port)
    times = paced(
        site, count, chance.scale(0.001, 5) if chance.happens(0.75) else chance.scale(5, 600)
    )
    shape = _probes(chance, count, chance.scale(0.005, 0.1 if worm else 0.4), protocol)
    source_port = chance.one_of(8, 0) if protocol == ICMP else _scanner_port(chance)
    site.add("sweep", times, source, targets, port, shape, source_port=source_port)


def web_sweep(site: Site) -> None:
    """A bot works through a list of web servers, of which a third or more are gone."""
    chance, count = site.chance, site.chance.count(18, 120)
    times, targets = paced(site, count, chance.scale(0.03, 3)), site.outside(count)
    source, port = insider(site), chance.one_of(80, 80, 443, 8080)
    gone = chance.happens(chance.between(0.3, 0.8), count)
    shape = sessions.attempts(chance, np.full(gone.sum(), SILENT))
    site.add("sweep", times[gone], source, targets[gone], port, shape)
    sent, received = (chance.around(size, 0.7, count - gone.sum()) for size in (500, 2000))
    site.add(
        BENIGN,
        times[~gone],
        source,
        targets[~gone],
        port,
        sessions.tcp(chance, sent, received, 0.5),
    )


def background_probes(site: Site, exposed: Values) -> None:
    """What any public address receives: many strangers, most of whom try once."""
    chance = site.chance
    count = min(int(site.seconds / DAY * chance.scale(500, 10_000)) + 20, 12_000)
    strangers = site.outside(count // 2)
    for protocol, share in ((TCP, 0.3), (TCP, 0.3), (TCP, 0.2), (UDP, 0.12), (ICMP, 0.08)):
        size = int(count * share) + 1
        sources = strangers[(chance.numbers.random(size) ** 2.5 * len(strangers)).astype(int)]
        ports = np.where(sources % 2, _COMMON_PORTS[sources % 34], chance.scale(80, 65_000, size))
        shape = _probes(
            chance, size, 0.5 * chance.happens(0.3) if protocol == ICMP else 0.01, protocol
        )
        site.add(
            "probe", site.random_times(size), sources, chance.each_of(exposed, size), ports, shape
        )
    size = count // 12  # The host says that a port is closed. Not every exporter shows ICMP's type.
    shape = sessions.datagrams(1, chance.around(90, 0.5, size).clip(56), 0, 0, 0, ICMP)
    kind, told = chance.one_of(3, 0), chance.each_of(strangers, size)
    site.add(BENIGN, site.random_times(size), exposed[0], told, kind, shape, source_port=kind)
    for _ in range(
        chance.count(1, 3)
    ):  # Floods elsewhere forge our address, and we reset the replies.
        size = chance.count(5, 120)
        shape = Shape(TCP, 0, 1, 1, 40, chance.one_of(40, 44))
        site.add(
            BENIGN,
            site.random_times(size),
            exposed[0],
            site.outside(1),
            chance.one_of(80, 443, 22),
            shape,
        )
    size = count // 30  # Some read the banner of an open port.
    sizes = chance.around(150, 1, size), chance.around(300, 1.3, size)
    shape = sessions.tcp(chance, *sizes, chance.around(2, 1.5, size))
    ports = chance.each_of(np.array([chance.odd_port(), *chance.some(_COMMON_PORTS, 2)]), size)
    sources = chance.each_of(strangers[: size // 2 + 1], size)
    site.add(BENIGN, site.random_times(size), sources, exposed[0], ports, shape)
    for _ in range(chance.count(1, 4)):  # A research project's many machines come at once.
        size = chance.count(5, 120)
        times, port = paced(site, size, chance.scale(0.1, 3)), chance.odd_port()
        site.add(
            "probe", times, site.outside(size), exposed[0], port, _probes(chance, size, 0, TCP)
        )
    for _ in range(chance.count(1, 3)):  # Some keep knocking at one closed port.
        size = chance.count(5, 300)
        times = paced(site, size, chance.scale(0.5, 600))
        port = chance.one_of(*_COMMON_PORTS, chance.odd_port())
        site.add(
            "probe",
            times,
            site.outside(1),
            exposed[0],
            port,
            _probes(chance, size, 0, TCP),
            source_port=_scanner_port(chance),
        )


def _logins(chance: Chance, count: int, port: int, every: float) -> Shape:
    """A session for each guess or few guesses. Busy servers drop some after their banner."""
    spread = chance.one_of(0, 0.001, 0.01, 0.04)
    if (
        port in (22, 2222, 3389)
        or chance.happens(0.25)
        or (every > 0.12 and port not in _LOGIN_PORTS)
    ):
        sent, received, rounds = (
            chance.scale(900, 3500),
            chance.scale(1200, 4500),
            chance.count(4, 14),
        )
        lasted = chance.scale(0.2, 15)
    else:
        sent, received, rounds = chance.scale(40, 900), chance.scale(50, 900), chance.count(1, 6)
        lasted = chance.scale(0.002, 5)
    sizes = chance.around(sent, spread, count), chance.around(received, spread, count)
    shape = sessions.tcp(chance, *sizes, chance.around(lasted, 0.3, count), rounds)
    if every < 0.1 and chance.happens(0.3):  # It never closes its connections.
        shape = shape._replace(packets_out=rounds + 1, packets_back=rounds + 1)
    dropped = sessions.tcp(chance, chance.between(20, 60), chance.between(20, 45), 0.01)
    if chance.happens(0.5):
        dropped = dropped._replace(
            packets_out=(packets := chance.one_of(3, 4)),
            packets_back=packets,
            bytes_out=packets * chance.between(55, 77),
            bytes_back=packets * chance.between(50, 70),
        )
    return sessions.either(
        chance.happens(chance.one_of(0, 0, 0, 0.1, 0.3, 0.9), count), dropped, shape
    )


def _login_port(chance: Chance) -> int:
    odds = {22: 0.35, 3389: 0.12, 445: 0.12, 21: 0.05, 23: 0.05, 5900: 0.03, 1433: 0.03, 3306: 0.02}
    odds |= {135: 0.03, 5985: 0.02, 143: 0.02, 587: 0.02, chance.odd_port(): 0.22}
    return int(chance.weighted(odds))


def _rightful_logins(site: Site, server: int, port: int) -> None:
    """A service that is worth guessing at has users."""
    chance = site.chance
    users = site.inside(np.arange(chance.count(1, max(2 * len(site.hosts), 8))))[:400]
    count = len(users) * chance.count(1, 4)
    sent, received = (chance.around(chance.scale(4000, 2e5), 1.2, count) for _ in range(2))
    shape = sessions.tcp(chance, sent, received, chance.around(chance.scale(2, 900), 1, count), 15)
    site.add(BENIGN, site.random_times(count) / 2, np.resize(users, count), server, port, shape)


def _other_services(site: Site, source: int, server: int) -> None:
    """Like a domain controller, the server may be one that the attacker's host uses all day."""
    chance = site.chance
    users = np.append(site.hosts[:300], [source] * (2 + len(site.hosts[:300]) // 10))
    for port in chance.some(
        np.array([53, 88, 123, 135, 389, 443, 636, 49_667]), chance.count(2, 8)
    ):
        count = 2 * len(users)
        sent, received = (chance.around(chance.scale(300, 9000), 0.7, count) for _ in range(2))
        shape = sessions.tcp(chance, sent, received, chance.around(0.3, 1.5, count), 3)
        site.add(BENIGN, site.random_times(count) / 3, np.tile(users, 2), server, port, shape)


def password_guessing(site: Site) -> None:
    chance, source = site.chance, _attacker(site, 0.35)
    port, count = _login_port(chance), chance.count(25, 2000)
    # Off the login ports only speed tells guessing from a program's polling.
    slowest = 40 if port in (21, 22, 23, 3389, 5900) else 1.5
    every = chance.scale(chance.one_of(0.005, slowest / 40), slowest)
    targets = _victim(site, source, 0.1) + chance.numbers.integers(
        chance.one_of(1, 1, 2, 4), size=count
    )
    times = paced(site, count, every)
    if site.is_inside(targets[0]) and chance.happens(0.5):
        _rightful_logins(site, targets[0], port)
    if site.is_inside(targets[0]) and site.is_inside(source) and chance.happens(0.5):
        _other_services(site, source, targets[0])
    if chance.happens(0.25):  # Others have found the same service.
        others = [_attacker(site, 0.6) for _ in range(chance.count(1, 4))]
        source = chance.each_of(np.array([source, *others]), count)
    if chance.happens(0.3):  # Several at a time.
        times = times[
            np.arange(count) // (width := chance.one_of(4, 8, 16)) * width
        ] + chance.between(0, 0.05, count)
    site.add(
        "password-guessing",
        times,
        source,
        targets,
        port,
        _logins(chance, count, port, every),
    )


def background_guessing(site: Site, server: int) -> None:
    """An open SSH or RDP port is guessed at by many strangers, each for a while."""
    chance = site.chance
    port = chance.one_of(22, 22, 22, 3389)
    for number in range(chance.count(5, 120)):
        count, every = chance.count(5, 250), chance.scale(1, 400)
        shape = _logins(chance, count, port, every)
        times = paced(site, count, every)
        site.add(
            "password-guessing",
            times,
            site.outside(1),
            server,
            port,
            shape,
            same_activity=number % 15 > 0,
        )


def password_spraying(site: Site) -> None:
    chance, source = site.chance, _attacker(site, 0.2)
    port, hosts = chance.one_of(22, 22, 445, 445, 3389, 5985, 21), chance.count(12, 500)
    targets = np.tile(site.inside(np.arange(hosts)), chance.count(1, 5))
    times = paced(site, len(targets), chance.scale(0.05, 60))
    site.add(
        "password-spraying",
        times,
        source,
        targets,
        port,
        _logins(chance, len(times), port, 1),
    )


def flood(site: Site) -> None:
    chance, source = site.chance, _attacker(site, 0.6)
    target, count = _victim(site, source, 0.55), chance.count(600, 12_000)
    times = paced(site, count, chance.scale(0.0001, 0.12))
    sources = chance.one_of(
        source, site.outside(count), chance.each_of(site.outside(chance.count(5, 500)), count)
    )
    sources = sources if site.is_inside(target) else source
    port, source_port = (
        chance.one_of(80, 443, 80, 53, 22, chance.odd_port()),
        chance.numbers.integers(1024, 65_535, count),
    )
    if not site.is_inside(source) and chance.happens(0.4):  # What is worth flooding has visitors.
        port = public_service(site, target)
    kind = chance.weighted(
        {"syn": 0.35, "ack": 0.1, "udp": 0.3, "reflected": 0.1, "requests": 0.12, "stream": 0.35}
    )
    if kind == "syn":
        outcome = chance.one_of(SILENT, SILENT, REFUSED, ANSWERED)
        shape = sessions.attempts(chance, np.full(count, outcome), by_scanner=True)
        shape = shape._replace(packets_out=1, bytes_out=chance.one_of(40, 44, 60))
    elif kind == "ack":  # With a bad checksum the sensor counts no packet at all.
        packets = chance.one_of(0, 1, 1)
        shape = Shape(TCP, 0, packets, 0, packets * chance.one_of(40, 52), 0, ANSWERED)
        source_port = chance.one_of(source_port, chance.each_of(source_port[:100], count))
    elif kind == "udp":
        shape = sessions.datagrams(
            chance.one_of(1, chance.count(1, 30)),
            chance.one_of(chance.scale(40, 1500), chance.between(500, 1500)),
            0,
            0,
            chance.scale(0.001, 5),
            chance.one_of(UDP, UDP, UDP, ICMP),
        )
        port = (
            chance.one_of(port, np.arange(count) + 1, chance.numbers.integers(1, 65_535, count))
            if shape.bytes_out > 500
            else port
        )
    elif kind == "reflected":
        target, sources = (
            site.servers[0],
            chance.each_of(site.outside(chance.count(200, 5000)), count),
        )
        shape = sessions.datagrams(
            chance.count(1, 200), chance.scale(440, 1500), 0, 0, chance.scale(0.01, 20)
        )
        port, source_port = source_port, chance.one_of(53, 123, 389, 19, 1900, 11_211)
    elif kind == "requests":
        sources = chance.each_of(site.outside(chance.count(1, 12)), count)
        target, port, times = (
            site.servers[0],
            chance.one_of(80, 443),
            paced(site, count, chance.scale(0.0005, 0.02)),
        )
        sent, received = (
            chance.around(chance.scale(*limits), 0.03, count)
            for limits in ((100, 900), (200, 12_000))
        )
        shape = sessions.tcp(
            chance, sent, received, chance.around(chance.scale(0.01, 60), 0.6, count)
        )
    else:
        packets, times, source_port = chance.scale(1e5, 2e7), times[: chance.count(1, 9)], None
        sources, rate = source, chance.scale(2500, 3e5)
        shape = sessions.datagrams(
            packets, chance.scale(40, 1500), 0, 0, packets / rate, chance.one_of(UDP, UDP, ICMP)
        )
        if chance.happens(0.5):  # SYNs from one port are one flow.
            packets = chance.scale(1500, 5e5)
            port = chance.one_of(port, chance.count(20_000, 65_000))
            times = paced(site, chance.count(1, 300), chance.scale(0.05, 2))
            # Some tools vary the port now and then.
            lone = chance.happens(chance.one_of(0, 0.5, 0.9), len(times)) & (times > times[0])
            packets = np.where(lone, 1, packets)
            shape = Shape(
                TCP, ~lone * packets / chance.scale(400, 1e5), packets, 0, 40 * packets, 0, SILENT
            )
    site.add("flood", times, sources, target, port, shape, source_port=source_port)
