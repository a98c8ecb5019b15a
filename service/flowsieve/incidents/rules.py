"""The table of rules, and which rule each flow falls to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from flowsieve.arrays import Mask
from flowsieve.incidents import behaviours
from flowsieve.incidents.keys import Keys, mix
from flowsieve.incidents.rows import DAY, FAMILIES, HOUR, MINUTE
from flowsieve.incidents.scene import Scene
from flowsieve.incidents.traits import ROUTINE_PORTS, Trait
from flowsieve.schema import Family

Claims = NDArray[np.uint8]
KeyOf = Callable[[Scene], Keys]

_source: KeyOf = attrgetter("source")
_destination: KeyOf = attrgetter("destination")
_pair: KeyOf = attrgetter("pair")
_conversation: KeyOf = attrgetter("conversation")


@dataclass(frozen=True, eq=False)
class Rule:
    code: int
    """Snapshots hold it, so a code is never given to another rule."""
    name: str
    family: Family
    candidates: Callable[[Scene], Mask]
    proof: Callable[[Scene, Mask], Mask]
    key: KeyOf
    gap: float
    """Candidates join the proof if they share its key, up to a silence this long."""
    subject: KeyOf
    """The flows of one family and subject make one incident."""

    def find(self, scene: Scene, free: Mask) -> Mask:
        candidates = self.candidates(scene) & free
        if not candidates.any():
            return candidates
        seeds = self.proof(scene, candidates) | (candidates & (scene.rows.seed == self.code))
        return scene.grow(seeds, candidates, self.key(scene), self.gap) if seeds.any() else seeds


def _target(scene: Scene) -> Keys:
    """As a subject, a host that is attacked is not the same as that host attacking."""
    return ~scene.destination


def _subnet(scene: Scene) -> Keys:
    return mix(scene.rows.destinations.subnet())


def _anyone(scene: Scene) -> Keys:
    return np.zeros(len(scene.rows), np.uint64)


def _flooding(scene: Scene) -> Mask:
    called_dos: Mask = scene.rows.family == FAMILIES.index("dos")
    return scene.failed | (called_dos & scene.tcp & scene.rows.having(Trait.ADDRESSED))


def _sessions(scene: Scene) -> Mask:
    return scene.rows.having(Trait.SESSION)


def _outbound(scene: Scene) -> Mask:
    rows = scene.rows
    lost = scene.probe & rows.having(Trait.PUBLIC_DESTINATION) & ~ROUTINE_PORTS[rows.port]
    return rows.having(Trait.CHECK_IN) | (lost & ~rows.is_icmp)


def _verdict_rules(place: int, family: Family) -> tuple[Rule, Rule]:
    subject = {"scan": _source, "botnet": _source, "brute-force": _source, "dos": _target}.get(
        family, _pair
    )

    def addressed(scene: Scene) -> Mask:
        rows = scene.rows
        named: Mask = (rows.family == place) & ~scene.background
        return named & rows.having(Trait.ADDRESSED) & rows.having(Trait.DETAILED)

    def unaddressed(scene: Scene) -> Mask:
        named: Mask = scene.rows.family == place
        return named & ~scene.rows.having(Trait.ADDRESSED)

    def proof(scene: Scene, flows: Mask) -> Mask:
        return behaviours.sure_verdicts(scene, flows, family, subject(scene))

    def proof_unaddressed(scene: Scene, flows: Mask) -> Mask:
        return behaviours.sure_verdicts_unaddressed(scene, flows, family, _anyone(scene))

    return (
        Rule(100 + place, "verdicts", family, addressed, proof, subject, HOUR, subject),
        Rule(
            200 + place, "verdicts", family, unaddressed, proof_unaddressed, _anyone, HOUR, _anyone
        ),
    )


_FLOOD = Rule(1, "flood", "dos", _flooding, behaviours.flood, _destination, 10, _target)
_BACKGROUND = Rule(
    code=2,
    name="background-probing",
    family="scan",
    candidates=lambda scene: scene.failed & scene.rows.having(Trait.PUBLIC_SOURCE),
    proof=behaviours.background_probing,
    key=_destination,
    gap=6 * HOUR,
    subject=_subnet,
)

# A flow falls to the first rule that finds it.
RULES: tuple[Rule, ...] = (
    *(rule for place, family in enumerate(FAMILIES) for rule in _verdict_rules(place, family)),
    Rule(3, "port-scan", "scan", attrgetter("probe"), behaviours.port_scan, _pair, HOUR, _source),
    Rule(
        code=4,
        name="sweep",
        family="scan",
        candidates=lambda scene: scene.probe & ~scene.background,
        proof=behaviours.sweep,
        key=attrgetter("source_and_port"),
        gap=10 * MINUTE,
        subject=_source,
    ),
    Rule(
        code=5,
        name="password-guessing",
        family="brute-force",
        candidates=_sessions,
        proof=behaviours.shared_password_guessing,
        key=_conversation,
        gap=10 * MINUTE,
        subject=_target,
    ),
    Rule(
        code=6,
        name="password-guessing",
        family="brute-force",
        candidates=_sessions,
        proof=behaviours.password_guessing,
        key=_conversation,
        gap=10 * MINUTE,
        subject=_source,
    ),
    _FLOOD,
    _BACKGROUND,
    Rule(
        7, "calling-home", "botnet", _outbound, behaviours.calling_home, _conversation, DAY, _source
    ),
    Rule(8, "beacon", "botnet", _outbound, behaviours.beacon, _conversation, DAY, _source),
)
COUNTING_RULES = tuple(rule for rule in RULES if rule.name != "verdicts")
RULE_BY_CODE = {rule.code: rule for rule in RULES}


def claim(scene: Scene, free: Mask, rules: Sequence[Rule] = RULES) -> Claims:
    """Give each free flow the code of the rule that it falls to, or 0."""
    # Whether a host is under background probing changes what counts as a scan of it.
    scene.background = _BACKGROUND.find(scene, free)
    if scene.background.any() and (flooding := _FLOOD.find(scene, free)).any():
        scene.background = _BACKGROUND.find(scene, free & ~flooding)
    claims = np.zeros(len(free), np.uint8)
    free = free.copy()
    for rule in rules:
        found = rule.find(scene, free)
        claims[found] = rule.code
        free &= ~found
    return claims
