"""A working day in an invented office. It shares nothing with the simulator that trains models."""

import numpy as np
from tests.support.office_records import (
    DAY,
    HOUR,
    MINUTE,
    Inventor,
    address,
    is_home,
    join,
    unanswered,
)

RESOLVER, DIRECTORY, MAIL, FILES, INTRANET, BACKUP, MONITOR, PRINTER, WEB = (
    address("10.0.0.10") + number for number in range(9)
)
SERVER_OUTAGE = (10.5 * HOUR, 11.25 * HOUR)
INTERNET_OUTAGE = (14 * HOUR, 14.5 * HOUR)
_SITES = 30_000


class Office(Inventor):
    """`activity` is the share of a full day's browsing and polling that each host does."""

    def __init__(self, hosts, seed=0, activity=1.0):
        super().__init__(seed)
        number, self.activity = np.arange(hosts), activity
        self.hosts = address("10.1.0.2") + number // 250 * 256 + number % 250
        self.servers = address("10.0.1.2") + np.arange(min(hosts // 25 + 8, 250))
        self.arrival = self.random.normal(8.4 * HOUR, 35 * MINUTE, hosts)
        self.leaving = self.arrival + self.random.normal(8.7 * HOUR, 40 * MINUTE, hosts)
        stays_on = number % 5 == 0
        self.on, self.off = (
            np.where(stays_on, 0, self.arrival),
            np.where(stays_on, DAY, self.leaving),
        )
        self.chat_users = number < min(500, hosts * 3 // 4)
        self._vendors = {}
        self.chat_server, self.sites = self.outsiders(1)[0], self.outsiders(_SITES)

    def ordinary_day(self):
        kinds = (self.browsing, self.directory, self.mail, self.updates, self.chat, self.backups)
        kinds += (self.monitoring, self.time_keeping, self.long_connections, self.intranet)
        return join([part for kind in kinds for part in kind()])

    def with_outages(self, *parts):
        """The intranet server stops for 45 minutes, and the uplink for 30. Clients try again."""
        rows = join(parts)
        start, outward = rows["start"], is_home(rows["source"]) & ~is_home(rows["destination"])
        uplink_down = (start >= INTERNET_OUTAGE[0]) & (start < INTERNET_OUTAGE[1])
        server_down = (start >= SERVER_OUTAGE[0]) & (start < SERVER_OUTAGE[1])
        lost = outward & uplink_down | (rows["destination"] == INTRANET) & server_down
        attempts = [unanswered(rows[lost]) for _ in range(4)]
        for number, again in enumerate(attempts[1:], 1):
            again["start"] += 4 * 2**number + self.random.random(len(again))
            again["source_port"] = self.random.integers(49_152, 65_536, len(again))
        return join([rows[~lost & ~(uplink_down & ~is_home(rows["source"]))], *attempts])

    def vendor(self, service, count=1):
        """The addresses of a service on the Internet, which stay from day to day."""
        return self._vendors.setdefault(service, self.outsiders(count))

    def some(self, share):
        return self.random.random(len(self.hosts)) < share

    def while_on(self, chosen, interval, jitter=0.0):
        return self.polls(self.hosts[chosen], interval, jitter, self.on[chosen], self.off[chosen])

    def at_work(self, mean):
        """The times and the hosts of things that people do about this often in a day."""
        count = len(self.hosts)
        counts = self.random.poisson(self.about(mean * self.activity, 0.6, count))
        who = np.repeat(np.arange(count), counts)
        return self.random.uniform(self.arrival[who], self.leaving[who]), self.hosts[who]

    def popular(self, count):
        return self.sites[(_SITES ** self.random.random(count)).astype(int) - 1]

    def lookups(self, times, hosts):
        yield self.exchanges(times - 0.03, hosts, RESOLVER, 53, 38, 110, 1, 0.004, 0.3)
        missed = times[self.random.random(len(times)) < 0.2] - 0.029
        name_servers = self.popular(len(missed)) ^ 0x3500
        yield self.exchanges(missed, RESOLVER, name_servers, 53, 50, 240, 1, 0.025, 0.35)

    def browsing(self):
        pages, readers = self.at_work(22)
        page = np.repeat(np.arange(len(pages)), self.random.geometric(0.35, len(pages)))
        times = pages[page] + self.random.exponential(1.5, len(page))
        hosts, sites = readers[page], self.popular(len(page))
        yield from self.lookups(times, hosts)
        # A browser opens several connections to a site at once.
        again = np.repeat(np.arange(len(page)), self.random.geometric(0.65, len(page)))
        times, hosts, sites = (
            times[again] + self.random.random(len(again)),
            hosts[again],
            sites[again],
        )
        quic, dead, ports = sites % 7 == 0, sites % 97 == 0, np.where(sites % 13 == 0, 80, 443)
        rows = self.sessions(times, hosts, sites, ports, 2200, 28_000, 9, 1.3)
        packets = self.about(25, 1, len(rows)).astype(int) + 4
        rows[quic] = self.exchanges(times, hosts, sites, 443, 220, 1000, packets, 12, 0.3)[quic]
        rows[dead] = unanswered(rows[dead])
        yield rows
        visits = self.random.uniform(0, DAY, int(1500 * self.activity))
        visitors = self.outsiders(len(visits) // 3 + 1)
        visitors = self.random.choice(visitors, len(visits))
        yield self.sessions(visits, visitors, WEB, 443, 1800, 60_000, 6, 1.1)

    def directory(self):
        policy, computers = self.while_on(self.some(self.activity), 105 * MINUTE, 0.15)
        times, hosts = np.append(self.arrival, policy), np.append(self.hosts, computers)
        services = [(88, 1700, 1800), (389, 2600, 5200), (135, 330, 280), (49_668, 3100, 1400)]
        for step, (port, sent, received) in enumerate([*services, (445, 9000, 14_000)]):
            yield self.sessions(
                times + step * 0.3, hosts, DIRECTORY, port, sent, received, 0.4, 0.2
            )
        yield self.sessions(*self.at_work(5), FILES, 445, 40_000, 600_000, 40, 1.8)
        yield self.sessions(*self.at_work(0.7), PRINTER, 9100, 500_000, 10, 5, 1.2)
        yield self.sessions(self.every(15 * MINUTE), DIRECTORY, FILES, 135, 330, 280, 0.1)

    def mail(self):
        polls = self.while_on(self.some(0.3 * self.activity), 5 * MINUTE, 0.01)
        yield self.sessions(*polls, MAIL, 993, 1100, 5400, 0.6, 0.1)
        sent, senders = self.at_work(2)
        yield self.sessions(sent, senders, MAIL, 587, 30_000, 4500, 1.2, 1)
        yield self.sessions(
            sent + 2, MAIL, self.popular(len(sent)) ^ 0x1900, 25, 30_000, 5000, 2, 1
        )
        arriving = self.random.uniform(0, DAY, len(sent))
        peers = self.popular(len(sent)) ^ 0x1900
        yield self.sessions(arriving, peers, MAIL, 25, 45_000, 4800, 2, 1.1)

    def updates(self):
        vendor, *mirrors = self.vendor("updates", 5)
        times, hosts = self.while_on(self.some(1), 4 * HOUR, 0.1)
        yield self.sessions(times, hosts, vendor, 443, 2400, 7000, 1.1, 0.05)
        due = self.random.random(len(times)) < 0.15
        mirror = self.random.choice(mirrors, due.sum())
        yield self.sessions(times[due] + 3, hosts[due], mirror, 80, 900, 6e7, 70, 0.8)
        for share, interval in ((0.5, HOUR), (0.25, 30 * MINUTE), (0.15, 2 * HOUR)):
            polls = self.while_on(self.some(share * self.activity), interval, 0.05)
            yield self.sessions(*polls, self.vendor(interval), 443, 1300, 4600, 0.5, 0.02)

    def chat(self):
        polls = self.while_on(self.chat_users, 2 * MINUTE, 0.05)
        yield self.sessions(*polls, self.chat_server, 443, 950, 4300, 0.4, 0.04)

    def backups(self):
        nightly = HOUR + 3 * MINUTE * np.arange(len(self.servers))
        yield self.sessions(nightly, self.servers, BACKUP, 873, 3e9, 2e5, 900, 0.8)
        pulled = np.array([DIRECTORY, MAIL, FILES, INTRANET, WEB])
        yield self.sessions(22 * HOUR + 600 * np.arange(5), BACKUP, pulled, 22, 1e5, 8e9, 1200, 0.5)

    def monitoring(self):
        watched = np.append(self.servers, [RESOLVER, DIRECTORY, MAIL, FILES, INTRANET, WEB])
        times, targets = self.polls(watched, 5 * MINUTE)
        checks = [
            self.pings(times, MONITOR, targets, 3, duration=2),
            self.exchanges(times + 1, MONITOR, targets, 161, 60, 130, 12, 0.05),
            self.sessions(times + 2, MONITOR, targets, 22, 22, 41, 0.01),
        ]
        for rows in checks:
            retired = rows["destination"] == self.servers[-1]
            rows[retired] = unanswered(rows[retired])
            yield rows

    def time_keeping(self):
        clients = self.while_on(self.some(self.activity), 1024, 0.002)
        sources = self.polls(self.vendor("time", 4), 1024, 0.002)
        for rows in (
            self.exchanges(*clients, DIRECTORY, 123, 48, 48, 1, 0.001),
            self.exchanges(sources[0], DIRECTORY, sources[1], 123, 48, 48),
        ):
            rows["source_port"] = 123
            yield rows

    def long_connections(self):
        pushed = self.some(0.6 * self.activity)
        on, hosts, lasting = self.on[pushed], self.hosts[pushed], (self.off - self.on)[pushed]
        gateways = self.vendor("push") // 256 * 256 + self.random.integers(1, 9, len(hosts))
        yield self.held_open(on + self.random.random(len(on)) * 60, hosts, gateways, 5223, lasting)
        times, callers = self.at_work(0.4)
        relays = self.random.choice(self.vendor("calls", 6), len(times))
        seconds = self.about(30 * MINUTE, 0.4, len(times))
        packets = (seconds * 90).astype(int)
        yield self.exchanges(times, callers, relays, 3478, 600, 800, packets, seconds, 0.2)
        for administrator in self.hosts[-3:]:
            times = self.random.uniform(9 * HOUR, 16 * HOUR, 4)
            servers = self.random.choice(self.servers[:-1], 4)
            yield self.held_open(times, administrator, servers, 22, self.about(1500, 1, 4), 2, 140)

    def intranet(self):
        yield self.sessions(*self.at_work(8), INTRANET, 443, 2500, 50_000, 4, 1)
        polls = self.while_on(self.some(0.3 * self.activity), 5 * MINUTE, 0.02)
        yield self.sessions(*polls, INTRANET, 443, 1200, 2900, 0.1, 0.05)
