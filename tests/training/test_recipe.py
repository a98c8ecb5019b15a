import pytest

from flowsieve_training.core.registry import RecipeError
from flowsieve_training.recipe import Recipe, load_recipe, parse_overrides


def default_with(*assignments):
    return load_recipe("default").overridden(parse_overrides(assignments)).resolved()


def test_overrides_reach_steps_by_name_and_one_stage_only():
    recipe = default_with("steps.useful-inputs.keep=7", "binary.model.widths=[8, 4]", "seed=3")
    assert recipe.steps[0].settings["keep"] == 7
    assert recipe.binary.model.settings["widths"] == [8, 4]
    assert recipe.multiclass.model.settings["widths"] != [8, 4]
    assert recipe.seed == 3


def test_epochs_replaces_that_of_both_stages():
    recipe = default_with("epochs=2")
    assert [stage.model.settings["epochs"] for stage in (recipe.binary, recipe.multiclass)] == [
        2,
        2,
    ]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("sead=1", "sead: no such setting"),
        ("binary.model.epoch=1", "epoch: no such setting. Its settings are: .*epochs"),
        ("binary.model.epochs=many", "epochs: Input should be a valid integer"),
        ("binary.model.name=oracle", "no model is named 'oracle'"),
        ("steps.smote.k=1", "'smote' does not pick one of"),
        ("split.fold=5", "fold must be below folds"),
        ("seed.low=1", "seed has no settings"),
        ("seed", "takes key=value"),
    ],
)
def test_a_wrong_override_is_named(assignment, message):
    with pytest.raises(RecipeError, match=message):
        default_with(assignment)


def test_a_file_extends_a_built_in_recipe(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('extends = "default"\n[set]\n"steps.useful-inputs.keep" = 5\n', "utf-8-sig")
    recipe = load_recipe(path)
    assert (recipe.name, recipe.steps[0].settings["keep"]) == ("mine", 5)
    assert recipe.binary == load_recipe("default").binary


@pytest.mark.parametrize(
    ("text", "message"),
    [('extends = "mine.toml"', "extends itself"), ("seed = ", "mine.toml"), ("", "binary")],
)
def test_a_faulty_file_is_refused(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(RecipeError, match=message):
        load_recipe(tmp_path / "mine.toml")


def test_a_stored_recipe_opens_again():
    recipe = default_with()
    assert Recipe.model_validate_json(recipe.model_dump_json()).resolved() == recipe


EARLIER_MODEL = {"name": "step-network", "steps": 9}


@pytest.mark.parametrize(
    "text",
    [
        '[binary.model]\nname = "step-network"\nsteps = 9',
        "[both.model]\nsteps = 9",
        '[set]\n"binary.model.steps" = 9',
        '[set]\n"binary.model" = { name = "step-network", steps = 9 }',
    ],
)
def test_a_file_may_use_the_default_networks_earlier_names(tmp_path, text):
    (tmp_path / "mine.toml").write_text(f'extends = "cic"\n{text}')
    expected = load_recipe("cic").overridden({"binary.model.cuts": 9})
    assert load_recipe(tmp_path / "mine.toml").resolved().binary == expected.resolved().binary


@pytest.mark.parametrize("change", [{"both.model.steps": 9}, {"binary.model": EARLIER_MODEL}])
def test_an_override_may_use_them(change):
    settings = load_recipe("cic").resolved().overridden(change).resolved().binary.model.settings
    assert (settings["cuts"], settings["benign_weight"]) == (9, 2.5)


def test_the_recipe_in_an_earlier_bundle_opens():
    stage = {"steps": [], "model": EARLIER_MODEL}
    recipe = Recipe.model_validate({"name": "cic", "binary": stage, "multiclass": stage}).resolved()
    assert recipe.binary.model.name == "ramp-network"
    assert recipe.multiclass.model.settings["cuts"] == 9
