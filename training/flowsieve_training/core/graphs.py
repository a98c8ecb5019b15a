"""Writing, joining and running ONNX graphs that take one matrix and give one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike
from onnx import compose, helper, numpy_helper

from flowsieve.arrays import Matrix

OPSET = 17
_IR_VERSION = 8
_ROWS_PER_RUN = 2048

# Each has a float32 kernel in onnxruntime's CUDA provider at opset 17.
CUDA_OPERATORS = frozenset(
    """Abs Add And ArgMax AveragePool BatchNormalization Cast Ceil Clip Concat Constant
    ConstantOfShape Conv ConvTranspose Div Einsum Elu Equal Erf Exp Expand Flatten Floor GRU Gather
    GatherElements Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual HardSigmoid Identity
    IsInf IsNaN LSTM LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax MatMul Max MaxPool
    Min Mul Neg Not Or PRelu Pad Pow Range Reciprocal ReduceL2 ReduceLogSumExp ReduceMax ReduceMean
    ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape ReverseSequence Round Selu Shape
    Sigmoid Sign Slice Softmax Softplus Split Sqrt Squeeze Sub Sum Tanh Tile TopK Transpose
    Unsqueeze Where
    """.split()  # noqa: SIM905
)


class GraphBuilder:
    """Writes a graph a node at a time: `graph.finish(graph.op("Sub", graph.input, means), n)`."""

    input = "input"

    def __init__(self, width: int) -> None:
        self._width = width
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def constant(self, values: ArrayLike, name: str | None = None) -> str:
        """Store floats as float32, and integers as int64."""
        array = np.asarray(values)
        kinds = {"f": np.float32, "i": np.int64, "b": np.bool_}
        name = name or f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array.astype(kinds[array.dtype.kind]), name))
        return name

    def op(self, operator: str, *operands: str | ArrayLike, **attributes: Any) -> str:
        """Add a node. An operand is an earlier result, or the values of a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in operands]
        result = f"{operator.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [result], result, **attributes))
        return result

    def finish(self, result: str, width: int) -> onnx.ModelProto:
        graph = helper.make_graph(
            [*self._nodes, helper.make_node("Identity", [result], ["output"], "output")],
            "flowsieve",
            [_matrix(self.input, self._width)],
            [_matrix("output", width)],
            self._constants,
        )
        return _model(graph, {"": OPSET})


def chain(graphs: Sequence[onnx.ModelProto], width: int, result_width: int) -> onnx.ModelProto:
    """Join graphs end to end. The names inside the nth gain the prefix `n/`."""
    joined = helper.make_graph(
        [], "flowsieve", [_matrix("input", width)], [_matrix("output", result_width)]
    )
    opsets = {"": OPSET}
    previous = "input"
    for number, model in enumerate(graphs):
        graph = compose.add_prefix(model, f"{number}/").graph
        joined.node.append(helper.make_node("Identity", [previous], [graph.input[0].name]))
        joined.node.extend(graph.node)
        joined.initializer.extend(graph.initializer)
        previous = graph.output[0].name
        used = {node.domain for node in graph.node} - {""}
        opsets |= {each.domain: each.version for each in model.opset_import if each.domain in used}
    joined.node.append(helper.make_node("Identity", [previous], ["output"]))
    return _model(joined, opsets)


def column_graph(width: int, columns: ArrayLike) -> onnx.ModelProto:
    """Keep the columns at these positions."""
    graph = GraphBuilder(width)
    return graph.finish(graph.op("Gather", graph.input, columns, axis=1), np.size(columns))


def run_graph(graph: onnx.ModelProto, features: Matrix) -> Matrix:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    name = session.get_inputs()[0].name

    def run(block: Matrix) -> Matrix:
        result: Matrix = session.run(None, {name: np.ascontiguousarray(block, np.float32)})[0]
        return result

    width = run(np.zeros((1, features.shape[1]), np.float32)).shape[1]
    results = np.empty((len(features), width), np.float32)
    for start in range(0, len(features), _ROWS_PER_RUN):
        results[start : start + _ROWS_PER_RUN] = run(features[start : start + _ROWS_PER_RUN])
    return results


def cpu_only_operators(graph: onnx.ModelProto) -> set[str]:
    return {
        node.op_type
        for node in graph.graph.node
        if node.domain or node.op_type not in CUDA_OPERATORS or _is_cpu_recurrence(node)
    }


def _is_cpu_recurrence(node: onnx.NodeProto) -> bool:
    """cuDNN has only the variant of GRU that resets after its matrix product."""
    resets_after = any(each.name == "linear_before_reset" and each.i for each in node.attribute)
    return node.op_type == "GRU" and not resets_after


def _matrix(name: str, width: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", int(width)])


def _model(graph: onnx.GraphProto, opsets: dict[str, int]) -> onnx.ModelProto:
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    return helper.make_model(
        graph, opset_imports=imports, ir_version=_IR_VERSION, producer_name="flowsieve"
    )
