"""A two-stage network intrusion detector for flow records."""

import os
from typing import TYPE_CHECKING, Any

# onnxruntime reads this when it is first imported; without it, it reports usage to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from flowsieve.detection.detector import Detector

__all__ = ["Detector"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `flowsieve --help` does not wait for onnxruntime.
    if name == "Detector":
        from flowsieve.detection.detector import Detector

        return Detector
    raise AttributeError(f"module 'flowsieve' has no attribute {name!r}")
