"""From a recipe and labelled data to a checked bundle and its test results."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flowsieve.arrays import Matrix
from flowsieve.detection.bundle import Bundle
from flowsieve.detection.manifest import (
    BINARY_FILE,
    MULTICLASS_FILE,
    SCALER_FILE,
    Manifest,
    Provenance,
)
from flowsieve.schema import Input
from flowsieve_training.core.checkpoints import checkpoint_folder, remove_checkpoints
from flowsieve_training.core.graphs import chain, cpu_only_operators, run_graph
from flowsieve_training.core.task import Progress, quiet
from flowsieve_training.datasets.labelled import LabelledFlows
from flowsieve_training.datasets.loading import read_rows
from flowsieve_training.datasets.sampling import at_most_per_class
from flowsieve_training.datasets.split import Split, split_rows
from flowsieve_training.evaluation.scoring import Evaluation, evaluate
from flowsieve_training.export.bundle import annotate, bundle_name, check_destination, write_bundle
from flowsieve_training.export.card import model_card
from flowsieve_training.export.parity import check_parity
from flowsieve_training.export.profile import make_profile
from flowsieve_training.export.replay import REPLAY_FILE, make_replay
from flowsieve_training.fitting import Trained, fit
from flowsieve_training.recipe import Recipe

ENCODER_FILE = "encoder.onnx"
ENCODER_INPUTS_FILE = "encoder.json"

_PARITY_ROWS = 1000
_PROFILE_ROWS = 200_000


@dataclass(frozen=True)
class Run:
    trained: Trained
    bundle: Bundle
    split: Split
    evaluation: Evaluation | None
    """None when the split has no test rows."""


def train(
    recipe: Recipe,
    data: Sequence[Path] | Split,
    out: Path,
    *,
    name: str | None = None,
    progress: Progress = quiet,
    card_sections: Sequence[str] = (),
) -> Run:
    """Write a bundle to `out`, named after that folder unless a `name` is given.

    A run that was stopped goes on from the checkpoints that it left beside `out`.
    """
    recipe.resolved()  # a wrong setting or folder should not wait for the data to be read
    check_destination(out)
    if not isinstance(data, Split):
        data = split_rows(read_rows(recipe.data, data, progress=progress), recipe.split)
    trained = fit(recipe, data, progress, checkpoint_folder(out))
    files = {}
    if recipe.edge:
        inputs = [given.model_dump(mode="json") for given in trained.inputs]
        files[ENCODER_FILE] = trained.scaler.SerializeToString()
        files[ENCODER_INPUTS_FILE] = json.dumps(
            {"view": data.train.view, "inputs": inputs}
        ).encode()
        trained, data = _behind_encoder(trained, data)
    run = _export(trained, data, out, name or out.resolve().name, files, progress, card_sections)
    remove_checkpoints(checkpoint_folder(out))
    return run


def _export(
    trained: Trained,
    split: Split,
    out: Path,
    name: str,
    files: dict[str, bytes],
    progress: Progress,
    card_sections: Sequence[str],
) -> Run:
    activity = "Exporting and testing"
    progress(activity, 0)
    random = np.random.default_rng(trained.recipe.seed)
    graphs = {
        SCALER_FILE: trained.scaler,
        BINARY_FILE: trained.binary.graph,
        MULTICLASS_FILE: trained.multiclass.graph,
    }
    files = files | {file: graph.SerializeToString() for file, graph in graphs.items()}
    if trained.recipe.replay_rows:
        files[REPLAY_FILE] = make_replay(trained, split)
    sample = split.train.take(random.permutation(len(split.train))[:_PROFILE_ROWS])
    features = sample.features_for(trained.inputs)
    manifest = Manifest(
        name=bundle_name(name),
        version="unwritten",
        view=split.train.view,
        inputs=trained.inputs,
        classes=trained.classes,
        thresholds=trained.thresholds,
        cpu_only=any(map(cpu_only_operators, graphs.values())),
        files=dict.fromkeys(files, ""),
        profile=make_profile(trained.inputs, sample, _attack_scores(trained, split, random)),
        provenance=Provenance(
            recipe=trained.recipe.model_dump(mode="json"),
            seed=trained.recipe.seed,
            data=dict(split.train.files),
        ),
    )
    per_class = max(_PARITY_ROWS // len(sample.label_names), 1)
    checked = features[at_most_per_class(sample.labels, per_class, random)]
    with_blanks = features[np.isnan(features).any(axis=1)][:per_class]
    evaluation = None

    def check_and_describe(bundle: Bundle) -> None:
        nonlocal evaluation
        check_parity(bundle, trained, np.concatenate([checked, with_blanks]))
        progress(activity, 0.5)
        evaluation = evaluate(bundle, split.test) if len(split.test) else None
        results = evaluation.results if evaluation else None
        annotate(
            bundle.folder,
            {"test": results.model_dump(mode="json")} if results else {},
            [model_card(manifest, trained, split, results, card_sections)],
        )

    bundle = write_bundle(out, manifest, files, check_and_describe)
    progress(activity, 1)
    return Run(trained, bundle, split, evaluation)


def _attack_scores(trained: Trained, split: Split, random: np.random.Generator) -> Matrix:
    rows = split.validation if split.validation.labels.any() else split.train
    rows = rows.take(random.permutation(np.flatnonzero(rows.labels))[:_PARITY_ROWS])
    scaled = run_graph(trained.scaler, rows.features_for(trained.inputs))
    return run_graph(trained.binary.graph, scaled)[:, 0]


def _behind_encoder(trained: Trained, split: Split) -> tuple[Trained, Split]:
    """Move the shared steps out of the bundle, whose inputs become their output."""
    width = run_graph(trained.scaler, np.zeros((0, len(trained.inputs)), np.float32)).shape[1]
    codes = tuple(Input(name=f"code_{number}") for number in range(width))

    def encoded(rows: LabelledFlows) -> LabelledFlows:
        features = run_graph(trained.scaler, rows.features_for(trained.inputs))
        return replace(rows, view="table", inputs=codes, features=features)

    parts = Split(
        encoded(split.train), encoded(split.validation), encoded(split.test), split.method
    )
    unscaled = replace(
        trained.unscaled, features=run_graph(trained.scaler, trained.unscaled.features)
    )
    return replace(trained, inputs=codes, unscaled=unscaled, scaler=chain([], width, width)), parts
