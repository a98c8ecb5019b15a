"""ONNX sessions, and a bundle's two stages on the CPU."""

import os
from collections.abc import Callable
from typing import Any, Literal, Protocol

import numpy as np
import onnxruntime as ort

from flowsieve.arrays import Matrix

Device = Literal["auto", "cuda", "cpu"]

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
# Small enough that a layer's activations stay in the processor's cache.
CPU_BATCH = 512

_CUDA_OPTIONS = {
    "use_tf32": "0",
    "cudnn_conv_algo_search": "HEURISTIC",
    # By default cuDNN may take any amount of workspace, and the memory arena doubles as it grows.
    "cudnn_conv_use_max_workspace": "0",
    "arena_extend_strategy": "kSameAsRequested",
}


def session_options() -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A graph may name files to take weights from. Nothing can lie under this path.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    return options


class Graph:
    """One ONNX graph with one input and one output."""

    def __init__(self, model: bytes, provider: str = CPU, options: Any = None) -> None:
        providers = [(CUDA, _CUDA_OPTIONS), CPU] if provider == CUDA else [CPU]
        # With fallback on, an error on the GPU would quietly rebuild the session on the CPU.
        self.session = ort.InferenceSession(
            model, options or session_options(), providers, enable_fallback=0
        )
        self.provider: str = self.session.get_providers()[0]
        self.input: str = self.session.get_inputs()[0].name
        self.output: str = self.session.get_outputs()[0].name

    def __call__(self, values: Matrix) -> Matrix:
        result: Matrix = self.session.run([self.output], {self.input: values})[0]
        return result


class Stages(Protocol):
    """A bundle's graphs on some device. Each method takes a batch of any size."""

    def scale(self, features: Matrix) -> Matrix: ...

    def detect(self, features: Matrix, threshold: float) -> tuple[Matrix, Matrix]:
        """Give stage 1's output, and the scaled rows that reach the threshold, for stage 2."""

    def classify(self, scaled: Matrix) -> Matrix:
        """Give stage 2's output."""


def in_slices(run: Callable[[Matrix], Matrix], rows: Matrix, size: int) -> Matrix:
    if len(rows) <= size:
        return run(rows)
    return np.concatenate([run(rows[at : at + size]) for at in range(0, len(rows), size)])


def detect_in_slices(
    stages: Stages, features: Matrix, threshold: float, size: int
) -> tuple[Matrix, Matrix]:
    starts = range(0, len(features), size)
    parts = (stages.detect(features[at : at + size], threshold) for at in starts)
    scores, attacks = zip(*parts, strict=True)
    return np.concatenate(scores), np.concatenate(attacks)


class CpuStages:
    def __init__(self, scaler: Graph, binary: Graph, multiclass: Graph) -> None:
        self._scaler, self._binary, self._multiclass = scaler, binary, multiclass

    def scale(self, features: Matrix) -> Matrix:
        return in_slices(self._scaler, features, CPU_BATCH)

    def detect(self, features: Matrix, threshold: float) -> tuple[Matrix, Matrix]:
        if len(features) > CPU_BATCH:
            return detect_in_slices(self, features, threshold, CPU_BATCH)
        scaled = self._scaler(features)
        score = self._binary(scaled)
        return score, scaled.compress(score[:, 0] >= threshold, axis=0)

    def classify(self, scaled: Matrix) -> Matrix:
        return in_slices(self._multiclass, scaled, CPU_BATCH)


class CpuStage:
    """The scaler and one model that is not yet in a bundle."""

    def __init__(self, scaler: Graph, model: Graph) -> None:
        self._scaler, self._model = scaler, model

    def __call__(self, features: Matrix) -> Matrix:
        return in_slices(lambda rows: self._model(self._scaler(rows)), features, CPU_BATCH)
