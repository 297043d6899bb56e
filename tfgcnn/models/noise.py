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
    """Draws the mask of the whole global batch, and applies this replica's rows of it.

    Args:
        features: float [batch, channels] or [batch, time, channels].
        noise: None outside training.
        site: a name that no other dropout in the model has.
    """
    if noise is None or not rate:
        return features
    key = tf.stack([noise.seed * 2**32 + zlib.crc32(site.encode()), noise.step])
    batch, channels = tf.shape(features)[0], features.shape[-1]
    rows = slice(noise.first_row, noise.first_row + batch)
    if features.shape.rank == 2:
        draws = tf.random.stateless_uniform([noise.global_rows, channels], key)[rows]
    else:
        # Time comes first, so that more padding only adds draws at the end.
        shape = [tf.shape(features)[1], noise.global_rows, channels]
        draws = tf.transpose(tf.random.stateless_uniform(shape, key), [1, 0, 2])[rows]
    return features * (tf.cast(draws >= rate, features.dtype) * (1 / (1 - rate)))
