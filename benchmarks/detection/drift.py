"""Where drift fires and where it stays quiet, and what watching for it costs.

python -m benchmarks detection.drift ../shared/data WORK [--unseen]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from benchmarks.detection.adaptation import NETWORKS, left_out, write_flows

from flowsieve import Detector
from flowsieve.detection.drift import LIMIT, Drift, DriftMonitor
from flowsieve_training.datasets.loading import read_split
from flowsieve_training.evaluation.tables import Figures
from flowsieve_training.recipe import load_recipe


def measure(name, bundle, file):
    drift = Drift(bundle.manifest)
    for verdicts in Detector([bundle]).classify_file(file):
        drift.add(verdicts)
    distances = drift.distances()
    if not distances:
        return name, "-", "too few benign flows", "0"
    furthest = max(distances, key=distances.get)
    past = sum(distance > LIMIT for distance in distances.values())
    return name, f"{distances[furthest]:.2f}", furthest, str(past)


def scaled(rows, factor, *marks):
    timed = [any(mark in given.name for mark in marks) for given in rows.inputs]
    return replace(rows, features=rows.features * np.where(timed, factor, 1).astype(np.float32))


def cost(detector, file):
    """Give the monitor's CPU time per flow, in large batches and one flow at a time."""
    batch = next(detector.classify_file(file))
    plan, row = batch.flows.plan, batch.flows.features[np.flatnonzero(~batch.is_attack)[0]]
    lone = detector.classify(dict(zip(map(plan.spelling, plan.scored), row.tolist(), strict=True)))
    for verdicts in (batch, lone):
        monitor, calls = DriftMonitor(), 1_000_000 // len(verdicts)
        started = time.process_time()
        for _ in range(calls):
            monitor.add(verdicts)
        each = (time.process_time() - started) / (calls * len(verdicts)) * 1e6
        print(f"Batches of {len(verdicts):,}: {each:.2f} CPU µs a flow over the first million")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--unseen", action="store_true", help="also train without each network")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    detector, recipe, file = (
        Detector.load("cic", "cpu"),
        load_recipe("default"),
        args.work / "d.csv",
    )
    folders = [args.data / each for network in NETWORKS.values() for each in network]
    test = read_split(recipe.data, recipe.split, folders).test
    cases = {
        "Test split": test,
        **{
            f"Test split, {n} alone": test.take(test.sources == at)
            for at, n in enumerate(test.source_names)
        },
        "All times in milliseconds": scaled(test, 1e-3, "duration", "_iat_"),
        "All times in seconds": scaled(test, 1e-6, "duration", "_iat_"),
        "Duration alone in milliseconds": scaled(test, 1e-3, "duration"),
        "Duration alone in nanoseconds": scaled(test, 1e3, "duration"),
        "Sizes in bits": scaled(test, 8, "_bytes", "packet_length", "packet_size"),
    }
    cic = detector.bundles["cic"]
    lines = [measure(name, cic, write_flows(rows, file)) for name, rows in cases.items()]
    for name, bundle, _, away in left_out(args.data, args.work) if args.unseen else ():
        lines.append(measure(f"{name}, trained without it", bundle, write_flows(away, file)))
    portable = Detector.load("portable", "cpu").bundles["portable"]
    others = [*sorted((args.data / "zeek").iterdir()), args.data / "cse-cic-ids2018/flows.csv.gz"]
    for path in others:
        name = f"portable, {path.parent.name}/{path.name.partition('.')[0]}"
        lines.append(measure(name, portable, path))
    print(
        Figures("Drift", ("Traffic", "Largest distance", "In", "Past the limit"), lines).markdown()
    )
    cost(detector, args.data / "cicids2017/benign-week.csv.gz")


if __name__ == "__main__":
    main()
