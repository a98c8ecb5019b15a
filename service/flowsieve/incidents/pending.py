"""Groups of flows that are not yet enough for an incident."""

from collections import Counter, OrderedDict

import numpy as np

from flowsieve.incidents import grouping
from flowsieve.incidents.suspects import Suspects

MOST_ROWS = 200_000
_MOST_IN_A_GROUP, _MOST_HOURS = 20_000, 10_000
_ROWS_OF_OVERHEAD = 4


class PendingGroups:
    def __init__(self) -> None:
        self.unaddressed: Counter[int] = Counter()
        """How many flows had no addresses, by hour. Such attacks must be a share of them."""
        self._groups: OrderedDict[tuple[str, int], Suspects] = OrderedDict()
        self._rows = 0

    def add(self, site: str, group: int, flows: Suspects, gap: float) -> Suspects | None:
        """Give the group's flows once they are enough, and keep them until then."""
        start = flows.rows["start"][0]
        if (earlier := self._groups.pop((site, group), None)) is not None:
            self._rows -= len(earlier) + _ROWS_OF_OVERHEAD
            flows = Suspects.join([earlier, flows]).in_time_order()
        for episode in grouping.episodes(flows, gap):
            first, last = episode.rows["start"][0], episode.rows["start"][-1]
            if first <= start <= last and grouping.are_enough(episode.rows, self.unaddressed):
                return episode
        # A copy, since a slice would keep its whole batch in memory.
        recent = np.flatnonzero(flows.rows["start"] >= start - gap)
        self._groups[site, group] = kept = flows[recent[-_MOST_IN_A_GROUP:]]
        self._rows += len(kept) + _ROWS_OF_OVERHEAD
        return None

    def trim(self) -> int:
        """Forget the least recent groups past the limit, and say how many flows they had."""
        forgotten = 0
        while self._rows > MOST_ROWS:
            _, flows = self._groups.popitem(last=False)
            self._rows -= len(flows) + _ROWS_OF_OVERHEAD
            forgotten += len(flows)
        for hour in list(self.unaddressed)[:-_MOST_HOURS]:
            del self.unaddressed[hour]
        return forgotten
