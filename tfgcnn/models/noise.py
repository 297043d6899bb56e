"""Dropout that depends on neither the replica count, the padding nor a restart."""

import zlib
from typing import NamedTuple

import tensorflow as tf

_WORD_MASKS = 256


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
    rows = noise.first_row + tf.range(tf.shape(features)[0])
    return _masked(features, rows, noise.global_rows, rate, noise, site)


def vector_dropout(
    vectors: tf.Tensor, ids: tf.Tensor, rate: float, noise: Noise | None, site: str
) -> tf.Tensor:
    """Dropout for float [words, channels]. A word's id picks its mask, wherever it occurs."""
    if noise is None or not rate:
        return vectors
    return _masked(vectors, ids % _WORD_MASKS, _WORD_MASKS, rate, noise, site)


def _masked(
    features: tf.Tensor, picks: tf.Tensor, masks: tf.Tensor, rate: float, noise: Noise, site: str
) -> tf.Tensor:
    key = tf.stack([noise.seed * 2**32 + zlib.crc32(site.encode()), noise.step])
    draws = tf.random.stateless_uniform([masks, features.shape[-1]], key)
    return features * tf.gather(tf.cast(draws >= rate, features.dtype) * (1 / (1 - rate)), picks)
