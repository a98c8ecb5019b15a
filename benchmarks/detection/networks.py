"""Score the behaviour model on real networks, each with a bundle that never trained on its site.

The sites that may be trained on are dealt into folds. It trains one bundle without each fold, and
keeps them in --bundles. The other captures are scored with the shipped bundle. The scoring is that
of ../shared/tools.
"""

import argparse
import json
import runpy
from collections import defaultdict
from pathlib import Path
from statistics import mean

import numpy as np

from flowsieve_training.datasets.loading import read_rows
from flowsieve_training.datasets.split import split_rows
from flowsieve_training.recipe import load_recipe
from flowsieve_training.training import train

LABELS = ("benign", "scan", "brute-force", "botnet")


def train_without_each_fold(networks, catalogue, bundles, folds):
    """Give the bundle for each capture that the shipped one has trained on."""
    sites = defaultdict(list)
    for capture in catalogue:
        if capture["may_train"]:
            sites[capture["network"].partition(":")[0]].append(capture["name"])
    recipe, rows, found = load_recipe("portable"), None, {}
    for fold in range(min(folds, len(sites))):
        names = [name for site in list(sites.values())[fold::folds] for name in site]
        folder = bundles / f"without-fold-{fold + 1}-of-{folds}" / "portable"
        if not (folder / "manifest.json").exists():
            rows = rows or read_rows(recipe.data, [networks])
            kept = ~np.isin(rows.source_names, names)[rows.sources]
            train(recipe, split_rows(rows.take(kept), recipe.split), folder)
        found |= dict.fromkeys(names, folder)
    return found


def print_table(results):
    columns = ["Capture", "Kind", "Host named", "Lead", "Other attacks", "Alerts", "False", *LABELS]
    print("|", " | ".join(columns), "|\n|---|---|---|", "--:|" * (len(columns) - 3), sep="")
    for each in results:
        named = ("no", "yes")[each["named"]] if each["kind"] in ("infected", "tunnel") else ""
        others = "{} of {}".format(*each["others"]) if each["others"][1] else ""
        cells = [each["name"], each["kind"], named, each["lead"] or "", others, each["alerts"]]
        rates = (
            f"{each['rates'][label]:.1f}%" if label in each["rates"] else "" for label in LABELS
        )
        print("|", " | ".join(map(str, [*cells, len(each["false"]), *rates])), "|")


def print_totals(results):
    infected, tunnels = (
        [r for r in results if r["kind"] == kind] for kind in ("infected", "tunnel")
    )
    counts = {
        "Infected hosts named": (sum(each["named"] for each in infected), len(infected)),
        "In the first three leads": (sum((r["lead"] or 4) <= 3 for r in infected), len(infected)),
        "Tunnels named": (sum(each["named"] for each in tunnels), len(tunnels)),
        "Other attacks found": np.sum([each["others"] for each in results], axis=0),
    }
    for name, (found, total) in counts.items():
        print(f"- {name}: {found} of {total}")
    for label in LABELS:
        if rates := [each["rates"][label] for each in results if label in each["rates"]]:
            print(f"- Flows labelled {label} that are called attacks: {mean(rates):.2f}%")
    print(f"- Most alerts in a capture: {max(each['alerts'] for each in results)}")
    for kind in ("false", "unsure"):
        print(f"- {kind.capitalize()} alerts: {sum(len(each[kind]) for each in results)}")
        for each in results:
            print(*(f"  - {each['name']}: {reason}\n" for reason in each[kind]), sep="", end="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder with networks/ and tools/")
    parser.add_argument("--bundles", type=Path, required=True, metavar="DIR")
    parser.add_argument("--folds", type=int, default=3)
    args = parser.parse_args()
    networks = args.shared / "networks"
    catalogue = json.loads((networks / "catalogue.json").read_text())
    bundles = train_without_each_fold(networks, catalogue, args.bundles, args.folds)
    score = runpy.run_path(args.shared / "tools/score_networks.py")["score"]
    for title, sensor_files in (("Flows alone", False), ("With the sensors' own files", True)):
        results = []
        for capture in (each for each in catalogue if each["sensor_files"] or not sensor_files):
            options = [f"--home={network}" for network in capture["home"]]
            if bundle := bundles.get(capture["name"]):
                options += ["--model", bundle]
            results.append(score(networks, capture, options, sensor_files))
        print(f"## {title}\n")
        print_table(results)
        print()
        print_totals(results)
        print(flush=True)


if __name__ == "__main__":
    main()
