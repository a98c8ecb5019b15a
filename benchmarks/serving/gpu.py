"""Check node placement and CPU-GPU agreement, and time each bundle by batch size.

python -m benchmarks.serving.gpu [--models DIR] [--device cuda|cpu]
"""

import argparse
import sys
import time
from collections import Counter

import numpy as np

from flowsieve.detection.bundle import Bundle, find_bundles
from flowsieve.detection.sessions import CUDA
from flowsieve.errors import FlowsieveError

BATCH_SIZES = (1, 16, 100, 1_000, 10_000, 100_000)
TOLERANCE = 1e-3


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
    largest = max(float(np.abs(a - b).max()) for a, b in (scores, shares))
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


def report(folder, device):
    cpu = Bundle.load(folder, "cpu")
    if cpu.manifest.cpu_only and device == "cuda":
        print(f"{cpu.manifest.name}: runs on a CPU only")
        return True
    tested = Bundle.load(folder, device)
    print(f"\n{tested.manifest.name} on {tested.provider}")
    if tested.provider == CUDA:
        for name in ("scaler", "binary", "multiclass"):
            for provider, operators in getattr(tested, name).placement().items():
                print(f"  {name} on {provider}: {dict(Counter(operators))}")
    features = invent_flows(cpu, 2 * max(BATCH_SIZES))
    largest, changed = disagreement(cpu, tested, features[:5_000])
    print(
        f"  against the CPU: largest difference {largest:.1e}, {changed} of 5,000 verdicts differ"
    )
    print("| Batch | CPU core, flows/s | Device, flows/s |\n|--:|--:|--:|")
    for size in BATCH_SIZES:
        rates = (flows_per_second(bundle, features, size) for bundle in (cpu, tested))
        print(f"| {size:,} |", *(f"{rate:,.0f} |" for rate in rates))
    return largest <= TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", help="a bundle or a folder of them (default: the shipped ones)")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    args = parser.parse_args()
    try:
        agreed = [report(folder, args.device) for folder in find_bundles(args.models)]
    except FlowsieveError as error:
        sys.exit(str(error))
    if not all(agreed):
        sys.exit(f"the device differs from the CPU by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
