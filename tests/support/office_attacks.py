"""Attacks to plant in the invented office, as flow records."""

from itertools import product
from typing import NamedTuple

import numpy as np
from tests.support.office import DIRECTORY, FILES, RESOLVER, WEB
from tests.support.office_records import DAY, HOUR, MINUTE, address, text

OFFICE_HOURS = (9 * HOUR, 17 * HOUR)
# The payload sent and received, the seconds, and how much they vary.
CALLS = {
    "tiny": (60, 20, 0.05, 0.0),
    "HTTP": (250, 300, 0.15, 0.02),
    "TLS": (900, 4200, 0.5, 0.02),
    "padded": (1100, 2500, 1, 0.25),
    "large": (3000, 30_000, 2, 0.1),
}


class Attack(NamedTuple):
    families: tuple[str, ...]
    rows: np.ndarray
    end: str = "source"
    """The end that an incident must name."""

    @property
    def host(self):
        return text(self.rows[self.end][0])

    def is_about(self, incident):
        return self.host in (incident[self.end], *incident["evidence"][f"top_{self.end}s"])

    def is_found_by(self, incident):
        return incident["family"] in self.families and self.is_about(incident)


def port_scan(make, source, target, ports=300, first=11 * HOUR, seconds=6, refused=True):
    times = first + (np.arange(ports) + make.random.random(ports) / 4) * seconds / ports
    numbers = make.random.permutation(np.arange(1, max(ports + 1, 1025)))[:ports]
    return Attack(("scan",), make.syns(times, source, target, numbers, refused))


def slow_scan(make, source, target, refused=True):
    return port_scan(make, source, target, 144, 0, DAY, refused)


def sweep(make, source, port=445, first=12 * HOUR):
    times, targets = first + np.arange(254) * 0.05, address("10.0.7.1") + np.arange(254)
    return Attack(("scan",), make.syns(times, source, targets, port, targets % 4 == 0))


def beacon(make, source, interval, hours=(0, DAY), controller=None, port=443, call="TLS"):
    controller = controller or make.outsiders(1)[0]
    times = make.every(interval, 0.2, *hours)
    return Attack(("botnet",), make.sessions(times, source, controller, port, *CALLS[call]))


def guessing(make, source, target, port=22, first=13 * HOUR, tries=300):
    times = make.every(4, 0.3, first, first + 4 * tries)
    return Attack(("brute-force",), make.sessions(times, source, target, port, 1500, 2100, 3, 0.02))


def spraying(make, source, targets, first=15 * HOUR):
    targets = np.tile(targets, 3)
    times = first + np.arange(len(targets)) * 5.0
    rows = make.sessions(times, source, targets, 445, 750, 900, 0.05, 0.02)
    return Attack(("brute-force", "lateral-movement"), rows)


def flood(make, target, count=5000, first=16 * HOUR, seconds=30):
    times = first + np.arange(count) * seconds / count
    return Attack(("dos",), make.syns(times, make.outsiders(count), target, 443), "destination")


def dns_tunnel(make, source, first=9.5 * HOUR, seconds=15 * MINUTE):
    times = make.every(0.4, 0.9, first, first + seconds)
    rows = make.exchanges(times, source, RESOLVER, 53, 210, 330, 1, 0.08, 0.1)
    return Attack(("botnet", "exfiltration"), rows)


def icmp_tunnel(make, source, first=10 * HOUR):
    times = first + np.arange(30) * MINUTE
    packets, sizes = make.random.integers(200, 900, 30), make.random.integers(400, 1000, 30)
    rows = make.pings(times, source, make.outsiders(1)[0], packets, sizes, 50)
    return Attack(("botnet", "exfiltration"), rows)


def bulk_upload(make, source, first=20 * HOUR):
    rows = make.sessions(np.array([first]), source, make.outsiders(1)[0], 443, 4e9, 9000, 1500)
    return Attack(("exfiltration",), rows)


def lateral_movement(make, source, targets, first=15.5 * HOUR):
    """It copies a program to each host over SMB, and starts it over RPC."""
    times = first + np.cumsum(make.random.uniform(40, 200, len(targets)))
    steps = [(445, 380_000, 9000, 8), (135, 330, 280, 0.1), (49_667, 5200, 3100, 2)]
    rows = [
        make.sessions(times + 9 * number, source, targets, *step, 0.1)
        for number, step in enumerate(steps)
    ]
    return Attack(("lateral-movement",), np.concatenate(rows))


def slow_attacks(office):
    """The first hosts use the chat client and the last do not. Each fifth stays on at night."""
    hosts, last = office.hosts, len(office.hosts) // 5 * 5
    return {
        "slow scan from inside": slow_scan(office, hosts[last - 10], office.servers[0]),
        "slow scan from outside": slow_scan(office, office.outsiders(1)[0], WEB, refused=False),
        "hourly beacon": beacon(office, hosts[last - 15], HOUR),
        "5-minute beacon": beacon(office, hosts[last - 16], 5 * MINUTE, OFFICE_HOURS),
        "hourly beacon, chat user": beacon(office, hosts[5], HOUR),
        "5-minute beacon, chat user": beacon(office, hosts[6], 5 * MINUTE, OFFICE_HOURS),
    }


def slow_variants(office):
    """The slow attacks with other sizes, ports and targets, on hosts that stay on at night."""
    hosts, attacks = iter(office.hosts[25::5]), {}
    for call, port in product(CALLS, (80, 443, 4444)):
        for pace, timing in (("hourly", (HOUR,)), ("5-minute", (5 * MINUTE, OFFICE_HOURS))):
            attack = beacon(office, next(hosts), *timing, port=port, call=call)
            attacks[f"{pace} {call} beacon to port {port}"] = attack
    targets = {"a filtered server": office.servers[3], "an outsider": office.outsiders(1)[0]}
    for name, target in targets.items():
        attacks[f"slow scan of {name}"] = slow_scan(office, next(hosts), target, refused=False)
    attacks["slow scan of a much-used server"] = slow_scan(office, next(hosts), DIRECTORY)
    return attacks


def quick_attacks(office):
    hosts = office.hosts
    return {
        "port scan": port_scan(office, hosts[10], FILES),
        "sweep": sweep(office, hosts[11]),
        "guessing from inside": guessing(office, hosts[12], office.servers[1]),
        "guessing from outside": guessing(office, office.outsiders(1)[0], office.servers[2]),
        "guessing RDP": guessing(office, hosts[13], DIRECTORY, 3389),
        "spraying": spraying(office, hosts[14], hosts[40:100]),
        "flood": flood(office, WEB),
        "DNS tunnel": dns_tunnel(office, hosts[15]),
        "ICMP tunnel": icmp_tunnel(office, hosts[16]),
        "bulk upload": bulk_upload(office, hosts[20]),
        "lateral movement": lateral_movement(office, hosts[17], hosts[100:112]),
    }
