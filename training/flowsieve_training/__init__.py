"""Trains flowsieve's two stages and exports them as a bundle."""

import os

import flowsieve  # noqa: F401  (turns onnxruntime's telemetry off before anything imports it)

# TensorFlow's notes on its own build would bury the progress bars.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Otherwise it takes all of a GPU's memory, which a server may be sharing.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
