"""The columns that the portable networks see, worked out from the six counters."""

import numpy as np
from pydantic import Field

from flowsieve.flows.protocols import ICMP, ICMPV6, TCP, UDP
from flowsieve.schema import Input
from flowsieve_training.core.graphs import GraphBuilder
from flowsieve_training.core.steps import ColumnStep, Transform
from flowsieve_training.core.task import Task
from flowsieve_training.portable.columns import (
    BYTES,
    DURATION,
    PACKETS,
    PACKETS_BACK,
    PACKETS_OUT,
    PROTOCOL,
    require_counters,
)

_NAMES = (
    "is_tcp", "is_udp", "is_icmp", "is_one_way", "packets_out", "packets_back",
    "bytes_out", "bytes_back", "packet_size_out", "packet_size_back", "ticks",
)  # fmt: skip
# Below this, a duration says more about the exporter's clock than about the flow.
_TICK_SECONDS = 0.01


class FlowShape(ColumnStep):
    """Marks the protocol and an unknown side, and adds each side's mean packet size."""

    timed_from: float = Field(50, ge=0, description="Fewer packets out, and duration is ignored.")

    def fit(self, task: Task) -> Transform:
        require_counters(task)
        graph = GraphBuilder(len(task.columns))
        unknown = graph.op("IsNaN", graph.input)
        known = graph.op("Where", unknown, 0.0, graph.input)

        def take(*columns: int, source: str = known) -> str:
            return graph.op("Gather", source, columns, axis=1)

        protocols = graph.op("Equal", take(PROTOCOL), np.array([TCP, UDP, ICMP, ICMPV6], float))
        icmp_as_one = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]], float)
        packets, sizes = take(*PACKETS), take(*BYTES)
        ticks = graph.op("Floor", graph.op("Div", take(DURATION), _TICK_SECONDS))
        parts = (
            graph.op("MatMul", graph.op("Where", protocols, 1.0, 0.0), icmp_as_one),
            take(PACKETS_BACK, source=graph.op("Where", unknown, 1.0, 0.0)),
            packets,
            sizes,
            graph.op("Div", sizes, graph.op("Max", packets, 1.0)),
            graph.op(
                "Where", graph.op("Less", take(PACKETS_OUT), float(self.timed_from)), 0.0, ticks
            ),
        )
        joined = graph.op("Concat", *parts, axis=1)
        return Transform(graph.finish(joined, len(_NAMES)), tuple(Input(name=n) for n in _NAMES))
