"""Redraws the training rows as other exporters, on other links, would have reported them."""

import numpy as np
from pydantic import Field

from flowsieve.arrays import Floats, Indexes, Mask, Matrix
from flowsieve_training.datasets.split import row_hashes
from flowsieve_training.portable.columns import (
    BYTES,
    BYTES_BACK,
    BYTES_OUT,
    DURATION,
    PACKETS,
    PACKETS_BACK,
    PACKETS_OUT,
    PROTOCOL,
    require_counters,
)
from flowsieve_training.steps import RowStep
from flowsieve_training.task import Part, Task

_COUNTS = PACKETS + BYTES
# Ethernet pads what it carries to this length, and exporters of frames count the padding.
_SHORTEST_PAYLOAD = 46
_VLAN_TAG, _IPV6_EXTRA = 4, 20
_REPORTING_WINDOW_SECONDS = 60
_MIRRORED_SHARE = 0.8


class EvenDraw(RowStep):
    """Draws rows so that no one capture, class or endlessly repeated flow outweighs the rest."""

    rows: int = Field(200_000, ge=1)
    attack_share: float = Field(0.3, gt=0, lt=1)

    def resample(self, task: Task) -> Part:
        require_counters(task)
        part = task.train
        groups = _sources(part) * len(task.classes) + part.labels
        shapes = row_hashes(
            np.column_stack([part.features[:, [PROTOCOL, *_COUNTS]], groups]).astype(np.float32)
        )
        chances = _repeats(shapes) ** -0.5
        chances /= np.sqrt(np.bincount(groups, chances)[groups])
        attack = part.labels > 0
        for rows, share in ((attack, self.attack_share), (~attack, 1 - self.attack_share)):
            chances[rows] *= share / chances[rows].sum()
        return part.take(np.random.default_rng(task.seed).choice(len(part), self.rows, p=chances))


class ExporterVariants(RowStep):
    """Each setting is the share of rows that get that treatment."""

    padded: float = Field(0.3, ge=0, le=1)
    tagged: float = Field(0.05, ge=0, le=1)
    ipv6: float = Field(0.03, ge=0, le=1)
    mirrored: float = Field(0.1, ge=0, le=1, description="Every packet is seen twice.")
    coarse_clock: float = Field(0.3, ge=0, le=1)
    one_way: float = Field(0.25, ge=0, le=1)

    def resample(self, task: Task) -> Part:
        require_counters(task)
        random, part = np.random.default_rng(task.seed), task.train
        flows = part.features.copy()

        def some(share: float) -> Mask:
            return random.random(len(flows)) < share

        flows[np.ix_(_seen_twice(part), _COUNTS)] /= 2
        for extra, share in ((_IPV6_EXTRA, self.ipv6), (_VLAN_TAG, self.tagged)):
            flows[:, BYTES] += extra * flows[:, PACKETS] * some(share)[:, None]
        padded = np.maximum(flows[:, BYTES], _SHORTEST_PAYLOAD * flows[:, PACKETS])
        # A host's own packets are captured before they are padded, so the sides differ.
        sides = some(self.padded)[:, None] & (random.random(padded.shape) < 0.75)
        flows[:, BYTES] = np.where(sides, padded, flows[:, BYTES])
        flows[np.ix_(some(self.mirrored), _COUNTS)] *= 2
        coarse = some(self.coarse_clock)
        flows[coarse, DURATION] = _coarsened(flows[coarse, DURATION], random)
        halved = some(self.one_way)
        # The victim's half of an attack is not an attack, and not ordinary either.
        replies = halved & (part.labels == 0) & (flows[:, PACKETS_BACK] > 0) & some(0.5)
        flows[replies] = one_way(flows[replies], reply=True)
        requests = halved & ~replies & (flows[:, PACKETS_OUT] > 0)
        flows[requests] = one_way(flows[requests], reply=False)
        return Part(flows, part.labels, part.weights, part.sources)


def one_way(flows: Matrix, *, reply: bool) -> Matrix:
    """The record that a one-way exporter makes of one side of each flow."""
    halves = flows.copy()
    if reply:
        halves[:, [PACKETS_OUT, BYTES_OUT]] = flows[:, [PACKETS_BACK, BYTES_BACK]]
    halves[:, [PACKETS_BACK, BYTES_BACK]] = np.nan
    halves[halves[:, PACKETS_OUT] == 1, DURATION] = 0
    return halves


def _coarsened(seconds: Matrix, random: np.random.Generator) -> Floats:
    """Whole seconds, no duration at all as from some NetFlow probes, or a cloud log's window."""
    count = len(seconds)
    whole = np.floor(seconds + random.random(count))
    window = whole + random.integers(_REPORTING_WINDOW_SECONDS + 1, size=count)
    return np.choose(random.integers(3, size=count), [whole, np.zeros(count), window])


def _seen_twice(part: Part) -> Mask:
    """Find the flows of captures whose mirror port copied every packet twice."""
    sources, even = _sources(part), (part.features[:, _COUNTS] % 2 == 0).all(axis=1)
    counted = part.features[:, PACKETS_OUT] > 0
    mirrored = np.bincount(sources, even & counted) > _MIRRORED_SHARE * np.bincount(
        sources, counted
    )
    twice: Mask = even & mirrored[sources]
    return twice


def _sources(part: Part) -> Indexes:
    return np.zeros(len(part), np.intp) if part.sources is None else part.sources


def _repeats(values: np.ndarray) -> Floats:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[inverse].astype(np.float64)
