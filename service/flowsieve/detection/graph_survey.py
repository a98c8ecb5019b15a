"""What a graph's nodes compute on and how much memory they need, from one profiled CPU run."""

import json
import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import onnxruntime as ort

from flowsieve.detection.sessions import CPU, Graph, session_options

# A tensor that holds something for each flow then has this many values. No shape is so long.
TRIAL_FLOWS = 32


class Node(NamedTuple):
    name: str
    operator: str


class Survey(NamedTuple):
    shape_nodes: Counter[Node]
    """The nodes that do not turn values of flows into values of flows."""
    bytes_per_flow: int
    """The outputs of all nodes together, as if no memory were used twice."""
    output_width: int

    def stranded(self, on_cpu: Iterable[Node]) -> list[str]:
        """The operators among these that work on flows. Shapes are kept on the CPU on purpose."""
        return sorted({node.operator for node in Counter(on_cpu) - self.shape_nodes})


def survey(model: bytes, width: int) -> Survey:
    options = session_options()
    # onnxruntime assigns nodes to devices after these optimisations and before the others.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.enable_profiling = True
    with TemporaryDirectory() as folder:
        options.profile_file_prefix = f"{folder}/profile"
        graph = Graph(model, CPU, options)
        output = graph(np.zeros((TRIAL_FLOWS, width), np.float32))
        events = json.loads(Path(graph.session.end_profiling()).read_bytes())
    # By name, since a node in a loop is reported once for each turn.
    runs = {
        event["name"].removesuffix("_kernel_time"): event["args"]
        for event in events
        if event["name"].endswith("_kernel_time")
    }
    shape_nodes: Counter[Node] = Counter()
    for name, run in runs.items():
        if not (_has_flows(run["input_type_shape"]) and _has_flows(run["output_type_shape"])):
            shape_nodes[Node(name, run["op_name"])] += 1
            if name == f"{run['op_name']}_{run['node_index']}":  # The profiler's name for no name.
                shape_nodes[Node("", run["op_name"])] += 1
    output_bytes = sum(int(run["output_size"]) for run in runs.values())
    return Survey(shape_nodes, math.ceil(output_bytes / TRIAL_FLOWS), output.shape[1])


def _has_flows(tensors: list[dict[str, Any]]) -> bool:
    return any(math.prod(shape) >= TRIAL_FLOWS for each in tensors for shape in each.values())
