"""Which suspects get an explanation. One costs as much as many verdicts."""

import time
from collections import Counter

import numpy as np

from flowsieve.arrays import Indexes
from flowsieve.context.keys import Keys, mix
from flowsieve.context.records import HOUR
from flowsieve.detection.verdicts import Verdicts
from flowsieve.incidents.kinds import SURE_SCORE
from flowsieve.incidents.suspects import EXPLANATION, Suspects
from flowsieve.schema import FAMILIES

_FLOWS_A_BATCH = 8
# As many as an incident shows.
_FLOWS_AN_HOUR = 3
_MOST_REMEMBERED = 10_000


class ExplanationSampler:
    """Explains a few sure flows an hour for each host and family, the busiest hosts first."""

    def __init__(self) -> None:
        self._explained: Counter[tuple[str, int]] = Counter()

    def explain(self, site: str, verdicts: Verdicts, suspects: Suspects, rows: Indexes) -> None:
        """`rows` are the suspects' places among the verdicts."""
        found = suspects.rows
        (sure,) = (found["is_attack"] & (found["score"] >= SURE_SCORE)).nonzero()
        if not len(sure):
            return
        family = found["family"][sure]
        by_victim = found["is_probe"][sure] | (family == FAMILIES.index("dos"))
        hosts = np.where(by_victim, found["destination"][sure], found["source"][sure])
        hours = np.nan_to_num(found["start"][sure], nan=time.time()) // HOUR
        keys = mix(hosts, family, hours.astype(np.uint64))
        if len(self._explained) > _MOST_REMEMBERED:
            self._explained.clear()
        places = last_of_each(mix(hosts, family))[:_FLOWS_A_BATCH]
        counted = [(site, key) for key in keys[places].tolist()]
        self._explained.update(counted)
        chosen = sure[places[[self._explained[each] <= _FLOWS_AN_HOUR for each in counted]]]
        for at, reasons in zip(chosen, verdicts.explain(rows[chosen]), strict=True):
            suspects.texts[at, EXPLANATION] = reasons


def last_of_each(keys: Keys) -> Indexes:
    """The last place of each key, the commonest keys first."""
    _, places, counts = np.unique(keys[::-1], return_index=True, return_counts=True)
    return len(keys) - 1 - places[np.argsort(-counts, kind="stable")]
