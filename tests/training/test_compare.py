"""`flowsieve recipes`, `flowsieve compare`, and the report in a real browser."""

import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from tests.support.labelled_table import LABEL_OPTIONS, labelled_records, write_csv

from flowsieve.cli.main import main
from flowsieve_training.plugins import MODELS, STEPS
from flowsieve_training.recipe import built_in_names, load_recipe, parse_overrides

MARKUP = "<img src=x onerror=alert(1)> $\\x$"


@pytest.fixture
def data(tmp_path):
    records = labelled_records()
    for record in records:
        record["verdict"] = record["verdict"].replace("sweep", MARKUP)
    return ["--data", str(write_csv(tmp_path / "flows.csv", records)), *LABEL_OPTIONS]


def first_words(text):
    return {line.split()[0] for line in text.splitlines() if line.strip()}


def test_recipes_lists_every_recipe_and_part(capsys):
    assert main(["recipes"]) == 0
    assert set(built_in_names()) <= first_words(capsys.readouterr().out)
    assert main(["recipes", "--parts"]) == 0
    assert {*STEPS.entries, *MODELS.entries} <= first_words(capsys.readouterr().out)


@pytest.mark.parametrize("name", built_in_names())
def test_every_setting_that_is_shown_can_be_set(name, capsys):
    assert main(["recipes", name, "--epochs", "7"]) == 0
    lines = [line for line in capsys.readouterr().out.splitlines() if not line.startswith("#")]
    recipe, shown = load_recipe(name), parse_overrides(lines)
    assert shown.pop("epochs") == shown.get("binary.model.epochs", 7) == 7
    expected = recipe.overridden({"epochs": 7}).resolved().model_copy(update={"epochs": None})
    assert recipe.overridden(shown).resolved() == expected


def test_both_sets_the_two_stages_and_a_stage_can_still_differ():
    recipe = load_recipe("cnn").overridden({"both.model.filters": 3, "binary.model.filters": 5})
    binary, multiclass = recipe.binary.model.settings, recipe.multiclass.model.settings
    assert (binary["filters"], multiclass["filters"]) == (5, 3)
    assert (binary["dense"], multiclass["dense"]) == (256, 1024)


def test_compare_trains_every_variant_on_one_split(data, tmp_path, capsys):
    out, varied = tmp_path / "bundles", 'steps.4=[{name="lasso"}, {name="pca", count=2}]'
    arguments = ["naive-bayes", "knn", "--vary", varied, "--out", str(out), "--json"]
    assert main(["compare", *arguments, *data]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [row["name"] for row in rows] == [
        f"{recipe} {step}" for recipe in ("naive-bayes", "knn") for step in ("lasso", "pca,count=2")
    ]
    assert len({row["results"]["binary"]["attacks"] for row in rows}) == 1
    assert len({row["parameters"] for row in rows}) == 4
    assert len(list(out.glob("*/manifest.json"))) == 4


def test_the_rmse_gap_shows_a_model_that_learnt_noise(data, capsys):
    settings = ["--set", 'data.columns=["noise"]', "--set", "steps.4.enabled=false"]
    varied = ["--vary", "both.model.leaf_rows=[1, 100]"]
    assert main(["compare", "decision-tree", *settings, *varied, "--json", *data]) == 0
    memorised, smooth = (row["rmse_gap"] for row in json.loads(capsys.readouterr().out))
    assert memorised > 0.4
    assert abs(smooth) < 0.05


def test_a_recipe_that_fails_does_not_lose_the_others(data, capsys):
    assert (
        main(["compare", "naive-bayes", "--vary", "steps.impute.enabled=[false, true]", *data]) == 1
    )
    printed = capsys.readouterr()
    assert "naive-bayes False failed: blank cells" in printed.err
    assert "naive-bayes True" in printed.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["knn", "--set", "both.model.neighbors=3"], "neighbors: no such setting"),
        (["knn", "--vary", "seed=3"], "takes a list"),
        (["knn", "--vary", "split.fold=[0, 1]"], "share one split"),
        (["knn", "knn"], "named 'knn'"),
        (["transformer-cnn-lstm", "--set", "tuning.wolfs=2"], "wolfs: no such setting"),
    ],
)
def test_a_mistake_is_reported_before_any_data_is_read(arguments, message, capsys):
    assert main(["compare", *arguments, "--data", "absent.csv"]) == 1
    assert message in capsys.readouterr().err


def test_the_report_shows_everything_and_needs_nothing_else(data, tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    report = tmp_path / "report.html"
    smote = ["--set", 'multiclass.steps=[{name="smote"}]', "--epochs", "2"]
    assert main(["compare", "decision-tree", "svm", *smote, "--report", str(report), *data]) == 0
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(report.as_uri())
        drawn = page.evaluate("[...document.images].map(image => image.naturalWidth && image.alt)")
        assert drawn == [
            "ROC curve",
            "Precision-recall curve",
            "Training curve: shared autoencoder",
        ]
        assert page.locator("table.matrix").count() == 6
        assert MARKUP in page.locator("table.matrix th").all_text_contents()
        resampled = page.locator("#entry-1 table").last.locator("tr", has_text="guessing")
        _, before, after = resampled.locator("td").all_text_contents()
        assert int(before) < 8 < 50 < int(after)
    assert [url for url in fetched if not url.startswith("data:")] == [report.as_uri()]


def test_the_manuals_recipes_are_valid(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()
    examples = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "example.toml").write_text(example)
        assert main(["recipes", str(tmp_path / "example.toml")]) == 0
    assert all(f"`{name.removesuffix('-tuned')}`" in manual for name in built_in_names())
