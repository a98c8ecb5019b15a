"""Time the neighbour-search steps at a million rows.

    OMP_NUM_THREADS=1 python -m benchmarks papers.neighbours ../shared/data/cicids2017

The rows are real flows, each repeated with 5% noise on every value so that they are distinct.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import minmax_scale

from flowsieve_training.balancing.neighbours import Neighbours
from flowsieve_training.core.registry import Choice
from flowsieve_training.core.task import Part, Task
from flowsieve_training.datasets.loading import read_rows
from flowsieve_training.plugins import STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--steps", nargs="*", default=["lof", "enn", "smote"])
    args = parser.parse_args()
    real = read_rows(Choice(name="auto"), [args.data])
    random = np.random.default_rng(0)
    rows = real.take(random.integers(len(real), size=args.rows))
    noise = 1 + 0.05 * random.standard_normal(rows.features.shape, np.float32)
    features = minmax_scale(np.nan_to_num(rows.features) * noise)
    train = Part(features, np.minimum(rows.labels, 1))
    task = Task(
        "binary", train, train.take(np.zeros(0, np.intp)), rows.inputs, ("benign", "attack")
    )
    for name in args.steps:
        started = time.process_time()
        size = len(STEPS.build(Choice(name=name)).resample(task))
        print(f"{name}: {time.process_time() - started:.0f} CPU s, {size:,} rows after", flush=True)
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")

    queries = features[:500]
    search = NearestNeighbors(n_neighbors=21, algorithm="brute").fit(features.astype(np.float64))
    started = time.process_time()
    exact = search.kneighbors(queries.astype(np.float64), return_distance=False)
    whole = (time.process_time() - started) * len(features) / len(queries)
    found = Neighbours(21).fit(features).search(queries)[1]
    share = (found[:, :, np.newaxis] == exact[:, np.newaxis]).any(axis=2).mean()
    print(f"true neighbours found: {share:.1%}; an exact search would take {whole:.0f} CPU s")


if __name__ == "__main__":
    main()
