"""A bundle's two stages on a GPU."""

import threading
from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np
import onnxruntime as ort

from flowsieve.arrays import Matrix
from flowsieve.detection import cuda
from flowsieve.detection.graph_survey import survey
from flowsieve.detection.merging import Merger
from flowsieve.detection.sessions import Graph, detect_in_slices, in_slices
from flowsieve.errors import DeviceError

# A GPU pays for every new shape, so it sees only these. From 64 up, padding is under a third.
PADDED_BATCHES = (16, 32, *(size << step for step in range(8) for size in (64, 96)), 16384)

# The rest is left for other bundles, for their replacements during a reload, and for cuDNN.
_SHARE_OF_FREE_MEMORY = 0.25
_MOST_BYTES = 2 * 2**30
_DEVICE = "cuda"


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

    def write(self, graph: int, parts: Sequence[Matrix]) -> None:
        at = _input_of(graph)
        np.concatenate(parts, out=self._padded[at][: sum(map(len, parts))])
        self._values[at].update_inplace(self._padded[at])

    def run(self, graph: int) -> None:
        self._graphs[graph].session.run_with_iobinding(self._bindings[graph])

    def read(self, graph: int) -> Matrix:
        values: Matrix = self._values[graph + 1].numpy()
        return values


_SCALER, _BINARY, _MULTICLASS = range(3)


def _input_of(graph: int) -> int:
    """Both stages read the scaler's output."""
    return 0 if graph == _SCALER else 1


class GpuStages:
    """Runs over fixed buffers, so that values stay on the device between scaler and stage 1.

    Threads that wait together share a batch. `widths` are those of the input and of each
    graph's output.
    """

    def __init__(
        self, graphs: Sequence[Graph], widths: Sequence[int], sizes: Sequence[int], device: str
    ) -> None:
        self.graphs, self.widths, self.sizes = graphs, widths, sizes
        self._buffers = [_Buffers(graphs, widths, size, device) for size in sizes]
        # Largest first, so that the others fit into the memory that it took.
        for buffers in reversed(self._buffers):
            for graph in (_SCALER, _BINARY, _MULTICLASS):
                buffers.run(graph)
        lock = threading.Lock()
        self._detect = Merger(partial(self._run, (_SCALER, _BINARY)), sizes[-1], lock)
        self._classify = Merger(partial(self._run, (_MULTICLASS,)), sizes[-1], lock)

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
        return cls(graphs, [width, *(each.output_width for each in surveys)], sizes, _DEVICE)

    def scale(self, features: Matrix) -> Matrix:
        scale = partial(self._detect, keep=lambda scaled, _: scaled.copy())
        return in_slices(scale, features, self.sizes[-1])

    def detect(self, features: Matrix, threshold: float) -> tuple[Matrix, Matrix]:
        if len(features) > self.sizes[-1]:
            return detect_in_slices(self, features, threshold, self.sizes[-1])

        def keep(scaled: Matrix, score: Matrix) -> tuple[Matrix, Matrix]:
            return score.copy(), scaled.compress(score[:, 0] >= threshold, axis=0)

        return self._detect(features, keep)

    def classify(self, scaled: Matrix) -> Matrix:
        return in_slices(partial(self._classify, keep=np.copy), scaled, self.sizes[-1])

    def _run(self, graphs: Sequence[int], parts: Sequence[Matrix]) -> list[Matrix]:
        """Each graph's output for the parts as one batch."""
        count = sum(map(len, parts))
        buffers = self._buffers[bisect_left(self.sizes, count)]
        buffers.write(graphs[0], parts)
        for graph in graphs:
            buffers.run(graph)
        return [buffers.read(graph)[:count] for graph in graphs]
