"""onnxruntime with its telemetry off. Import it from here, and never directly."""

import os

# It reports to Microsoft by default, and reads this variable only as it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

__all__ = ["onnxruntime"]

if os.environ["ORT_DISABLE_TELEMETRY"] == "1":
    # For a program that imported it before us, and for older Windows builds, which ignore that.
    onnxruntime.disable_telemetry_events()
