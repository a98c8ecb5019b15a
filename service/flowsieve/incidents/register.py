"""The incidents, and how each evaluation's flows are shared out among them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from hashlib import blake2b

import numpy as np

from flowsieve.arrays import Indexes
from flowsieve.incidents.incident import CLOSE_AFTER, KINDS, Incident
from flowsieve.incidents.keys import mix
from flowsieve.incidents.rules import RULES, Claims
from flowsieve.incidents.scene import Scene
from flowsieve.incidents.tally import Tally
from flowsieve.schema import Family

MOST_OPEN = 2000
"""For each family. Past it, further subjects share one incident and displace none."""
MOST_ENDED = 2000
_OVERFLOW = 1


class Register:
    def __init__(self, incidents: Iterable[Incident] = ()) -> None:
        self.incidents = {incident.id: incident for incident in incidents}
        self.members: dict[str, Indexes] = {}
        """Each incident's retained flows in time order, as of the last evaluation."""

    def update(self, scene: Scene, claims: Claims, now: float) -> None:
        shares = self._share_out(scene, claims, now)
        self.members = {}
        for incident in self.incidents.values():
            if runs := shares.get(incident.id):
                members = self.members[incident.id] = _in_time_order(scene, runs)
                _recount(incident, scene, claims, members, now)
            elif incident.settled:
                incident.tally, incident.checksum = incident.settled, 0
            else:
                # Later flows explained its evidence away, or moved it to another incident.
                incident.status, incident.checksum = "withdrawn", 0

    def close_quiet(self, now: float) -> None:
        for incident in self.incidents.values():
            if incident.status == "open" and now - incident.active_at >= CLOSE_AFTER:
                incident.status = "closed"

    def ended(self) -> list[Incident]:
        return [each for each in self.incidents.values() if each.status != "open"]

    def forget_oldest(self) -> None:
        """Make room. Call this only when no ended incident has retained flows."""
        ended = self.ended()
        if len(ended) > MOST_ENDED:
            ended.sort(key=lambda incident: incident.active_at)
            for incident in ended[: -MOST_ENDED // 2]:
                del self.incidents[incident.id]

    def _share_out(self, scene: Scene, claims: Claims, now: float) -> dict[str, list[Indexes]]:
        about: dict[tuple[Family, int], list[Incident]] = defaultdict(list)
        for incident in self.incidents.values():
            about[incident.family, incident.subject].append(incident)
        opened = Counter(each.family for each in self.incidents.values() if each.status == "open")
        shares: dict[str, list[Indexes]] = defaultdict(list)
        for family, subject, run in _episodes(scene, claims):
            span = float(scene.rows.start[run[0]]), float(scene.rows.start[run[-1]])
            near = [each for each in about[family, subject] if each.is_near(*span)]
            if not near and opened[family] >= MOST_OPEN:
                subject = _OVERFLOW
                near = about[family, subject][:1]
            if not near:
                tally = Tally.of(scene.rows, claims, run)
                incident = Incident(
                    _identify(family, subject, span[0]), family, subject, tally, now
                )
                incident.checksum = _checksum(scene, claims, run)
                near = [self.incidents.setdefault(incident.id, incident)]
                about[family, subject] += near
                opened[family] += 1
            # Late flows can bridge two incidents. The one announced first takes the other in.
            keeper, *others = sorted(near, key=lambda each: each.status == "withdrawn")
            shares[keeper.id].append(run)
            for other in others:
                shares[keeper.id] += shares.pop(other.id, [])
                if other.settled:
                    keeper.settled = _sum(keeper.settled, other.settled)
                    other.settled, keeper.checksum = None, 0
        return shares


def settle(incident: Incident, tally: Tally) -> None:
    """Count flows for good, so that they need not be retained."""
    incident.settled, incident.checksum = _sum(incident.settled, tally), 0


def _episodes(scene: Scene, claims: Claims) -> Iterator[tuple[Family, int, Indexes]]:
    present = np.bincount(claims, minlength=256)
    for family, kind in KINDS.items():
        if rules := [rule for rule in RULES if rule.family == family and present[rule.code]]:
            subjects, marked = np.zeros(len(claims), np.uint64), scene.nothing()
            for rule in rules:
                own = claims == rule.code
                subjects[own] = rule.subject(scene)[own]
                marked |= own
            for run in scene.runs(marked, subjects, kind.gap):
                yield family, int(subjects[run[0]]), run


def _recount(
    incident: Incident, scene: Scene, claims: Claims, members: Indexes, now: float
) -> None:
    checksum = _checksum(scene, claims, members)
    if checksum != incident.checksum:
        tally = _sum(incident.settled, Tally.of(scene.rows, claims, members))
        if tally.flows > incident.tally.flows or incident.status == "withdrawn":
            incident.status, incident.active_at = "open", now
        incident.tally, incident.checksum = tally, checksum


def _in_time_order(scene: Scene, runs: list[Indexes]) -> Indexes:
    if len(runs) == 1:
        return runs[0]
    members = np.concatenate(runs)
    return members[np.argsort(scene.rows.start[members], kind="stable")]


def _checksum(scene: Scene, claims: Claims, members: Indexes) -> int:
    return int(mix(scene.rows.fingerprint[members], claims[members]).sum())


def _sum(settled: Tally | None, tally: Tally) -> Tally:
    return settled + tally if settled else tally


def _identify(family: Family, subject: int, first: float) -> str:
    """The same flows give the same id, so a receiver can drop what a replay repeats."""
    period = int(first // KINDS[family].gap)
    return blake2b(f"{family} {subject} {period}".encode(), digest_size=8).hexdigest()
