"""Check each bundle on a GPU: placement, agreement with the CPU, memory and speed.

python -m benchmarks serving.gpu [--models DIR]
"""

import argparse
import sys
import time
from collections import Counter

import numpy as np

from flowsieve.detection import cuda
from flowsieve.detection.bundle import Bundle, find_bundles
from flowsieve.errors import FlowsieveError

BATCH_SIZES = (1, 16, 100, 300, 1_000, 10_000, 100_000)
TOLERANCE = 1e-3
# Timings this short vary by about a tenth.
SLOWEST_AUTO = 0.8


def invent_flows(bundle, count):
    """Draw each input from its training quantiles, so that no data set is needed."""
    generator, profile = np.random.default_rng(0), bundle.manifest.profile
    columns = [
        generator.choice((profile and profile.overall.get(entry.name)) or (0, 1), count)
        for entry in bundle.manifest.inputs
    ]
    return np.stack(columns, axis=1).astype(np.float32)


def disagreement(one, other, features):
    """The largest difference in either stage's output, and how many verdicts differ."""
    scores = one.stage_1(features), other.stage_1(features)
    shares = one.stage_2(features), other.stage_2(features)
    largest = float(np.max([np.abs(a - b).max() for a, b in (scores, shares)]))
    threshold = one.manifest.thresholds.attack
    return largest, int(np.sum((scores[0] >= threshold) != (scores[1] >= threshold)))


def flows_per_second(bundle, features, size, seconds=0.5):
    """Successive batches differ, so stage 2's size changes as it does in service."""
    done, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        start = done % (len(features) - size + 1)
        bundle.score(features[start : start + size])
        done += size
    return done / elapsed


def check(folder):
    """Print one bundle's report, and yield what is wrong with it."""
    cpu = Bundle.load(folder, "cpu")
    name = cpu.manifest.name
    if cpu.manifest.cpu_only:
        print(f"\n{name}: runs on a CPU only")
        return
    free = cuda.free_memory()
    gpu = Bundle.load(folder, "cuda")
    taken = (free - cuda.free_memory()) / 2**20
    print(f"\n{name}: {taken:,.0f} MiB of GPU memory, batches up to {gpu.stages.sizes[-1]:,}")
    for part, graph in zip(("scaler", "binary", "multiclass"), gpu.stages.graphs, strict=True):
        for provider, nodes in cuda.placement(graph).items():
            print(f"  {part} on {provider}: {dict(Counter(node.operator for node in nodes))}")

    features = invent_flows(cpu, 2 * max(BATCH_SIZES))
    largest, changed = disagreement(cpu, gpu, features[:5_000])
    print(f"  largest difference from the CPU {largest:.1e}; {changed} of 5,000 verdicts differ")
    if not largest <= TOLERANCE:
        yield f"{name} differs from the CPU by more than {TOLERANCE}"

    auto = Bundle.load(folder, "auto")
    auto.start_gpu()
    if auto.cpu_reason:
        print(f"  auto stays on the CPU: {auto.cpu_reason}")
    else:
        starts = auto.stages.detecting.break_even, auto.stages.classifying.break_even
        print("  auto uses the GPU from {:,} flows in stage 1 and {:,} in stage 2".format(*starts))
    print("| Batch | cpu, flows/s | cuda | auto |\n|--:|--:|--:|--:|")
    for size in BATCH_SIZES:
        rates = [flows_per_second(bundle, features, size) for bundle in (cpu, gpu, auto)]
        print(f"| {size:,} |", *(f"{rate:,.0f} |" for rate in rates))
        if rates[2] < SLOWEST_AUTO * rates[0]:
            yield f"{name} is slower under auto than on the CPU at {size:,} flows"
        if size / rates[0] > 2:  # The next size would take a heavy network minutes on the CPU.
            break


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", help="a bundle or a folder of them (default: the shipped ones)")
    args = parser.parse_args()
    try:
        faults = [fault for folder in find_bundles(args.models) for fault in check(folder)]
    except FlowsieveError as error:
        sys.exit(str(error))
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
