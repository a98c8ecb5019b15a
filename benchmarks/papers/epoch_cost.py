"""Training rows a CPU second for the papers' networks, with each way to make an epoch cheaper.

OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1 \\
    python -m benchmarks papers.epoch_cost [RECIPE...] [--set KEY=VALUE]
"""

import argparse
import time

import numpy as np

from flowsieve_training.models.keras_loop import Examples, shuffled_batches
from flowsieve_training.models.keras_runtime import start_seeded
from flowsieve_training.plugins import MODELS
from flowsieve_training.recipe import load_recipe, parse_overrides

RECIPES = ("autoencoder", "dnn", "autoencoder-cnn", "transformer-dnn", "hactd-net", "trbm-net")
COLUMNS = 69  # of CICIDS2017, without its constant ones
ROWS = 4096
SECONDS = 1.0


def rate(train, batches):
    started, rows = time.process_time(), 0
    while (spent := time.process_time() - started) < SECONDS:
        train(batches)
        rows += batches.size
    return rows / spent


def prepared(recipe, **settings):
    """Give stage 1's training function, traced and compiled, and an epoch's batches."""
    start_seeded(0)
    model = MODELS.build(recipe.binary.model).model_copy(update=settings)
    random = np.random.default_rng(0)
    features, labels = random.random((ROWS, COLUMNS), np.float32), random.integers(2, size=ROWS)
    epochs = shuffled_batches(ROWS, model.batch_size, 0)
    trainer = model.trainer(COLUMNS, 1)
    trainer.optimizer.build(trainer.network.trainable_variables)
    train = trainer.compiled(Examples(features, labels, None, epochs))
    train(epochs(0)[:1])
    return train, epochs(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recipes", nargs="*", default=RECIPES)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    print("| Recipe | One batch a call | Several | With XLA | With bfloat16 |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for name in args.recipes:
        recipe = load_recipe(name).overridden(parse_overrides(args.set))
        train, batches = prepared(recipe, xla=False, bfloat16=False)
        rates = [rate(train, batches[:1])]
        several = batches[: max(int(rates[0] * SECONDS / 2 / batches.shape[1]), 2)]
        rates.append(rate(train, several))
        for xla in (True, False):
            rates.append(rate(prepared(recipe, xla=xla, bfloat16=not xla)[0], several))
        print(f"| {name} |", *(f"{each:,.0f} |" for each in rates), flush=True)


if __name__ == "__main__":
    main()
