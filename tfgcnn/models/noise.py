"""Dropout that depends on neither the replica count, the padding nor a restart."""

import zlib
from typing import NamedTuple

import tensorflow as tf


class Noise(NamedTuple):
    """All that a training step's randomness may depend on.

    Attributes:
        seed: int64 [], the run's seed.
        step: int64 [].
        first_row: int32 [], where this replica's rows start in the global batch.
        global_rows: int32 [], the size of the global batch.
    """

    seed: tf.Tensor
    step: tf.Tensor
    first_row: tf.Tensor
    global_rows: tf.Tensor


def dropout(features: tf.Tensor, rate: float, noise: Noise | None, site: str) -> tf.Tensor:
    """Draws a mask for each row of the global batch, and applies those of this replica's rows.

    Args:
        features: float [batch, channels].
        noise: None outside training.
        site: a name that no other dropout in the model has.
    """
    if noise is None or not rate:
        return features
    key = tf.stack([noise.seed * 2**32 + zlib.crc32(site.encode()), noise.step])
    draws = tf.random.stateless_uniform([noise.global_rows, features.shape[-1]], key)
    kept = draws[noise.first_row : noise.first_row + tf.shape(features)[0]] >= rate
    return features * (tf.cast(kept, features.dtype) * (1 / (1 - rate)))
