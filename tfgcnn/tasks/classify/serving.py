"""A frozen classifier as a graph on raw strings: what `predict` runs and `export` saves."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfgcnn.base.liveness import report_progress
from tfgcnn.engine.grouping import by_length
from tfgcnn.engine.layers.quantized import variable_of
from tfgcnn.engine.task import Tensors
from tfgcnn.engine.trained import Servable
from tfgcnn.inference.backend import Scores
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.inference.metadata import Metadata
from tfgcnn.inference.targets import target_of
from tfgcnn.tasks.classify.answers import served, values_of
from tfgcnn.tasks.classify.forward import Forward

_GROUPS_AT_ONCE = 4


class Serving:
    """A `Backend`.

    Attributes:
        module: holds the tables and variables but no Keras object, so loading it needs no Keras.
        graph: maps each side's string [batch] to the fields of `Scores`, as tensors.
    """

    def __init__(self, frozen: FrozenClassifier, device: str | None = None) -> None:
        self.metadata, self._device = frozen.metadata, device
        self.roles = frozen.unicode.role_table(self.metadata.tokens)
        self._inputs = [tf.TensorSpec([None], tf.string, name) for name in self.metadata.inputs]
        target, scale = target_of(self.metadata), frozen.weights.get("scale.values")
        paths = ["network", "linear"] if frozen.has_linear_path else ["network"]

        def score_some(rows: tf.Tensor) -> Tensors:
            logits = module.forward(rows)
            return {**dict(zip(paths, logits.paths, strict=True)), "cut": logits.truncated}

        def score(*sides: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, list[tf.Tensor]]:
            none = dict.fromkeys(paths, tf.zeros([0, outputs])) | {"cut": tf.zeros([0], tf.bool)}
            found = by_length(score_some, tf.stack(sides, axis=1), none, at_once=_GROUPS_AT_ONCE)
            logits = [found[path] for path in paths]
            return values_of(target, tf.add_n(logits), module.scale), found["cut"], logits

        outputs, module = frozen.outputs, tf.Module()
        with tf.device(device):
            module.forward = Forward(frozen)
            module.scale = None if scale is None else variable_of(scale)
            self.graph = tf.function(score, autograph=False).get_concrete_function(*self._inputs)
        self.module = module

    def scores(self, *sides: Sequence[bytes]) -> Scores:
        report_progress()
        with tf.device(self._device):
            values, truncated, paths = self.graph(*(tf.constant(x, tf.string) for x in sides))
        return Scores(values.numpy(), truncated.numpy(), list(map(np.asarray, paths)))

    def servable(self, metadata: Metadata) -> Servable:
        """With the thresholds of an export's `metadata` in its graph."""

        def answer(*sides: tf.Tensor) -> Tensors:
            values, truncated, _ = self.graph(*sides)
            return {**served(target_of(metadata), values), "truncated": truncated}

        serve = tf.function(answer, autograph=False).get_concrete_function(*self._inputs)
        return Servable(self.module, {"serving_default": serve}, metadata.inputs)
