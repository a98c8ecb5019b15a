"""What people and their programs do: browsing, look-ups, polling, calls and uploads."""

import numpy as np

from flowsieve.context.networks import CLOUD, VENDOR
from flowsieve.context.records import HOUR, POPULAR_NAME, RARE_NAME
from flowsieve_training.simulation import sessions
from flowsieve_training.simulation.sessions import REFUSED, SILENT, Chance, Shape, Values
from flowsieve_training.simulation.site import BENIGN, ELSEWHERE, Servers, Site, spread_over

_TIMERS = (
    5,
    10,
    15,
    20,
    30,
    60,
    60,
    120,
    180,
    240,
    300,
    300,
    600,
    900,
    900,
    1200,
    1800,
    3600,
    7200,
)
_EDNS_BYTES = 11


def timer(chance: Chance) -> float:
    return float(chance.one_of(*_TIMERS) if chance.happens(0.75) else chance.scale(5, 6 * HOUR))


def lookups(chance: Chance, count: int) -> Shape:
    usual = chance.between(60, 78) + chance.one_of(0, _EDNS_BYTES)
    size = chance.around(usual, chance.between(0.06, 0.16), count).clip(50, 160)
    packets = 1 + chance.happens(chance.one_of(0, 0.05, 0.5), count)
    answer = size + chance.around(chance.scale(30, 170), 0.7, count)
    answered = packets * chance.happens(chance.one_of(1, 0.99, 0.95), count)
    return sessions.datagrams(packets, size, answered, answer, chance.around(0.02, 1.2, count))


def resolver_of(site: Site) -> Values:
    chance = site.chance
    public = site.outside(1, chance.one_of(VENDOR, VENDOR, ELSEWHERE))[0]
    return chance.one_of(site.servers[0], site.servers[0], site.gateway, public)


def browsing(site: Site, resolver: int, pages: int) -> None:
    chance, pool = site.chance, 6000
    kinds = chance.numbers.choice([VENDOR, CLOUD, ELSEWHERE], pool, p=[0.2, 0.4, 0.4])
    addresses = np.choose(kinds, [site.outside(pool, kind) for kind in (ELSEWHERE, VENDOR, CLOUD)])
    names = chance.numbers.integers(1, 2**62, pool)
    popular = chance.numbers.random(pool) < np.linspace(0.95, 0.2, pool)
    # A visit is some pages of one site in a row, each with its own third parties.
    visits = max(pages // 5, 1)
    visit = np.repeat(np.arange(visits), chance.numbers.geometric(0.2, visits))
    pauses = chance.around(chance.scale(8, 90, visits)[visit], 0.9, len(visit)).cumsum()
    times = (
        site.random_times(visits, at_work=True)[visit] + pauses - pauses[visit.searchsorted(visit)]
    )
    page = np.repeat(np.arange(len(visit)), chance.numbers.geometric(0.2, len(visit)))
    count, own = len(page), (chance.scale(1, pool, visits) - 1).astype(int)[visit[page]]
    rank = np.where(
        chance.happens(0.5, count), own, (own * 7 + chance.scale(1, 12, count).astype(int)) % 900
    )
    times = times[page] + chance.around(0.4, 1.3, count)
    sources = chance.each_of(site.hosts, visits)[visit[page]]
    servers = Servers(
        addresses[rank], names[rank], np.where(popular[rank], POPULAR_NAME, RARE_NAME)
    )
    plain = rank % 10 < chance.one_of(0, 1, 2, 9)
    sent = chance.around(np.where(plain, 700, 1800) * (0.5 + rank % 7 / 5), 0.7, count)
    received = chance.around(3000 * (1 + rank % 11), 1.6, count)
    is_brief: np.ndarray = chance.happens(0.5, count)
    lasted = np.where(is_brief, chance.around(0.6, 1.3, count), chance.around(70, 0.8, count))
    shape = sessions.tcp(chance, sent, received, lasted, np.ceil(sent / 900) + 2 * ~plain)
    quic = ~plain & (rank % 6 == 0) & chance.happens(0.7)
    blocked = chance.happens(0.2)
    over_udp = sessions.datagrams(
        4 + sent / 300, 500, (4 + received / 1100) * (not blocked), 1000, lasted / 3
    )
    dead = chance.happens(chance.scale(0.002, 0.03), pool)[rank] | chance.happens(0.01, count)
    unused = chance.happens(0.03, count)
    failure = sessions.attempts(chance, np.where(unused, 0, np.where(rank % 3, SILENT, REFUSED)))
    shape = sessions.either(dead | unused, failure, sessions.either(quic, over_udp, shape))
    site.add(BENIGN, times, sources, servers, np.where(plain, 80, 443), shape)
    asked = chance.happens(chance.between(0.2, 1), count)
    site.add(
        BENIGN, times[asked] - 0.05, sources[asked], resolver, 53, lookups(chance, asked.sum())
    )


def many_sites_at_once(site: Site) -> None:
    """Restored tabs, a feed reader or a page of advertisements. A few of the servers are gone."""
    chance, count = site.chance, site.chance.count(60, 600)
    sizes = chance.around(1800, 0.7, count), chance.around(chance.scale(5000, 1e5), 1.4, count)
    shape = sessions.tcp(chance, *sizes, chance.around(chance.scale(0.3, 30), 1, count), 3)
    gone = chance.happens(chance.between(0.02, 0.15), count)
    shape = sessions.either(gone, sessions.attempts(chance, np.full(count, SILENT)), shape)
    times, port = (
        chance.between(0, count * chance.scale(0.02, 1), count),
        chance.one_of(443, 443, 80),
    )
    times += site.random_times(1) + gone * chance.one_of(0, 10)
    site.add(BENIGN, times, chance.one_of(*site.hosts[:50]), site.outside(count), port, shape)


def polling(site: Site, most: int) -> None:
    """A program that asks its vendor for news. With few users it seldom looks like a beacon."""
    chance = site.chance
    users = chance.some(
        site.hosts, chance.count(1, len(site.hosts)) if chance.happens(0.5) else len(site.hosts)
    )
    users = np.append(users, site.servers[:2]) if chance.happens(0.25) else users
    common = site.are_many(users)
    jitter = chance.weighted(
        {0: 0.62, 0.01: 0.08, chance.between(0.05, 0.5): 0.3 if common else 0.1}
    )
    if not common and not site.has_real_addresses and (jitter or chance.happens(0.92)):
        return
    servers = site.reputable(chance.count(1, 12), 0.3 if common else 0 if jitter else 0.02)
    if not common and site.shows_names and chance.happens(0.75):
        servers = servers._replace(name_kind=POPULAR_NAME)
    if not common and jitter > 0.02 and len(site.hosts) > 30:
        servers = site.service(len(servers.addresses), VENDOR, {POPULAR_NAME: 1})
    times, sources = site.schedule(users, timer(chance), jitter, most)
    kept = chance.happens(chance.one_of(1, 1, 0.95, 0.7), len(times))
    kept &= site.at_work(times) | chance.happens(0.6)
    times, sources = times[kept], sources[kept]
    if chance.happens(0.3):  # It also calls when something happens.
        extra = chance.happens(chance.between(0.1, 0.8), len(times))
        times = np.concatenate([times, times[extra] + chance.scale(0.1, 2000, extra.sum())])
        sources = np.concatenate([sources, sources[extra]])
    port = chance.weighted(
        {443: 0.76, 80: 0.15, 993: 0.04, chance.odd_port(): 0.05 if common else 0.015}
    )
    servers = spread_over(chance, servers, sources, chance.one_of(1, 3, 30, 1e9))
    shape = poll_shape(chance, len(times), port)
    if chance.happens(
        0.45
    ):  # It has several kinds of request, and some spare connections stay empty.
        empty = sessions.attempts(chance, np.zeros(len(times), int))
        for other in (poll_shape(chance, len(times), port), empty):
            shape = sessions.either(
                chance.happens(chance.between(0.05, 0.4), len(times)), other, shape
            )
    site.add(BENIGN, times, sources, servers, port, shape)


def poll_shape(chance: Chance, count: int, port: int) -> Shape:
    if chance.happens(0.05):
        return sessions.attempts(chance, np.zeros(count, int))
    spread = chance.one_of(0.001, 0.02, 0.1, 0.4)
    sent = chance.scale(80, 1500) if port == 80 else chance.scale(600, 15_000)
    received = chance.scale(100, 4000) if port == 80 else chance.scale(1000, 40_000)
    lasted = chance.around(
        chance.scale(0.05, 2) if chance.happens(0.5) else chance.scale(5, 300), 0.2, count
    )
    sizes = chance.around(sent, spread, count), chance.around(received, spread, count)
    return sessions.tcp(chance, *sizes, lasted, 1 if port == 80 else chance.count(3, 12))


def open_pages(site: Site) -> None:
    """A page that refreshes itself, or a video that is fetched in pieces, for a while."""
    chance = site.chance
    every, video = chance.scale(2, 120), chance.happens(0.5)
    count = chance.count(5, 200)
    gaps = chance.around(
        every, chance.one_of(0.2, 0.6) if video else chance.one_of(0.001, 0.001, 0.7), count
    )
    received = chance.around(
        chance.scale(1e5, 3e6) if video else chance.scale(3000, 1e5), 0.4, count
    )
    shape = sessions.tcp(
        chance, chance.around(chance.scale(900, 6000), 0.2, count), received, gaps / 2, 3
    )
    times = site.random_times(1, at_work=True) + gaps.cumsum()
    site.add(BENIGN, times, chance.one_of(*site.hosts[:50]), site.reputable(1, 0.15), 443, shape)


def web_application(site: Site) -> None:
    """Someone works on one site for hours. A few connections stay open, and a few fail."""
    chance, count = site.chance, site.chance.count(4, 200)
    times = (
        site.random_times(1, at_work=True)
        + chance.around(chance.scale(15, 400), 1.3, count).cumsum()
    )
    sizes = (
        chance.around(chance.scale(900, 5e4), chance.one_of(0.02, 0.3, 1.5), count),
        chance.around(chance.scale(2000, 5e5), chance.one_of(0.5, 1.7), count),
    )
    shape = sessions.tcp(chance, *sizes, chance.around(chance.scale(1, 100), 1.3, count), 6)
    lasted = chance.around(chance.scale(500, 3000), 0.6, count)
    socket = sessions.kept_alive(chance, lasted, chance.scale(1, 40), *chance.scale(60, 900, 2))
    shape = sessions.either(chance.happens(min(2 / count, 0.3), count), socket, shape)
    failed = sessions.attempts(chance, np.full(count, chance.one_of(SILENT, REFUSED)))
    is_down = chance.happens(chance.one_of(0, 0.1), count // 3 + 1)[np.arange(count) // 3]
    shape = sessions.either(is_down & (np.arange(count) > 5), failed, shape)
    server = site.service(1, chance.one_of(CLOUD, ELSEWHERE), {RARE_NAME: 1})
    server = chance.one_of(server, site.reputable(1, 0.3))
    site.add(BENIGN, times, chance.one_of(*site.hosts[:50]), server, 443, shape)


def push_connections(site: Site) -> None:
    """Chat, mail and devices keep a connection open, and open it again when it drops."""
    chance = site.chance
    users = chance.some(site.hosts, chance.count(1, min(len(site.hosts), 400)))
    port = chance.weighted(
        {443: 0.55, 8883: 0.1, 5228: 0.1, 993: 0.08, 22: 0.05, chance.odd_port(): 0.12}
    )
    if port not in (443, 8883, 5228, 993, 22) and not site.are_many(users):
        port = chance.one_of(port, 443, 5222, 5223, 1883)
    lifetime = chance.scale(600, 3 * site.seconds + 600)
    times, sources = site.schedule(users, lifetime, chance.one_of(0, 0.3, 0.9))
    times = (times - chance.between(0, 1) * lifetime).clip(chance.between(0, 60, len(times)))
    lasted = np.minimum(
        chance.around(lifetime * 0.9, chance.one_of(0.001, 0.1), len(times)), site.seconds - times
    ).clip(1)
    every = chance.one_of(15, 30, 45, 60, 60, 120, 240, 300, 300, 900, 1680)
    shape = sessions.kept_alive(chance, lasted, every, chance.scale(1, 150), chance.scale(1, 400))
    servers = spread_over(chance, site.reputable(chance.count(1, 6), 0.22), sources, 3)
    site.add(BENIGN, times, sources, servers, port, shape)


def calls_and_vpns(site: Site) -> None:
    chance, count = site.chance, site.chance.count(1, 2 + len(site.hosts) // 5)
    lasted, rate = chance.scale(120, 5 * HOUR, count), chance.scale(1, 300)
    sizes = chance.scale(100, 1200), chance.scale(100, 1200)
    back = lasted * rate * chance.scale(0.3, 3) * chance.happens(0.97)
    shape = sessions.datagrams(lasted * rate, sizes[0], back, sizes[1], lasted)
    port = chance.one_of(3478, 4500, 1194, 51820, 443, 8801, 4789, chance.odd_port())
    times, sources = site.random_times(count, at_work=True), chance.each_of(site.hosts, count)
    server = site.reputable(1, 0.4)
    site.add(BENIGN, times, sources, server, port, shape)
    if chance.happens(0.4):  # A meeting's signalling stays connected for as long as its media flow.
        lasted = lasted.clip(max=2 * HOUR)
        shape = sessions.kept_alive(chance, lasted, chance.scale(1, 30), *chance.scale(10, 300, 2))
        site.add(BENIGN, times - chance.between(0.1, 3), sources, server, 443, shape)
    if chance.happens(0.5):  # NAT traversal
        times, sources = site.schedule(sources[:3], chance.one_of(10, 20, 30, 300), 0.05, 2000)
        shape = sessions.datagrams(1, chance.between(48, 130), chance.happens(0.85), 70, 0.03)
        site.add(
            BENIGN, times, sources, site.reputable(1, 0.3), chance.one_of(3478, 19302, 5060), shape
        )


def transfers(site: Site) -> None:
    """Downloads, and uploads to well-known storage."""
    chance, count = site.chance, site.chance.count(1, 3 + len(site.hosts) // 10)
    upload, shared = chance.happens(0.55), count > 5
    size = chance.around(chance.scale(1e6, 3e9), 0.7, count)
    bulky = upload and size.sum() > 1e8
    if bulky and not shared and not site.has_real_addresses:
        return
    storage = site.reputable(1, 0.01 if bulky and not shared else 0.3)
    port = chance.one_of(443, 443, 443, 22)
    if bulky and shared:  # Its client keeps in touch between uploads.
        times, sources = site.schedule(chance.some(site.hosts, 300), 900, 0.2, 1000)
        times -= times.min()
        site.add(BENIGN, times, sources, storage, port, poll_shape(chance, len(times), port))
    sizes = (size, size / 3000 + 4000) if upload else (size / 5000 + 900, size)
    shape = sessions.tcp(chance, *sizes, size / chance.scale(2e5, 3e7), 4)
    times, sources = site.random_times(count), chance.each_of(site.hosts, count)
    site.add(
        BENIGN,
        times,
        sources,
        storage,
        port,
        shape,
    )


def housekeeping(site: Site, resolver: int) -> None:
    """Time, addresses, announcements and devices' periodic look-ups."""
    chance = site.chance
    hosts = chance.some(site.hosts, 300)
    for _ in range(chance.count(1, 6)):
        times, sources = site.schedule(hosts, chance.one_of(64, 128, 1024, 2048, 3600), 0.03, 3000)
        shape = sessions.datagrams(
            1, 76, chance.happens(chance.one_of(1, 0.9, 0.3, 0), len(times)), 76, 0.02
        )
        servers = spread_over(
            chance, Servers(site.outside(chance.count(1, 60))), sources, chance.one_of(1, 1e9)
        )
        site.add(BENIGN, times, sources, servers, 123, shape, source_port=chance.one_of(123, None))
    pool = site.outside(
        chance.count(4, 80)
    )  # At start-up, or while time is blocked, all are tried.
    shape = sessions.datagrams(1, 76, chance.one_of(0, 0, 1), 76, 0.02)
    site.add(
        BENIGN,
        site.random_times(1) + chance.between(0, chance.scale(2, 900), len(pool)),
        hosts[0],
        pool,
        123,
        shape,
    )
    times, sources = site.schedule(hosts, chance.one_of(1800, 3600), 0.02, 1000)
    site.add(
        BENIGN,
        times,
        sources,
        site.gateway,
        67,
        sessions.datagrams(1, 330, 1, 330, 0.01),
        source_port=68,
    )
    for port, group in (
        (5353, 0xE00000FB),
        (1900, 0xEFFFFFFA),
        (chance.odd_port(), site.network | 255),
    ):
        times, sources = site.schedule(hosts, chance.scale(1, 700), chance.one_of(0, 0.9), 1000)
        shape = sessions.datagrams(
            chance.count(1, 200), chance.scale(60, 900), 0, 0, chance.scale(0.01, 1800)
        )
        site.add(BENIGN, times, sources, group, port, shape)
    # A device answers each multicast search from its own port to the asker's.
    times, sources = site.schedule(hosts[:3], chance.scale(0.1, 600), 0.9, chance.count(50, 1500))
    ports = chance.numbers.integers(49_152, 65_000, len(times))
    shape = sessions.datagrams(chance.count(1, 6), chance.scale(150, 600), 0, 0, 0.1)
    site.add(
        BENIGN,
        times,
        sources,
        site.servers[1],
        ports,
        shape,
        source_port=chance.one_of(1900, 3702, None),
    )
    times, sources = site.schedule(hosts[:3], timer(chance), chance.one_of(0, 0, 0.02), 3000)
    size = chance.between(55, 85)
    shape = sessions.datagrams(1, size, 1, size + chance.scale(16, 250), 0.02)
    site.add(
        BENIGN,
        times,
        sources,
        chance.one_of(resolver, resolver, site.outside(1, VENDOR)),
        53,
        shape,
    )
    times, sources = site.schedule(hosts[:3], timer(chance), 0, 3000)
    target = chance.one_of(site.gateway, site.reputable(1, 0.3))
    site.add(
        BENIGN,
        times,
        sources,
        target,
        0,
        sessions.pings(chance, chance.happens(0.8)),
        source_port=0,
    )
    lasted = chance.scale(60, site.seconds + 60)
    shape = sessions.datagrams(lasted, chance.one_of(60, 84), lasted, 84, lasted, 1)
    site.add(BENIGN, site.random_times(1), hosts[0], target, 0, shape, source_port=0)


def busy_lookups(site: Site, resolver: int) -> None:
    """Scripts and idle machines look many names up, answered or not, some from one port."""
    chance, count = site.chance, site.chance.count(50, 8000)
    gaps = chance.numbers.exponential(chance.scale(0.002, chance.one_of(0.1, 3, 100)), count)
    times, shape = site.random_times(1) / 2 + gaps.cumsum(), lookups(chance, count)
    source = chance.one_of(*site.hosts[:50])
    if chance.happens(0.3):
        shape = shape._replace(packets_back=0, bytes_back=0, outcome=SILENT)
        resolver = chance.one_of(resolver, site.outside(1, chance.one_of(VENDOR, ELSEWHERE)))
    elif chance.happens(0.25):
        size = chance.between(58, 80)
        shape = sessions.datagrams(
            count, size, count, size + chance.scale(30, 130), gaps.sum() + count / 20
        )
        times = times[:1]
    site.add(BENIGN, times, source, resolver, 53, shape)


def peer_to_peer(site: Site) -> None:
    """File sharing and games reach many strangers on their own ports, and many do not answer."""
    chance, count = site.chance, site.chance.count(30, 4000)
    peers = chance.each_of(site.outside(count // 2), count)
    ports = np.where(peers % 5 == 0, 6881, 1025 + peers % 60_000)
    alive = peers % 100 < chance.between(25, 70)
    talk = sessions.tcp(
        chance,
        chance.around(2000, 2.5, count),
        chance.around(9000, 2.8, count),
        chance.around(40, 1.5, count),
        4,
    )
    over_tcp = sessions.either(
        alive, talk, sessions.attempts(chance, np.where(peers % 4, SILENT, REFUSED))
    )
    over_udp = sessions.datagrams(1 + peers % 3, chance.around(130, 0.2, count), alive, 320, 0.2)
    times = site.random_times(1) + chance.between(0, chance.scale(120, 5 * HOUR), count)
    shape = sessions.either(peers % 7 < chance.one_of(0, 4, 7), over_udp, over_tcp)
    site.add(BENIGN, times, chance.one_of(*site.hosts[:50]), peers, ports, shape)


def traceroute(site: Site) -> None:
    chance, count = site.chance, site.chance.count(12, 90)
    times = site.random_times(1) + chance.scale(0.001, 1, count).cumsum()
    shape = sessions.datagrams(1, chance.one_of(52, 60), 0, 0, 0)
    site.add(BENIGN, times, site.hosts[0], site.reputable(1, 0.5), 33_434 + np.arange(count), shape)
