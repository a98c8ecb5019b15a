"""A bundle's two stages on a GPU, and the choice between it and the CPU for each batch."""

import threading
import timeit
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

import numpy as np
import onnxruntime as ort

from flowsieve.arrays import Matrix
from flowsieve.detection import cuda
from flowsieve.detection.graph_survey import survey
from flowsieve.detection.sessions import Graph, Stages, detect_in_slices, in_slices
from flowsieve.errors import DeviceError

# A GPU pays for every new shape, so it sees only these. From 64 up, padding is under a third.
PADDED_BATCHES = (16, 32, *(size << step for step in range(8) for size in (64, 96)), 16384)

# The rest is left for other bundles, for their replacements during a reload, and for cuDNN.
_SHARE_OF_FREE_MEMORY = 0.25
_MOST_BYTES = 2 * 2**30
_CPU_TRIAL_FLOWS = 128


def batch_sizes(bytes_per_flow: int, free_bytes: int) -> list[int]:
    """The padded sizes that fit one bundle's share of the GPU's memory."""
    budget = min(free_bytes * _SHARE_OF_FREE_MEMORY, _MOST_BYTES)
    if PADDED_BATCHES[0] * bytes_per_flow > free_bytes:
        raise DeviceError(f"the GPU has only {free_bytes / 2**20:,.0f} MiB of memory free")
    smallest, *larger = PADDED_BATCHES
    return [smallest, *(size for size in larger if size * bytes_per_flow <= budget)]


class _Buffers:
    """The input and the three outputs for one batch size, bound to their graphs."""

    def __init__(
        self, graphs: Sequence[Graph], widths: Sequence[int], size: int, device: str
    ) -> None:
        self._graphs = graphs
        self._padded = [np.zeros((size, width), np.float32) for width in widths]
        self._values = [ort.OrtValue.ortvalue_from_numpy(a.copy(), device) for a in self._padded]
        self._bindings = [graph.session.io_binding() for graph in graphs]
        for at, (graph, binding) in enumerate(zip(graphs, self._bindings, strict=True)):
            binding.bind_ortvalue_input(graph.input, self._values[_input_of(at)])
            binding.bind_ortvalue_output(graph.output, self._values[at + 1])

    def write(self, graph: int, rows: Matrix) -> None:
        at = _input_of(graph)
        self._padded[at][: len(rows)] = rows
        self._values[at].update_inplace(self._padded[at])

    def run(self, graph: int) -> None:
        self._graphs[graph].session.run_with_iobinding(self._bindings[graph])

    def read(self, graph: int, count: int) -> Matrix:
        return np.array(self._values[graph + 1].numpy()[:count])


_SCALER, _BINARY, _MULTICLASS = range(3)


def _input_of(graph: int) -> int:
    """Both stages read the scaler's output."""
    return 0 if graph == _SCALER else 1


class GpuStages:
    """Runs over fixed buffers, so that values stay on the device between scaler and stage 1.

    `widths` are those of the input and of each graph's output.
    """

    def __init__(
        self, graphs: Sequence[Graph], widths: Sequence[int], sizes: Sequence[int], device: str
    ) -> None:
        self.graphs, self.widths, self.sizes = graphs, widths, sizes
        self._lock = threading.Lock()
        self._buffers = [_Buffers(graphs, widths, size, device) for size in sizes]
        # Largest first, so that the others fit into the memory that it took.
        for buffers in reversed(self._buffers):
            for graph in (_SCALER, _BINARY, _MULTICLASS):
                buffers.run(graph)

    @classmethod
    def open(cls, models: Sequence[bytes], width: int) -> Self:
        """`models` are the scaler and the two stages."""
        cuda.load_libraries()
        graphs = [cuda.open_graph(model) for model in models]
        scaler = survey(models[_SCALER], width)
        surveys = [scaler, *(survey(model, scaler.output_width) for model in models[1:])]
        for graph, surveyed in zip(graphs, surveys, strict=True):
            cuda.check_placement(graph, surveyed)
        sizes = batch_sizes(sum(each.bytes_per_flow for each in surveys), cuda.free_memory())
        return cls(graphs, [width, *(each.output_width for each in surveys)], sizes, "cuda")

    def scale(self, features: Matrix) -> Matrix:
        return in_slices(partial(self._run, _SCALER), features, self.sizes[-1])

    def detect(self, features: Matrix, threshold: float) -> tuple[Matrix, Matrix]:
        count = len(features)
        if count > self.sizes[-1]:
            return detect_in_slices(self, features, threshold, self.sizes[-1])
        buffers = self._buffers[bisect_left(self.sizes, count)]
        with self._lock:
            buffers.write(_SCALER, features)
            buffers.run(_SCALER)
            buffers.run(_BINARY)
            score = buffers.read(_BINARY, count)
            if (attacks := score[:, 0] >= threshold).any():
                return score, buffers.read(_SCALER, count)[attacks]
        return score, np.empty((0, self.widths[1]), np.float32)

    def classify(self, scaled: Matrix) -> Matrix:
        return in_slices(partial(self._run, _MULTICLASS), scaled, self.sizes[-1])

    def _run(self, graph: int, rows: Matrix) -> Matrix:
        buffers = self._buffers[bisect_left(self.sizes, len(rows))]
        with self._lock:
            buffers.write(graph, rows)
            buffers.run(graph)
            return buffers.read(graph, len(rows))


class FasterStages:
    """Sends each stage's batch to the device that was measured to be the faster for its size."""

    def __init__(self, cpu: Stages, gpu: GpuStages) -> None:
        self._cpu, self._gpu = cpu, gpu
        self.detect_from = self._measure(lambda on, rows: on.detect(rows, -np.inf), gpu.widths[0])
        self.classify_from = self._measure(lambda on, rows: on.classify(rows), gpu.widths[1])
        self.uses_gpu = min(self.detect_from, self.classify_from) < np.inf

    def scale(self, features: Matrix) -> Matrix:
        return self._cpu.scale(features)

    def detect(self, features: Matrix, threshold: float) -> tuple[Matrix, Matrix]:
        faster = self._gpu if len(features) >= self.detect_from else self._cpu
        return faster.detect(features, threshold)

    def classify(self, scaled: Matrix) -> Matrix:
        return (self._gpu if len(scaled) >= self.classify_from else self._cpu).classify(scaled)

    def _measure(self, run: Callable[[Stages, Matrix], object], width: int) -> float:
        def seconds(stages: Stages, count: int) -> float:
            return best_time(partial(run, stages, np.zeros((count, width), np.float32)))

        one, many = seconds(self._cpu, 1), seconds(self._cpu, _CPU_TRIAL_FLOWS)
        per_flow = max(many - one, 0) / (_CPU_TRIAL_FLOWS - 1)
        on_gpu = {size: seconds(self._gpu, size) for size in self._gpu.sizes}
        return break_even(one - per_flow, per_flow, on_gpu)


def best_time(run: Callable[[], object]) -> float:
    """The shortest of five runs. A slow run is not repeated, since noise matters little to it."""
    first = timeit.timeit(run, number=1)
    return first if first > 0.02 else min(first, *timeit.repeat(run, number=1, repeat=4))


def break_even(cpu_fixed: float, cpu_per_flow: float, gpu_seconds: dict[int, float]) -> float:
    """The batch size from which the GPU always wins, though it runs the next padded size."""
    sizes, seconds = np.array(list(gpu_seconds)), np.array(list(gpu_seconds.values()))
    counts = np.arange(1, sizes[-1] + 1)
    loses = seconds[np.searchsorted(sizes, counts)] >= cpu_fixed + cpu_per_flow * counts
    return np.inf if loses[-1] else int(counts[loses].max(initial=0)) + 1
