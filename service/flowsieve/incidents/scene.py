"""The retained flows as the rules see them, and the ways to count them over event time.

Every answer depends on the set of flows alone, never on the order in which they came.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowsieve.arrays import Floats, Indexes, Mask
from flowsieve.incidents.contacts import Contacts, contact_codes, service_of
from flowsieve.incidents.keys import Keys, mix, starts
from flowsieve.incidents.rows import Rows
from flowsieve.incidents.traits import TCP, Trait

FIRST_EPHEMERAL_PORT = 32768
_FIRST_UNPRIVILEGED_PORT = 1024


class Scene:
    def __init__(self, rows: Rows, contacts: Contacts, unaddressed: Mapping[int, int]) -> None:
        self.rows = rows
        self.contacts = contacts
        self.unaddressed = unaddressed
        self.background: Mask = self.nothing()
        """Probes from the Internet at large, once the rules have found them."""
        self._by_time = np.argsort(rows.start, kind="stable")
        self._place_bits = np.uint64(len(rows).bit_length())

    def nothing(self) -> Mask:
        return np.zeros(len(self.rows), np.bool_)

    @cached_property
    def source(self) -> Keys:
        return mix(self.rows.source)

    @cached_property
    def destination(self) -> Keys:
        return mix(self.rows.destination)

    @cached_property
    def pair(self) -> Keys:
        return mix(self.source, self.destination >> np.uint64(1))

    @cached_property
    def port(self) -> NDArray[np.int32]:
        return service_of(self.rows.protocol, self.rows.port)

    @cached_property
    def conversation(self) -> Keys:
        """One source and one port of one destination."""
        return mix(self.pair, self.port)

    @cached_property
    def source_and_port(self) -> Keys:
        return mix(self.source, self.port)

    @cached_property
    def tcp(self) -> Mask:
        tcp: Mask = self.rows.protocol == TCP
        return tcp

    @cached_property
    def attack(self) -> Mask:
        return self.rows.family >= 0

    @cached_property
    def failed(self) -> Mask:
        failed = self.rows.having(Trait.FAILED)
        halves = failed & self.rows.having(Trait.ONE_WAY)
        if halves.any():
            failed &= ~self._replies(halves & self.tcp) & ~(halves & ~self.tcp & self.known)
        return failed

    @cached_property
    def known(self) -> Mask:
        """Failed flows to a service that has answered the same source at some time."""
        (failed,) = self.rows.having(Trait.FAILED).nonzero()
        known = self.nothing()
        known[failed] = self.contacts.ever_answered(self.codes(failed))
        return known

    @cached_property
    def probe(self) -> Mask:
        """Failed flows that could be looking for something, unlike a server's stray packets."""
        rows = self.rows
        stray = (rows.source_port < _FIRST_UNPRIVILEGED_PORT) & (rows.port >= FIRST_EPHEMERAL_PORT)
        return self.failed & ~stray & ~rows.having(Trait.BULKY)

    def codes(self, chosen: Indexes) -> Keys:
        rows = self.rows
        return contact_codes(
            rows.source[chosen], rows.destination[chosen], self.port[chosen], rows.start[chosen]
        )

    def series(self, marked: Mask, key: Keys) -> tuple[Indexes, Keys, Floats]:
        """Order the marked rows by key, then time. Give them with their groups and times."""
        chosen = self._by_time[marked[self._by_time]]
        # One plain sort does for both, with each row's place in time in the key's low bits.
        bits = self._place_bits
        packed = key[chosen] >> bits << bits | np.arange(len(chosen), dtype=np.uint64)
        packed.sort()
        groups = packed >> bits
        chosen = chosen[(packed ^ groups << bits).view(np.int64)]
        return chosen, groups, self.rows.start[chosen]

    def burst(self, marked: Mask, key: Keys, *limits: tuple[int, float]) -> Mask:
        """Mark the rows that are among `count` of one key within `seconds`, for any limit."""
        found = self.nothing()
        if np.count_nonzero(marked) >= min(count for count, _ in limits):
            chosen, groups, times = self.series(marked, key)
            for count, seconds in limits:
                ends = slice(count - 1, None)
                begins = slice(max(len(chosen) - count + 1, 0))
                full = (groups[ends] == groups[begins]) & (times[ends] - times[begins] <= seconds)
                found[chosen[_covered(full, count)]] = True
        return found

    def variety(self, marked: Mask, key: Keys, item: Keys, *limits: tuple[int, float]) -> Mask:
        """Like `burst`, but count distinct items. `item` must tell keys apart as well."""
        found = self.nothing()
        if np.count_nonzero(marked) >= min(count for count, _ in limits):
            chosen, groups, times = self.series(marked, item)
            for count, seconds in limits:
                fresh = self.nothing()
                fresh[chosen[_breaks(groups, times, seconds)]] = True
                found |= self.burst(fresh, key, (count, seconds))
        return found

    def steady(self, marked: Mask, key: Keys, count: int, longest: float, jitter: float) -> Mask:
        """Mark runs of `count` rows whose intervals vary by at most `jitter` of their mean."""
        found = self.nothing()
        chosen, groups, times = self.series(marked, key)
        if len(chosen) >= count:
            gaps = np.clip(np.diff(times), 0, longest * 4)
            mean, square = (_moving_mean(values, count - 1) for values in (gaps, gaps * gaps))
            full = (groups[count - 1 :] == groups[: 1 - count]) & (mean >= 1) & (mean <= longest)
            full &= square - mean * mean <= (jitter * mean) ** 2
            found[chosen[_covered(full, count)]] = True
        return found

    def grow(self, seeds: Mask, marked: Mask, key: Keys, gap: float) -> Mask:
        """Extend seeds to the marked rows of their keys, up to a silence longer than `gap`."""
        found = self.nothing()
        if seeds.any():
            chosen, groups, times = self.series(marked, key)
            run = np.cumsum(_breaks(groups, times, gap))
            seeded = np.zeros(len(chosen) + 1, np.bool_)
            seeded[run[seeds[chosen]]] = True
            found[chosen[seeded[run]]] = True
        return found

    def runs(self, marked: Mask, key: Keys, gap: float) -> Iterator[Indexes]:
        """Give each key's marked rows in time order, cut at each silence longer than `gap`."""
        if marked.any():
            chosen, groups, times = self.series(marked, key)
            yield from np.split(chosen, np.flatnonzero(_breaks(groups, times, gap))[1:])

    def _replies(self, halves: Mask) -> Mask:
        """Of two one-way records that mirror each other, mark the later, or else the smaller."""
        rows = self.rows
        near, far = mix(rows.source, rows.source_port), mix(rows.destination, rows.port)
        chosen, groups, times = self.series(halves, near + far)
        first = starts(groups)
        opener = np.flatnonzero(first)[np.cumsum(first) - 1]
        # Among the records that tie for first, the bigger packet and the higher port open.
        size = rows.bytes[chosen] // np.maximum(rows.packets[chosen], 1)
        rank = (size.astype(np.int64) << 17) + rows.source_port[chosen]
        rank[times > times[opener]] = -2
        best = np.zeros(len(chosen), np.intp)
        if len(chosen):
            winning = rank == np.maximum.reduceat(rank, first.nonzero()[0])[np.cumsum(first) - 1]
            best[opener[winning]] = chosen[winning]
        replies = self.nothing()
        replies[chosen] = near[chosen] != near[best[opener]]
        return replies


def _breaks(groups: Keys, times: Floats, gap: float) -> Mask:
    breaks = starts(groups)
    breaks[1:] |= np.diff(times) > gap
    return breaks


def _covered(begins: Mask, width: int) -> Indexes:
    """Give the places inside any window of this width that begins at a marked place."""
    if not begins.any():
        return np.empty(0, np.intp)
    edges = np.zeros(len(begins) + width, np.int8)
    edges[:-width] += begins
    edges[width:] -= begins
    return np.flatnonzero(np.cumsum(edges, dtype=np.int32))


def _moving_mean(values: NDArray[Any], width: int) -> Floats:
    totals = np.concatenate([[0], np.cumsum(values)])
    means: Floats = (totals[width:] - totals[:-width]) / width
    return means
