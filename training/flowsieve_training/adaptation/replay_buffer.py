"""What an adapted bundle keeps of the user's traffic: only quantiles and synthetic flows."""

from collections.abc import Callable, Sequence

import numpy as np

from flowsieve.arrays import Mask, Matrix
from flowsieve.detection.bundle import Bundle
from flowsieve.detection.drift import FEWEST_FLOWS
from flowsieve.detection.manifest import AttackClass, Manifest, Profile
from flowsieve_training.core.task import Part
from flowsieve_training.datasets.sampling import at_most_per_class
from flowsieve_training.export.profile import quantiles
from flowsieve_training.export.replay import pack_replay, synthetic_flows

_SYNTHETIC_PER_CLASS = 200
_MOST_PER_CLASS = 600
_MOST_BENIGN = 8000
_LABELLED_NETWORK = "labelled flows"


def next_replay(
    bundle: Bundle,
    replay: Part,
    learnt: Part,
    logged: Matrix,
    detect: Callable[[Matrix], Mask],
    seed: int,
) -> bytes:
    """Add flows like those just learnt, and drop those that the user's labels overruled."""
    random = np.random.default_rng(seed)
    synthetic = synthetic_flows(
        learnt,
        bundle.manifest.inputs,
        scale=bundle.scaler,
        detect=detect,
        real=[learnt.features, logged],
        per_class=_SYNTHETIC_PER_CLASS,
        random=random,
    )
    kept = replay.take(detect(replay.features) == (replay.labels != 0))
    labels = np.concatenate([kept.labels, synthetic.labels])
    chosen = np.zeros(len(labels), bool)
    chosen[at_most_per_class(labels, _MOST_PER_CLASS, random)] = True
    chosen[random.permutation(np.flatnonzero(labels == 0))[:_MOST_BENIGN]] = True
    return pack_replay(Part(np.vstack([kept.features, synthetic.features]), labels).take(chosen))


def next_profile(
    old: Manifest, classes: Sequence[AttackClass], logged_benign: Matrix, labelled: Part
) -> Profile | None:
    """Make a log the measure of what is usual. Labelled flows only widen it: they were chosen."""
    if old.profile is None:
        return None
    benign, networks = old.profile.benign, old.profile.networks
    if len(logged_benign) >= FEWEST_FLOWS:
        benign, networks = benign | quantiles(old.inputs, logged_benign), {}
    if len(own := labelled.features[labelled.labels == 0]) >= FEWEST_FLOWS:
        networks = networks | {_LABELLED_NETWORK: quantiles(old.inputs, own)}
    # However few its flows, a class that the user added matters as much as an average one.
    average = round(float(np.mean(list(old.profile.class_flows.values()) or 1)))
    added = {attack.name: average for attack in classes[len(old.classes) :]}
    class_flows = old.profile.class_flows | added
    changes = {"benign": benign, "networks": networks, "class_flows": class_flows}
    return old.profile.model_copy(update=changes)
