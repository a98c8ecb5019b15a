"""Redraws the training rows as other exporters, on other links, would have reported them."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from flowsieve.arrays import Floats, Mask, Matrix
from flowsieve_training.core.steps import RowStep
from flowsieve_training.core.task import Part, Task
from flowsieve_training.portable.columns import (
    BYTES,
    BYTES_BACK,
    BYTES_OUT,
    DURATION,
    PACKETS,
    PACKETS_BACK,
    PACKETS_OUT,
    require_counters,
    sources_of,
)

_COUNTS = PACKETS + BYTES
# Ethernet pads what it carries to this length, and exporters of frames count the padding.
_SHORTEST_PAYLOAD = 46
_VLAN_TAG, _IPV6_EXTRA = 4, 20
_REPORTING_WINDOW_SECONDS = 60
_MIRRORED_SHARE = 0.7


class Unmirror(RowStep):
    """Halves the flows of captures whose mirror port copied every packet twice."""

    share: float = Field(0.7, ge=0, le=1, description="The rest stay, as such sensors are common.")

    def resample(self, task: Task) -> Part:
        require_counters(task)
        part, sources = task.train, sources_of(task.train)
        flows, counted = part.features.copy(), part.features[:, PACKETS_OUT] > 0
        even = counted & (flows[:, _COUNTS] % 2 == 0).all(axis=1)
        mirrored = np.bincount(sources, even) > _MIRRORED_SHARE * np.bincount(sources, counted)
        chosen = np.random.default_rng(task.seed).random(len(part)) < self.share
        flows[:, _COUNTS] /= 1 + (even & mirrored[sources] & chosen)[:, None]
        return replace(part, features=flows)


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

        for extra, share in ((_IPV6_EXTRA, self.ipv6), (_VLAN_TAG, self.tagged)):
            flows[:, BYTES] += extra * flows[:, PACKETS] * some(share)[:, None]
        padded = np.maximum(flows[:, BYTES], _SHORTEST_PAYLOAD * flows[:, PACKETS])
        # A host's own packets are captured before they are padded, so the sides differ.
        sides = some(self.padded)[:, None] & (random.random(padded.shape) < 0.75)
        flows[:, BYTES] = np.where(sides, padded, flows[:, BYTES])
        flows[:, _COUNTS] *= 1 + some(self.mirrored)[:, None]
        coarse = some(self.coarse_clock)
        flows[coarse, DURATION] = _coarsened(flows[coarse, DURATION], random)
        halved = some(self.one_way)
        # The victim's half of an attack is not an attack, and not ordinary either.
        replies = halved & (part.labels == 0) & (flows[:, PACKETS_BACK] > 0) & some(0.5)
        flows[replies] = one_way(flows[replies], reply=True)
        requests = halved & ~replies & (flows[:, PACKETS_OUT] > 0)
        flows[requests] = one_way(flows[requests], reply=False)
        return replace(part, features=flows)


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
