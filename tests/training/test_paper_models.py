import itertools
from dataclasses import replace

import keras
import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier
from tests.support.tasks import blobs, task_of

from flowsieve_training.core.graphs import chain, run_graph
from flowsieve_training.core.registry import Choice
from flowsieve_training.models.keras_runtime import network_graph, predict
from flowsieve_training.plugins import MODELS
from flowsieve_training.recipe import load_recipe


def model(name, **settings):
    return MODELS.build(Choice(name=name, **settings))


def layer_sizes(network):
    kinds = keras.layers.Dense, keras.layers.Conv1D
    return [layer.output.shape[-1] for layer in network.layers if isinstance(layer, kinds)]


@pytest.mark.parametrize(
    ("recipe", "stage", "sizes"),
    [
        ("autoencoder", "binary", [128, 64, 32]),
        ("dnn", "multiclass", [1024, 768]),
        ("autoencoder-cnn", "binary", [256, 256, 256]),
        ("autoencoder-cnn", "multiclass", [256, 256, 256, 1024, 768]),
        ("transformer-dnn", "binary", [512, 512, 256, 128, 64]),
    ],
)
def test_layers_follow_the_papers_tables(recipe, stage, sizes):
    network = MODELS.build(getattr(load_recipe(recipe), stage).model).build(18, 4)
    assert layer_sizes(network) == [*sizes, 4]


def test_attention_reaches_the_output_of_the_transformer_dnn():
    keras.utils.set_random_seed(0)
    network = model("transformer-dnn", feed_forward=8, sizes=[8]).build(5, 3)
    rows, _ = blobs((4, [0] * 5))
    before = predict(network, rows)
    (attention,) = (each for each in network.layers if "attention" in each.name)
    attention.set_weights([np.zeros_like(each) for each in attention.get_weights()])
    assert np.abs(predict(network, rows) - before).max() > 1e-3


def test_each_branch_of_the_ensemble_can_be_removed():
    kinds = {"transformer": "MultiHeadAttention", "cnn": "Conv1D", "lstm": "LSTM"}
    for branches in [*itertools.combinations(kinds, 2), ("cnn",)]:
        network = model("ensemble", branches=branches, units=4).build(6, 3)
        present = {type(layer).__name__ for layer in network.layers}
        assert [name for name, kind in kinds.items() if kind in present] == list(branches)


@pytest.mark.parametrize("blocks", [["tcn"], ["resnet"], ["bigru"]])
def test_a_block_alone_exports_on_a_long_sequence(blocks):
    network = model("sequence-blocks", blocks=blocks, units=4, resnet_stages=[1, 1]).build(21, 3)
    rows, _ = blobs((5, [0] * 21))
    served = run_graph(chain([network_graph(network, 21)], 21, 3), rows)
    np.testing.assert_allclose(served, predict(network, rows), atol=1e-5)


def test_a_time_budget_stops_a_network_and_says_so():
    features, labels = blobs((300, [0, 0]), (300, [3, 3]))
    ticks = itertools.count()
    task = task_of(features, labels, deadline=40, clock=lambda: next(ticks))
    task = replace(task, validation=task.train)
    history = model("mlp", epochs=500, schedule="plateau").fit(task).history
    assert history.budget_limited
    assert 1 < len(history.curves["val_loss"]) < 50


def test_knn_votes_as_scikit_learn_does_on_close_rows_far_from_zero():
    features, labels = blobs((150, [300, 300]), (150, [300.5, 300]), (50, [300, 300.5]), spread=0.5)
    rows = features[::7] + np.float32(0.01)
    reference = KNeighborsClassifier(11, algorithm="kd_tree").fit(features, labels)
    served = run_graph(model("knn").fit(task_of(features, labels)).graph, rows)
    np.testing.assert_allclose(served, reference.predict_proba(rows), atol=1e-6)


def test_knn_lets_every_tied_row_vote():
    fitted = model("knn", neighbours=1).fit(task_of([[0], [0], [0], [0], [5]], [0, 1, 1, 1, 0]))
    assert run_graph(fitted.graph, np.float32([[1]])).tolist() == [[0.25, 0.75]]


def test_svm_separates_what_no_line_can():
    features, _ = blobs((400, [0, 0]))
    labels = np.hypot(*features.T) > 1.2
    shares = run_graph(model("svm").fit(task_of(features, labels)).graph, features)
    assert (shares.argmax(axis=1) == labels).mean() > 0.95
