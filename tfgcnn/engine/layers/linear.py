"""A linear map of each position's channels."""

import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.core import Layer


class Linear(Layer):
    def __init__(
        self,
        name: str,
        seed: int,
        inputs: int,
        outputs: int,
        weight_norm: bool = False,
        gain: float = 1.0,
    ) -> None:
        """`weight_norm` learns each output's length apart from its direction (arXiv 1602.07868)."""
        super().__init__(name, seed)
        kernel = self._random.normal(0, gain * inputs**-0.5, (inputs, outputs))
        self.kernel = self._weight("kernel", kernel)
        self.bias = self._weight("bias", np.zeros(outputs))
        self.length = (
            self._weight("length", np.linalg.norm(kernel, axis=0)) if weight_norm else None
        )

    def scaled_kernel(self) -> tf.Tensor:
        kernel = self.kernel.value
        if self.length is None:
            return kernel
        return kernel * (self.length.value / tf.norm(kernel, axis=0))

    def call(self, features: tf.Tensor) -> tf.Tensor:
        """Maps float [batch, time, inputs] to [batch, time, outputs], in the input's dtype."""
        (inputs, outputs), kernel = self.kernel.shape, self.scaled_kernel()
        products = tf.matmul(tf.reshape(features, [-1, inputs]), tf.cast(kernel, features.dtype))
        products = tf.nn.bias_add(products, tf.cast(self.bias.value, features.dtype))
        return tf.reshape(products, [tf.shape(features)[0], tf.shape(features)[1], outputs])
