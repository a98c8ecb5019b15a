"""Choose the portable model's data and features on inner folds of whole captures.

    python -m benchmarks.detection.portable_choice ../shared/data

For each Zeek capture, every candidate is judged on the other captures, each left out in turn from
a training set that lacks the first capture too. Boosted trees stand in for the network, for speed.
"""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np

from flowsieve_training.core.graphs import run_graph
from flowsieve_training.datasets.loading import read_rows
from flowsieve_training.datasets.split import Split
from flowsieve_training.evaluation.tables import Figures
from flowsieve_training.fitting import fit
from flowsieve_training.portable.columns import PACKETS
from flowsieve_training.recipe import load_recipe

CORRECTED = ("cicids2017-corrected",)
CIC = ("cicids2017", *CORRECTED, "cse-cic-ids2018", "cic-ddos2019")
# Each candidate is the shipped recipe with one choice made differently.
CANDIDATES = {
    "the shipped recipe": ((), {}),
    "no synthetic flows": ((), {"steps.protocol-flows.enabled": False}),
    "no exporter variants": ((), {"steps.exporter-variants.enabled": False}),
    "attacks that look like sessions kept": ((), {"steps.no-lookalikes.sessions": False}),
    "attacks that look like lookups kept": ((), {"steps.no-lookalikes.lookups": False}),
    "duration used in short flows too": ((), {"steps.flow-shape.timed_from": 0}),
    "attack share 0.45": ((), {"steps.even-draw.attack_share": 0.45}),
    "attack share 0.15": ((), {"steps.even-draw.attack_share": 0.15}),
    "corrected CICIDS2017 added": (CORRECTED, {}),
    "all four CIC sets added": (CIC, {}),
}
# The goals are 3% of attacks missed and 1% of benign flows flagged.
FALSE_POSITIVE_COST = 3
FEWEST_FLOWS = 200


def quick_recipe(changes):
    recipe = load_recipe("portable").overridden({"steps.even-draw.rows": 40_000, **changes})
    document = recipe.model_dump(mode="json")
    document["binary"] = {"model": {"name": "xgboost", "trees": 40}}
    document["multiclass"] = {"model": {"name": "decision-tree"}}
    return type(recipe).model_validate(document)


def inner_errors(rows, captures, pooled, recipe):
    """Miss rates and false-positive rates: [capture held back, capture judged, which rate]."""
    errors = np.full((len(captures), len(captures), 2), np.nan)
    sources = np.array(rows.source_names)[rows.sources]
    # One capture has 14,000 flows of no packets, whose one shared verdict would swamp the rest.
    counted = rows.features[:, PACKETS].sum(axis=1) > 0
    nothing = rows.take(np.zeros(0, np.intp))
    for pair in combinations(range(len(captures)), 2):
        kept = [name for number, name in enumerate(captures) if number not in pair]
        training = rows.take(np.isin(sources, [*kept, *pooled]))
        trained = fit(recipe, Split(training, nothing, nothing, "inner fold"))
        for held, judged in (pair, pair[::-1]):
            test = rows.take((sources == captures[judged]) & counted)
            flagged = trained.binary.predict(run_graph(trained.scaler, test.features))[:, -1] >= 0.5
            for rate, wrong in enumerate((~flagged[test.labels > 0], flagged[test.labels == 0])):
                if len(wrong) >= FEWEST_FLOWS:
                    errors[held, judged, rate] = wrong.mean()
    return errors


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    rows = read_rows(load_recipe("portable").data, [data / name for name in ("zeek", *CIC)])
    captures = [name for name in rows.source_names if name not in CIC]
    rates = np.array(
        [
            np.nanmean(inner_errors(rows, captures, pooled, quick_recipe(changes)), axis=1)
            for pooled, changes in CANDIDATES.values()
        ]
    )
    costs = rates @ [1, FALSE_POSITIVE_COST]
    wins = np.bincount(costs.argmin(axis=0), minlength=len(CANDIDATES))
    lines = [
        (name, f"{1 - missed:.1%}", f"{flagged:.1%}", f"{cost:.3f}", f"{won} of {len(captures)}")
        for name, (missed, flagged), cost, won in zip(
            CANDIDATES, rates.mean(axis=1), costs.mean(axis=1), wins, strict=True
        )
    ]
    header = ("Candidate", "Recall", "False positives", "Cost", "Best for")
    print(Figures("Inner folds", header, lines).markdown())


if __name__ == "__main__":
    main()
