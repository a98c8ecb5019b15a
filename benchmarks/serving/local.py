"""`flowsieve classify` and `Detector.classify` against pandas and XGBoost, on one core.

taskset -c 0 python -m benchmarks.serving.local [--rounds 3]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from benchmarks.detection.accuracy import booster
from benchmarks.serving.peers import on_xgboost
from benchmarks.serving.workloads import SHARED, as_csv, cic_flows, scored_fields
from tests.support.server import FLOWSIEVE

from flowsieve import Detector
from flowsieve_training.datasets.loading import read_rows
from flowsieve_training.recipe import load_recipe


def train_trees(folder, inputs):
    """The booster of the accuracy benchmark, on the fields that the bundle reads."""
    rows = read_rows(load_recipe("default").data, [SHARED / "data/cicids2017"])
    features, attack = rows.features_for(inputs), rows.labels > 0
    classes, kinds = np.unique(rows.labels[attack], return_inverse=True)
    folder.mkdir(parents=True, exist_ok=True)
    booster().fit(features, attack).save_model(folder / "binary.ubj")
    booster().fit(features[attack], kinds).save_model(folder / "multiclass.ubj")
    about = {"fields": scored_fields(), "names": [rows.label_names[each] for each in classes]}
    (folder / "about.json").write_text(json.dumps(about))


def alternate(rounds, *jobs):
    """Each job's median seconds."""
    seconds = [[] for _ in jobs]
    for _ in range(rounds):
        for job, times in zip(jobs, seconds, strict=True):
            started = time.perf_counter()
            job()
            times.append(time.perf_counter() - started)
    return map(median, seconds)


def process(*command):
    return lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def show(name, ours, theirs):
    print(f"| {name} | {ours:.3g} s | {theirs:.3g} s | {theirs / ours:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--trees", type=Path, default=Path("build/trees"), help="kept between runs")
    args = parser.parse_args()
    detector = Detector.load("cic", "cpu")
    bundle, about = detector.bundles["cic"], args.trees / "about.json"
    if not about.exists() or json.loads(about.read_text())["fields"] != scored_fields():
        train_trees(args.trees, bundle.manifest.inputs)
    print("| Work | flowsieve | pandas + XGBoost | Times as fast |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for rows in (100, 1_000_000):
            header, block = as_csv(cic_flows(min(rows, 20_000))).split(b"\n", 1)
            file = Path(folder, "flows.csv")
            file.write_bytes(header + b"\n" + block * max(rows // 20_000, 1))
            ours = process(FLOWSIEVE, "classify", "--device=cpu", file)
            theirs = process(sys.executable, on_xgboost.__file__, args.trees, file)
            show(f"Whole process, CSV of {rows:,} rows", *alternate(args.rounds, ours, theirs))
    trees = on_xgboost.Trees(args.trees)
    for rows in (1, 100, 100_000):
        frame = pd.DataFrame(cic_flows(rows))
        jobs = (lambda f=frame: detector.classify(f).to_arrow(), lambda f=frame: trees.classify(f))
        show(f"A frame of {rows:,} rows", *alternate(args.rounds * 5, *jobs))
    features = detector.classify(cic_flows(10_000)).flows.features
    (seconds,) = alternate(args.rounds * 20, lambda: bundle.score(features))
    print(f"\nThe bare two-stage model on 10,000 flows: {10_000 / seconds:,.0f} flows/s")


if __name__ == "__main__":
    main()
