"""A user's network as a run stores it: a traced graph, which needs none of the user's code.

The graph is a zipped SavedModel in base64. It has no weights of its own, but takes them as inputs.
"""

import base64
import io
import shutil
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.base import tf_setup
from tfgcnn.engine.layers.core import Layer
from tfgcnn.engine.layers.masks import never_empty

PATH = "network"  # Starts the paths of its variables.
# So that a stock convolution or pooling with no padding finds a window in a text of one word.
LEAST_TIME = 16


def stored(answer: Callable[..., tf.Tensor]) -> str:
    """Takes a tf.function of vectors, their mask, and the variables' values by path."""
    module = tf.Module()
    module.answer = answer
    with tempfile.TemporaryDirectory(prefix="tfgcnn-") as scratch, tf_setup.tensorflow_hushed():
        folder = str(Path(scratch, PATH))
        tf.saved_model.save(module, folder, signatures={})
        return base64.b64encode(
            Path(shutil.make_archive(folder, "zip", folder)).read_bytes()
        ).decode()


class StoredNetwork(Layer):
    """Answers as the `OwnNetwork` did, once its weights are restored. It cannot train."""

    def __init__(self, graph: str) -> None:
        super().__init__(PATH, seed=0)
        with tempfile.TemporaryDirectory(prefix="tfgcnn-") as folder:
            zipfile.ZipFile(io.BytesIO(base64.b64decode(graph))).extractall(folder)
            [traced] = tf.saved_model.load(folder).answer.concrete_functions
        self._answer = lambda *inputs: traced(*inputs)  # Keras would track the function itself.
        (_, _, specs), _ = traced.structured_input_signature
        self._by_path = {
            path: self._weight(path, np.zeros(spec.shape), dtype=spec.dtype.name)
            for path, spec in specs.items()
        }
        self.features: int = traced.structured_outputs.shape[1]

    def by_path(self) -> dict[str, keras.Variable]:
        return self._by_path

    def call(self, vectors: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        values = {path: tf.convert_to_tensor(x.value) for path, x in self._by_path.items()}
        return self._answer(*padded(vectors, mask), values)[: tf.shape(vectors)[0]]

    def compute_mask(self, inputs: object, previous_mask: object = None) -> None:
        return None


def padded(vectors: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A batch with no rows gets one, or its mean and so its gradients would not be numbers."""
    rows = [0, tf.maximum(1 - tf.shape(vectors)[0], 0)]
    vectors, mask = tf.pad(vectors, [rows, [0, 0], [0, 0]]), tf.pad(mask, [rows, [0, 0]])
    return never_empty(vectors, mask, LEAST_TIME)
