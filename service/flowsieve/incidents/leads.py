"""Leads: suspicious conversations, ranked. Those that are in an incident come first."""

from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import compress

import numpy as np

from flowsieve.context.keys import Keys
from flowsieve.context.records import DAY
from flowsieve.incidents.changes import Record
from flowsieve.incidents.grouping import conversation_keys, could_be_software, groups, service_keys
from flowsieve.incidents.reasons import conversation_reason, factors
from flowsieve.incidents.summary import RECENT_VALUES, Conversation, Timeline
from flowsieve.incidents.suspects import Suspects
from flowsieve.schema import FAMILIES
from flowsieve.times import iso_time

MOST_LEADS = 500
_BEST_SCORES = 4
_STALE_SECONDS = 7 * DAY


@dataclass(slots=True)
class Lead:
    site: str
    key: int
    recent: Suspects
    best: list[float] = field(default_factory=list)
    flows: int = 0
    incident: str | None = None

    @property
    def id(self) -> str:
        return blake2b(f"{self.site} {self.key}".encode(), digest_size=8).hexdigest()

    @property
    def suspicion(self) -> float:
        """The mean of its best few scores. One that it lacks counts as half of the lowest."""
        lacking = _BEST_SCORES - len(self.best)
        return (sum(self.best) + lacking * self.best[-1] / 2) / _BEST_SCORES

    @property
    def score(self) -> float:
        """From 0.5 up it is in an incident."""
        return (self.suspicion + (self.incident is not None)) / 2

    def record(self) -> Record:
        conversation, rows = Conversation.of(self.key, self.recent, None), self.recent.rows
        timeline = Timeline()
        timeline.add(rows["start"])
        first = max(conversation.last - conversation.context["conversation_age"], 0)
        return {
            "id": self.id,
            "site": self.site or None,
            "source": conversation.source,
            "destination": conversation.destination,
            "port": conversation.port,
            "protocol": conversation.protocol,
            "name": conversation.name,
            "score": round(self.score, 6),
            "family": FAMILIES[rows["family"][rows["score"].argmax()]],
            "attack_type": conversation.attack_type,
            "reason": conversation_reason(conversation),
            "factors": factors(conversation),
            "flows": max(self.flows, int(conversation.context["calls"])),
            "first_seen": iso_time(first),
            "last_seen": iso_time(conversation.last),
            "incident": self.incident,
            "timeline": timeline.record(),
            "gaps": conversation.gaps,
            "sizes": conversation.sizes,
        }


class Leads:
    def __init__(self) -> None:
        self.by_key: dict[tuple[str, int], Lead] = {}
        self._changed: set[tuple[str, int]] = set()
        self._dropped: list[str] = []
        self._published: set[tuple[str, int]] = set()

    def add(self, site: str, suspects: Suspects) -> None:
        """`suspects` are in time order."""
        if not len(suspects):
            return
        keys, scores = conversation_keys(suspects.rows), suspects.rows["score"]
        kept = self._contenders(site, keys, scores)
        for key, places in groups(keys[kept]):
            places = kept[places]
            recent = suspects[places[-RECENT_VALUES:]]
            lead = self.by_key.get((site, key))
            if lead is None:
                lead = self.by_key[site, key] = Lead(site, key, recent)
            else:
                lead.recent = Suspects.join([lead.recent, recent]).in_time_order()[-RECENT_VALUES:]
            best = np.sort(scores[places])[-_BEST_SCORES:].tolist()
            lead.best = sorted(lead.best + best, reverse=True)[:_BEST_SCORES]
            lead.flows += len(places)
            self._changed.add((site, key))

    def set_incident(self, site: str, keys: list[int], incident: str | None) -> None:
        for key in keys:
            if (lead := self.by_key.get((site, key))) and lead.incident != incident:
                lead.incident = incident
                self._changed.add((site, key))

    def move(self, from_incident: str, to_incident: str) -> None:
        for key, lead in self.by_key.items():
            if lead.incident == from_incident:
                lead.incident = to_incident
                self._changed.add(key)

    def drop_software(self, site: str, services: Keys) -> None:
        keys = [key for key in self.by_key if key[0] == site]
        latest = Suspects.join([self.by_key[key].recent[-1:] for key in keys]).rows
        for key in compress(
            keys, np.isin(service_keys(latest), services) & could_be_software(latest)
        ):
            self._drop(key)

    def _drop(self, key: tuple[str, int]) -> None:
        lead = self.by_key.pop(key)
        self._changed.discard(key)
        if key in self._published:
            self._published.remove(key)
            self._dropped.append(lead.id)

    def trim(self) -> None:
        """Keep the best. One that has been silent for a week goes first."""
        if len(self.by_key) <= MOST_LEADS:
            return
        last = {key: float(lead.recent.rows["start"][-1]) for key, lead in self.by_key.items()}
        stale = float(np.quantile(list(last.values()), 0.95)) - _STALE_SECONDS
        ranked = sorted(last, key=lambda key: (last[key] > stale, self.by_key[key].score))
        for key in ranked[:-MOST_LEADS]:
            self._drop(key)

    def take_changes(self) -> tuple[list[Record], list[str]]:
        records = [self.by_key[key].record() for key in sorted(self._changed)]
        self._published |= self._changed
        dropped, self._changed, self._dropped = self._dropped, set(), []
        return records, [each for each in dropped if each not in {r["id"] for r in records}]

    def _contenders(self, site: str, keys: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The places of the known leads, and of the new ones that score highest."""
        known = np.array([key for own, key in self.by_key if own == site], np.uint64)
        by_score = keys[np.argsort(-scores, kind="stable")]
        firsts = np.sort(np.unique(by_score, return_index=True)[1])[:MOST_LEADS]
        return np.flatnonzero(np.isin(keys, np.concatenate([known, by_score[firsts]])))
