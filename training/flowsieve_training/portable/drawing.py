"""Which rows the portable networks learn from, and how often."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from flowsieve.flows.protocols import UDP
from flowsieve_training.core.steps import RowStep
from flowsieve_training.core.task import Part, Task
from flowsieve_training.datasets.split import row_hashes
from flowsieve_training.portable.columns import (
    BYTES,
    PACKETS,
    PROTOCOL,
    require_counters,
    sources_of,
)

# The longest mean size of packets that are only IPv4 and TCP headers.
_HEADERS_ONLY = 64
_QUERY_BYTES, _MOST_QUERIES = (48, 250), 20
# A smaller group is not drawn more often for being small.
_SMALL_GROUP = 1000


class NoLookalikes(RowStep):
    """Drops the attacks whose counters are those of everyday traffic.

    Captures are labelled by host. From such flows a model could only learn sizes by heart.
    """

    sessions: bool = Field(True, description="Flows that were answered and carried data.")
    lookups: bool = Field(True, description="A few datagrams of the size of a DNS or NTP query.")

    def resample(self, task: Task) -> Part:
        require_counters(task)
        flows = task.train.features
        packets, sizes = flows[:, PACKETS], flows[:, BYTES] / np.maximum(flows[:, PACKETS], 1)
        is_session = (packets > 0).all(axis=1) & (sizes > _HEADERS_ONLY).any(axis=1)
        is_lookup = (flows[:, PROTOCOL] == UDP) & (packets[:, 0] <= _MOST_QUERIES)
        is_lookup &= (sizes[:, 0] >= _QUERY_BYTES[0]) & (sizes[:, 0] <= _QUERY_BYTES[1])
        ordinary = (is_session & self.sessions) | (is_lookup & self.lookups)
        return task.train.take(~(ordinary & (task.train.labels > 0)))


class LoneProbes(RowStep):
    """Calls every attack of one packet a scan, since one packet shows no other family."""

    def resample(self, task: Task) -> Part:
        require_counters(task)
        part = task.train
        if "scan" not in task.classes:
            return part
        lone = (part.features[:, PACKETS].sum(axis=1) == 1) & (part.labels > 0)
        return replace(part, labels=np.where(lone, task.classes.index("scan"), part.labels))


class EvenDraw(RowStep):
    """Draws rows so that no one capture or class, nor one repeated flow, outweighs the rest."""

    rows: int = Field(200_000, ge=1)
    attack_share: float = Field(0.3, gt=0, lt=1)

    def resample(self, task: Task) -> Part:
        require_counters(task)
        part = task.train
        attack = part.labels > 0
        groups = sources_of(part) * len(task.classes) + part.labels
        shapes = np.column_stack([part.features[:, [PROTOCOL, *PACKETS, *BYTES]], groups])
        hashes = row_hashes(shapes.astype(np.float32))
        _, shape, repeats = np.unique(hashes, return_inverse=True, return_counts=True)
        frequencies = 1 / np.sqrt(repeats[shape])
        frequencies /= np.sqrt(np.maximum(np.bincount(groups, frequencies), _SMALL_GROUP)[groups])
        for rows, share in ((attack, self.attack_share), (~attack, 1 - self.attack_share)):
            frequencies[rows] *= share / frequencies[rows].sum()
        return part.take(
            np.random.default_rng(task.seed).choice(len(part), self.rows, p=frequencies)
        )
