"""Dropout that depends on neither the replica count, the padding nor a restart."""

import zlib
from typing import NamedTuple

import tensorflow as tf

_PHILOX = 1


class DropoutKey(NamedTuple):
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


def dropout(
    features: tf.Tensor, rate: float, dropout_key: DropoutKey | None, site: str
) -> tf.Tensor:
    """Draws a mask for each row of the global batch, and applies those of this replica's rows.

    Args:
        features: float [batch, channels].
        dropout_key: None outside training.
        site: a name that no other dropout in the model has.
    """
    if dropout_key is None or not rate:
        return features
    draws = tf.random.stateless_uniform(
        [dropout_key.global_rows, features.shape[-1]], _seed(dropout_key, site)
    )
    kept = draws[dropout_key.first_row : dropout_key.first_row + tf.shape(features)[0]] >= rate
    return features * (tf.cast(kept, features.dtype) * (1 / (1 - rate)))


def window_dropout(
    features: tf.Tensor,
    rate: float,
    dropout_key: DropoutKey | None,
    site: str,
    whole_tokens: bool = False,
) -> tf.Tensor:
    """The same for float [batch, time, channels], where `time` must not depend on the replica.

    Drawing is a large part of a step, so each value gets one byte: the rate is in 256ths.
    """
    dropped = min(round(rate * 256), 255)
    if dropout_key is None or not dropped:
        return features
    batch, time = tf.shape(features)[0], tf.shape(features)[1]
    channels = 1 if whole_tokens else features.shape[-1]
    words = -(-channels // 4)
    before = tf.cast(dropout_key.first_row, tf.int64) * tf.cast(time * words, tf.int64)
    draws = tf.bitcast(_draws(_seed(dropout_key, site), before, batch * time * words), tf.uint8)
    kept = tf.reshape(draws, [batch, time, 4 * words])[:, :, :channels] >= dropped
    return features * (tf.cast(kept, features.dtype) * (256 / (256 - dropped)))


def _draws(seed: tf.Tensor, start: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Returns int32 [count] from place `start` of the seed's stream, without drawing those before.

    Philox gives four numbers for each value of its counter, whose low half starts at zero.
    """
    philox_key, counter = tf.raw_ops.StatelessRandomGetKeyCounter(seed=seed)
    counter = tf.bitcast(tf.bitcast(counter, tf.int64) + tf.stack([start // 4, 0]), tf.uint64)
    spare = tf.cast(start % 4, tf.int32)
    return tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=[spare + count], key=philox_key, counter=counter, alg=_PHILOX, dtype=tf.int32
    )[spare:]


def _seed(dropout_key: DropoutKey, site: str) -> tf.Tensor:
    return tf.stack([dropout_key.seed * 2**32 + zlib.crc32(site.encode()), dropout_key.step])
