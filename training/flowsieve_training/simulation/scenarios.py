"""Whole invented networks, from one device to a large office."""

from collections.abc import Callable

from flowsieve.context.records import DAY
from flowsieve_training.simulation import (
    attacks,
    faults,
    infections,
    miscellany,
    servers,
    workstations,
)
from flowsieve_training.simulation.sessions import Chance
from flowsieve_training.simulation.site import Site


def random_site(chance: Chance) -> Site:
    """Most are small, as real captures are. Large ones are watched for a shorter time."""
    low, high = chance.weighted({(1, 5): 0.55, (5, 60): 0.28, (60, 800): 0.145, (800, 6000): 0.025})
    hours = (
        chance.scale(0.3, 4) if chance.happens(0.25) else chance.scale(8, 100 if low < 60 else 30)
    )
    return Site(chance, chance.count(low, high), hours)


def add_ordinary_traffic(site: Site, *, with_probes: bool = True) -> int:
    """Gives the address of the site's resolver."""
    chance, hosts = site.chance, len(site.hosts)
    resolver, most = workstations.resolver_of(site), 1500 + 12 * hosts
    office = hosts >= 5 or chance.happens(0.25)
    if hosts >= 5 or chance.happens(0.65):
        pages = hosts**0.8 * min(site.seconds / DAY + 0.2, 2) * chance.scale(20, 400)
        workstations.browsing(site, resolver, int(pages))
        for _ in range(chance.count(1, 8)):
            workstations.open_pages(site)
            workstations.web_application(site)
    for _ in range(chance.count(3, 24)):
        workstations.polling(site, most)
    for _ in range(chance.count(1, 7)):
        workstations.push_connections(site)
        workstations.transfers(site)
        faults.brief_failures(site)
    workstations.housekeeping(site, resolver)
    for _ in range(chance.count(8, 40)):
        miscellany.occasional_calls(site)
    for _ in range(chance.count(1, 3)):
        miscellany.device_chatter(site)
        miscellany.heartbeats(site)
        miscellany.repeated_lookups(site, resolver)
    for _ in range(chance.count(1, 6) * office):
        servers.internal_service(site, most)
    optional: dict[Callable[[], object], float] = {
        lambda: workstations.calls_and_vpns(site): 0.5,
        lambda: servers.rush(site): 0.6 if hosts > 20 else 0.1,
        lambda: miscellany.connectivity_checks(site): 0.6,
        lambda: miscellany.latency_checks(site): 0.35,
        lambda: miscellany.stragglers(site): 0.8,
        lambda: workstations.busy_lookups(site, resolver): 0.8,
        lambda: workstations.peer_to_peer(site): 0.12,
        lambda: workstations.many_sites_at_once(site): 0.6,
        lambda: workstations.traceroute(site): 0.15,
        lambda: servers.directory(site, 3 * most): 0.75 * office,
        lambda: servers.database(site): 0.5 * office,
        lambda: servers.monitoring(site, most): 0.85 * office,
        lambda: servers.administration(site): 0.6,
        lambda: servers.collectors(site, 2 * most): 0.5 * office,
        lambda: servers.recursion(site): 0.4 * office,
        lambda: servers.mail(site): 0.3 * office,
        lambda: servers.data_ports(site): 0.3,
        lambda: servers.public_service(site, site.servers[0]): 0.35,
        lambda: faults.retired_service(site): 0.7,
    }
    for activity, probability in optional.items():
        if chance.happens(probability):
            activity()
    for _ in range(chance.one_of(0, 1, 1, 2) + (hosts > 60)):
        faults.outage(site)
    if with_probes and chance.happens(0.3):
        exposed = site.servers[: chance.one_of(1, 1, 4)]
        attacks.background_probes(site, exposed)
        if chance.happens(0.5):
            attacks.background_guessing(site, exposed[0])
    return int(resolver)


def add_attacks(site: Site, resolver: int) -> None:
    """Far more than any real network has, since a model needs many of each."""
    kinds = {
        infections.beacon: 7,
        infections.unanswered_beacon: 2,
        infections.control_connection: 2,
        lambda site: infections.dns_tunnel(site, resolver): 1,
        infections.icmp_tunnel: 0.4,
        infections.spam: 0.3,
        infections.bulk_upload: 1.5,
        infections.lateral_movement: 0.5,
        attacks.port_scan: 1.4,
        attacks.sweep: 2,
        attacks.web_sweep: 2,
        attacks.password_guessing: 2,
        attacks.password_spraying: 0.4,
        attacks.flood: 1.4,
    }
    for attack, mean in kinds.items():
        for _ in range(site.chance.numbers.poisson(mean)):
            attack(site)
