"""From a bundle and the user's flows to a new bundle, and what it gains and costs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from flowsieve.arrays import Mask, Matrix
from flowsieve.detection.bundle import Bundle
from flowsieve.detection.manifest import (
    BINARY_FILE,
    MULTICLASS_FILE,
    AttackClass,
    Manifest,
    Thresholds,
)
from flowsieve.detection.sessions import CpuStage, Graph
from flowsieve.errors import BundleError
from flowsieve_training.adaptation import findings
from flowsieve_training.adaptation.behaviour_rows import simulated_rows
from flowsieve_training.adaptation.findings import Change, Findings, Judged
from flowsieve_training.adaptation.recall import KnownAttacks
from flowsieve_training.adaptation.replay_buffer import next_profile, next_replay
from flowsieve_training.adaptation.sorting import Sorted, sort_flows
from flowsieve_training.adaptation.suspects import DOUBTFUL_SCORE
from flowsieve_training.adaptation.threshold import DEFAULT_RATE, choose_threshold
from flowsieve_training.adaptation.user_flows import UserFlows
from flowsieve_training.core.registry import TrainingDataError
from flowsieve_training.core.task import Part, Progress, quiet
from flowsieve_training.datasets.split import row_hashes
from flowsieve_training.datasets.traffic import read_traffic
from flowsieve_training.export.bundle import bundle_name, write_bundle
from flowsieve_training.export.card import CARD_FILE
from flowsieve_training.export.replay import REPLAY_FILE, read_replay
from flowsieve_training.models.default.layers import Weights

_FEWEST_PLAIN_ROWS = 1000


@dataclass(frozen=True)
class Adapted:
    manifest: Manifest
    files: Mapping[str, bytes]
    findings: Findings

    def write(self, out: Path) -> Bundle:
        """Write the bundle, named after its folder."""
        manifest = self.manifest.model_copy(update={"name": bundle_name(out.resolve().name)})
        card = findings.model_card(manifest, self.findings).encode()
        return write_bundle(out, manifest, {**self.files, CARD_FILE: card})


@dataclass(frozen=True)
class _FineTuned:
    """The graphs that changed, and each flow's score from a stage 1 that did not learn it."""

    graphs: dict[str, bytes]
    classes: tuple[AttackClass, ...]
    clean: Matrix
    labelled: Matrix
    replay: Matrix


def adapt(
    bundle: Bundle,
    given: UserFlows,
    *,
    max_fpr: float | None = None,
    trust_log: bool = False,
    seed: int = 0,
    progress: Progress = quiet,
) -> Adapted:
    old = bundle.manifest
    files = {name: (bundle.folder / name).read_bytes() for name in old.files}
    replay = Part(*read_replay(bundle)) if REPLAY_FILE in files else _no_rows(old)
    flows = sort_flows(bundle, given, replay, trust_log=trust_log)
    log, aside, own = flows.log, flows.aside, flows.labelled
    if log and aside.all() and not own:
        raise TrainingDataError(
            f"all {len(log):,} flows of the log are attacks or belong to incidents. "
            "If they are known to be benign, add --trust-log"
        )

    scored = (_scores(bundle.stage_1, part.features) for part in (own, replay))
    before = _FineTuned({}, old.classes, log.score[~aside], *scored)
    after = _fine_tune(files, bundle, flows, given.home, replay, seed, progress) or before
    tuned = after is not before
    files |= after.graphs
    stage_1 = CpuStage(bundle.scaler, Graph(files[BINARY_FILE]))
    logged = _scores(stage_1, log.features) if tuned else log.score
    known = (
        KnownAttacks.from_replay(old, replay.labels, before.replay, after.replay)
        if replay
        else KnownAttacks.from_profile(old)
    )

    # Corrected verdicts are no fair sample of traffic, so they set the threshold only if asked to.
    has_log = not aside.all()
    # So too for a behaviour model: a few false verdicts raise no incident, but a higher threshold
    # hides the beacons that it only suspects.
    has_default_rate = not tuned or (has_log and not old.reads_context)
    rate = max_fpr or (DEFAULT_RATE if has_default_rate else None)
    threshold = old.thresholds.attack
    if rate:
        # The network that is kept must meet the rate as well as those that stood in for it.
        samples = [after.clean, logged[~aside]] if has_log else [after.labelled[own.labels == 0]]
        may_fall = not tuned and bool(own.labels.any())
        threshold = choose_threshold(rate, samples, threshold, known, may_fall=may_fall)
    thresholds = Thresholds(attack=min(threshold, 1), confidence=old.thresholds.confidence)
    ancestry = {
        "data": old.provenance.data | given.files,
        "adapted_from": (*old.provenance.adapted_from, f"{old.name} {old.version}"),
    }
    provenance = old.provenance.model_copy(update=ancestry)
    new = old.model_copy(
        update={"classes": after.classes, "thresholds": thresholds, "provenance": provenance}
    )
    trial = Bundle(bundle.folder, new, files)
    again = read_traffic(trial, given.paths, given.home, progress, "Trying the new bundle")

    def judged(was: Matrix, now: Matrix) -> Judged:
        return Judged(was >= old.thresholds.attack, now >= threshold)

    found = findings.gather(
        old,
        tuned=tuned,
        threshold=threshold,
        rate=rate,
        given=given,
        flows=flows,
        again=again,
        on_aside=judged(log.score[aside], logged[aside]),
        on_log=judged(before.clean, after.clean),
        on_labelled=judged(before.labelled, after.labelled),
        known=known,
        on_home_benign=Change.of(judged(before.replay, after.replay), replay.labels == 0),
    )
    threshold = found.figures.threshold_after

    def detect(features: Matrix) -> Mask:
        return _scores(stage_1, features) >= threshold

    if tuned:
        clean = log.features[~aside]
        if old.reads_context:
            # What must not be forgotten is what the old bundle got wrong.
            doubted = log.score[~aside] >= DOUBTFUL_SCORE
            every = max(len(clean) // max(int(doubted.sum()), _FEWEST_PLAIN_ROWS), 1)
            clean = clean[doubted | (np.arange(len(clean)) % every == 0)]
        learnt = Part(np.vstack([clean, own.features]), np.pad(own.labels, (len(clean), 0)))
        files[REPLAY_FILE] = next_replay(
            bundle, replay, learnt, given.traffic.features, detect, seed
        )
    changes = {
        "profile": next_profile(old, after.classes, log.features[logged < threshold], own),
        # The old test figures describe the old bundle.
        "results": {"adaptation": found.figures.model_dump(mode="json")},
    }
    return Adapted(new.model_copy(update=changes), files, found)


def _fine_tune(
    files: Mapping[str, bytes],
    bundle: Bundle,
    flows: Sorted,
    home: Sequence[str],
    replay: Part,
    seed: int,
    progress: Progress,
) -> _FineTuned | None:
    """Give None for a bundle that has other models, or nothing to remember its training by."""
    graphs = (onnx.load_from_string(files[name]) for name in (BINARY_FILE, MULTICLASS_FILE))
    try:
        binary, multiclass = map(Weights.from_graph, graphs)
    except BundleError:
        return None
    if not replay:
        return None
    from flowsieve_training.adaptation import stages  # only this needs TensorFlow

    log, aside, own = flows.log, flows.aside, flows.labelled
    lowest, simulated = bundle.manifest.thresholds.attack, _no_rows(bundle.manifest)
    if bundle.manifest.reads_context:
        progress("Simulating attacks", 0)
        lowest, simulated = 0, simulated_rows(bundle, log.flows, home, seed)
        progress("Simulating attacks", 1)
    data = stages.TrainingData(
        log=log.features[~aside],
        labelled=own,
        labelled_folds=(row_hashes(own.features) % stages.FOLDS).astype(np.intp),
        set_aside=log.features[aside & (log.score >= lowest)],
        replay=replay,
        simulated=simulated,
    )
    graph, scores = stages.tune_binary(bundle, binary, data, seed, progress)
    changed = {BINARY_FILE: graph.SerializeToString()}
    if (own.labels > 0).any():
        progress("Fine-tuning stage 2", 0)
        graph = stages.tune_multiclass(bundle, multiclass, data, len(flows.classes), seed)
        changed[MULTICLASS_FILE] = graph.SerializeToString()
        progress("Fine-tuning stage 2", 1)
    return _FineTuned(changed, flows.classes, *scores)


def _no_rows(manifest: Manifest) -> Part:
    return Part(np.empty((0, len(manifest.inputs)), np.float32), np.empty(0, np.intp))


def _scores(stage: Callable[[Matrix], Matrix], features: Matrix) -> Matrix:
    return stage(features)[:, 0] if len(features) else np.empty(0, np.float32)
