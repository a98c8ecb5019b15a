"""Every plug-in, by the name that recipes use."""

from typing import TYPE_CHECKING

from flowsieve_training.plugins import Registry

if TYPE_CHECKING:
    from flowsieve_training.datasets.base import DataSet
    from flowsieve_training.models.base import Model
    from flowsieve_training.pipeline import Tuner
    from flowsieve_training.steps import Step

# Files are offered to the data sets in this order, and go to the first that recognises them.
DATASETS: "Registry[DataSet]" = Registry(
    "data set",
    {
        "cic": "datasets.cic:Cic",
    },
)

STEPS: "Registry[Step]" = Registry(
    "step",
    {
        "useful-inputs": "features.useful_inputs:UsefulInputs",
        "signed-log": "preprocessing.signed_log:SignedLog",
    },
)

MODELS: "Registry[Model]" = Registry(
    "model",
    {
        "step-network": "models.step_network:StepNetwork",
    },
)

TUNERS: "Registry[Tuner]" = Registry("tuner", {})
