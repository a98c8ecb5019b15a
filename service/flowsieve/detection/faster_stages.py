"""The choice between the CPU and the GPU for each batch."""

import timeit
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import Protocol, Self

import numpy as np

from flowsieve.arrays import Matrix
from flowsieve.detection.sessions import Stages

_CPU_TRIAL_FLOWS = 128
# One late answer moves the expected wait this share of the way.
_WEIGHT_OF_LATEST = 0.25
# The expected wait shrinks by this share of the time worked on the CPU, so the GPU is tried again.
_FORGETTING = 0.01


class PaddedStages(Stages, Protocol):
    widths: Sequence[int]
    """Of the input, and of each graph's output."""
    sizes: Sequence[int]


class Choice:
    """What one stage takes on each device, and how long the GPU has lately kept it waiting."""

    def __init__(self, cpu_fixed: float, cpu_per_flow: float, on_gpu: dict[int, float]) -> None:
        self._cpu_fixed, self._cpu_per_flow = cpu_fixed, cpu_per_flow
        self._sizes, self._gpu_seconds = list(on_gpu), list(on_gpu.values())
        self.break_even = break_even(cpu_fixed, cpu_per_flow, on_gpu)
        self._wait = 0.0

    @classmethod
    def measure(
        cls, run: Callable[[Stages, Matrix], object], cpu: Stages, gpu: PaddedStages, width: int
    ) -> Self:
        def seconds(stages: Stages, count: int) -> float:
            return best_time(partial(run, stages, np.ones((count, width), np.float32)))

        one, many = seconds(cpu, 1), seconds(cpu, _CPU_TRIAL_FLOWS)
        per_flow = max(many - one, 0) / (_CPU_TRIAL_FLOWS - 1)
        return cls(one - per_flow, per_flow, {size: seconds(gpu, size) for size in gpu.sizes})

    def prefers_gpu(self, count: int) -> bool:
        if count < self.break_even:
            return False
        on_cpu = self._cpu_fixed + self._cpu_per_flow * count
        if self._on_idle_gpu(count) + self._wait <= on_cpu:
            return True
        self._wait = max(self._wait - _FORGETTING * on_cpu, 0)
        return False

    def note(self, count: int, gpu_seconds: float) -> None:
        waited = max(gpu_seconds - self._on_idle_gpu(count), 0)
        self._wait += _WEIGHT_OF_LATEST * (waited - self._wait)

    def _on_idle_gpu(self, count: int) -> float:
        if count > self._sizes[-1]:
            return self._gpu_seconds[-1] * count / self._sizes[-1]
        return self._gpu_seconds[bisect_left(self._sizes, count)]


class FasterStages:
    """Sends each stage's batch to the device that should finish it first."""

    def __init__(self, cpu: Stages, gpu: PaddedStages) -> None:
        self._cpu, self._gpu = cpu, gpu
        features, scaled, *_ = gpu.widths
        # Few flows are attacks, and only those are copied out.
        self.detecting = Choice.measure(
            lambda on, rows: on.detect(rows, np.inf), cpu, gpu, features
        )
        self.classifying = Choice.measure(lambda on, rows: on.classify(rows), cpu, gpu, scaled)
        self.uses_gpu = min(self.detecting.break_even, self.classifying.break_even) < np.inf

    def scale(self, features: Matrix) -> Matrix:
        return self._cpu.scale(features)

    def detect(self, features: Matrix, threshold: float) -> tuple[Matrix, Matrix]:
        if self.detecting.prefers_gpu(len(features)):
            return _noted(self.detecting, self._gpu.detect, features, threshold)
        return self._cpu.detect(features, threshold)

    def classify(self, scaled: Matrix) -> Matrix:
        if self.classifying.prefers_gpu(len(scaled)):
            return _noted(self.classifying, self._gpu.classify, scaled)
        return self._cpu.classify(scaled)


def _noted[Result](
    choice: Choice, run: Callable[..., Result], rows: Matrix, *more: float
) -> Result:
    started = perf_counter()
    result = run(rows, *more)
    choice.note(len(rows), perf_counter() - started)
    return result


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
