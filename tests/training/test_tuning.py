import numpy as np
import pytest
from tests.support.labelled_table import LABEL_SETTINGS, labelled_records, write_csv

from flowsieve_training.core.registry import RecipeError
from flowsieve_training.core.task import quiet
from flowsieve_training.datasets.loading import read_split
from flowsieve_training.fitting import fit
from flowsieve_training.recipe import load_recipe
from flowsieve_training.tuning.grey_wolf import optimise
from flowsieve_training.tuning.search import Span


def test_the_pack_closes_in_far_better_than_chance():
    target, tried = np.array([0.2, 0.7, 0.5]), []

    def nearness(position):
        tried.append(position)
        return -np.linalg.norm(position - target)

    best = optimise(nearness, dimensions=3, wolves=8, rounds=24, seed=0)
    assert len(tried) == 8 * 25
    by_chance = np.linalg.norm(np.random.default_rng(0).random((200, 3)) - target, axis=1).min()
    assert np.linalg.norm(best - target) < by_chance / 3


def test_a_span_is_logarithmic_or_whole_as_asked():
    assert Span(low=1e-4, high=1e-2, log=True).at(0.5) == pytest.approx(1e-3)
    assert Span(low=1, high=10).at(0.3) == 4


def tuned(tmp_path, time_budget=None, progress=quiet, **tuning):
    stump = {"steps.4.enabled": False, "both.model.depth": 1, "both.model.leaf_rows": 1}
    stump["time_budget"] = time_budget
    recipe = load_recipe("decision-tree").overridden(
        LABEL_SETTINGS
        | stump
        | {"tuning": {"name": "grey-wolf", "wolves": 4, "rounds": 1, **tuning}}
    )
    table = write_csv(tmp_path / "flows.csv", labelled_records())
    return fit(recipe, read_split(recipe.data, recipe.split, [table]), progress).recipe


def test_tuning_finds_the_setting_that_scores_best_on_validation_rows(tmp_path):
    space = {"binary.model.leaf_rows": {"choices": [1000, 1, 2000]}}
    space |= {"binary.model.depth": {"low": 2, "high": 6}}
    settings = tuned(tmp_path, space=space).binary.model.settings
    assert settings["leaf_rows"] == 1
    assert settings["depth"] in range(2, 7)


def test_tuning_can_be_switched_off(tmp_path):
    recipe = tuned(tmp_path, enabled=False, space={"binary.model.depth": {"low": 2, "high": 6}})
    assert recipe.binary.model.settings["depth"] == 1


@pytest.mark.parametrize(("time_budget", "trials"), [(None, 8), (1e-9, 1)])
def test_tuning_ends_with_its_share_of_the_budget(tmp_path, time_budget, trials):
    activities = []
    space = {"binary.model.depth": {"low": 2, "high": 6}}
    tuned(tmp_path, time_budget, lambda activity, _: activities.append(activity), space=space)
    assert activities.count("Tuning") == trials


def test_a_misspelt_key_in_the_space_is_an_error(tmp_path):
    with pytest.raises(RecipeError, match="deptth: no such setting"):
        tuned(tmp_path, space={"binary.model.deptth": {"low": 2, "high": 6}})
