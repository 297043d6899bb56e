"""The gate of a gated linear unit, with its gradient written out to take fewer passes."""

from collections.abc import Callable

import tensorflow as tf

from tfgcnn.engine.layers.gradients import custom_gradient


def gated(products: tf.Tensor, gate: str) -> tf.Tensor:
    """Maps float [batch, time, 2 * channels], values and then gates, to float32 of half the width.

    `gate` is "sigmoid" or "silu".
    """

    @custom_gradient
    def unit(both: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        # A CPU has no 16-bit instructions but those for products.
        values, gates = (tf.cast(half, tf.float32) for half in tf.split(both, 2, axis=-1))
        sigmoid = tf.sigmoid(gates)
        opening = gates * sigmoid if gate == "silu" else sigmoid
        result = values * opening

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            slope = sigmoid * (values - result)
            slopes = opening, result + slope if gate == "silu" else slope
            return tf.concat([tf.cast(upstream * part, both.dtype) for part in slopes], axis=-1)

        return result, gradient

    return unit(products)
