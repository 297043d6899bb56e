"""The layers that the models share.

Weights are float32, and a layer computes in the dtype of its input. One model can so train in 16
bits and evaluate in 32, which a Keras dtype policy does not allow.
"""

import zlib
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf


class Layer(keras.layers.Layer):
    """Its weights are named `<layer>.<part>` in checkpoints, and drawn from the seed and name."""

    def __init__(self, name: str, seed: int) -> None:
        super().__init__(name=name, dtype="float32", autocast=False)
        # RandomState, because NumPy may change the streams of its newer generators.
        self._random = np.random.RandomState([seed, zlib.crc32(name.encode())])
        self.built = True

    def _weight(self, part: str, value: np.ndarray, **options: Any) -> keras.Variable:
        return self.add_weight(
            name=f"{self.name}.{part}",
            shape=value.shape,
            initializer=lambda shape, dtype: tf.constant(value, dtype),
            autocast=False,
            **options,
        )

    def _glorot(self, *shape: int) -> np.ndarray:
        limit = np.sqrt(6 / (np.prod(shape[:-2]) * (shape[-2] + shape[-1])))
        return self._random.uniform(-limit, limit, shape)


class Convolution(Layer):
    """A convolution over time."""

    def __init__(self, name: str, seed: int, shape: tuple[int, int, int], padded: bool) -> None:
        """Makes a kernel of `shape`: width, inputs, outputs.

        If `padded`, a window is centred on every position. If not, all lie inside the text.
        """
        super().__init__(name, seed)
        self.padded = padded
        self.kernel = self._weight("kernel", self._glorot(*shape))
        self.bias = self._weight("bias", np.zeros(shape[-1]))

    def call(self, features: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Slides the kernel over each text.

        Args:
            features: float [batch, time, channels], zero at padding.
            lengths: int32 [batch], real positions in each text.

        Returns:
            float [batch, windows, outputs], and int32 [batch]: how many windows of each text
            count. That is never zero: a text that is too short is extended with zeros.
        """
        needed = 1 if self.padded else self.kernel.shape[0]
        batch, time = tf.shape(features)[0], tf.shape(features)[1]
        # An empty batch is extended too: oneDNN would return it with its old number of channels.
        missing = [[0, tf.maximum(1 - batch, 0)], [0, tf.maximum(needed - time, 0)], [0, 0]]
        features = tf.pad(features, missing)
        kernel = tf.cast(self.kernel.value, features.dtype)
        responses = tf.nn.conv1d(features, kernel, 1, "SAME" if self.padded else "VALID")
        return self.add_bias(responses[:batch]), self.windows(lengths)

    def windows(self, lengths: tf.Tensor) -> tf.Tensor:
        """How many windows count in texts of these lengths."""
        return tf.maximum(lengths if self.padded else lengths - self.kernel.shape[0] + 1, 1)

    def add_bias(self, responses: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(responses, tf.cast(self.bias.value, responses.dtype))


class Output(Layer):
    """The last, linear layer. It works in float32 at any precision."""

    def __init__(self, name: str, seed: int, inputs: int, outputs: int, max_norm: float) -> None:
        super().__init__(name, seed)
        constraint = keras.constraints.MaxNorm(max_norm, axis=0) if max_norm else None
        self.kernel = self._weight("kernel", self._glorot(inputs, outputs), constraint=constraint)
        self.bias = self._weight("bias", np.zeros(outputs))

    def call(self, features: tf.Tensor) -> tf.Tensor:
        """Maps float [batch, channels] to float32 [batch, outputs]."""
        return tf.matmul(tf.cast(features, tf.float32), self.kernel.value) + self.bias.value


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


def zero_padding(features: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Zeroes float [batch, time, channels] from each text's length on."""
    real = tf.sequence_mask(lengths, tf.shape(features)[1], features.dtype)
    return features * tf.expand_dims(real, -1)


def hide_padding(features: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Makes float [batch, time, channels] minus infinity from each text's length on."""
    real = tf.sequence_mask(lengths, tf.shape(features)[1])
    return features + tf.expand_dims(tf.cast(tf.where(real, 0.0, -np.inf), features.dtype), -1)


def max_over_time(features: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Keeps each channel's strongest response, ignoring padding.

    Args:
        features: float [batch, time, channels].
        lengths: int32 [batch], each at least 1.

    Returns:
        float [batch, channels].
    """
    return reduced(tf.reduce_max, hide_padding(features, lengths))


def reduced(reduce: Callable[..., tf.Tensor], values: tf.Tensor) -> tf.Tensor:
    """Over axis 1. Without `keepdims`, a GPU's gradient would fetch the shape from the host."""
    return tf.squeeze(reduce(values, axis=1, keepdims=True), 1)
