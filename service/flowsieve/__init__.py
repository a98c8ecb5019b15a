"""A two-stage network intrusion detector for flow records."""

import os

# onnxruntime reads this when it is first imported; without it, it reports usage to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
