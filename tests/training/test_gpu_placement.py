"""The papers' networks with attention compute shapes, which onnxruntime keeps on the CPU."""

import onnx
import pytest

from flowsieve.detection import cuda
from flowsieve.detection.graph_survey import survey
from flowsieve.detection.sessions import CPU
from flowsieve_training.core.graphs import chain
from flowsieve_training.models.keras_loop import network_graph
from flowsieve_training.plugins import MODELS
from flowsieve_training.recipe import load_recipe

WIDTH = 8


def shape_arithmetic(graph):
    """By data flow: each node that no value of a flow reaches, and that only passes on shapes."""
    from_flows, names = {graph.input[0].name}, set()
    for node in graph.node:
        if node.op_type != "Shape" and from_flows.intersection(node.input):
            from_flows.update(node.output)
        else:
            names.add(node.name)
    return names


@pytest.mark.parametrize(
    "recipe", ["transformer-dnn", "hactd-net", "trbm-net", "transformer-cnn-lstm"]
)
def test_shape_arithmetic_may_stay_on_the_cpu_and_the_layers_may_not(recipe):
    network = MODELS.build(load_recipe(recipe).binary.model).build(WIDTH, 2)
    model = chain([network_graph(network, WIDTH)], WIDTH, 2).SerializeToString()
    surveyed = survey(model, WIDTH)
    nodes = cuda.placement(cuda.open_graph(model, CPU))[CPU]
    graph = onnx.load_from_string(model).graph
    on_shapes = shape_arithmetic(graph)
    on_flows = {node.name for node in graph.node} - on_shapes
    assert "Max" in {node.operator for node in nodes if node.name in on_shapes}
    assert surveyed.stranded(node for node in nodes if node.name in on_shapes) == []
    assert all(surveyed.stranded([node]) for node in nodes if node.name in on_flows)
    assert "Softmax" in surveyed.stranded(nodes)
