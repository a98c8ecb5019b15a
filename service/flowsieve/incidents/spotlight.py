"""Choose the few attacks of a batch to explain, in the hope that they become incidents' samples.

It has to be done while the batch is at hand, and one explanation costs as much as fifty verdicts.
"""

import numpy as np

from flowsieve.arrays import Indexes
from flowsieve.incidents.keys import mix
from flowsieve.incidents.rows import FAMILIES, GRAVE_FAMILIES, Rows
from flowsieve.incidents.traits import Trait

_MOST = 16
# Batches are small only while there is time to spare. In larger ones a host must stand out.
_SMALL_BATCH = 4096
_BUSY_HOST, _BUSY_SERVICE_SHARE = 8, 0.02
_GRAVE = [FAMILIES.index(name) for name in GRAVE_FAMILIES]


def worth_explaining(rows: Rows, batch_size: int) -> Indexes:
    """Give one attack of each busy source and destination, those of the grave families first."""
    (attacks,) = (rows.family >= 0).nonzero()
    family = rows.family[attacks]
    grave = np.isin(family, _GRAVE) & rows.having(Trait.CONFIDENT_TYPE)[attacks]
    # A popular service collects false positives from all its own clients.
    outside = (rows.having(Trait.PUBLIC_SOURCE) | ~rows.having(Trait.ADDRESSED))[attacks]
    worth = np.zeros(len(attacks))
    for hosts, enough in (
        (rows.source, np.full(len(attacks), _BUSY_HOST)),
        (rows.destination, np.where(outside, _BUSY_HOST, _BUSY_SERVICE_SHARE * batch_size)),
    ):
        groups = mix(hosts[attacks], family, grave)
        _, firsts, counts = np.unique(groups, return_index=True, return_counts=True)
        busy = grave[firsts] | (counts >= enough[firsts]) | (batch_size <= _SMALL_BATCH)
        worth[firsts] += busy * (counts + grave[firsts] * 2 * len(attacks))
    (candidates,) = worth.nonzero()
    return attacks[candidates[np.argsort(-worth[candidates], kind="stable")[:_MOST]]]
