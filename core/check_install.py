"""Fails unless the installed tfgcnn-lite, or else tfgcnn, gives a stored answer in its core."""

import importlib
import importlib.util
import json
import math
from pathlib import Path

stored = Path(__file__).resolve().parent.parent / "tests/stored_runs/onnx-2/default_cascade.onnx"
name = "tfgcnn_lite" if importlib.util.find_spec("tfgcnn_lite") else "tfgcnn.lite"
model = importlib.import_module(name).load(stored)
assert model.backend == "native", f"{name} was built without its core"
expected = json.loads(stored.with_suffix(".json").read_text())
for found, answer in zip(model.predict(expected["inputs"]), expected["answers"], strict=True):
    assert math.isclose(found["probability"], answer["probability"], abs_tol=1e-5), found
