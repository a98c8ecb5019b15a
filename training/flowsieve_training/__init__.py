"""Trains flowsieve's two stages and exports them as a bundle."""

import flowsieve  # noqa: F401  (turns onnxruntime's telemetry off before anything imports it)
