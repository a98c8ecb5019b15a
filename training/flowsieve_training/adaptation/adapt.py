"""From a bundle and the user's flows to a new bundle, and what it gains and costs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from flowsieve.arrays import Mask, Matrix
from flowsieve.detection.bundle import Bundle
from flowsieve.detection.manifest import BINARY_FILE, MULTICLASS_FILE, Manifest, Thresholds
from flowsieve.detection.runtime import CpuStage, Graph
from flowsieve.errors import BundleError
from flowsieve_training.adaptation import findings, keepsakes
from flowsieve_training.adaptation.findings import Change, Findings, Judged
from flowsieve_training.adaptation.labels import Labelled
from flowsieve_training.adaptation.log import Log
from flowsieve_training.adaptation.recall import KnownAttacks
from flowsieve_training.adaptation.suspects import suspects
from flowsieve_training.adaptation.threshold import DEFAULT_RATE, choose_threshold
from flowsieve_training.datasets.split import row_hashes
from flowsieve_training.export.bundle import bundle_name, write_bundle
from flowsieve_training.export.card import CARD_FILE
from flowsieve_training.export.replay import REPLAY_FILE, read_replay
from flowsieve_training.models.step_layers import Weights
from flowsieve_training.plugins import TrainingDataError
from flowsieve_training.task import Part, Progress, quiet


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


def adapt(
    bundle: Bundle,
    log: Log | None = None,
    labelled: Labelled | None = None,
    *,
    max_fpr: float | None = None,
    trust_log: bool = False,
    seed: int = 0,
    progress: Progress = quiet,
) -> Adapted:
    old = bundle.manifest
    files = {name: (bundle.folder / name).read_bytes() for name in old.files}
    networks = _default_networks(files)
    replay = Part(*read_replay(bundle)) if REPLAY_FILE in files else None
    nothing = Part(np.empty((0, len(old.inputs)), np.float32), np.empty(0, np.intp))
    own = labelled.flows if labelled else nothing
    logged = log.features if log else nothing.features
    aside = suspects(bundle, log, replay) if log and not trust_log else np.zeros(len(logged), bool)
    clean = logged[~aside]
    if log and not len(clean):
        raise TrainingDataError(
            f"all {len(log):,} flows of the log are attacks or belong to incidents. "
            "If they are known to be benign, add --trust-log"
        )

    parts = (clean, own.features, (replay or nothing).features)
    before = after = [_scores(bundle.stage_1, part) for part in parts]
    aside_before = _scores(bundle.stage_1, logged[aside])
    classes = old.classes
    if networks and replay:
        from flowsieve_training.adaptation import stages  # only this needs TensorFlow

        material = stages.Material(
            log=bundle.scaler(clean),
            labelled=Part(bundle.scaler(own.features), own.labels),
            labelled_folds=(row_hashes(own.features) % stages.FOLDS).astype(np.intp),
            set_aside=bundle.scaler(logged[aside][aside_before >= old.thresholds.attack]),
            replay=Part(bundle.scaler(replay.features), replay.labels),
        )
        graph, after = stages.tune_binary(bundle, networks[0], material, seed, progress)
        files[BINARY_FILE] = graph.SerializeToString()
        if labelled and (own.labels > 0).any():
            progress("Teaching stage 2", 0)
            classes = labelled.classes
            graph = stages.tune_multiclass(networks[1], material, len(classes), seed)
            files[MULTICLASS_FILE] = graph.SerializeToString()
            progress("Teaching stage 2", 1)
    tuned = after is not before
    stage_1 = CpuStage(bundle.scaler, Graph(files[BINARY_FILE]))

    # Corrected verdicts are no fair sample of traffic, so they set the threshold only if asked to.
    rate = max_fpr or (DEFAULT_RATE if log or not tuned else None)
    benign = after[0] if log else after[1][own.labels == 0]
    known = (
        KnownAttacks.from_replay(old, replay.labels, before[2], after[2])
        if replay
        else KnownAttacks.from_profile(old)
    )
    threshold = old.thresholds.attack
    if rate:
        # The network that is kept must meet the rate as well as those that stood in for it.
        samples = [benign, _scores(stage_1, clean)] if log else [benign]
        may_fall = not tuned and bool(own.labels.any())
        threshold = choose_threshold(rate, samples, threshold, known, may_fall=may_fall)

    def judged(was: Matrix, now: Matrix) -> Judged:
        return Judged(was >= old.thresholds.attack, now >= threshold)

    found = findings.gather(
        old,
        tuned=tuned,
        new_classes=(labelled.classes if labelled else old.classes)[len(old.classes) :],
        threshold=threshold,
        rate=rate,
        log=log,
        aside=aside,
        on_aside=judged(aside_before, _scores(stage_1, logged[aside])),
        on_log=judged(before[0], after[0]),
        labelled=labelled,
        on_labelled=judged(before[1], after[1]),
        known=known,
        on_home_benign=Change.of(judged(before[2], after[2]), (replay or nothing).labels == 0),
    )
    threshold = min(threshold, 1)

    def detect(features: Matrix) -> Mask:
        return _scores(stage_1, features) >= threshold

    if networks and replay:
        learnt = Part(np.vstack([clean, own.features]), np.pad(own.labels, (len(clean), 0)))
        files[REPLAY_FILE] = keepsakes.next_replay(bundle, replay, learnt, logged, detect, seed)
    provenance = {
        "data": {**old.provenance.data, **(log.files if log else {})}
        | (labelled.files if labelled else {}),
        "adapted_from": (*old.provenance.adapted_from, f"{old.name} {old.version}"),
    }
    changes = {
        "classes": classes,
        "thresholds": Thresholds(attack=threshold, confidence=old.thresholds.confidence),
        "profile": keepsakes.next_profile(old, classes, logged[~detect(logged)], own),
        "provenance": old.provenance.model_copy(update=provenance),
        # The old test figures describe the old bundle.
        "results": {"adaptation": found.figures.model_dump(mode="json")},
    }
    return Adapted(old.model_copy(update=changes), files, found)


def _default_networks(files: Mapping[str, bytes]) -> list[Weights] | None:
    try:
        graphs = (onnx.load_from_string(files[name]) for name in (BINARY_FILE, MULTICLASS_FILE))
        return list(map(Weights.from_graph, graphs))
    except BundleError:
        return None


def _scores(stage: Callable[[Matrix], Matrix], features: Matrix) -> Matrix:
    return stage(features)[:, 0] if len(features) else np.empty(0, np.float32)
