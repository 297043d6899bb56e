"""The neural cache of Grave et al. 2017 (arXiv 1612.04426): a text tends to repeat itself.

Each recent position votes for the token that followed it. Its weight grows with the cosine between
its features and the present ones, and fades with its age. The network has one vote of weight 1,
which it spreads as it predicts. So a cache that holds nothing similar changes nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.core import Layer

WINDOW = 1024  # The most earlier positions that vote.
FADING = 256  # A vote loses a factor of e in so many positions.
_TINY = 1e-30


class CacheSettings(NamedTuple):
    """A vote weighs exp(`sharpness` * (cosine - 1) + `bias` - age / FADING)."""

    sharpness: Any
    bias: Any


_FIRST = CacheSettings(sharpness=8.0, bias=-2.5)


class NeuralCache(Layer):
    """Its two settings are weights, so Keras's `fit` learns them with the rest."""

    def __init__(self, seed: int) -> None:
        super().__init__("cache", seed)
        self.log_sharpness = self._weight("log_sharpness", np.array(math.log(_FIRST.sharpness)))
        self.bias = self._weight("bias", np.array(_FIRST.bias))

    def build(self, log_probabilities_shape: tuple[Any, ...]) -> None:
        """Lets `summary` show its shape."""

    def call(self, log_probabilities: tf.Tensor, features: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        """Takes float [batch, time, ids] and [batch, time, channels], and the input ids."""
        batch, time, size = tf.shape(ids)[0], tf.shape(ids)[1], log_probabilities.shape[-1]
        features = unit_length(features)
        settings = CacheSettings(tf.exp(self.log_sharpness), self.bias)
        ages = tf.range(time) - tf.expand_dims(tf.range(time), 1)  # [voter, position]
        cosines = tf.matmul(features, features, transpose_b=True)
        weights = vote_weights(cosines, tf.maximum(ages, 0), settings)
        weights = tf.where((ages > 0) & (ages <= WINDOW), weights, 0.0)
        following = tf.roll(tf.cast(ids, tf.int32), -1, axis=1)
        slots = following + tf.expand_dims(tf.range(batch) * size, 1)
        votes = tf.math.unsorted_segment_sum(weights, slots, batch * size)
        votes = tf.transpose(tf.reshape(votes, [batch, size, time]), [0, 2, 1])
        return with_votes(log_probabilities, votes, tf.expand_dims(tf.reduce_sum(weights, 1), -1))

    def compute_output_shape(self, log_probabilities_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return log_probabilities_shape


def unit_length(features: tf.Tensor) -> tf.Tensor:
    return tf.math.l2_normalize(tf.cast(features, tf.float32), axis=-1)


def vote_weights(cosines: tf.Tensor, ages: tf.Tensor, settings: CacheSettings) -> tf.Tensor:
    offsets = (settings.bias - settings.sharpness) - tf.cast(ages, tf.float32) / FADING
    return tf.exp(cosines * settings.sharpness + offsets)


def with_votes(log_probabilities: tf.Tensor, votes: tf.Tensor, total: tf.Tensor) -> tf.Tensor:
    """The log-probabilities of tokens that got those `votes`, out of a `total` for all tokens."""
    gain = tf.math.softplus(tf.math.log(votes + _TINY) - log_probabilities)
    return log_probabilities + gain - tf.math.log1p(total)
