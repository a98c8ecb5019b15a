"""Whether explanations are faithful, and what they cost.

python -m benchmarks detection.explanations ../shared/data
"""

import argparse
import time
from pathlib import Path

import numpy as np

from flowsieve import Detector
from flowsieve.detection.wording import wording
from flowsieve_training.evaluation.tables import Figures, percent

FILES = {
    "cicids2017/attacks.csv.gz": "cic",
    "cse-cic-ids2018/flows.csv.gz": "cic",
    "cic-ddos2019/flows.csv.gz": "cic",
    "zeek/ctu-008.conn.log.labeled.gz": "portable",
    "zeek/iot23-34-1.conn.log.labeled.gz": "portable",
}
ATTACKS = 2000


def measure(file, name):
    detector, random = Detector.load(name, "cpu"), np.random.default_rng(0)
    bundle, batches = detector.bundles[name], list(detector.classify_file(file))
    inputs, profile = bundle.manifest.inputs, bundle.manifest.profile.benign
    share = ATTACKS / sum(len(verdicts.attack_rows) for verdicts in batches)
    features, named, seconds = [], [], 0
    for verdicts in batches:
        rows = verdicts.attack_rows[random.random(len(verdicts.attack_rows)) < share]
        names = [wording(verdicts.flows.plan, given).name for given in inputs]
        started = time.process_time()
        explanations = verdicts.explain(rows)
        seconds += time.process_time() - started
        features.append(verdicts.features[rows])
        named += [np.isin(names, [reason.field for reason in each]) for each in explanations]
    features, named = np.concatenate(features), np.array(named)
    medians = np.array([np.median(profile[given.name]) for given in inputs], np.float32)
    scores = [
        bundle.stage_1(np.where(fields, medians, features))[:, 0]
        for fields in (False, named, random.permuted(named, axis=1))
    ]
    cleared = [(score < bundle.manifest.thresholds.attack).mean() for score in scores[1:]]
    return (
        f"{name}, {file.parent.name}/{file.name.partition('.')[0]}",
        f"{named.sum(axis=1).mean():.1f} of {len(inputs)}",
        *(f"{score.mean():.2f}" for score in scores),
        " / ".join(map(percent, cleared)),
        f"{seconds / len(features) * 1e6:.0f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    header = ("Attacks", "Fields named", "Mean score", "Named made typical", "Random made typical")
    header += ("Turned benign: named / random", "CPU µs an attack")
    lines = [measure(data / file, name) for file, name in FILES.items()]
    print(Figures("Faithfulness", header, lines).markdown())


if __name__ == "__main__":
    main()
