"""An invented network: its hosts, the Internet around it, and the connections made so far."""

from functools import cache
from typing import NamedTuple

import numpy as np

from flowsieve.context.networks import CLOUD, MAPPED, VENDOR, known_ranges
from flowsieve.context.records import DAY, HOUR, POPULAR_NAME, RARE_NAME, TCP, UNNAMED, Records
from flowsieve_training.simulation.sessions import Chance, Shape, Values

ELSEWHERE = 0
BENIGN = "benign"
MIDNIGHT = 1_767_571_200  # of a Monday
_PER_SUBNET = 200

CONNECTION = np.dtype(
    [
        ("start", np.float64),
        *((name, np.int64) for name in ("source", "destination", "name")),
        *((name, np.int32) for name in ("source_port", "port", "activity")),
        *((name, np.float32) for name in Shape._fields if name not in ("protocol", "outcome")),
        *((name, np.uint8) for name in ("protocol", "outcome", "name_kind")),
    ]
)


class Servers(NamedTuple):
    addresses: Values
    name: Values = 0
    name_kind: Values = UNNAMED


class Site:
    """Times are seconds after `begin`. Addresses are IPv4, as integers."""

    def __init__(self, chance: Chance, hosts: int, hours: float) -> None:
        self.chance, self.seconds = chance, hours * HOUR
        self.begin = MIDNIGHT + (
            0 if hours >= 12 and chance.happens(0.5) else chance.between(8, 14) * HOUR
        )
        self.network = 10 << 24 | int(chance.numbers.integers(100)) << 16
        self.hosts = self.inside(np.arange(hosts))
        self.servers = self.inside(-1 - np.arange(2 + int(hosts**0.5) // 2))
        self.gateway = self.network | 1
        # Few real addresses are to be had in a laboratory, or in another simulator.
        self.has_real_addresses = chance.happens(0.85 if hosts < 20 else 0.5)
        self.proxy: int | None = self.servers[-1] if chance.happens(0.15) else None
        self.shows_proxy_itself = chance.happens(0.25)
        """The sensor is outside the proxy."""
        self.proxy_port = chance.one_of(3128, 3128, 8080)
        self.shows_names = False
        self.labels: list[str] = []
        """What each activity is: benign, or a class of attack."""
        self.parts: list[Records] = []

    def inside(self, numbers: Values) -> Values:
        """Workstations count from 0 up, and servers from -1 down."""
        subnet = np.where(numbers < 0, 0, 1 + numbers // _PER_SUBNET)
        return (
            self.network
            | subnet << 8
            | np.where(numbers < 0, 4 - numbers, 10 + numbers % _PER_SUBNET)
        )

    @property
    def everyone(self) -> Values:
        return np.concatenate([self.servers[:2], self.hosts])

    def are_many(self, users: Values) -> bool:
        """Whether a program on these hosts is plainly the site's own software."""
        return len(users) >= 6 or len(users) >= max(len(self.hosts), 3)

    def is_inside(self, addresses: Values) -> Values:
        return addresses >> 16 == self.network >> 16

    def outside(self, count: int, kind: int = ELSEWHERE, *, near: bool = False) -> Values:
        """Addresses on the Internet, in one /24 if `near`."""
        kind = kind if self.has_real_addresses else ELSEWHERE
        firsts, sizes = _internet(kind)
        chosen = self.chance.numbers.integers(len(firsts), size=1 if near else count)
        subnets = firsts[chosen] + (self.chance.between(0, sizes[chosen]).astype(np.int64) << 8)
        return subnets + self.chance.numbers.integers(1, 254, count)

    def service(self, count: int, kind: int, named: dict[int, float]) -> Servers:
        """`named` has the odds of each kind of name."""
        addresses = self.outside(count, kind, near=self.chance.happens(0.6))
        return Servers(
            addresses, self.chance.numbers.integers(1, 2**62), self.chance.weighted(named)
        )

    def reputable(self, count: int = 1, elsewhere: float = 0.1) -> Servers:
        kind = self.chance.weighted({VENDOR: 0.3, CLOUD: 0.7 - elsewhere, ELSEWHERE: elsewhere})
        if self.shows_names and self.chance.happens(0.3):  # Known by its name, wherever it is.
            return self.service(count, ELSEWHERE, {POPULAR_NAME: 1})
        return self.service(count, kind, {POPULAR_NAME: 0.75, RARE_NAME: 0.19, UNNAMED: 0.06})

    def hostile(self, count: int = 1) -> Servers:
        kind = self.chance.weighted({ELSEWHERE: 0.86, CLOUD: 0.125, VENDOR: 0.015})
        servers = self.service(count, kind, {RARE_NAME: 0.53, UNNAMED: 0.45, POPULAR_NAME: 0.02})
        used = [
            part["destination"][0]
            for part in self.parts[:30]
            if len(part) and part["port"][0] == 443
        ]
        used = [address for address in used if not self.is_inside(address)]
        if used and not self.has_real_addresses and self.chance.happens(0.6):
            # Next door to a service that many use.
            return servers._replace(
                addresses=self.chance.one_of(*used) & ~255 | servers.addresses & 255
            )
        return servers

    def at_work(self, times: Values) -> Values:
        hour = (self.begin + times) % DAY / HOUR
        return (hour >= 8) & (hour < 18)

    def random_times(self, count: int, *, at_work: bool = False) -> Values:
        times = self.chance.between(0, self.seconds, count * (4 if at_work else 1))
        if at_work:
            times = times[
                np.argsort(
                    ~self.at_work(times) & self.chance.happens(0.95, len(times)), kind="stable"
                )
            ]
        return times[:count]

    def schedule(
        self, sources: Values, every: float, jitter: float, most: int = 20_000
    ) -> tuple[Values, Values]:
        """Each source's times on a timer, with the source of each. Past `most`, they stop early."""
        calls = int(min(self.seconds / every + 1, max(most / len(sources), 12)))
        gaps = every * (1 + self.chance.numbers.uniform(-jitter, jitter, (len(sources), calls)))
        gaps[:, 0] = self.chance.between(0, every, len(sources))
        if (spare := self.seconds - calls * every) > 0 and self.chance.happens(0.5):
            gaps[:, 0] += self.chance.between(0, spare)
        times = gaps.cumsum(axis=1) + self.chance.numbers.normal(0, 0.03, gaps.shape)
        return times.ravel(), np.repeat(sources, calls)

    def add(
        self,
        label: str,
        times: Values,
        sources: Values,
        servers: Servers | Values,
        port: Values,
        shape: Shape,
        *,
        source_port: Values = None,
        same_activity: bool = False,
    ) -> None:
        servers = servers if isinstance(servers, Servers) else Servers(servers)
        made = np.zeros(len(times), CONNECTION)
        if source_port is None:
            lowest = self.chance.one_of(49_152, 49_152, 32_768, 32_768, 1025)
            source_port = self.chance.numbers.integers(lowest, 65_000, len(made))
        if not same_activity:
            self.labels.append(label)
        columns = {"start": times, "source": sources, "destination": servers.addresses}
        columns |= {"name": servers.name, "name_kind": servers.name_kind, "port": port}
        columns |= {"source_port": source_port, "activity": len(self.labels) - 1}
        for name, values in (columns | shape._asdict()).items():
            made[name] = values
        made = made[(made["start"] >= 0) & (made["start"] < self.seconds)]
        if self.proxy is not None:
            web = np.isin(made["port"], (80, 443)) & (made["protocol"] == TCP)
            web &= self.is_inside(made["source"]) & ~self.is_inside(made["destination"])
            web &= (made["source"] != self.proxy) & (made["outcome"] == 0)
            if self.shows_proxy_itself:
                made["source"][web] = self.proxy
            else:
                made["destination"][web], made["port"][web] = self.proxy, self.proxy_port
        self.parts.append(made)


def spread_over(chance: Chance, servers: Servers, sources: Values, stay: float) -> Servers:
    """Give each connection one of the addresses. A client moves on after about `stay` of them."""
    moves = chance.happens(1 / stay, len(sources)) | (np.diff(sources, prepend=-1) != 0)
    turns = np.cumsum(moves)
    return servers._replace(addresses=chance.each_of(servers.addresses, len(sources) + 1)[turns])


@cache
def _internet(kind: int) -> tuple[Values, Values]:
    """The first address and the number of /24 networks of each range of a kind."""
    ranges = known_ranges()
    ipv4 = (ranges.high == 0) & (ranges.low >> np.uint64(32) == MAPPED >> 32)
    firsts = (ranges.low[ipv4] & np.uint64(0xFFFFFFFF)).astype(np.int64)
    sizes, firsts = np.minimum(np.diff(firsts) >> 8, 4096), firsts[:-1] + 255 & ~255
    usable = (ranges.kinds[ipv4][:-1] == kind) & (sizes > 1)
    usable &= ~np.isin(firsts >> 24, (9, 10, 100, 126, 127, 169, 172, 192)) & (firsts >> 24 < 223)
    return firsts[usable], sizes[usable] - 1
