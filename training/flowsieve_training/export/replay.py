"""Synthetic flows of each class, so that a bundle can learn more without forgetting."""

import io

import numpy as np
from sklearn.neighbors import NearestNeighbors

from flowsieve.arrays import Indexes, Matrix
from flowsieve.detection.bundle import Bundle
from flowsieve.errors import BundleError
from flowsieve_training.datasets.rows import BENIGN
from flowsieve_training.datasets.split import Split, row_hashes
from flowsieve_training.export.graphs import run_graph
from flowsieve_training.models.scout import at_most_per_class
from flowsieve_training.pipeline import Trained

REPLAY_FILE = "replay.npz"

_BENIGN_MULTIPLE = 10  # benign traffic is far more varied than any one attack
_NEIGHBOURS = 5
_SEARCHED_PER_CLASS = 20_000
_JITTER = 0.02
# A field with this share of distinct values is a measurement, which may be nudged. The others,
# such as ports and windows, mean something only at their exact values.
_MEASUREMENT_SHARE = 0.1


def make_replay(trained: Trained, split: Split) -> bytes:
    """Cross each drawn flow with its neighbours. Keep what is new, and judged as its class."""
    random = np.random.default_rng(trained.recipe.seed)
    rows = split.train.take(at_most_per_class(split.train.labels, _SEARCHED_PER_CLASS, random))
    features = rows.features_for(trained.inputs)
    parts = (split.train, split.validation, split.test)
    real = np.concatenate([row_hashes(part.features_for(trained.inputs)) for part in parts])
    measured = np.array(
        [
            given.vocabulary is None and len(np.unique(column)) > _MEASUREMENT_SHARE * len(column)
            for given, column in zip(trained.inputs, features.T, strict=True)
        ]
    )
    invented, labels = [], []
    for label, name in enumerate([BENIGN, *(attack.name for attack in trained.classes)]):
        wanted = trained.recipe.replay_rows * (1 if label else _BENIGN_MULTIPLE)
        own = features[rows.labels == rows.label_names.index(name)]
        crossed = _crossed(own, run_graph(trained.scaler, own), 2 * wanted, random)
        crossed[:, measured] *= random.lognormal(0, _JITTER, (len(crossed), measured.sum()))
        score = trained.binary.predict(run_graph(trained.scaler, crossed))[:, -1]
        agreed = (score >= trained.thresholds.attack) == bool(label)
        invented.append(crossed[agreed & ~np.isin(row_hashes(crossed), real)][:wanted])
        labels.append(np.full(len(invented[-1]), label, np.int16))
    content = io.BytesIO()
    np.savez_compressed(content, features=np.concatenate(invented), labels=np.concatenate(labels))
    return content.getvalue()


def read_replay(bundle: Bundle) -> tuple[Matrix, Indexes]:
    """Give the flows, as the scaler takes them, and labels: 0 is benign, then the classes."""
    if REPLAY_FILE not in bundle.manifest.files:
        raise BundleError(f"{bundle.folder} has no replay set")
    with np.load(bundle.folder / REPLAY_FILE, allow_pickle=False) as arrays:
        return arrays["features"], arrays["labels"].astype(np.intp)


def _crossed(own: Matrix, scaled: Matrix, count: int, random: np.random.Generator) -> Matrix:
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(own)), algorithm="brute")
    drawn = scaled[random.integers(len(own), size=count)]
    neighbours = search.fit(scaled).kneighbors(drawn, return_distance=False)
    picks = random.integers(neighbours.shape[1], size=(count, own.shape[1]))
    crossed: Matrix = own[np.take_along_axis(neighbours, picks, axis=1), np.arange(own.shape[1])]
    return crossed
