"""Turns a file of text into a small, fast model that is ready to serve.

These names and `tfgcnn.sklearn.TextClassifier` do not import TensorFlow. The rest of the public API
does, on first use: `tfgcnn.models`, `tfgcnn.layers` and `tfgcnn.datasets`.
"""

import importlib
from types import ModuleType

from tfgcnn.api.audit import audit
from tfgcnn.api.run import Run, load
from tfgcnn.api.train import pretrain, train
from tfgcnn.base.errors import Interrupted, UserError
from tfgcnn.base.version import VERSION as __version__

__all__ = ["Interrupted", "Run", "UserError", "__version__", "audit", "load", "pretrain", "train"]


def __getattr__(name: str) -> ModuleType:
    if name in ("datasets", "layers", "models"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
