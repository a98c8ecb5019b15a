"""Turn evidence into incidents, in bounded memory.

The incidents are a function of the set of flows retained, worked out afresh on demand. No clock
of event time is kept, so neither the order of the flows nor one wild timestamp can matter.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from flowsieve.arrays import Indexes, Mask
from flowsieve.incidents import snapshot
from flowsieve.incidents.allow import Entry, allowed
from flowsieve.incidents.contacts import Contacts
from flowsieve.incidents.evidence import Evidence
from flowsieve.incidents.incident import Incident, Record
from flowsieve.incidents.keys import Keys, RecentKeys, mix, starts
from flowsieve.incidents.register import MOST_ENDED, Register, settle
from flowsieve.incidents.rows import Rows
from flowsieve.incidents.rules import RULE_BY_CODE, Claims, claim
from flowsieve.incidents.scene import Scene
from flowsieve.incidents.tally import Tally
from flowsieve.incidents.traits import Trait

CAPACITY = 200_000
_REMEMBERED_FLOWS = 2**20
_REMEMBERED_HOURS = 10_000
_MOST_PARTS = 256


class Aggregator:
    """Synchronous, and not thread-safe. It touches no file, sink or metric."""

    def __init__(
        self,
        allow: Sequence[str] = (),
        *,
        capacity: int = CAPACITY,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._allow = [Entry.parse(text) for text in allow]
        self._capacity = capacity
        self._clock = clock
        self._rows = Rows.empty()
        self._arrived: list[Rows] = []
        self._arrived_count = 0
        self._stale = False
        self._contacts = Contacts()
        self._settled = RecentKeys(_REMEMBERED_FLOWS)
        self._unaddressed: Counter[int] = Counter()
        self._register = Register()
        self._records: dict[str, tuple[Tally, Record]] = {}
        self.silenced: Counter[str] = Counter()
        """Flows that the allow-list kept out of incidents, by family."""
        self.uncounted: Counter[str] = Counter()
        """Flows that were `resent`, or `forgotten` for want of room outside any incident."""

    def add(self, evidence: Evidence) -> None:
        self._contacts.add(evidence.contacts)
        self._unaddressed.update(evidence.unaddressed)
        surplus = max(len(self._unaddressed) - _REMEMBERED_HOURS, 0)
        for hour in list(islice(self._unaddressed, surplus)):
            del self._unaddressed[hour]
        rows, step = evidence.rows, self._capacity // 2
        for first in range(0, len(rows), step):
            places = np.arange(first, min(first + step, len(rows)))
            self._arrived.append(rows if len(rows) <= step else rows.take(places))
            self._arrived_count += len(places)
            if len(self._rows) + self._arrived_count > self._capacity:
                self._evaluate()
            elif len(self._arrived) > _MOST_PARTS:
                self._arrived = [Rows.join(self._arrived)]
        self._stale = True

    def incidents(self) -> list[Record]:
        """Every open or closed incident, the oldest first."""
        self._refresh()
        current = [each for each in self._register.incidents.values() if each.status != "withdrawn"]
        current.sort(key=lambda incident: (incident.tally.first, incident.id))
        # Describing costs more than the rest, and most incidents have not changed.
        self._records = {each.id: self._described(each) for each in current}
        return [record for _, record in self._records.values()]

    def open_counts(self) -> Counter[tuple[str, str]]:
        """By family and severity."""
        open_ = (each for each in self._register.incidents.values() if each.status == "open")
        return Counter((each.family, each.kind.severity) for each in open_)

    def notices(self) -> list[Record]:
        """What is due to be announced. Call it now and then even when nothing arrives."""
        return self._notices(hold_back=True)

    def flush(self) -> list[Record]:
        """Like `notices`, with the updates that would otherwise wait."""
        return self._notices(hold_back=False)

    def snapshot(self) -> bytes:
        self._take_in()
        return snapshot.encode(
            snapshot.State(
                self._rows,
                [*self._contacts.generations(), *self._settled.generations()],
                snapshot.Summary(list(self._register.incidents.values()), dict(self._unaddressed)),
            )
        )

    def restore(self, data: bytes) -> None:
        """Replace the state. A damaged snapshot raises `SnapshotError` and changes nothing."""
        state = snapshot.decode(data)
        self._rows, self._arrived, self._arrived_count = state.rows, [], 0
        self._contacts.restore(*state.key_sets[:2])
        self._settled.restore(*state.key_sets[2:])
        self._unaddressed = Counter(state.summary.unaddressed)
        self._register = Register(state.summary.incidents)
        self._stale = True

    def _described(self, incident: Incident) -> tuple[Tally, Record]:
        known = self._records.get(incident.id)
        if known and known[0] is incident.tally and known[1]["status"] == incident.status:
            return known
        return incident.tally, incident.record()

    def _notices(self, *, hold_back: bool) -> list[Record]:
        self._refresh()
        now = self._clock()
        due = (each.notice(now, hold_back=hold_back) for each in self._register.incidents.values())
        return list(filter(None, due))

    def _refresh(self) -> None:
        if self._stale:
            self._evaluate()
        self._register.close_quiet(self._clock())

    def _take_in(self) -> None:
        if not self._arrived:
            return
        earlier = len(self._rows)
        rows = self._rows = Rows.join([self._rows, *self._arrived])
        self._arrived, self._arrived_count = [], 0
        order = np.argsort(rows.fingerprint)
        # Of equal flows the first to arrive stays: it may carry a mark already.
        firsts = np.minimum.reduceat(order, starts(rows.fingerprint[order]).nonzero()[0])
        new = np.zeros(len(rows), np.bool_)
        new[firsts] = True
        arrived = rows.fingerprint[earlier:]
        new[earlier:] &= ~self._settled.any_between(arrived, arrived)
        self._rows = rows if new.all() else rows.take(new.nonzero()[0])
        self.uncounted["resent"] += len(rows) - len(self._rows)

    def _evaluate(self) -> None:
        self._take_in()
        self._stale = False
        rows = self._rows
        scene = Scene(rows, self._contacts, self._unaddressed)
        claims = first_claims = claim(scene, ~scene.nothing())
        silenced = allowed(self._allow, rows, claims)
        if silenced.any():
            self._count_silenced(silenced, claims)
            # What is left of an incident must stand without the allowed flows.
            claims = claim(scene, ~silenced)
            claims[allowed(self._allow, rows, claims)] = 0
        self._register.update(scene, claims, self._clock())
        if len(rows) > self._capacity or len(self._register.ended()) > MOST_ENDED:
            self._make_room(scene, np.where(silenced, first_claims, claims))

    def _count_silenced(self, silenced: Mask, claims: Claims) -> None:
        counts = np.bincount(claims[silenced & ~self._rows.having(Trait.SILENCED)])
        for code in counts.nonzero()[0].tolist():
            self.silenced[RULE_BY_CODE[code].family] += int(counts[code])
        self._rows.traits = self._rows.traits | silenced * np.uint16(Trait.SILENCED)

    def _make_room(self, scene: Scene, claims: Claims) -> None:
        """Fold flows into their incidents' tallies; then, if need be, let unclaimed ones go."""
        rows, register = self._rows, self._register
        may_seed = claims != 0
        for incident in register.ended():
            may_seed[register.members.get(incident.id, [])] = False
        seeds = scene.nothing()
        seeds[_latest_of_each_key(scene, claims, may_seed)[-self._capacity // 8 :]] = True
        for name, members in register.members.items():
            if len(gone := members[~seeds[members]]):
                settle(register.incidents[name], Tally.of(rows, claims, gone))
        register.forget_oldest()
        self._settled.add(rows.fingerprint[(claims != 0) & ~seeds])

        (unclaimed,) = (claims == 0).nonzero()
        room = self._capacity // 2 - int(np.count_nonzero(seeds))
        if len(unclaimed) > room:
            self.uncounted["forgotten"] += len(unclaimed) - room
            unclaimed = _most_promising(scene, unclaimed, room)
        rows.seed = claims * seeds
        seeds[unclaimed] = True
        self._rows = rows.take(seeds.nonzero()[0])


def _latest_of_each_key(scene: Scene, claims: Claims, marked: Mask) -> Indexes:
    """One flow is enough to keep a rule in force for the flows that follow it."""
    keys = np.zeros(len(claims), np.uint64)
    for code in np.bincount(claims[marked]).nonzero()[0].tolist():
        own = claims == code
        keys[own] = RULE_BY_CODE[code].key(scene)[own]
    chosen, groups, _ = scene.series(marked, mix(keys, claims))
    return np.sort(chosen[np.roll(starts(groups), -1)])


def _most_promising(scene: Scene, rows: Indexes, count: int) -> Indexes:
    """Prefer recent flows, of sources that come back, but not a chatty client's thousandth."""
    age = len(scene.rows) - rows
    returning = np.minimum(_company(scene.source[rows]), 16) ** 2
    chatty = np.maximum(_company(scene.conversation[rows]) / 64, 1)
    return rows[np.argpartition(age * chatty / returning, count)[:count]]


def _company(keys: Keys) -> Indexes:
    """For each key, how often it occurs."""
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[places]
