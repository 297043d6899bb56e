"""Layer normalisation (Ba et al. 2016, arXiv 1607.06450)."""

import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.core import Layer

EPSILON = 1e-5


class LayerNorm(Layer):
    def __init__(self, name: str, channels: int) -> None:
        super().__init__(name, seed=0)
        self.scale = self._weight("scale", np.ones(channels))
        self.shift = self._weight("shift", np.zeros(channels))

    def call(self, features: tf.Tensor) -> tf.Tensor:
        """Maps float32 [batch, time, channels] to the same."""
        centred = features - _mean(features)
        standardised = centred * tf.math.rsqrt(_mean(tf.square(centred)) + EPSILON)
        return tf.nn.bias_add(standardised * self.scale.value, self.shift.value)


def _mean(features: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(features, axis=-1, keepdims=True)
