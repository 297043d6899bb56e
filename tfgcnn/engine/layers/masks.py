"""Keeping padding out of a result. A mask is bool [batch, time], true at real tokens."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.core import reduced


def zero_padding(features: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Takes float [batch, time, channels]."""
    return features * tf.expand_dims(tf.cast(mask, features.dtype), -1)


def hide_padding(features: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Makes float [batch, time, channels] minus infinity at padding."""
    return features + tf.expand_dims(tf.cast(tf.where(mask, 0.0, -np.inf), features.dtype), -1)


def never_empty(
    vectors: tf.Tensor, mask: tf.Tensor, least_time: int = 1
) -> tuple[tf.Tensor, tf.Tensor]:
    """Reads an empty text as one zero vector, and pads the batch to `least_time`.

    Takes float [batch, time, channels] with the padding last, and returns it zero there.
    """
    missing = [[0, 0], [0, tf.maximum(least_time - tf.shape(vectors)[1], 0)]]
    vectors = tf.pad(zero_padding(vectors, mask), [*missing, [0, 0]])
    mask = tf.pad(mask, missing)
    return vectors, mask | tf.equal(tf.range(tf.shape(mask)[1]), 0)


@keras.saving.register_keras_serializable("tfgcnn")
class MaskedGlobalMaxPooling1D(keras.layers.Layer):
    """Keeps each channel's strongest response, ignoring padding, which Keras's own layer does not.

    Maps float [batch, time, channels] to [batch, channels]: zeros for a text with no tokens.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"autocast": False, **kwargs})

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        if mask is not None:
            inputs = hide_padding(inputs, tf.cast(mask, tf.bool))
        strongest = reduced(tf.reduce_max, inputs)
        return tf.where(tf.equal(strongest, -np.inf), tf.zeros_like(strongest), strongest)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return input_shape[0], input_shape[-1]
