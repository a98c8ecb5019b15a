"""Fine-tunes each stage on the user's flows, and on the bundle's replay buffer."""

import math
from dataclasses import dataclass, replace

import numpy as np
import onnx

from flowsieve.arrays import Indexes, Matrix
from flowsieve.detection.bundle import Bundle
from flowsieve.incidents.kinds import SURE_SCORE
from flowsieve_training.adaptation.behaviour_rows import Variations
from flowsieve_training.adaptation.fine_tuning import FineTuner, Group
from flowsieve_training.adaptation.suspects import DOUBTFUL_SCORE
from flowsieve_training.core.graphs import run_graph
from flowsieve_training.core.task import Part, Progress
from flowsieve_training.models.default.layers import Weights

FOLDS = 3

_FEWEST_DRAWS, _MOST_DRAWS, _DRAWS_PER_FLOW = 150_000, 1_000_000, 4
_BEHAVIOUR_DRAWS = 400_000
_CROSSED_ROWS = _VARIED_ROWS = 40_000
# A lesson reaches to about this factor in pace and size: less far if it excuses than if it accuses.
_SOFTWARE_VARIES, _ATTACKS_VARY = 1.7, 4
_MOST_LOG_ROWS = 100_000
_LEEWAY = 0.1
_NEW_CLASS_HANDICAP = 3


@dataclass(frozen=True)
class TrainingData:
    """Flows as the scaler takes them. A label is 0 for benign, a class from 1, or `UNNAMED`."""

    log: Matrix
    """Taken as benign, in the order they were logged."""
    labelled: Part
    labelled_folds: Indexes
    set_aside: Matrix
    """Those of the log that were set aside, and that the bundle suspects."""
    replay: Part
    simulated: Part
    """For a behaviour model: further attacks and benign flows, whose answers must not change."""

    def scaled(self, bundle: Bundle) -> TrainingData:
        def scale(part: Part) -> Part:
            return Part(bundle.scaler(part.features), part.labels)

        return TrainingData(
            bundle.scaler(self.log),
            scale(self.labelled),
            self.labelled_folds,
            bundle.scaler(self.set_aside),
            scale(self.replay),
            scale(self.simulated),
        )


def tune_binary(
    bundle: Bundle, weights: Weights, data: TrainingData, seed: int, progress: Progress
) -> tuple[onnx.ModelProto, list[Matrix]]:
    """Give the new stage 1, and scores for the log, the labelled flows and the replay buffer.

    Each flow's score is from a network trained the same way, but without that flow.
    """
    random = np.random.default_rng(seed)
    log, labelled, replay = data.log, data.labelled, data.replay
    by_behaviour = bundle.manifest.reads_context
    draws = _draws(len(log) + len(labelled))
    if by_behaviour:
        draws = _BEHAVIOUR_DRAWS * (2 if labelled.labels.any() else 1)
    tuner = FineTuner(weights, "binary", draws, seed, whole=by_behaviour)
    groups = _behaviour_groups if by_behaviour else _binary_groups
    parts = (log, labelled.features, replay.features)
    # The log is cut by time, since it is later traffic that the scores must stand for.
    folds = (
        np.arange(len(log)) * FOLDS // max(len(log), 1),
        data.labelled_folds,
        random.integers(FOLDS, size=len(replay)),
    )
    scores = [np.empty(len(part), np.float32) for part in parts]
    for fold in range(FOLDS + 1):  # the last holds nothing back
        progress("Fine-tuning stage 1", fold / (FOLDS + 1))
        kept = replace(
            data,
            log=log[folds[0] != fold],
            labelled=labelled.take(folds[1] != fold),
            replay=replay.take(folds[2] != fold),
        )
        graph = tuner.fit(groups(bundle, kept, random)).graph("binary")
        for part, of_row, score in zip(parts, folds, scores, strict=True):
            score[of_row == fold] = run_graph(graph, bundle.scaler(part[of_row == fold]))[:, 0]
    progress("Fine-tuning stage 1", 1)
    return graph, scores


def _binary_groups(bundle: Bundle, data: TrainingData, random: np.random.Generator) -> list[Group]:
    def with_label(
        features: Matrix, answer: int, share: float, classes: Indexes | None = None
    ) -> Group:
        return Group(features, np.full((len(features), 1), answer, np.float32), share, classes)

    def unchanged(features: Matrix, share: float) -> Group:
        return Group(features, bundle.binary(features), share)

    data = data.scaled(bundle)
    labelled, replay = data.labelled, data.replay
    benign, attacks = labelled.take(labelled.labels == 0), labelled.take(labelled.labels != 0)
    known, home = replay.take(replay.labels != 0), replay.features[replay.labels == 0]
    return [
        # Made surer of what it knew, the network loses less to a higher threshold.
        with_label(known.features, 1, 2),
        with_label(data.set_aside, 1, 1),
        unchanged(_variants(known, random).features, 2),
        unchanged(home, 1.5),
        with_label(data.log, 0, 3),
        with_label(_crossed(data.log, data.log, 0.3, random), 0, 1),
        # Known attacks with some traits of this network. Without them the quickest way to be rid
        # of false alarms is to learn that nothing on this network is an attack.
        unchanged(_crossed(known.features, data.log, 0.7, random), 4),
        with_label(benign.features, 0, 1.5),
        with_label(_crossed(home, benign.features, 1, random), 0, 2),
        with_label(attacks.features, 1, 1.5, attacks.labels),
        with_label(_variants(attacks, random).features, 1, 1.5),
        # Likewise, a few traits of a new attack must not be enough to make one.
        with_label(
            _crossed(np.vstack([home, benign.features]), attacks.features, 0.3, random), 0, 1.5
        ),
    ]


def _behaviour_groups(
    bundle: Bundle, data: TrainingData, random: np.random.Generator
) -> list[Group]:
    """Correct the answers that were wrong, and hold all others, nearby ones most of all."""

    def with_label(features: Matrix, answer: int, share: float) -> Group:
        answers = np.full((len(features), 1), answer, np.float32)
        return Group(bundle.scaler(features), answers, share)

    def unchanged(features: Matrix, share: float) -> Group:
        scaled = bundle.scaler(features)
        return Group(scaled, bundle.binary(scaled), share)

    def still_attacks(features: Matrix, share: float) -> Group:
        """Those that were barely found get a margin, or chance alone would lose many."""
        group = unchanged(features, share)
        found = group.targets >= bundle.manifest.thresholds.attack
        return replace(group, targets=np.where(found, (1 + group.targets) / 2, group.targets))

    labelled, vary = data.labelled, Variations(bundle.manifest.inputs, random)
    benign = np.vstack([data.log, labelled.features[labelled.labels == 0]])
    doubted = bundle.stage_1(benign)[:, 0] >= DOUBTFUL_SCORE
    mistaken, plain = benign[doubted], _at_most(benign[~doubted], _MOST_LOG_ROWS, random)
    taught = labelled.features[labelled.labels != 0]
    missed = taught[bundle.stage_1(taught)[:, 0] < SURE_SCORE]
    known = np.vstack([part.features[part.labels != 0] for part in (data.replay, data.simulated)])
    usual = np.vstack([part.features[part.labels == 0] for part in (data.replay, data.simulated)])
    donors = _donors(data)

    def later(features: Matrix) -> Matrix:
        return vary.on_another_day(_drawn(features, _VARIED_ROWS, random), donors)

    return [
        with_label(_at_most(mistaken, _MOST_LOG_ROWS, random), 0, 1.5),
        with_label(later(mistaken), 0, 2),
        unchanged(vary.of_other_software(later(mistaken), _SOFTWARE_VARIES), 3),
        with_label(_at_most(taught, _MOST_LOG_ROWS, random), 1, 1),
        with_label(vary.as_it_spreads(later(missed)), 1, 5),
        unchanged(vary.of_other_software(later(missed), _ATTACKS_VARY), 0.5),
        unchanged(plain, 1.5),
        unchanged(later(plain), 0.5),
        unchanged(_at_most(data.set_aside, _MOST_LOG_ROWS, random), 1),
        still_attacks(known, 3),
        unchanged(later(known), 1),
        unchanged(usual, 2),
    ]


def _donors(data: TrainingData) -> Matrix:
    return data.log if len(data.log) else data.simulated.features[data.simulated.labels == 0]


def _drawn(features: Matrix, count: int, random: np.random.Generator) -> Matrix:
    return random.choice(features, count if len(features) else 0)


def _at_most(features: Matrix, count: int, random: np.random.Generator) -> Matrix:
    return features if len(features) <= count else random.choice(features, count, replace=False)


def tune_multiclass(
    bundle: Bundle, weights: Weights, data: TrainingData, classes: int, seed: int
) -> onnx.ModelProto:
    """Fine-tune stage 2 on the labelled attacks. Each new class gets a new output."""
    random = np.random.default_rng(seed)
    by_behaviour = bundle.manifest.reads_context
    if by_behaviour:
        data = _with_variations(bundle, data, random)
    data = data.scaled(bundle)
    labelled, replay = data.labelled, data.replay
    named, known = labelled.take(labelled.labels > 0), replay.take(replay.labels > 0)
    benign = np.vstack([part.features[part.labels == 0] for part in (replay, labelled)])
    kernel, bias = weights.dense[-1]
    first_new = len(bias) - 1
    places = [first_new] * (classes - first_new)
    # A new output starts a little below "none of these", which is what its flows were so far.
    # If the network never gives that answer, it starts below the average class.
    like = slice(-1, None) if kernel[:, -1].any() else slice(-1)
    widened = (
        np.insert(kernel, places, kernel[:, like].mean(axis=1, keepdims=True), axis=1),
        np.insert(bias, places, bias[like].mean() - _NEW_CLASS_HANDICAP),
    )
    weights = replace(weights, dense=(*weights.dense[:-1], widened))
    tuner = FineTuner(weights, "multiclass", _draws(len(named)), seed, whole=by_behaviour)

    def with_label(part: Part, share: float) -> Group:
        answers = np.eye(classes + 1, dtype=np.float32)[part.labels - 1]
        return Group(part.features, answers, share, part.labels)

    def unchanged(features: Matrix, share: float) -> Group:
        answers = tuner.answers(features)
        answers[:, first_new:classes] = 0
        return Group(features, answers / answers.sum(axis=1, keepdims=True), share)

    everything = replay.features if by_behaviour else _joined(replay, labelled).features
    groups = [
        with_label(named, 1.5),
        with_label(_variants(named, random), 0.5),
        unchanged(known.features, 4),
        unchanged(_variants(known, random).features, 2),
        # These are of no class, and keep `unknown` an answer.
        unchanged(benign, 0.5),
        unchanged(_crossed(everything, everything, 0.8, random), 2),
    ]
    return tuner.fit(groups).graph("multiclass")


def _with_variations(
    bundle: Bundle, data: TrainingData, random: np.random.Generator
) -> TrainingData:
    """A behaviour model's types must hold on later days, and on more attacks than it replays."""
    named = data.labelled.take(data.labelled.labels > 0)
    drawn = named.take(random.integers(len(named), size=_VARIED_ROWS // 4))
    vary = Variations(bundle.manifest.inputs, random)
    varied = vary.as_it_spreads(vary.on_another_day(drawn.features, _donors(data)))
    return replace(
        data,
        labelled=_joined(data.labelled, Part(varied, drawn.labels)),
        replay=_joined(data.replay, data.simulated),
    )


def _joined(*parts: Part) -> Part:
    return Part(
        np.vstack([part.features for part in parts]),
        np.concatenate([part.labels for part in parts]),
    )


def _draws(flows: int) -> int:
    return min(_FEWEST_DRAWS + _DRAWS_PER_FLOW * flows, _MOST_DRAWS)


def _variants(part: Part, random: np.random.Generator) -> Part:
    """Cross flows within their own class, to cover the ground around them."""
    labels = np.unique(part.labels)
    classes = (part.features[part.labels == label] for label in labels)
    crossed = [_crossed(own, own, 0.5, random, len(own) / len(part)) for own in classes]
    return Part(np.vstack([part.features[:0], *crossed]), labels.repeat([*map(len, crossed)]))


def _crossed(
    bases: Matrix, donors: Matrix, most: float, random: np.random.Generator, part: float = 1
) -> Matrix:
    """Draw flows from `bases`, and give each up to the share `most` of a donor's columns."""
    if not (len(bases) and len(donors)):
        return bases[:0]
    count = math.ceil(_CROSSED_ROWS * part)
    swapped = random.random((count, bases.shape[1])) < random.uniform(0, most, (count, 1))
    bases, donors = random.choice(bases, count), random.choice(donors, count)
    # Where two flows differ in a column or two, one swap would turn the base into the donor.
    apart = np.square(bases - donors)
    modest = (apart * swapped).sum(axis=1) <= (most + _LEEWAY) * apart.sum(axis=1)
    crossed: Matrix = np.where(swapped, donors, bases)[modest]
    return crossed
