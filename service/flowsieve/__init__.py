"""A two-stage network intrusion detector for flow records."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# onnxruntime reads this when it is first imported; without it, it reports usage to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from flowsieve.detection.detector import Detector
    from flowsieve.runtime.pipeline import Pipeline

__all__ = ["Detector", "Pipeline"]
_MODULES = {"Detector": "detection.detector", "Pipeline": "runtime.pipeline"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `flowsieve --help` does not wait for onnxruntime.
    if name in _MODULES:
        return getattr(import_module(f"flowsieve.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'flowsieve' has no attribute {name!r}")
