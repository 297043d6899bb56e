"""The base of this project's own layers, and small ops that several share."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.initializers import random_state


class Layer(keras.layers.Layer):
    """Makes its weights at once, from the seed and its name. No dtype policy changes it."""

    def __init__(self, name: str, seed: int) -> None:
        super().__init__(name=name, dtype="float32", autocast=False)
        self._random = random_state(seed, name)
        self.built = True

    def _weight(self, part: str, value: np.ndarray, **options: Any) -> keras.Variable:
        return self.add_weight(
            name=part,
            shape=value.shape,
            initializer=lambda shape, dtype: tf.constant(value, dtype),
            autocast=False,
            **options,
        )


def on_gpu() -> bool:
    """Whether the ops that are being traced are meant for a GPU."""
    return "GPU" in tf.zeros([]).device


def rows_of(table: tf.Variable, ids: tf.Tensor) -> tf.Tensor:
    """On a mirrored variable, tf.gather would first copy the whole table, in every step."""
    if not isinstance(table, tf.distribute.DistributedValues):
        return tf.gather(table, ids)
    if not tf.distribute.has_strategy():
        table = table.values[0]  # Only inside a replica does it have a handle.
    return tf.raw_ops.ResourceGather(resource=table.handle, indices=ids, dtype=tf.float32)


def affine(features: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """Maps float [batch, time, inputs] to [batch, time, outputs], in its dtype, by one product."""
    inputs, outputs = kernel.shape
    products = tf.matmul(tf.reshape(features, [-1, inputs]), tf.cast(kernel, features.dtype))
    products = tf.nn.bias_add(products, tf.cast(bias, features.dtype))
    return tf.reshape(products, [tf.shape(features)[0], tf.shape(features)[1], outputs])


def reduced(reduce: Callable[..., tf.Tensor], values: tf.Tensor) -> tf.Tensor:
    """Over axis 1. Without `keepdims`, a GPU's gradient would fetch the shape from the host."""
    return tf.squeeze(reduce(values, axis=1, keepdims=True), 1)
