"""The runs behind docs/papers.md."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from flowsieve_training.recipe import BUILT_IN

BUDGET = 1200
"""Seconds: of CPU time, or on a GPU of wall time."""
SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class Job:
    data: str
    recipe: str
    claimed: str = "-"
    """The paper's accuracy in per cent: of stage 1, then of stage 2, or its only figure."""
    settings: Mapping[str, object] = field(default_factory=dict)
    variant: str = ""
    outliers_first: bool = False
    """Use Kamal and Mashaly's protocol, which removes outliers before it splits."""

    @property
    def name(self) -> str:
        return "-".join(filter(None, (self.recipe, self.variant)))


CIC, IOT = "cicids2017", "nf-bot-iot-v2"
DATA_SETS = (CIC, IOT, "cse-cic-ids2018", "nsl-kdd", "unsw-nb15", "kdd99")

# Tuning and 500 trees would take the whole budget, and batches of 2,000 leave few updates.
_BRIEF_ENSEMBLE = {
    "tuning.enabled": False,
    "both.steps.catboost.trees": 100,
    "both.model.batch_size": 256,
}
PUBLISHED = (
    Job("kdd99", "emlp-cnn", "98.5"),
    Job(CIC, "hactd-net", "99.60"),
    Job(CIC, "autoencoder-cnn", "99.90 / 99.95"),
    Job("nsl-kdd", "transformer-cnn-lstm", "99.5 / 99.7", _BRIEF_ENSEMBLE),
    Job(CIC, "transformer-dnn", "99.92 / 99.96"),
    Job(CIC, "trbm-net", "99.88"),
    Job(IOT, "autoencoder-cnn-iot", "99.98 / 97.95"),
    Job("unsw-nb15", "transformer-cnn-lstm", "99.6 / 99.16", _BRIEF_ENSEMBLE),
    Job(IOT, "transformer-dnn-iot", "99.98 / 97.90"),
    Job(IOT, "hactd-net", "99.85"),
    Job(IOT, "trbm-net", "99.72"),
)
TUNED = tuple(
    replace(job, recipe=f"{job.recipe.removesuffix('-iot')}-tuned", settings={})
    for job in PUBLISHED
)
REFERENCES = (
    *(Job(data, "default") for data in DATA_SETS),
    *(
        Job(data, "xgboost", settings={"steps.lasso.enabled": False}, variant="all-columns")
        for data in DATA_SETS
    ),
)

_SMALL_NETWORK = {
    "name": "mlp",
    "sizes": [128, 64],
    "epochs": 40,
    "batch_size": 256,
    "learning_rate": 0.003,
    "schedule": "plateau",
}


def _ablation(data: str, recipe: str, variant: str, settings: Mapping[str, object]) -> Job:
    """Train a small network after the recipe's steps, which shows quickly what they cost."""
    settings = {**settings, "both.model": _SMALL_NETWORK}
    return Job(data, recipe, "-", settings, f"mlp-{variant}".rstrip("-"))


def _scaled_by(*steps: str) -> dict[str, object]:
    first = ("drop-constant", "deduplicate", "impute")
    return {"steps": [{"name": name} for name in (*first, *steps)]}


_NO_STAGE_STEPS: dict[str, object] = {"both.steps": []}
_LOGARITHM = _scaled_by("log-skewed", "one-hot", "standardise")
# Each variant changes the published recipe more than the one before.
_VARIANTS: dict[str, Mapping[str, object]] = {
    "": {},
    "1-no-stage-steps": _NO_STAGE_STEPS,
    "2-logarithm": _NO_STAGE_STEPS | _LOGARITHM,
    "3-quantiles": _NO_STAGE_STEPS | _scaled_by("quantiles", "one-hot", "standardise"),
}
ABLATIONS = tuple(
    _ablation(job.data, job.recipe, variant, {**job.settings, **change})
    for job in PUBLISHED
    if not job.recipe.startswith("autoencoder-cnn")  # Its steps are Transformer-DNN's.
    for variant, change in _VARIANTS.items()
    # From here on, one data set's variants are the same for every paper.
    if variant < "2" or not job.recipe.endswith("-net")
)

# The baselines get the hybrids' steps for this data set.
_IOT_STEPS = tomllib.loads((BUILT_IN / "autoencoder-cnn-iot.toml").read_text())["set"]
_CLASSIFIERS = ("decision-tree", "naive-bayes", "mlp", "random-forest", "xgboost", "knn")
BASELINES = (
    Job("kdd99", "svm", "95.2"),
    *(Job("cse-cic-ids2018", name, "94.5" if name == "knn" else "-") for name in _CLASSIFIERS),
    Job(CIC, "autoencoder", "99.73 / 99.93"),
    Job(IOT, "autoencoder", "99.94 / 97.81", _IOT_STEPS),
    Job(CIC, "dnn", "99.88 / 99.94"),
    Job(IOT, "dnn", "99.96 / 97.83", _IOT_STEPS),
    Job(CIC, "cnn", "99.83 / 99.94"),
    Job(IOT, "cnn", "99.97 / 97.87", _IOT_STEPS),
    Job(CIC, "autoencoder-cnn", "99.90 / 99.95", variant="own-protocol", outliers_first=True),
    Job(CIC, "transformer-dnn", "99.92 / 99.96", variant="own-protocol", outliers_first=True),
)
JOBS = (*ABLATIONS, *TUNED, *PUBLISHED, *REFERENCES, *BASELINES)

GRID_DATA = "cse-cic-ids2018"
GRID_ROWS = 4_000
_DEEP = {"name": "autoencoder", "hidden": [70, 60, 50, 40]}
SELECTIONS = {
    "p-value": {"name": "regression-p-value"},
    "LASSO": {"name": "lasso"},
    "IncMSE": {"name": "forest-importance", "measure": "inc-mse", "trees": 50},
    "IncNodePurity": {"name": "forest-importance", "measure": "inc-node-purity", "trees": 50},
    "Boruta": {"name": "boruta", "trees": 30, "rounds": 20},
}
AUTOENCODERS = {
    "AE1": {"name": "autoencoder", "hidden": [50]},
    "AE2": _DEEP,
    "AE3": _DEEP | {"dropout": 0.25},
    "AE4": _DEEP | {"dropout": 0.1},
    "AE5": _DEEP | {"dropout": 0.5},
    "AE6": _DEEP | {"dropout": 0.75},
}
ON_EVERY_REDUCTION = {
    "Tree": {"name": "decision-tree"},
    "Bayes": {"name": "naive-bayes"},
    "Forest": {"name": "random-forest"},
    "XGBoost": {"name": "xgboost"},
}
ON_SELECTIONS_ONLY = {
    **{
        f"MLP{depth}": {"name": "mlp", "sizes": [64] * depth, "epochs": 20, "batch_size": 64}
        for depth in (2, 3, 4, 5)
    },
    "KNN": {"name": "knn"},
}
