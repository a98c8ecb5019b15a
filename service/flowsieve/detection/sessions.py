"""ONNX sessions, on the device that was asked for and on no other."""

import ctypes
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache
from typing import Any, Literal

import numpy as np
import onnxruntime as ort

from flowsieve.arrays import Matrix
from flowsieve.errors import DeviceError

Device = Literal["auto", "cuda", "cpu"]

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
# Small enough that a layer's activations stay in the processor's cache.
CPU_BATCH = 512
# A GPU pays for every new shape, so it sees only these.
PADDED_BATCHES = (16, 256, 2048, 16384)

# onnxruntime keeps arithmetic on shapes on the CPU on purpose.
_SHAPE_OPERATORS = frozenset(
    ("Shape", "Gather", "Slice", "Concat", "Squeeze", "Unsqueeze", "Cast", "ReduceProd", "Reshape")
)
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}


class Graph:
    """One ONNX graph with one input and one output."""

    def __init__(self, model: bytes, provider: str = CPU) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # A graph may name files to take weights from. Nothing can lie under this path.
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", os.devnull
        )
        if provider == CUDA:
            options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        providers = [(CUDA, _CUDA_OPTIONS), CPU] if provider == CUDA else [CPU]
        # With fallback on, an error on the GPU would quietly rebuild the session on the CPU.
        self.session = ort.InferenceSession(model, options, providers, enable_fallback=0)
        self.provider: str = self.session.get_providers()[0]
        self.input: str = self.session.get_inputs()[0].name
        self.output: str = self.session.get_outputs()[0].name
        if provider == CUDA:
            check_placement(self.provider, self.placement())

    def __call__(self, values: Matrix) -> Matrix:
        result: Matrix = self.session.run([self.output], {self.input: values})[0]
        return result

    def placement(self) -> dict[str, list[str]]:
        """The operators that each provider was given."""
        operators: dict[str, list[str]] = {}
        for part in self.session.get_provider_graph_assignment_info():
            operators.setdefault(part.ep_name, []).extend(node.op_type for node in part.get_nodes())
        return operators


def check_placement(provider: str, placement: dict[str, list[str]]) -> None:
    if provider != CUDA:
        raise DeviceError(
            "onnxruntime could not load its CUDA provider; "
            "it needs NVIDIA driver 580 or newer and the 'cuda' extra"
        )
    if stranded := sorted(set(placement.get(CPU, ())) - _SHAPE_OPERATORS):
        raise DeviceError(f"these operators would run on the CPU: {', '.join(stranded)}")


@cache
def prepare_cuda() -> None:
    """Raise unless CUDA is worth trying. onnxruntime lists the provider even with no GPU."""
    if CUDA not in ort.get_available_providers():
        raise DeviceError("this build of onnxruntime has no CUDA provider")
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise DeviceError("no NVIDIA driver was found") from error
    # It prints what it cannot load, and standard output is for verdicts.
    with redirect_stdout(sys.stderr):
        ort.preload_dlls()


class CpuStage:
    """The scaler and one model, run a cache-sized slice at a time."""

    def __init__(self, scaler: Graph, model: Graph) -> None:
        self._scaler, self._model = scaler, model

    def __call__(self, features: Matrix) -> Matrix:
        if len(features) <= CPU_BATCH:
            return self._model(self._scaler(features))
        starts = range(0, len(features), CPU_BATCH)
        return np.concatenate([self(features[start : start + CPU_BATCH]) for start in starts])


class BoundStage:
    """The scaler and one model over fixed buffers, so that values stay on the device between."""

    def __init__(
        self,
        scaler: Graph,
        model: Graph,
        width: int,
        device: str = "cuda",
        sizes: Sequence[int] = PADDED_BATCHES,
    ) -> None:
        self._graphs = (scaler, model)
        self._lock = threading.Lock()
        self._buffers = {size: self._bind(size, width, device) for size in sizes}
        self._largest = max(sizes)
        for size in sizes:
            self(np.zeros((size, width), np.float32))

    def _bind(self, size: int, width: int, device: str) -> tuple[Matrix, list[Any], list[Any]]:
        padded = values = np.zeros((size, width), np.float32)
        on_device = [ort.OrtValue.ortvalue_from_numpy(padded.copy(), device)]
        bindings = []
        for graph in self._graphs:
            values = graph(values)
            on_device.append(ort.OrtValue.ortvalue_from_numpy(values.copy(), device))
            binding = graph.session.io_binding()
            binding.bind_ortvalue_input(graph.input, on_device[-2])
            binding.bind_ortvalue_output(graph.output, on_device[-1])
            bindings.append(binding)
        return padded, on_device, bindings

    def __call__(self, features: Matrix) -> Matrix:
        count = len(features)
        if count > self._largest:
            starts = range(0, count, self._largest)
            return np.concatenate([self(features[at : at + self._largest]) for at in starts])
        padded, on_device, bindings = self._buffers[min(s for s in self._buffers if s >= count)]
        with self._lock:
            padded[:count] = features
            on_device[0].update_inplace(padded)
            for graph, binding in zip(self._graphs, bindings, strict=True):
                graph.session.run_with_iobinding(binding)
            return np.array(on_device[-1].numpy()[:count])
