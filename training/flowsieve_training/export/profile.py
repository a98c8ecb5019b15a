"""The training distribution that a bundle carries, for explanations and drift."""

import numpy as np

from flowsieve.arrays import Matrix
from flowsieve.detection.manifest import Profile
from flowsieve.schema import Input
from flowsieve_training.datasets.labelled import LabelledFlows

_QUANTILES = np.linspace(0, 1, 101)
_MOST_NETWORKS = 16


def make_profile(inputs: tuple[Input, ...], rows: LabelledFlows, attack_scores: Matrix) -> Profile:
    features, benign = rows.features_for(inputs), rows.labels == 0
    counts = np.bincount(rows.sources[benign])
    networks = {
        rows.source_names[source]: quantiles(inputs, features[benign & (rows.sources == source)])
        for source in np.argsort(-counts, kind="stable")[:_MOST_NETWORKS]
        if counts[source] >= len(_QUANTILES)
    }
    return Profile(
        benign=quantiles(inputs, features[benign]),
        overall=quantiles(inputs, features),
        networks=networks if len(networks) > 1 else {},
        attack_scores=summarise(attack_scores),
        class_flows={
            rows.label_names[label]: count
            for label, count in enumerate(np.bincount(rows.labels).tolist())
            if label and count
        },
    )


def quantiles(inputs: tuple[Input, ...], features: Matrix) -> dict[str, tuple[float, ...]]:
    """Leave out blanks, and with them an input that has nothing else."""
    columns = zip(inputs, features.T, strict=True)
    return {given.name: found for given, column in columns if (found := summarise(column))}


def summarise(values: Matrix) -> tuple[float, ...]:
    if not len(known := values[np.isfinite(values)]):
        return ()
    # Going through text keeps a float32's few digits short in JSON.
    return tuple(float(str(value)) for value in np.quantile(known, _QUANTILES, method="nearest"))
