"""How far the traffic that a bundle calls benign is from the benign traffic it was trained on."""

import math
import time
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from flowsieve.arrays import Floats, Matrix
from flowsieve.context.inputs import OF_THE_FLOW
from flowsieve.detection.manifest import Manifest, Profile
from flowsieve.detection.verdicts import Verdicts
from flowsieve.detection.wording import wording
from flowsieve.flows.plan import Plan

if TYPE_CHECKING:
    from prometheus_client import Gauge

LIMIT = 0.25
FEWEST_FLOWS = 200
SAMPLE_FLOWS = 2048
HALF_LIFE_SECONDS = 1800

_ARRIVALS_PER_MERGE = 256
_SECONDS_PER_AGEING = 10
# Chance alone takes a sample of n flows further than this / sqrt(n) once in 1,500 times.
_CHANCE = 2
# In a flood, what stage 1 misses can outnumber the benign flows.
_MISSED_SHARE = 0.01
# Values this close count as equal, since exporters round differently.
_TOLERANCE = 1e-3
_FIELDS_NAMED = 3


class Drift:
    """Keeps an even sample of benign flows, in fixed memory.

    Each flow draws a ticket between 0 and 1, and the lowest tickets stay. Once the sample is
    full few tickets can win, so the flows between winners are counted and not looked at.
    """

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.merges = 0
        """Goes up when the sample has changed enough for the distances to be worth taking again."""
        self._reference = _Reference(manifest)
        self._random = np.random.default_rng(0)
        self._flows = [np.empty((0, len(manifest.inputs)), np.float32)]
        self._tickets = [np.empty(0)]
        self._highest_ticket = 1.0
        self._until_next = self._arrivals = 0
        self._attacks = self._others = 0.0
        self._plan: Plan | None = None

    def add(self, verdicts: Verdicts) -> None:
        count, attacks = len(verdicts.score), len(verdicts.attack_rows)
        self._attacks += attacks
        self._others += count - attacks
        first = self._until_next
        if first >= count:
            self._until_next -= count
            return
        self._until_next = int(self._random.geometric(self._highest_ticket)) - 1
        tickets = self._random.random(count - first)
        tickets[0] *= self._highest_ticket
        benign = verdicts.score[first:] < self.manifest.thresholds.attack
        rows = np.flatnonzero(benign & (tickets < self._highest_ticket))
        if len(rows):
            self._plan = verdicts.flows.plan
            self._flows.append(verdicts.features[first + rows])
            self._tickets.append(tickets[rows])
            self._arrivals += len(rows)
            if self._arrivals >= _ARRIVALS_PER_MERGE:
                self._merge()

    def age(self, half_lives: float) -> None:
        """Let later flows count for more than those so far. None leaves until it is replaced."""
        growth = 2 ** min(half_lives, 30)
        self._tickets = [np.minimum(np.concatenate(self._tickets) * growth, 1)]
        self._highest_ticket = min(self._highest_ticket * growth, 1)
        self._until_next = int(self._random.geometric(self._highest_ticket)) - 1
        self._attacks /= growth
        self._others /= growth

    def distances(self) -> dict[str, float]:
        """For each input, the largest gap between the two distributions, from 0 to 1.

        What chance or missed attacks could explain is taken off. Too few flows give no entry.
        """
        if self._arrivals:
            self._merge()
        missed = _MISSED_SHARE * self._attacks / max(self._others, 1)
        return {
            name: round(max(gap - _CHANCE / math.sqrt(flows) - missed, 0), 4)
            for name, (gap, flows) in self._reference.gaps(self._flows[0]).items()
        }

    def drifted(self) -> dict[str, float]:
        """The fields past the limit, under the user's names, the furthest first."""
        distances = self.distances()
        found = [
            (wording(self._plan, given).name, distances[given.name])
            for given in self.manifest.inputs
            if self._plan and distances.get(given.name, 0) > LIMIT
        ]
        return dict(sorted(found, key=lambda field: -field[1]))

    def warning(self) -> str | None:
        if not (drifted := list(self.drifted().items())):
            return None
        fields = ", ".join(f"{name} ({distance:.2f})" for name, distance in drifted[:_FIELDS_NAMED])
        more = f" and {len(drifted) - _FIELDS_NAMED} more" if len(drifted) > _FIELDS_NAMED else ""
        advice = "Fit"
        if self._plan and (self._plan.feed.units_may_vary or self.manifest.view != "portable"):
            advice = "Check the exporter's units; if they are right, fit"
        return (
            f"Drift: this traffic is unlike what '{self.manifest.name}' was trained on, in "
            f"{fields}{more}, so its verdicts are less reliable. "
            f"{advice} the bundle to this network with `flowsieve adapt`."
        )

    def _merge(self) -> None:
        # Newest first, so that of two expired tickets the older flow goes.
        tickets, flows = np.concatenate(self._tickets)[::-1], np.concatenate(self._flows)[::-1]
        kept = np.argsort(tickets, kind="stable")[:SAMPLE_FLOWS][::-1]
        self._tickets, self._flows = [tickets[kept]], [flows[kept]]
        if len(kept) == SAMPLE_FLOWS:
            self._highest_ticket = float(tickets[kept[0]])
        self._arrivals = 0
        self.merges += 1


class _Reference:
    """Each training network's benign distribution, as the share of flows below fixed marks."""

    def __init__(self, manifest: Manifest) -> None:
        profile = manifest.profile or Profile(benign={}, overall={})
        self._inputs: list[tuple[int, str, Matrix, Floats]] = []
        for column, given in enumerate(manifest.inputs):
            # Counts and ages in the context differ on every network, and grow as it is watched.
            if manifest.reads_context and given.name not in OF_THE_FLOW:
                continue
            if pooled := profile.benign.get(given.name):
                networks = [
                    pooled,
                    *(own.get(given.name, pooled) for own in profile.networks.values()),
                ]
                values = np.unique(pooled)
                margin = np.maximum(np.abs(values) * _TOLERANCE, 1e-9)
                marks = np.sort(np.concatenate([values - margin, values + margin]))
                shares = np.array([np.searchsorted(own, marks) / len(own) for own in networks])
                self._inputs.append((column, given.name, marks.astype(np.float32), shares))

    def gaps(self, sample: Matrix) -> dict[str, tuple[float, int]]:
        """Give each input's gap to the nearest blend of networks, and how many flows show it."""
        columns = np.sort(sample.T[[column for column, *_ in self._inputs]])  # blanks go last
        filled = (~np.isnan(columns)).sum(axis=1).tolist()
        compared = {
            name: (np.searchsorted(columns[at], marks) / filled[at], shares, filled[at])
            for at, (_, name, marks, shares) in enumerate(self._inputs)
            if filled[at] >= FEWEST_FLOWS
        }
        if not compared:
            return {}
        live, networks, _ = zip(*compared.values(), strict=True)
        blend = _nearest_blend(np.concatenate(networks, axis=1), np.concatenate(live))
        return {
            name: (float(np.abs(seen - blend @ shares).max()), flows)
            for name, (seen, shares, flows) in compared.items()
        }


def _nearest_blend(networks: Floats, live: Floats) -> Floats:
    """Fit shares that sum to one by least squares, dropping networks until none is negative."""
    gaps = networks - live
    products = gaps @ gaps.T + 1e-6 * np.eye(len(gaps))
    used = np.arange(len(gaps))
    while True:
        weights = np.linalg.solve(products[np.ix_(used, used)], np.ones(len(used)))
        if weights.min() >= 0:
            return np.bincount(used, weights / weights.sum(), len(gaps)).astype(np.float64)
        used = np.delete(used, weights.argmin())


class DriftMonitor:
    """Exports each bundle's distances, with recent traffic counting most. For one thread."""

    def __init__(self) -> None:
        self._gauge = _distance_gauge()
        self._drifts: dict[str, Drift] = {}
        self._exported: dict[str, dict[str, float]] = {}
        self._aged_at = time.monotonic()

    def add(self, verdicts: Verdicts) -> None:
        if (elapsed := time.monotonic() - self._aged_at) > _SECONDS_PER_AGEING:
            self._aged_at += elapsed
            for each in self._drifts.values():
                each.age(elapsed / HALF_LIFE_SECONDS)
                self._export(each)
        manifest = verdicts.manifest
        drift = self._drifts.get(manifest.name)
        if drift is None or drift.manifest.version != manifest.version:
            drift = self._drifts[manifest.name] = Drift(manifest)
            self._export(drift)
        merges = drift.merges
        drift.add(verdicts)
        if drift.merges != merges:
            self._export(drift)

    def _export(self, drift: Drift) -> None:
        name = drift.manifest.name
        distances = drift.distances()
        # With several workers a series cannot be taken back, so one that has ended reads zero.
        for feature in self._exported.get(name, {}) | distances:
            self._gauge.labels(name, feature).set(distances.get(feature, 0))
        self._exported[name] = distances


@cache
def _distance_gauge() -> Gauge:
    from prometheus_client import Gauge  # `classify` measures drift too, and exports nothing

    return Gauge(
        "flowsieve_drift_distance",
        "How far recent benign flows are from the training distribution, from 0 to 1.",
        ["model", "feature"],
        multiprocess_mode="livemax",
    )
