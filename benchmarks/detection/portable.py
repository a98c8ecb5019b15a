"""Rebuild the portable bundle, with a card that gives each capture's figures when left out.

    python -m benchmarks.detection.portable ../shared models/portable [--cicflowmeter DIR]

DIR is what benchmarks/detection/portable_cicflowmeter.py wrote.
"""

import argparse
from pathlib import Path

import numpy as np

from flowsieve import Detector
from flowsieve.flows.reader import read_file
from flowsieve.flows.sources.captures import read_capture
from flowsieve_training.core.graphs import run_graph
from flowsieve_training.datasets.loading import read_rows
from flowsieve_training.datasets.split import split_rows
from flowsieve_training.evaluation.tables import Figures
from flowsieve_training.export.bundle import annotate
from flowsieve_training.fitting import fit
from flowsieve_training.portable.columns import PACKETS, PACKETS_BACK, PACKETS_OUT
from flowsieve_training.portable.exporters import one_way
from flowsieve_training.recipe import load_recipe
from flowsieve_training.training import train

ENOUGH_FLOWS = 1000
THRESHOLDS = (0.7, 0.8, 0.9, 0.95, 0.99)
ALL_FLOWS = "all flows"
RATES = ("Recall", "False positives")


def left_out_scores(recipe, rows):
    """By view of the flows and by capture: the scores, and which flows are attacks."""
    scores = {}
    for number, capture in enumerate(rows.source_names):
        split = split_rows(rows, recipe.split, rows.sources == number)
        trained = fit(recipe, split)
        flows, attack = split.test.features, split.test.labels > 0
        single = flows[:, PACKETS].sum(axis=1) == 1
        sent, answered = flows[:, PACKETS_OUT] > 0, ~attack & (flows[:, PACKETS_BACK] > 0)
        halves = one_way(flows[sent], reply=False), one_way(flows[answered], reply=True)
        views = {
            ALL_FLOWS: (flows, attack),
            "flows of one packet": (flows[single], attack[single]),
            "one-way records": (np.concatenate(halves), np.r_[attack[sent], attack[answered]]),
        }
        for view, (features, truth) in views.items():
            score = run_graph(trained.binary.graph, run_graph(trained.scaler, features))[:, 0]
            scores.setdefault(view, {})[capture] = score, truth
    return scores


def count(by_capture, threshold):
    """For each capture: attacks found, attacks, benign flows flagged, benign flows."""
    counts = {}
    for capture, (score, truth) in by_capture.items():
        flagged = score >= threshold
        counts[capture] = [int(n.sum()) for n in (flagged & truth, truth, flagged & ~truth, ~truth)]
    return counts


def share(part, whole):
    return f"{part / whole:.2%} ({part:,} of {whole:,})" if whole else "-"


def means(counts):
    def mean(part, whole):
        rates = [c[part] / c[whole] for c in counts.values() if c[whole] >= ENOUGH_FLOWS]
        return f"{np.mean(rates):.2%} over {len(rates)}" if rates else "-"

    return mean(0, 1), mean(2, 3)


def left_out_figures(view, counts):
    lines = [(name, share(*c[:2]), share(*c[2:])) for name, c in counts.items()]
    lines.append((f"Mean where there are {ENOUGH_FLOWS:,} or more", *means(counts)))
    return Figures(f"Each capture left out in turn: {view}", ("Capture", *RATES), lines)


def threshold_figures(by_capture):
    lines = [(str(threshold), *means(count(by_capture, threshold))) for threshold in THRESHOLDS]
    return Figures("The means for all flows, at other thresholds", ("Score", *RATES), lines)


def verdicts_by_connection(detector, batches):
    """Meters cut long connections differently, so a connection is an attack if any piece is."""
    connections, flows, attacks = {}, 0, 0
    for verdicts in map(detector.judge, batches):
        ends = verdicts.flows.endpoints
        sources = zip(ends.source.to_pylist(), ends.source_port, strict=True)
        destinations = zip(ends.destination.to_pylist(), ends.destination_port, strict=True)
        for *pair, attack in zip(sources, destinations, verdicts.is_attack.tolist(), strict=True):
            connections[frozenset(pair)] = connections.get(frozenset(pair), False) or attack
        flows, attacks = flows + len(verdicts), attacks + len(verdicts.attack_rows)
    return connections, attacks, flows


def capture_figures(detector, captures, metered):
    lines = []
    for folder in sorted(path for path in captures.iterdir() if path.is_dir()):
        totals = np.zeros(4, int)
        for capture in sorted(folder.glob("*.pcap")):
            ours, *called = verdicts_by_connection(
                detector, read_capture(capture, detector.reader())
            )
            theirs = {}
            if metered:
                targets = detector.reader().planner.targets
                batches = read_file(metered / f"{capture.stem}.csv", targets)
                theirs = verdicts_by_connection(detector, batches)[0]
            same = [ours[key] == theirs[key] for key in ours.keys() & theirs.keys()]
            totals += [*called, sum(same), len(same)]
            lines.append(
                (f"{folder.name}/{capture.stem}", share(*called), share(sum(same), len(same)))
            )
        lines.append((f"All of {folder.name}", share(*totals[:2]), share(*totals[2:])))
    header = ("Capture", "Flows called attacks", "Same verdict through Python cicflowmeter")
    return Figures("Packet captures, none of them trained on", header, lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("shared", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--cicflowmeter", type=Path, metavar="DIR")
    args = parser.parse_args()
    recipe = load_recipe("portable")
    rows = read_rows(recipe.data, [args.shared / "data" / "zeek"])
    scores = left_out_scores(recipe, rows)
    everything = split_rows(rows, recipe.split, np.zeros(len(rows), bool))
    run = train(recipe, everything, args.out, name="portable")
    threshold = run.bundle.manifest.thresholds.attack
    counts = {view: count(by_capture, threshold) for view, by_capture in scores.items()}
    figures = [left_out_figures(*view) for view in counts.items()]
    figures.insert(1, threshold_figures(scores[ALL_FLOWS]))
    figures.append(
        capture_figures(Detector([run.bundle]), args.shared / "pcaps", args.cicflowmeter)
    )
    sections = [each.markdown() for each in figures]
    annotate(args.out, {"left_out_captures": counts}, sections)
    print(*sections, sep="\n\n")


if __name__ == "__main__":
    main()
