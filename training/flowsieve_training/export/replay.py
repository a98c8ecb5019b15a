"""Synthetic flows of each class, so that a bundle can learn more without forgetting."""

import io
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.neighbors import NearestNeighbors

from flowsieve.arrays import Indexes, Mask, Matrix
from flowsieve.detection.bundle import Bundle
from flowsieve.errors import BundleError
from flowsieve.schema import Input
from flowsieve_training.core.graphs import run_graph
from flowsieve_training.core.task import Part
from flowsieve_training.datasets.labelled import BENIGN
from flowsieve_training.datasets.sampling import at_most_per_class
from flowsieve_training.datasets.split import Split, row_hashes
from flowsieve_training.fitting import Trained

REPLAY_FILE = "replay.npz"

_BENIGN_MULTIPLE = 10  # benign traffic is far more varied than any one attack
_NEIGHBOURS = 5
_SEARCHED_PER_CLASS = 20_000
_JITTER = 0.02
# A field with this share of distinct values is a measurement, which may be nudged. The others,
# such as ports and windows, mean something only at their exact values.
_MEASUREMENT_SHARE = 0.1
_MOST_CODES = 16


def make_replay(trained: Trained, split: Split) -> bytes:
    names = [BENIGN, *(attack.name for attack in trained.classes)]
    renumbered = np.array([names.index(n) if n in names else -1 for n in split.train.label_names])
    parts = [
        rows.features_for(trained.inputs) for rows in (split.train, split.validation, split.test)
    ]

    def detect(features: Matrix) -> Mask:
        score = trained.binary.predict(run_graph(trained.scaler, features))[:, -1]
        return score >= trained.thresholds.attack

    synthetic = synthetic_flows(
        Part(trained.unscaled.features, renumbered[trained.unscaled.labels]),
        trained.inputs,
        scale=lambda features: run_graph(trained.scaler, features),
        detect=detect,
        real=parts,
        per_class=trained.recipe.replay_rows,
        random=np.random.default_rng(trained.recipe.seed),
    )
    return pack_replay(synthetic)


def synthetic_flows(
    flows: Part,
    inputs: Sequence[Input],
    *,
    scale: Callable[[Matrix], Matrix],
    detect: Callable[[Matrix], Mask],
    real: Sequence[Matrix],
    per_class: int,
    random: np.random.Generator,
) -> Part:
    """Cross each drawn flow with its neighbours. Keep what is not `real`, and judged rightly."""
    flows = flows.take(at_most_per_class(flows.labels, _SEARCHED_PER_CLASS, random))
    taken = np.sort(np.concatenate([row_hashes(features) for features in real]))

    def is_real(rows: Matrix) -> Mask:
        """`np.isin` would sort the millions of real rows again at each call."""
        hashes = row_hashes(rows)
        found: Mask = taken.searchsorted(hashes) < taken.searchsorted(hashes, "right")
        return found

    numeric = np.array([given.vocabulary is None for given in inputs])
    distinct = numeric * np.array([len(np.unique(column)) for column in flows.features.T])
    measured = distinct > _MEASUREMENT_SHARE * len(flows)
    synthetic, labels = [], []
    for label in np.unique(flows.labels):
        wanted = per_class * (1 if label else _BENIGN_MULTIPLE)
        own = flows.features[flows.labels == label]
        crossed = _crossed(own, scale(own), 2 * wanted, random)
        crossed[:, measured] *= random.lognormal(0, _JITTER, (len(crossed), measured.sum()))
        # Probes and floods are a few records over and over, which crossing alone gives back.
        copies = np.ix_(is_real(crossed), distinct > _MOST_CODES)
        crossed[copies] *= random.lognormal(0, _JITTER, crossed[copies].shape)
        agreed = detect(crossed) == bool(label)
        synthetic.append(crossed[agreed & ~is_real(crossed)][:wanted])
        labels.append(np.full(len(synthetic[-1]), label))
    return Part(np.concatenate(synthetic), np.concatenate(labels))


def pack_replay(flows: Part) -> bytes:
    content = io.BytesIO()
    np.savez_compressed(content, features=flows.features, labels=flows.labels.astype(np.int16))
    return content.getvalue()


def read_replay(bundle: Bundle) -> tuple[Matrix, Indexes]:
    """Give the flows, as the scaler takes them, and labels: 0 is benign, then the classes.

    In an adapted bundle, -1 is an attack whose type was not given.
    """
    if REPLAY_FILE not in bundle.manifest.files:
        raise BundleError(f"{bundle.folder} has no replay buffer")
    with np.load(bundle.folder / REPLAY_FILE, allow_pickle=False) as arrays:
        return arrays["features"], arrays["labels"].astype(np.intp)


def _crossed(own: Matrix, scaled: Matrix, count: int, random: np.random.Generator) -> Matrix:
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(own)), algorithm="brute")
    drawn = scaled[random.integers(len(own), size=count)]
    neighbours = search.fit(scaled).kneighbors(drawn, return_distance=False)
    picks = random.integers(neighbours.shape[1], size=(count, own.shape[1]))
    crossed: Matrix = own[np.take_along_axis(neighbours, picks, axis=1), np.arange(own.shape[1])]
    return crossed
