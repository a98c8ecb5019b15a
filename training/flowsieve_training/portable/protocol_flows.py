"""Synthetic flows made from protocol facts, for the kinds of traffic that the captures lack."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from flowsieve.arrays import Floats
from flowsieve.flows.protocols import ICMP, TCP, UDP
from flowsieve_training.core.steps import RowStep
from flowsieve_training.core.task import Part, Task
from flowsieve_training.datasets.labelled import BENIGN
from flowsieve_training.portable.columns import require_counters, sources_of

Range = tuple[float, float]
"""Drawn evenly in the logarithm."""
Values = Range | list[int]

# A SYN as an IP packet: bare, with an MSS as nmap's, Windows's retry and first try, Linux's,
# macOS's, and Linux's over IPv6.
_SYN = [40, 40, 44, 44, 48, 52, 60, 60, 64, 80]
_RST, _SYN_ACK = [40], [44, 52, 60]
_INSTANT, _ROUND_TRIP, _RETRIES = (1e-6, 1e-3), (1e-4, 0.4), (0.1, 130.0)
_IGMP, _GRE, _ESP, _OSPF, _PIM, _VRRP = 2, 47, 50, 89, 103, 112


@dataclass(frozen=True)
class Kind:
    label: str
    share: float
    protocols: list[int]
    packets: Values
    size_out: Values
    seconds: Range
    replies: Range = (0, 0)
    """Packets back for each packet out."""
    size_back: Values = (40, 40)


_EACH, _ABOUT_EACH, _ANY = (1, 1), (0.6, 1.3), (0.2, 4)
_KINDS = {
    "download": Kind(BENIGN, 12, [TCP], (5, 5000), (44, 400), (0.005, 1800), (0.6, 3), (90, 2500)),
    "upload": Kind(BENIGN, 4, [TCP], (6, 5000), (150, 2500), (0.005, 1800), (0.3, 1.2), (41, 400)),
    "bulk": Kind(BENIGN, 3, [TCP], (50, 1e7), (40, 56), (0.1, 1800), (1, 8), (1200, 9000)),
    "bulk over QUIC": Kind(
        BENIGN, 2, [UDP], (50, 1e7), (55, 120), (0.1, 1800), (2, 12), (900, 1400)
    ),
    "request": Kind(BENIGN, 8, [TCP], (4, 30), (70, 500), (0.002, 300), _ABOUT_EACH, (70, 900)),
    "short exchange": Kind(
        BENIGN, 4, [TCP], (4, 20), (41, 75), (0.001, 300), _ABOUT_EACH, (41, 90)
    ),
    # Meters cut long connections into pieces, and captures start in the middle of them.
    "piece": Kind(BENIGN, 6, [TCP], (1, 6), (66, 1500), (1e-4, 120), _ABOUT_EACH, (40, 400)),
    "pushed piece": Kind(BENIGN, 2, [TCP], (1, 6), (40, 70), (1e-4, 120), _ABOUT_EACH, (66, 1500)),
    "lost piece": Kind(BENIGN, 6, [TCP], (1, 12), (68, 1500), _RETRIES),
    "lost data and ACKs": Kind(BENIGN, 2, [TCP], (2, 12), (41, 68), (0.001, 130)),
    # A TLS alert is 24 or 31 bytes, and is resent until a peer that has left answers.
    "lost goodbye": Kind(BENIGN, 1, [TCP], (1, 9), [71, 76, 83], _RETRIES),
    "last word": Kind(BENIGN, 5, [TCP], [1, 1, 2], (67, 78), _RETRIES),
    # Browsers open connections in advance: a SYN, its answer and an acknowledgement.
    "unused connection": Kind(BENIGN, 2, [TCP], [2], (46, 60), _ROUND_TRIP, (0.5, 0.5), (52, 60)),
    "keep-alive": Kind(BENIGN, 2, [TCP], (1, 60), [52], (1e-4, 1800), _ABOUT_EACH, [52]),
    "lookup": Kind(BENIGN, 10, [UDP], (1, 4), (50, 200), (1e-4, 5), _EACH, (56, 1300)),
    # LLMNR asks twice and NetBIOS three times, and mostly nothing answers.
    "unanswered lookup": Kind(BENIGN, 8, [UDP], [2, 2, 2, 3, 4], (48, 200), (0.05, 15)),
    "announcement": Kind(BENIGN, 10, [UDP], (1, 60), (48, 1400), (0.01, 1800)),
    "NAT keep-alive": Kind(BENIGN, 1, [UDP], (1, 90), (29, 48), (10, 1800)),
    "stream": Kind(BENIGN, 5, [UDP], (3, 50_000), (50, 1400), (1, 1800), _ANY, (50, 1400)),
    "one-sided stream": Kind(BENIGN, 1, [UDP], (60, 20_000), (60, 1400), (60, 1800)),
    "ping": Kind(BENIGN, 2, [ICMP], (1, 300), [60, 64, 72, 84, 104], (1e-4, 300), _EACH, (56, 104)),
    "ICMP notice": Kind(BENIGN, 3, [ICMP], (1, 30), (48, 600), (0.01, 300)),
    "routing": Kind(BENIGN, 2, [_IGMP, _OSPF, _PIM, _VRRP], (1, 1800), (28, 200), (0.1, 1800)),
    "tunnel": Kind(BENIGN, 1, [_GRE, _ESP], (1, 50_000), (60, 1400), (1, 1800), _ANY, (60, 1400)),
    "filtered port": Kind("scan", 9, [TCP], [1], _SYN, _INSTANT),
    "retried probe": Kind("scan", 4, [TCP], (2, 7), _SYN, _RETRIES),
    "closed port": Kind("scan", 5, [TCP], [1, 1, 1, 2, 3], _SYN, _ROUND_TRIP, _EACH, _RST),
    # The prober answers the SYN-ACK with a reset, so its packets average less than a SYN.
    "half-open port": Kind("scan", 1, [TCP], [2], [40, 42], _ROUND_TRIP, (0.5, 0.5), _SYN_ACK),
    "ignored SYN-ACK": Kind("scan", 1, [TCP], [1], [40, 44], (1e-4, 60), (1, 6), [40, 44]),
    "empty probe": Kind("scan", 1, [UDP, ICMP], [1, 2], [28], (0.1, 2)),
    # Host discovery sends an echo request with no data, and a timestamp request.
    "empty ping": Kind("scan", 0.5, [ICMP], [1, 2], (28, 40), _ROUND_TRIP, _EACH, (28, 40)),
    "SYN flood": Kind("dos", 1, [TCP], (200, 1e6), [40, 44, 60], (0.05, 60)),
    "datagram flood": Kind("dos", 1, [UDP, ICMP], (50_000, 1e8), (28, 1500), (0.5, 60)),
}


class ProtocolFlows(RowStep):
    """Adds the flows as one more source. A family that the data lacks is left out."""

    rows: int = Field(100_000, ge=1)

    def resample(self, task: Task) -> Part:
        require_counters(task)
        random, real = np.random.default_rng(task.seed), task.train
        kinds = [kind for kind in _KINDS.values() if kind.label in task.classes]
        total = sum(kind.share for kind in kinds)
        counts = [round(self.rows * kind.share / total) for kind in kinds]
        flows = [_flows(kind, count, random) for kind, count in zip(kinds, counts, strict=True)]
        labels = np.repeat([task.classes.index(kind.label) for kind in kinds], counts)
        sources = sources_of(real)
        return Part(
            np.concatenate([real.features, *flows], dtype=np.float32),
            np.concatenate([real.labels, labels]),
            sources=np.concatenate([sources, np.full(len(labels), sources.max() + 1)]),
        )


def _flows(kind: Kind, count: int, random: np.random.Generator) -> Floats:
    def draw(values: Values) -> Floats:
        if isinstance(values, list):
            return random.choice(np.array(values, float), count)
        low, high = values
        return low * (high / low) ** random.random(count) if low else np.zeros(count)

    out = np.rint(draw(kind.packets))
    back = np.maximum(np.rint(out * draw(kind.replies)), kind.replies[0] > 0)
    seconds = draw(kind.seconds) * (out + back > 1)
    sizes = np.rint(out * draw(kind.size_out)), np.rint(back * draw(kind.size_back))
    return np.column_stack([draw(kind.protocols), seconds, out, back, *sizes])
