"""The runs behind docs/papers.md, the most useful first, each with a budget in CPU seconds."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from flowsieve_training.recipe import BUILT_IN

FULL_BUDGET = 1200
ABLATION_BUDGET = 120
SEEDS = (0, 1, 2)
MORE_SEEDS_BELOW = 300


@dataclass(frozen=True)
class Job:
    data: str
    recipe: str
    claimed: str = "-"
    """The paper's accuracy in per cent: of stage 1, then of stage 2, or its only figure."""
    settings: Mapping[str, object] = field(default_factory=dict)
    variant: str = ""
    budget: float = FULL_BUDGET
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
TUNED = tuple(replace(job, recipe=f"{job.recipe}-tuned", settings={}) for job in PUBLISHED)
REFERENCES = (
    *(Job(data, "default") for data in DATA_SETS),
    *(
        Job(data, "xgboost", settings={"steps.lasso.enabled": False}, variant="all-columns")
        for data in DATA_SETS
    ),
)

_SMALL_NETWORK = {"name": "mlp", "sizes": [128, 64], "epochs": 40, "schedule": "plateau"}


def _off(*steps: str) -> dict[str, object]:
    return {f"{step}.enabled": False for step in steps}


def _ablation(data: str, recipe: str, variant: str, settings: Mapping[str, object] = {}) -> Job:
    """Train a small network after the recipe's steps, which shows quickly what they cost."""
    settings = {"both.model": _SMALL_NETWORK, **settings}
    return Job(data, recipe, "-", settings, f"mlp-{variant}".rstrip("-"), ABLATION_BUDGET)


_BY_WEIGHTS = {"both.steps": [{"name": "class-weights", "power": 0.5}]}
ABLATIONS = (
    _ablation("kdd99", "emlp-cnn", ""),
    _ablation("kdd99", "emlp-cnn-tuned", ""),
    _ablation("nsl-kdd", "transformer-cnn-lstm", "", _BRIEF_ENSEMBLE),
    _ablation("nsl-kdd", "transformer-cnn-lstm-tuned", ""),
    _ablation(CIC, "trbm-net", ""),
    _ablation(CIC, "trbm-net-tuned", ""),
    _ablation(
        CIC, "trbm-net-tuned", "oversampled", {"binary.steps.borderline-smote.enabled": True}
    ),
    _ablation(CIC, "trbm-net-tuned", "min-max", {"steps.standardise": {"name": "min-max"}}),
    _ablation(CIC, "hactd-net", ""),
    _ablation(CIC, "hactd-net-tuned", ""),
    _ablation(IOT, "transformer-dnn-iot", ""),
    _ablation(IOT, "transformer-dnn-iot-tuned", ""),
    _ablation(CIC, "transformer-dnn", ""),
    _ablation(CIC, "transformer-dnn-tuned", ""),
    _ablation(CIC, "transformer-dnn-tuned", "no-logarithm", _off("steps.log-skewed")),
    _ablation(CIC, "trbm-net-tuned", "weights", _BY_WEIGHTS),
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
