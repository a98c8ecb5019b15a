"""Every built-in recipe trains, exports, loads and classifies as its trained model does."""

import json

import numpy as np
import onnx
import pytest
from benchmarks.papers.results import recipe_of
from benchmarks.papers.runs import JOBS
from tests.support.labelled_table import LABEL_SETTINGS, labelled_records, write_csv

from flowsieve import Detector
from flowsieve.schema import Input
from flowsieve_training.core.graphs import run_graph
from flowsieve_training.datasets.loading import read_split
from flowsieve_training.fitting import fit
from flowsieve_training.plugins import MODELS
from flowsieve_training.recipe import built_in_names, load_recipe
from flowsieve_training.training import ENCODER_FILE, ENCODER_INPUTS_FILE, train

TREES = {"decision-tree", "random-forest", "xgboost"}
TUNED = [name for name in built_in_names() if name.endswith("-tuned")]
SHRUNK = {"units": 8, "filters": 8, "dense": 8, "feed_forward": 8, "softmax_layer": 8, "trees": 10}
SHRUNK |= {"heads": 2, "key_size": 4, "embedding": 8, "sizes": 16, "codes": 16}
BRIEF = {"epochs": 10, "batch_size": 12, "learning_rate": 0.01}


def shrunk(recipe):
    """Keep every step and layer, but make each small and its training short."""
    recipe = recipe.overridden(LABEL_SETTINGS)
    if recipe.binary.model.name.endswith("ramp-network"):
        return recipe.overridden(
            {"epochs": 4, "both.model.epoch_rows": 5000, "both.model.batch_size": 32}
        )
    recipe = recipe.overridden({"split.validation": 0})  # a second step to trace doubles the time
    document = recipe.resolved().model_dump(mode="json") | {"tuning": None}
    stages = document["binary"], document["multiclass"]
    steps = [step for part in (document, *stages) for step in part["steps"]]
    for choice in [*steps, *(stage["model"] for stage in stages)]:
        for key in choice.keys() & SHRUNK.keys():
            if choice[key]:
                each = isinstance(choice[key], list)
                choice[key] = [SHRUNK[key]] * len(choice[key]) if each else SHRUNK[key]
        if "epochs" in choice:
            choice |= BRIEF
        if choice.get("dropout"):
            choice["dropout"] = 0.02  # layers this narrow have no units to spare
        if "resnet_stages" in choice:
            choice |= {"resnet_stages": [2], "dilations": [2]}
    return type(recipe).model_validate(document)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("table") / "flows.csv", labelled_records())


@pytest.mark.parametrize("name", sorted(set(built_in_names()) - {*TUNED, "portable"}))
def test_recipe_serves_what_it_trained(name, table, tmp_path):
    recipe = shrunk(load_recipe(name))
    split = read_split(recipe.data, recipe.split, [table])
    run = train(recipe, split, tmp_path / "bundle")
    trained, manifest = run.trained, run.bundle.manifest

    records = labelled_records(seed=1)
    records[0]["service"] = "never-seen"
    fresh = read_split(
        recipe.data, recipe.split, [table], [write_csv(tmp_path / "new.csv", records)]
    )
    if recipe.edge:
        encoder = onnx.load(tmp_path / "bundle" / ENCODER_FILE)
        given = json.loads((tmp_path / "bundle" / ENCODER_INPUTS_FILE).read_text())["inputs"]
        features = run_graph(encoder, fresh.test.features_for([Input(**each) for each in given]))
        records = [{f"code_{n}": code for n, code in enumerate(row)} for row in features.tolist()]
        assert len(manifest.inputs) == 16
    else:
        features = fresh.test.features_for(trained.inputs)
    verdicts = Detector.load(tmp_path / "bundle").classify(records)

    scaled = run_graph(trained.scaler, features)
    score = trained.binary.predict(scaled)[:, -1]
    assert verdicts.flows.scorable.all()
    np.testing.assert_allclose(verdicts.score, score, atol=1e-4)
    clear = np.abs(score - manifest.thresholds.attack) > 1e-4
    np.testing.assert_array_equal(
        verdicts.is_attack[clear], score[clear] >= manifest.thresholds.attack
    )
    shares = trained.multiclass.predict(scaled)
    named = np.flatnonzero(verdicts.is_attack & (verdicts.attack_class >= 0))
    np.testing.assert_allclose(
        shares[named, verdicts.attack_class[named]], shares[named].max(axis=1), atol=1e-4
    )
    if name != "six-counters":  # it declines to learn attacks that look like ordinary sessions
        assert (verdicts.is_attack == (fresh.test.labels > 0)).mean() > 0.9
    assert manifest.cpu_only == (recipe.binary.model.name in TREES)


@pytest.mark.parametrize("name", TUNED)
def test_a_tuned_recipe_keeps_the_published_network_and_its_steps_fit(name, table):
    tuned, published = load_recipe(name), load_recipe(name.removesuffix("-tuned"))
    for stage in ("binary", "multiclass"):
        models = [MODELS.build(getattr(each, stage).model) for each in (tuned, published)]
        training = {"batch_size", "dropout", "epochs", "learning_rate", "patience", "schedule"}
        assert type(models[0]) is type(models[1])
        assert models[0].model_dump(exclude=training) == models[1].model_dump(exclude=training)
    quick = {"both.model": {"name": "decision-tree"}, "epochs": 1}
    recipe = shrunk(tuned).overridden(quick)
    assert fit(recipe, read_split(recipe.data, recipe.split, [table])).parameters


def test_every_model_is_in_some_recipe():
    assert {load_recipe(name).binary.model.name for name in built_in_names()} == set(MODELS.entries)


def test_every_queued_run_has_a_valid_recipe_and_a_name_of_its_own():
    assert len({(job.data, job.name) for job in JOBS}) == len(JOBS)
    for job in JOBS:
        assert recipe_of(job, seed=1, bfloat16=True, budget=9).resolved().time_budget == 9
