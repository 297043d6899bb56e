"""Weights stored as int8. They are turned back into float32 to compute with."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

# So many values at least share a scale, or the scales would be much of a narrow table's size.
_VALUES_TO_A_SCALE = 32
_SMALLEST_WEIGHT = 256  # In values. Those under it, and biases, stay float32.


class Quantized(tf.Module):
    """Stands in for a variable. Each value is within 1/254 of the largest that shares its scale."""

    def __init__(self, array: np.ndarray) -> None:
        super().__init__()
        self.shape, self.dtype = tf.TensorShape(array.shape), tf.float32
        self._group = -(-_VALUES_TO_A_SCALE // array[0].size)  # The rows that share a scale.
        # A convolution's first axis is its few taps, so each of their rows has a scale too.
        by_row = array.ndim == 3 and array.shape[2] >= _VALUES_TO_A_SCALE and self._group == 1
        largest = np.abs(array).max(
            axis=2 if by_row else tuple(range(1, array.ndim)), keepdims=True
        )
        scales = np.maximum.reduceat(largest, np.arange(0, len(array), self._group)) / 127
        divisors = np.where(scales > 0, scales, 1)[np.arange(len(array)) // self._group]
        self._steps = tf.Variable(np.rint(array / divisors).astype(np.int8), trainable=False)
        self._scales = tf.Variable(scales.astype(np.float32), trainable=False)

    def arrays(self) -> tuple[np.ndarray, np.ndarray, int]:
        """The int8 values, their scales, and the number of rows that share one."""
        return self._steps.numpy(), self._scales.numpy(), self._group

    def rows(self, ids: tf.Tensor) -> tf.Tensor:
        steps = tf.cast(tf.gather(self._steps, ids), tf.float32)
        return steps * tf.gather(self._scales, ids // self._group)

    def whole(self) -> tf.Tensor:
        """Is worked out in the outermost graph, so that a loop does not do it in every turn."""
        graph = tf.compat.v1.get_default_graph()
        while getattr(graph, "is_control_flow_graph", False):
            graph = graph.outer_graph
        if tf.executing_eagerly():
            return self.rows(tf.range(self.shape[0]))
        with graph.as_default():
            scales = tf.gather(self._scales, tf.range(self.shape[0]) // self._group)
            return tf.ensure_shape(tf.cast(self._steps, tf.float32) * scales, self.shape)


tf.register_tensor_conversion_function(Quantized, lambda weight, *_, **__: weight.whole())


def quantize(weights: Iterable[keras.Variable]) -> None:
    """Changes a model for good, so give it a copy. Keras has no public way to swap a value."""
    for weight in weights:
        if len(weight.shape) > 1 and np.prod(weight.shape) >= _SMALLEST_WEIGHT:
            weight._value = Quantized(weight.numpy())


def stored_bytes(weights: Iterable[Any]) -> int:
    """Takes the values of a model's weights."""
    variables = (
        variable for weight in weights for variable in getattr(weight, "variables", [weight])
    )
    return sum(variable.shape.num_elements() * variable.dtype.size for variable in variables)
