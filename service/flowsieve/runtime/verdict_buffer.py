"""Verdicts that wait to be counted. Counting has a fixed cost, so small batches are merged."""

import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from flowsieve.arrays import Matrix
from flowsieve.context.context import Seen
from flowsieve.context.records import HOUR
from flowsieve.detection.bundle import Scores
from flowsieve.detection.detector import Detector
from flowsieve.detection.verdicts import Verdicts
from flowsieve.flows.flows import Flows
from flowsieve.flows.plan import Plan
from flowsieve.flows.table import Ids, concatenate
from flowsieve.incidents.sampling import ExplanationSampler
from flowsieve.incidents.selection import Evidence, evidence_of, has_evidence
from flowsieve.incidents.suspects import Suspects
from flowsieve.runtime.checkpoints import Ticket
from flowsieve.runtime.state import Positions

_SMALL_BATCH = 1024
# Lone flows are merged as they come: a thousand at once would hold up a request for 10 ms.
_TINY_BATCH, _TINY_BATCHES_A_MERGE = 2, 16
# In memory, a batch of one record takes about as much as this many in a large batch.
_RECORDS_PER_BATCH = 8
_BYTES_PER_RECORD = 2048


class Judged(NamedTuple):
    detector: Detector
    verdicts: Verdicts
    seen: Seen | None
    site: str

    @property
    def is_only_a_count(self) -> bool:
        """Of benign flows with no addresses and no times, the tracker needs only their number."""
        verdicts = self.verdicts
        is_timed = "start" in verdicts.flows.plan.columns
        return self.seen is None and not len(verdicts.attack_rows) and not is_timed


@dataclass
class Waiting:
    batches: list[Judged] = field(default_factory=list)
    benign_by_site: Counter[str] = field(default_factory=Counter)
    tickets: list[Ticket] = field(default_factory=list)
    positions: dict[str, str | None] = field(default_factory=dict)
    _plans: set[Plan] = field(default_factory=set)
    _tiny_in_a_row: int = 0

    def hold(self, plan: Plan) -> int:
        """The bytes that a plan's header adds. Batches share plans, so each counts once."""
        if plan in self._plans:
            return 0
        self._plans.add(plan)
        return sum(map(sys.getsizeof, plan.header))

    def append(self, batch: Judged) -> None:
        self.batches.append(batch)
        self._tiny_in_a_row = self._tiny_in_a_row + 1 if len(batch.verdicts) <= _TINY_BATCH else 0
        if self._tiny_in_a_row == _TINY_BATCHES_A_MERGE:
            last = slice(-self._tiny_in_a_row, None)
            self._tiny_in_a_row = 0
            self.batches[last] = list(_merged(self.batches[last]))

    def __bool__(self) -> bool:
        return bool(self.batches or self.benign_by_site or self.tickets or self.positions)

    def evidence(self, sampler: ExplanationSampler) -> Iterator[tuple[Evidence, int]]:
        """Each with the number of buffered records that it stands for."""
        for site, flows in self.benign_by_site.items():
            hours = Counter({int(time.time() // HOUR): flows})
            yield Evidence(site, Suspects.blank(0), np.zeros(0, np.uint64), [], hours), 0
        for is_small, run in groupby(self.batches, lambda each: len(each.verdicts) < _SMALL_BATCH):
            for each in (_merged if is_small else iter)(run):
                yield evidence_of(*each, sampler), len(each.verdicts)


class VerdictBuffer:
    """Thread-safe."""

    def __init__(self) -> None:
        self.size = 0
        """A measure of the memory held, in records."""
        self._lock = threading.Lock()
        self._waiting = Waiting()

    def add(self, batch: Judged | None, ticket: Ticket | None, positions: Positions | None) -> None:
        """Keeps only what may matter, since merging holds up requests for as long as it takes."""
        with self._lock:
            if ticket:
                self._waiting.tickets.append(ticket)
            if positions:
                self._waiting.positions |= positions
            if batch and batch.is_only_a_count:
                self._waiting.benign_by_site[batch.site] += batch.verdicts.counts()["benign"]
            elif batch and has_evidence(batch.verdicts, batch.seen):
                flows = batch.verdicts.flows
                self._waiting.append(batch)
                bulk = (bytes_held(flows) + self._waiting.hold(flows.plan)) // _BYTES_PER_RECORD
                self.size += max(len(batch.verdicts), bulk) + _RECORDS_PER_BATCH

    def take(self) -> Waiting:
        with self._lock:
            taken, self._waiting, self.size = self._waiting, Waiting(), 0
        return taken


def bytes_held(flows: Flows) -> int:
    table, ids = flows.table, flows.table.ids
    size = table.numbers.nbytes + flows.features.nbytes
    size += sum(column.nbytes for column in table.texts.values())
    if isinstance(ids, Ids):
        return int(size + ids.text.nbytes)
    return int(size + sum(map(sys.getsizeof, ids or ())))


def _merged(batches: Iterable[Judged]) -> Iterator[Judged]:
    alike: defaultdict[object, list[Judged]] = defaultdict(list)
    for each in batches:
        alike[each.detector, each.verdicts.flows.plan, each.site, each.seen is None].append(each)
    for first, *others in alike.values():
        if others:
            parts = [first, *others]
            seen = [each.seen for each in parts if each.seen]
            whole = Seen.concatenate(seen) if seen else None
            # The behaviour model's features are the context's inputs, which are joined already.
            if whole and first.verdicts.features is seen[0].inputs:
                features = whole.inputs
            else:
                features = np.concatenate([each.verdicts.features for each in parts])
            verdicts = _joined([each.verdicts for each in parts], features)
            first = first._replace(verdicts=verdicts, seen=whole)
        yield first


def _joined(parts: list[Verdicts], features: Matrix) -> Verdicts:
    starts = np.cumsum([0, *map(len, parts[:-1])])
    attack_rows = np.concatenate([part.attack_rows for part in parts])
    scores = Scores(
        np.concatenate([part.score for part in parts]),
        attack_rows + np.repeat(starts, [len(part.attack_rows) for part in parts]),
        np.concatenate([part.attack_classes for part in parts]),
        np.concatenate([part.attack_confidence for part in parts]),
    )
    flows = Flows(parts[0].flows.plan, concatenate([part.flows.table for part in parts]))
    return Verdicts(flows, parts[0].bundle, scores, features)
