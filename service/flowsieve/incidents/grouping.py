"""Which flows belong together, and when there are enough of them for an incident."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from flowsieve.arrays import Floats, Indexes, Mask
from flowsieve.context.keys import Keys, distinct, mix, starts
from flowsieve.context.networks import Network, Ranges
from flowsieve.context.records import HOUR, MINUTE, TCP, UDP, Records
from flowsieve.incidents.allow import Entry
from flowsieve.incidents.kinds import (
    CONTROL_FAMILIES,
    KINDS,
    ONE_FLOW_FAMILIES,
    SURE_SCORE,
    UPLOAD_BYTES,
)
from flowsieve.incidents.suspects import ALONE, BEHAVIOUR, FACT, NAME, VERDICT, Suspects
from flowsieve.schema import FAMILIES, Family

# As a subject, a host that is attacked differs from that host attacking, and from its subnet.
_TARGET, _SUBNET = np.uint64(0x7A), np.uint64(0x5B)
# This many outsiders failing on a host in a day are the Internet's background.
_BACKGROUND_SOURCES = 20
_FAST_SCAN_PORTS, _THOROUGH_SCAN_PORTS = 150, 50
_CONFIDENT = 0.8
_LIKELY_SCORE, _LIKELY_WEIGHT = 0.7, 0.2
_ALONE_TARGETS = 100
_WHOLE_CONNECTION_SECONDS, _PIECES = 600, 8
# A record of this many packets stands for a whole tunnel or flood.
_TUNNEL_PACKETS, _FLOOD_PACKETS = 100, 100_000


def of_family(rows: Records, *families: Family) -> Mask:
    table = np.array([family in families for family in FAMILIES])
    marked: Mask = table[rows["family"]]
    return marked


def is_inbound(rows: Records) -> Mask:
    inbound: Mask = rows["destination_is_home"] & ~rows["source_is_home"]
    return inbound


def is_background(rows: Records) -> Mask:
    """Outsiders' probes, except a scan that stands out from them."""
    probed = rows["destination_failed_clients_a_day"] >= _BACKGROUND_SOURCES
    stands_out = rows["failed_ports_a_day"] >= _THOROUGH_SCAN_PORTS
    ordinary = (probed | rows["is_probe"]) & ~stands_out & (rows["basis"] == BEHAVIOUR)
    background: Mask = of_family(rows, "scan") & ~rows["source_is_home"] & ordinary
    return background


def could_be_software(rows: Records) -> Mask:
    """Whether the suspicion falls if many hosts use the service. A proxy or resolver serves all."""
    shared = rows["is_tunnel"] | (rows["destination_is_home"] & (rows["port_is_proxy"] > 0))
    own = (rows["by_conversation"] | ~rows["is_attack"]) & (rows["basis"] == BEHAVIOUR)
    revocable: Mask = own & ~(shared & ~rows["is_proxied"])
    return revocable


def service_keys(rows: Records) -> Keys:
    has_ports = (rows["protocol"] == TCP) | (rows["protocol"] == UDP)
    server = np.where(rows["name"] != 0, rows["name"], rows["destination"])
    return mix(server, rows["protocol"], rows["port"] * has_ports)


def conversation_keys(rows: Records) -> Keys:
    return mix(rows["source"], service_keys(rows))


def subject_keys(rows: Records) -> Keys:
    """The flows of one family and subject make one incident."""
    source, destination, high = rows["source"], rows["destination"], rows["destination_high"]
    outsider = ~rows["source_is_home"] & (rows["basis"] == BEHAVIOUR) | is_inbound(rows)
    scan, guessing = of_family(rows, "scan"), of_family(rows, "brute-force")
    slow = rows["failed_ports_an_hour"] < _FAST_SCAN_PORTS
    probed = rows["destination_failed_clients_a_day"] >= _BACKGROUND_SOURCES
    by_subnet = is_background(rows) | (guessing & outsider & rows["is_spraying"])
    by_target = of_family(rows, "dos") | (outsider & (guessing | (scan & probed & slow)))
    by_target |= (rows["basis"] == FACT) & is_inbound(rows)
    by_source = scan | guessing | of_family(rows, *CONTROL_FAMILIES)
    by_source |= of_family(rows, "unknown") & (rows["basis"] == BEHAVIOUR)
    subnet = np.where(high == 0, destination >> np.uint64(8), high)
    return np.select(
        [by_subnet, by_target, by_source],
        [mix(subnet) ^ _SUBNET, mix(destination) ^ _TARGET, source],
        mix(source, destination),
    )


def groups(keys: Keys) -> Iterator[tuple[int, Indexes]]:
    """Each key with its places, which keep their order."""
    order = np.argsort(keys, kind="stable")
    edges = [*starts(keys[order]).nonzero()[0].tolist(), len(keys)]
    for first, end in pairwise(edges):
        yield int(keys[order[first]]), order[first:end]


def episodes(suspects: Suspects, gap: float) -> list[Suspects]:
    """Cut flows that are in time order at each long silence."""
    start = suspects.rows["start"]
    if start[-1] - start[0] <= gap:
        return [suspects]
    edges = [0, *((np.diff(start) > gap).nonzero()[0] + 1).tolist(), len(suspects)]
    return [suspects[first:end] for first, end in pairwise(edges)]


def are_enough(rows: Records, unaddressed: Counter[int]) -> bool:
    """Whether flows of one group, in time order, open an incident."""
    # A conversation's flows all say the same, but many likely probes or guesses do add up.
    adds_up = (rows["basis"] == BEHAVIOUR) & ~rows["by_conversation"]
    sure = rows[rows["score"] >= np.where(adds_up, _LIKELY_SCORE, SURE_SCORE).astype(np.float32)]
    if not len(sure):
        return False
    family, basis = FAMILIES[sure["family"][0]], sure["basis"][0]
    if basis in (BEHAVIOUR, FACT):
        return _enough_behaviour(sure, family)
    if basis == VERDICT and family in ONE_FLOW_FAMILIES and sure["confidence"].max() >= _CONFIDENT:
        return True
    if not sure["source"][0] or not sure["destination"][0]:
        hours, counts = np.unique(sure["start"] // HOUR, return_counts=True)
        totals = np.array([unaddressed[int(hour)] for hour in hours])
        needed = np.clip(totals * (0.5 if basis == ALONE else 0.002), 10, 10_000)
        return bool((counts >= needed).any())
    if basis == ALONE:
        # Without times nothing can be said of rates, but a scan shows in its spread.
        targets = distinct(mix(sure["destination"], sure["port"]))
        return family == "scan" and len(targets) >= _ALONE_TARGETS
    pairs = mix(sure["source"], sure["destination"])
    return _within(sure["start"], 100, MINUTE) or any(
        _within(sure["start"][places], 10, HOUR) for _, places in groups(pairs)
    )


def _enough_behaviour(sure: Records, family: Family) -> bool:
    if is_background(sure[:1])[0]:
        return len(distinct(sure["source"])) >= _BACKGROUND_SOURCES
    whole = np.where(
        sure["is_tunnel"], _TUNNEL_PACKETS, _FLOOD_PACKETS if family == "dos" else np.inf
    )
    weights = np.where(sure["packets_out"] >= whole, 1, 1 / sure["sure_flows"])
    weights[sure["score"] < SURE_SCORE] *= _LIKELY_WEIGHT
    if sure["by_conversation"][0] and sure["basis"][0] == BEHAVIOUR:
        # The connections of one call count once, and a long connection's pieces for little.
        weights *= starts(sure["calls"]) | sure["is_tunnel"] | sure["is_upload"]
        piece = (sure["sure_flows"] == 1) & (sure["duration"] < _WHOLE_CONNECTION_SECONDS)
        weights[piece & ~sure["is_upload"]] /= _PIECES
    weights *= ~sure["is_upload"] | (sure["bytes_out_a_day"] >= UPLOAD_BYTES)
    # A flood or a tunnel is many flows at once; other attacks may be slow.
    window = 10 * MINUTE if family == "dos" else KINDS[family].gap
    total = np.concatenate([[0], np.cumsum(weights)])
    earliest = sure["start"].searchsorted(sure["start"] - window)
    return bool((total[1:] - total[earliest]).max() >= 0.999)


def _within(times: Floats, count: int, seconds: float) -> bool:
    return bool(
        len(times) >= count
        and (times[count - 1 :] - times[: len(times) - count + 1]).min() <= seconds
    )


def allowed(entries: Sequence[Entry], site: str, suspects: Suspects) -> Mask:
    rows = suspects.rows
    silenced = np.zeros(len(rows), np.bool_)
    for entry in entries:
        if entry.site not in (None, site):
            continue
        matched = np.ones(len(rows), np.bool_)
        if entry.family is not None:
            matched &= rows["family"] == FAMILIES.index(entry.family)
        if entry.port is not None:
            matched &= (rows["port"] >= entry.port.start) & (rows["port"] < entry.port.stop)
        for end, network in (("source", entry.source), ("destination", entry.destination)):
            if network is not None and matched.any():
                matched &= _within_network(network, rows[end], rows[f"{end}_high"])
        if entry.name is not None:
            names = suspects.texts[matched, NAME]
            matched[matched] = [name is not None and entry.matches_name(name) for name in names]
        silenced |= matched
    return silenced


def _within_network(network: Network, keys: Keys, high: Keys) -> Mask:
    inside: Mask = Ranges.of({1: [network]}).kinds_of(keys, high) != 0
    return inside
