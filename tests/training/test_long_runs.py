"""Checkpoints, early stopping and the ways to make an epoch cheaper."""

import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from tests.support.labelled_table import LABEL_OPTIONS, labelled_records, write_csv
from tests.support.tasks import blobs, task_of

from flowsieve.cli.main import main
from flowsieve_training.core.checkpoints import Checkpoints, checkpoint_folder
from flowsieve_training.core.graphs import run_graph
from flowsieve_training.models import keras_loop
from flowsieve_training.models.papers.dense import Dnn, Mlp
from flowsieve_training.models.schedules import plateau_rate

# Kills itself in the middle of stage 2, so that stage 1 is finished and stage 2 is not.
KILLED_RUN = """
import os, signal, sys
from flowsieve.cli.main import main
from flowsieve_training.models import keras_loop
keras_loop.CHECKPOINT_SECONDS = 0
shuffled, asked = keras_loop.shuffled_batches, []
def fatal(*arguments):
    def batches(epoch):
        asked.append(epoch)
        if asked.count(3) == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return shuffled(*arguments)(epoch)
    return batches
keras_loop.shuffled_batches = fatal
main(sys.argv[1:])
"""


def overlapping(**fields):
    task = task_of(*blobs((200, [0, 0]), (200, [1, 1])), **fields)
    return replace(task, validation=task.train.take(np.arange(0, 400, 4)))


def test_train_goes_on_after_kill_9(tmp_path, capsys):
    table, out = write_csv(tmp_path / "flows.csv", labelled_records()), tmp_path / "bundle"
    arguments = ["train", "mlp", "--data", str(table), "--out", str(out), *LABEL_OPTIONS]
    arguments += ["--epochs", "5", "--set", "steps.4.enabled=false"]
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN, *arguments], capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert not out.exists()
    assert main(arguments) == 0
    assert capsys.readouterr().err.count("from its checkpoint") == 2
    assert not checkpoint_folder(out).exists()


def test_a_run_stopped_within_an_epoch_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(keras_loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(keras_loop, "_SECONDS_PER_CALL", 0)
    model = Dnn(sizes=(8, 4), dropout=0.2, epochs=4, batch_size=100, schedule="plateau")

    def interrupt(_activity, done):
        if done > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.fit(overlapping(checkpoints=Checkpoints(tmp_path, "recipe"), progress=interrupt))
    shares, checkpoints = [], Checkpoints(tmp_path, "recipe")
    task = overlapping(checkpoints=checkpoints, progress=lambda _, done: shares.append(done))
    resumed, unbroken = model.fit(task), model.fit(overlapping())
    assert shares[0] == 10 / 16
    assert checkpoints.restored_seconds > 0
    assert resumed.history == unbroken.history
    rows = task.train.features
    np.testing.assert_array_equal(resumed.predict(rows), unbroken.predict(rows))


def test_another_recipe_or_other_data_has_another_checkpoint(tmp_path):
    rows = np.arange(4.0)
    first, second = Checkpoints(tmp_path, "first"), Checkpoints(tmp_path, "second")
    assert len({first.path("a", rows), first.path("a", rows + 1), second.path("a", rows)}) == 3


def test_a_network_stops_early_and_keeps_its_best_epoch():
    task = overlapping()
    fitted = Mlp(sizes=(4,), epochs=500, patience=3, learning_rate=0.1).fit(task)
    curves = fitted.history.curves
    last_gain = max(np.argmax(curves["val_accuracy"]), np.argmin(curves["val_loss"]))
    assert len(curves["loss"]) == last_gain + 1 + 3
    assert not fitted.history.budget_limited
    answers = fitted.predict(task.validation.features).argmax(axis=1)
    assert np.mean(answers == task.validation.labels) == max(curves["val_accuracy"])


@pytest.mark.parametrize(
    ("losses", "rate"),
    [([], 1), ([3, 2, 2], 1), ([3, 2, 2, 2, 1], 0.5), ([1, 2, 2, 2, 2], 0.25), ([1] * 99, 1e-5)],
)
def test_the_rate_halves_on_a_plateau(losses, rate):
    assert plateau_rate(1, {"val_loss": losses}) == rate


def test_xla_and_bfloat16_export_a_float32_graph():
    task = task_of(*blobs((200, [0, 0]), (200, [6, 0])))
    fitted = Mlp(sizes=(8,), epochs=20, learning_rate=0.05, xla=True, bfloat16=True).fit(task)
    served = run_graph(fitted.graph, task.train.features)
    np.testing.assert_allclose(served, fitted.predict(task.train.features), atol=1e-5)
    assert np.mean(served.argmax(axis=1) == task.train.labels) > 0.95
