"""Variables for a model that only answers, whose larger weights may be stored as int8."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.inference.quantized import Quantized, Weight, is_worth_quantizing


class Int8Variable(tf.Module):
    """Stands in for a float32 variable, once it has been assigned."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.shape, self.dtype = tf.TensorShape(shape), tf.float32

    def assign(self, value: Weight) -> None:
        stored = value if isinstance(value, Quantized) else Quantized.of(np.asarray(value))
        self._steps = tf.Variable(stored.steps, trainable=False)
        self._scales = tf.Variable(stored.scales, trainable=False)
        self._group = stored.group

    def sparse_read(self, ids: tf.Tensor, name: str | None = None) -> tf.Tensor:
        """`tf.gather` asks a variable for its rows by this method."""
        steps = tf.cast(tf.gather(self._steps, ids), tf.float32)
        return steps * tf.gather(self._scales, ids // self._group)

    def __tf_tensor__(self, dtype: tf.DType | None = None, name: str | None = None) -> tf.Tensor:
        """Is worked out in the outermost graph, so that a loop does not do it in every turn."""
        graph = tf.compat.v1.get_default_graph()
        while getattr(graph, "is_control_flow_graph", False):
            graph = graph.outer_graph
        if tf.executing_eagerly():
            return self.sparse_read(tf.range(self.shape[0]))
        with graph.as_default():
            scales = tf.gather(self._scales, tf.range(self.shape[0]) // self._group)
            return tf.ensure_shape(tf.cast(self._steps, tf.float32) * scales, self.shape)


def fixed_variables(
    int8: bool, always: str | None = None
) -> contextlib.AbstractContextManager[None]:
    """Layers that are built inside get variables that no gradient reaches.

    With `int8`, those that are worth it are `Int8Variable`s. Give them their values with `restore`.
    A weight whose own name is `always` is one in any case.
    """

    def create(as_usual: Callable[..., tf.Variable], **options: Any) -> Any:
        shape = options.get("shape")  # Keras gives it.
        is_asked = int8 or (always is not None and options.get("name") == always)
        if is_asked and shape is not None and is_worth_quantizing(shape):
            return Int8Variable(shape)
        return as_usual(**{**options, "trainable": False})

    return tf.variable_creator_scope(create)


def variable_of(weight: Weight) -> tf.Variable | Int8Variable:
    if not isinstance(weight, Quantized):
        return tf.Variable(weight, trainable=False)
    variable = Int8Variable(weight.shape)
    variable.assign(weight)
    return variable
