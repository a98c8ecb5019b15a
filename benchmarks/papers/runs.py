"""The runs behind docs/papers.md, each with the paper's own figures and a budget in CPU seconds."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field

from flowsieve_training.recipe import BUILT_IN


@dataclass(frozen=True)
class Job:
    data: str
    recipe: str
    claimed: str = "-"
    """The paper's accuracy in per cent: of stage 1, then of stage 2, or its only figure."""
    budget: float | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    outliers_first: bool = False
    """Use Kamal and Mashaly's protocol, which removes outliers before it splits."""

    @property
    def name(self) -> str:
        return self.recipe + ("-own-protocol" if self.outliers_first else "")


DATA_SETS = ("cicids2017", "nf-bot-iot-v2", "cse-cic-ids2018", "nsl-kdd", "unsw-nb15", "kdd99")
# The baselines get the hybrids' steps for this data set.
IOT_STEPS = tomllib.loads((BUILT_IN / "autoencoder-cnn-iot.toml").read_text())["set"]
# In so short a run, tuning and 500 trees would take the whole budget, and batches of 2,000
# would leave the networks about a hundred updates.
_BRIEF_ENSEMBLE = {
    "tuning.enabled": False,
    "both.steps.catboost.trees": 100,
    "both.model.batch_size": 256,
}
_CLASSIFIERS = ("decision-tree", "naive-bayes", "mlp", "random-forest", "xgboost", "knn")

JOBS = (
    Job("cicids2017", "autoencoder-cnn", "99.90 / 99.95", 600),
    Job("cicids2017", "transformer-dnn", "99.92 / 99.96", 600),
    Job("cicids2017", "hactd-net", "99.60", 500),
    Job("cicids2017", "trbm-net", "99.88", 500),
    Job("nsl-kdd", "transformer-cnn-lstm", "99.5 / 99.7", 400, _BRIEF_ENSEMBLE),
    Job("unsw-nb15", "transformer-cnn-lstm", "99.6 / 99.16", 400, _BRIEF_ENSEMBLE),
    Job("kdd99", "emlp-cnn", "98.5", 200),
    Job("kdd99", "svm", "95.2"),
    Job("cicids2017", "cnn", "99.83 / 99.94", 300),
    Job("cicids2017", "autoencoder", "99.73 / 99.93", 60),
    Job("cicids2017", "dnn", "99.88 / 99.94", 200),
    Job("nf-bot-iot-v2", "autoencoder-cnn-iot", "99.98 / 97.95", 300),
    Job("nf-bot-iot-v2", "transformer-dnn-iot", "99.98 / 97.90", 300),
    Job("nf-bot-iot-v2", "hactd-net", "99.85", 250),
    Job("nf-bot-iot-v2", "trbm-net", "99.72", 300),
    Job("nf-bot-iot-v2", "cnn", "99.97 / 97.87", 150, IOT_STEPS),
    Job("nf-bot-iot-v2", "autoencoder", "99.94 / 97.81", 30, IOT_STEPS),
    Job("nf-bot-iot-v2", "dnn", "99.96 / 97.83", 100, IOT_STEPS),
    Job("cicids2017", "autoencoder-cnn", "99.90 / 99.95", 400, outliers_first=True),
    Job("cicids2017", "transformer-dnn", "99.92 / 99.96", 400, outliers_first=True),
    *(Job("cse-cic-ids2018", name, "94.5" if name == "knn" else "-") for name in _CLASSIFIERS),
    *(Job(data, "default") for data in DATA_SETS),
)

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
