"""Time and memory of `flowsieve train default` on a file the size of the whole of CICIDS2017.

    python -m benchmarks.detection.accuracy_full_size --shared ../shared

The file is the sample drawn again and again, four fifths benign as the whole set is, with its
times nudged so that rows differ. Its accuracy means nothing. It takes 1 GB of temporary space.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from flowsieve.flows.feeds.cic import FEATURES
from flowsieve_training.core.registry import Choice
from flowsieve_training.datasets.loading import read_rows

BLOCK = 100_000


def write_file(path, sample, count):
    random = np.random.default_rng(0)
    benign = sample.labels == 0
    chances = np.where(benign, 0.8 / benign.sum(), 0.2 / (~benign).sum())
    names = [given.name for given in sample.inputs]
    times = ["iat" in name or name == "flow_duration" for name in names]
    header = [FEATURES[name].spellings[0] for name in names]
    with path.open("wb") as file:
        for start in range(0, count, BLOCK):
            block = sample.take(random.choice(len(sample), min(BLOCK, count - start), p=chances))
            nudges = random.uniform(0.9, 1.0, (len(block), sum(times)))
            block.features[:, times] = (block.features[:, times] * nudges).round()
            columns = dict(zip(header, block.features.T, strict=True))
            table = pa.table({**columns, "Label": np.array(sample.label_names)[block.labels]})
            csv.write_csv(table, file, csv.WriteOptions(include_header=not start))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, required=True, help="holds data/cicids2017")
    parser.add_argument("--rows", type=int, default=2_830_743)
    args = parser.parse_args()
    sample = read_rows(Choice(name="cic"), [args.shared / "data" / "cicids2017"])
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder) / "flows.csv", Path(folder) / "bundle"
        write_file(data, sample, args.rows)
        command = [Path(sys.executable).with_name("flowsieve"), "train", "default"]
        started = time.monotonic()
        subprocess.run([*command, "--data", data, "--out", out], check=True)
        seconds = time.monotonic() - started
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{args.rows:,} rows: {usage.ru_utime + usage.ru_stime:.0f} CPU seconds, "
        f"{seconds:.0f} s on the clock, peak memory {usage.ru_maxrss / 1e6:.1f} GB"
    )


if __name__ == "__main__":
    main()
