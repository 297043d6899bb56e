"""Layer normalisation (Ba et al. 2016, arXiv 1607.06450)."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.core import Layer
from tfgcnn.engine.layers.gradients import custom_gradient

_EPSILON = 1e-5


class LayerNorm(Layer):
    def __init__(self, name: str, channels: int) -> None:
        super().__init__(name, seed=0)
        self.scale = self._weight("scale", np.ones(channels))
        self.shift = self._weight("shift", np.zeros(channels))

    def call(self, features: tf.Tensor) -> tf.Tensor:
        """Maps float32 [batch, time, channels] to the same."""
        return tf.nn.bias_add(_standardised(features) * self.scale.value, self.shift.value)


@custom_gradient
def _standardised(features: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """Has its gradient written out, which takes half the passes that the derived one does."""
    centred = features - _mean(features)
    inverse = tf.math.rsqrt(_mean(tf.square(centred)) + _EPSILON)
    result = centred * inverse

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        return (upstream - _mean(upstream) - result * _mean(upstream * result)) * inverse

    return result, gradient


def _mean(features: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(features, axis=-1, keepdims=True)
