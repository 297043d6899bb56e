"""Turns a file of text into a small, fast model that is ready to serve.

These names and `tfgcnn.sklearn.TextClassifier` are the whole public API. Importing them does not
import TensorFlow.
"""

from tfgcnn.api.audit import audit
from tfgcnn.api.run import Run, load
from tfgcnn.api.train import train
from tfgcnn.base.errors import Interrupted, UserError
from tfgcnn.base.version import VERSION as __version__

__all__ = ["Interrupted", "Run", "UserError", "__version__", "audit", "load", "train"]
