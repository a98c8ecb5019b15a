import numpy as np
import pytest

from flowsieve.schema import Input
from flowsieve_training.core.graphs import GraphBuilder, cpu_only_operators, run_graph
from flowsieve_training.core.task import Part, Task
from flowsieve_training.features.useful_inputs import UsefulInputs
from flowsieve_training.models.default.augmentation import Augmenter
from flowsieve_training.models.default.ramps import ramp_layer
from flowsieve_training.preprocessing.signed_log import SignedLog


def make_task(features, columns, labels=None):
    features = np.array(features, np.float32)
    part = Part(features, np.zeros(len(features), np.intp) if labels is None else labels)
    return Task("shared", part, part, tuple(columns), ("benign", "attack"))


def scaled(step, given, trained_on, values):
    transform = step.fit(make_task(np.c_[trained_on], [given]))
    assert not cpu_only_operators(transform.graph)
    return run_graph(transform.graph, np.c_[values].astype(np.float32))


def test_signed_log_keeps_order_from_tiny_to_huge():
    values = [-1e30, -5, 0, 1e-6, 2e-6, 1, 1e30]
    result = scaled(SignedLog(), Input(name="x"), [-5, 0, 1e-6, 1e-6, 1e-6, 1, 900], values)
    assert np.isfinite(result).all()
    assert (np.diff(result[:, 0]) > 0).all()


def test_a_blank_is_not_zero_but_a_sentinel_is():
    given = Input(name="window", may_be_blank=True)
    seen = [-1, 0, 200, np.nan, 8192]
    blank, sentinel, zero = scaled(SignedLog(sentinels=("window",)), given, seen, [np.nan, -1, 0])
    assert blank < sentinel == zero


def test_an_unseen_word_is_none_of_the_known_ones():
    result = scaled(SignedLog(), Input(name="service", vocabulary=("a", "b")), [0, 1], [0, 1, -1])
    assert (result > 0).tolist() == [[True, False], [False, True], [False, False]]


def test_useful_inputs_finds_the_signal_and_obeys_its_lists():
    features = np.random.default_rng(0).normal(size=(400, 6))
    features[:, 5] = features[:, 3]
    columns = [Input(name=name) for name in ("port", "b", "c", "signal", "e", "signal_copy")]
    task = make_task(features, columns, (features[:, 3] > 0).astype(np.intp))
    step = UsefulInputs(keep=2, always=("port", "absent"), never=("*_copy",))
    assert step.choose(task).tolist() == [0, 3]


def test_a_ramp_lies_between_observed_values():
    features = np.array([[-1], [0], [1], [2]], np.float32)
    kernel, bias = ramp_layer(features, [(0, 1.0)])
    ramp = np.clip(np.r_[features, [[0.5]]] @ kernel + bias, -1, 1)[:, 1]
    assert ramp == pytest.approx([-1, -1, 1, 1, 0], abs=1e-6)


def test_close_cuts_tell_repeated_values_apart_whatever_their_last_digit():
    ports = np.float32([1, 1.0001, 1.0002, 1.0003])
    kernel, bias = ramp_layer(np.c_[ports.repeat(20)], [(0, float(port)) for port in ports[1:]])
    for error in (-1e-6, 0, 1e-6):
        ramps = np.clip(np.c_[ports + np.float32(error)] @ kernel + bias, -1, 1)[:, 1:]
        assert ramps.tolist() == [[-1, -1, -1], [1, -1, -1], [1, 1, -1], [1, 1, 1]]


def test_close_cuts_among_measurements_stay_gentle():
    features = np.random.default_rng(0).normal(size=(5000, 1)).astype(np.float32)
    kernel, _ = ramp_layer(features, [(0, 0.1), (0, 0.101), (0, 0.102)])
    assert kernel.max() == 32


def test_mixing_keeps_related_columns_together_and_augmented_rows_in_their_class():
    random = np.random.default_rng(0)
    features = random.normal(size=(300, 14)).astype(np.float32)
    features[:, 1] = features[:, 0]
    augmenter = Augmenter.fit(features, random)
    outliers = augmenter.outliers(features, features + 100)
    assert (outliers[:, 0] == outliers[:, 1]).all()
    assert (outliers > 50).any(axis=1).all()
    kinds = np.arange(300) % 3
    augmented = augmenter.within_class(features + 100 * kinds[:, None], kinds, np.arange(300))
    assert (np.round(augmented / 100) == kinds[:, None]).all()


def test_an_operator_without_a_cuda_kernel_is_found():
    graph = GraphBuilder(2)
    result = graph.op("Hardmax", graph.op("Relu", graph.input))
    assert cpu_only_operators(graph.finish(result, 2)) == {"Hardmax"}
