"""When the evidence adds up. Each test takes candidate flows and marks those that prove it.

A limit is a count and the seconds it must fall within. docs/incidents.md lists them all.
"""

import numpy as np

from flowsieve.arrays import Mask
from flowsieve.incidents.keys import Keys, distinct, mix
from flowsieve.incidents.rows import DAY, FAMILIES, GRAVE_FAMILIES, HOUR, MINUTE
from flowsieve.incidents.scene import FIRST_EPHEMERAL_PORT, Scene
from flowsieve.incidents.traits import ROUTINE_PORTS, WEB_PORTS, Trait, port_set

_LOGIN_PORTS = port_set(21, 22, 23, 2222, 2323, 3389, 5900, 5901, 5985)
_ECHO_TYPES = (-1, 0, 8, 128)  # with the values of exporters that give no type
_SURE_SCORE = 0.9


def port_scan(scene: Scene, flows: Mask) -> Mask:
    """One source tries many ports of one host."""
    flows = flows & ~scene.known
    # Late answers and traceroute land on ephemeral ports, so those count only by the hundred.
    listening = flows & (scene.rows.port < FIRST_EPHEMERAL_PORT)
    ordinary = (10, MINUTE), (20, HOUR), (50, DAY)
    pair, port = scene.pair, scene.conversation
    return (
        scene.variety(listening & ~scene.background, pair, port, *ordinary)
        | scene.variety(listening & scene.background, pair, port, (100, 10 * MINUTE))
        | scene.variety(flows & scene.tcp, pair, port, (200, MINUTE))
    )


def sweep(scene: Scene, flows: Mask) -> Mask:
    """One source tries one port on many hosts, and a good share of them do not answer."""
    rows = scene.rows
    flows = flows & rows.having(Trait.UNANSWERED) & ~scene.known
    flows &= ~rows.is_icmp | np.isin(rows.source_port, _ECHO_TYPES)
    # Clients of time and name services work through pools of servers by design.
    pooled = ~scene.tcp & ROUTINE_PORTS[rows.port]
    key, host = scene.source_and_port, scene.conversation
    found = scene.nothing()
    for marked, count, seconds, share in (
        (flows & scene.tcp, 8, MINUTE, 0.25),
        (flows & ~pooled, 25, HOUR, 0.5),
        (flows & pooled, 100, 10 * MINUTE, 0.5),
    ):
        for run in scene.runs(scene.variety(marked, key, host, (count, seconds)), key, seconds):
            silent = len(distinct(rows.destination[run]))
            answering = scene.contacts.servers_answering(scene.codes(run))
            found[run] |= silent >= share * (silent + answering)
    return found


def background_probing(scene: Scene, flows: Mask) -> Mask:
    """Many public sources try a host that has never answered them."""
    return scene.variety(flows & ~scene.known, scene.destination, scene.pair, (20, DAY))


def flood(scene: Scene, flows: Mask) -> Mask:
    """A host gets far more failed flows than clients would retry, or a torrent of packets."""
    rows, host = scene.rows, scene.destination
    failed = flows & scene.failed
    strange = failed & ~scene.known
    called_dos = flows & scene.tcp & (rows.family == FAMILIES.index("dos"))
    return (
        scene.burst(strange | (failed & scene.tcp), mix(host, scene.port), (200, 10), (500, MINUTE))
        | scene.burst(strange & rows.having(Trait.BULKY), host, (500, MINUTE))
        | scene.variety(strange, host, scene.pair, (200, MINUTE))
        | scene.burst(called_dos, scene.conversation, (500, MINUTE))
        | (flows & rows.having(Trait.TORRENT))
    )


def password_guessing(scene: Scene, flows: Mask) -> Mask:
    """One source opens session after session of about one size with one service."""
    rows = scene.rows
    login = _LOGIN_PORTS[rows.port]
    # A login takes several turns; a query and its answer do not.
    elsewhere = flows & ~login & (rows.packets >= 8)
    alike = mix(scene.conversation, np.frexp(rows.bytes)[1])
    return scene.burst(
        flows & login, alike, (10, MINUTE), (20, 10 * MINUTE), (100, HOUR)
    ) | scene.burst(elsewhere, alike, (30, MINUTE))


def shared_password_guessing(scene: Scene, flows: Mask) -> Mask:
    """Many sources each guess passwords on one host."""
    return scene.variety(password_guessing(scene, flows), scene.destination, scene.pair, (10, DAY))


def calling_home(scene: Scene, flows: Mask) -> Mask:
    """A host keeps trying one public service that does not answer."""
    rows, key = scene.rows, scene.conversation
    attempts = flows & scene.tcp & scene.failed & rows.having(Trait.UNANSWERED)
    web = WEB_PORTS[rows.port]
    found = scene.burst(attempts, key, (8, 10 * MINUTE))
    found |= scene.burst(attempts & ~web, key, (20, 6 * HOUR))
    insistent, found = found, found | scene.burst(attempts & scene.attack, key, (6, DAY))
    for run in scene.runs(found, key, DAY):
        # One failed page load is over in a moment, and retransmissions are a single attempt.
        if rows.start[run[-1]] - rows.start[run[0]] < 2 * MINUTE or (
            len(run) < 20 and len(distinct(rows.source_port[run])) < 3
        ):
            found[run] = False
            continue
        periods, other_servers = scene.contacts.history(scene.codes(run[:1])[0])
        # A few attempts say something only on a port that the host has no other use for.
        found[run] = len(run) >= 2 * periods and (insistent[run].any() or not other_servers)
    return found & ~_outage(scene, flows) if found.any() else found


def _outage(scene: Scene, flows: Mask) -> Mask:
    """When the uplink is down, many of a host's web services fail together."""
    failing = flows & scene.failed & WEB_PORTS[scene.rows.port]
    together = scene.variety(failing, scene.source, scene.conversation, (4, 10 * MINUTE))
    return scene.grow(together, failing, scene.conversation, 10 * MINUTE)


def beacon(scene: Scene, flows: Mask) -> Mask:
    """A host opens new connections to one public service at steady intervals."""
    rows, key = scene.rows, scene.conversation
    chosen, groups, _ = scene.series(flows, key)
    ports = rows.source_port[chosen]
    # Exporters cut one long connection into many records, each of a keep-alive or two.
    continued = (groups[1:] == groups[:-1]) & (ports[1:] == ports[:-1])
    fresh = flows.copy()
    fresh[chosen[1:][continued & (rows.packets[chosen[1:]] < 4)]] = False
    web = WEB_PORTS[rows.port]
    # Ordinary software polls web services every few minutes, so there the bar is higher.
    found = scene.steady(fresh & web, key, 30, 2 * MINUTE, 0.15)
    suspect = ~web | (rows.family == FAMILIES.index("botnet"))
    found |= scene.steady(fresh & suspect, key, 20, 2 * HOUR, 0.25)
    return found & ~_outage(scene, flows) if found.any() else found


def sure_verdicts(scene: Scene, flows: Mask, family: str, key: Keys) -> Mask:
    """A detailed model keeps naming one family between two hosts, or a grave one once."""
    sure = flows & (scene.rows.score >= _SURE_SCORE)
    return (
        scene.burst(sure, scene.pair, (10, HOUR))
        | scene.burst(sure, key, (100, MINUTE))
        | _grave(scene, sure, family)
    )


def sure_verdicts_unaddressed(scene: Scene, flows: Mask, family: str, key: Keys) -> Mask:
    """With no hosts to go by, a family must be a larger share than false positives would be."""
    rows = scene.rows
    sure = flows & (rows.score >= _SURE_SCORE)
    (chosen,) = scene.burst(sure, key, (10, HOUR)).nonzero()
    hours, places, counts = np.unique(
        rows.start[chosen] // HOUR, return_inverse=True, return_counts=True
    )
    totals = np.array([scene.unaddressed.get(int(hour), 0) for hour in hours])
    share = np.where(rows.having(Trait.DETAILED)[chosen], 0.002, 0.5)
    found = _grave(scene, sure, family)
    found[chosen] |= (counts[places] >= share * totals[places]) | (counts[places] >= 10_000)
    return found


def _grave(scene: Scene, sure: Mask, family: str) -> Mask:
    if family not in GRAVE_FAMILIES:
        return scene.nothing()
    return sure & scene.rows.having(Trait.DETAILED) & scene.rows.having(Trait.CONFIDENT_TYPE)
