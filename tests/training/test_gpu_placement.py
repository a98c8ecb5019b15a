"""The papers' networks with attention compute shapes, which onnxruntime keeps on the CPU."""

import onnx
import pytest

from flowsieve.detection import cuda
from flowsieve.detection.graph_survey import survey
from flowsieve.detection.sessions import CPU
from flowsieve_training.core.graphs import chain
from flowsieve_training.models.keras_runtime import network_graph
from flowsieve_training.plugins import MODELS
from flowsieve_training.recipe import load_recipe

WIDTH = 8


def follow_the_data(graph):
    """The names of the nodes that are given no tensor with a row for each flow, and of the rest."""
    per_flow, on_shapes, on_flows = {graph.input[0].name}, set(), set()
    for node in graph.node:
        reached = node.op_type != "Shape" and per_flow.intersection(node.input)
        (on_flows if reached else on_shapes).add(node.name)
        # Those two make a recurrent layer's first state from a shape.
        if reached or node.op_type in ("Expand", "ConstantOfShape"):
            per_flow.update(node.output)
    return on_shapes, on_flows


@pytest.mark.parametrize(
    "recipe", ["transformer-dnn", "hactd-net", "trbm-net", "transformer-cnn-lstm"]
)
def test_shape_arithmetic_may_stay_on_the_cpu_and_the_layers_may_not(recipe):
    network = MODELS.build(load_recipe(recipe).binary.model).build(WIDTH, 2)
    model = chain([network_graph(network, WIDTH)], WIDTH, 2).SerializeToString()
    surveyed = survey(model, WIDTH)
    nodes = cuda.placement(cuda.open_graph(model, CPU))[CPU]
    on_shapes, on_flows = follow_the_data(onnx.load_from_string(model).graph)
    assert "Max" in {node.operator for node in nodes if node.name in on_shapes}
    assert surveyed.stranded(node for node in nodes if node.name in on_shapes) == []
    assert all(surveyed.stranded([node]) for node in nodes if node.name in on_flows)
    assert "Softmax" in surveyed.stranded(nodes)
