"""The default recipe against XGBoost on CICIDS2017, pooled over five grouped folds.

    python -m benchmarks.detection.accuracy --shared ../shared

Both get the same rows. XGBoost trains on the validation rows too, and on every field.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from xgboost import XGBClassifier

from flowsieve_training.datasets.labelled import joined
from flowsieve_training.datasets.loading import read_rows
from flowsieve_training.datasets.split import SplitSettings, split_rows
from flowsieve_training.evaluation.metrics import multiclass_results
from flowsieve_training.evaluation.tables import Figures, decimal, percent, print_figures
from flowsieve_training.recipe import load_recipe
from flowsieve_training.training import train

FOLDS = 5
BATCH = 1000


def booster():
    return XGBClassifier(n_estimators=300, max_depth=8, max_bin=1024)


def xgboost_answers(split):
    rows = joined([split.train, split.validation])
    attack = rows.labels > 0
    classes, kinds = np.unique(rows.labels[attack], return_inverse=True)
    detected = booster().fit(rows.features, attack).predict(split.test.features)
    named = booster().fit(rows.features[attack], kinds).predict(split.test.features)
    return detected * classes[named]


def bundle_answers(bundle, rows):
    """Give label numbers as served, with `unknown` after the last, and as best guesses."""
    features = rows.features_for(bundle.manifest.inputs)
    numbers = [rows.label_names.index(attack.name) for attack in bundle.manifest.classes]
    numbers = np.array([*numbers, len(rows.label_names)])
    scores = bundle.score(features)
    served, guessed = np.zeros((2, len(rows)), np.intp)
    served[scores.attack_rows] = numbers[scores.classes]
    guessed[scores.attack_rows] = numbers[bundle.stage_2(features[scores.attack_rows]).argmax(1)]
    return served, guessed


def flows_per_second(stage, features):
    """Count CPU time, so that the figure is for one core whatever else the machine does."""
    batches = np.array_split(features, len(features) // BATCH) * 50
    started = time.process_time()
    for batch in batches:
        stage(batch)
    return sum(map(len, batches)) / (time.process_time() - started)


def summary(name, truth, answers, labels):
    false_positives = np.sum((truth == 0) & (answers > 0))
    missed = np.sum((truth > 0) & (answers == 0))
    errors = false_positives + missed
    macro_f1 = multiclass_results(truth, answers, labels).macro_f1
    counts = map(str, (errors, missed, false_positives))
    return name, *counts, percent(1 - errors / len(truth)), decimal(macro_f1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, required=True, help="holds data/cicids2017")
    parser.add_argument("--seed", type=int, default=0, help="the recipe's; the folds are fixed")
    parser.add_argument("--no-xgboost", action="store_true", help="it takes half of the time")
    args = parser.parse_args()
    recipe = load_recipe("default").overridden({"seed": args.seed, "replay_rows": 0})
    rows = read_rows(recipe.data, [args.shared / "data" / "cicids2017"])
    truth, answers = [], {"default": [], "default, never saying unknown": []}
    with tempfile.TemporaryDirectory() as folder:
        for fold in range(FOLDS):
            split = split_rows(rows, SplitSettings(folds=FOLDS, fold=fold))
            bundle = train(recipe, split, Path(folder) / "bundle").bundle
            truth.append(split.test.labels)
            for found, own in zip(
                answers.values(), bundle_answers(bundle, split.test), strict=False
            ):
                found.append(own)
            if not args.no_xgboost:
                answers.setdefault("XGBoost", []).append(xgboost_answers(split))
    labels = [*rows.label_names, "unknown"]
    lines = [
        summary(name, np.concatenate(truth), np.concatenate(found), labels)
        for name, found in answers.items()
    ]
    header = ("Model", "Stage 1 errors", "Missed", "False positives", "Accuracy", "Macro-F1")
    features = split.test.features_for(bundle.manifest.inputs)
    speeds = [
        (name, f"{flows_per_second(stage, features):,.0f}")
        for name, stage in (("1", bundle.stage_1), ("2", bundle.stage_2))
    ]
    print_figures(
        [
            Figures(f"{len(rows):,} flows", header, lines),
            Figures("Each stage with the scaler", ("Stage", "Flows per CPU second"), speeds),
        ]
    )


if __name__ == "__main__":
    main()
