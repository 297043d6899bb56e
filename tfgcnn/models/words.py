"""A batch of texts as its distinct words, so that work on a word is done once."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfgcnn.text.vocabulary import PADDING_ID

PADDING_PLACE = 0
# oneDNN compiles a matrix product anew for each shape, which in bfloat16 costs more than it saves.
_DISTINCT_MULTIPLE = 32


class Words(NamedTuple):
    """The input of a model's first layer.

    Attributes:
        vectors: float [distinct, channels]. Row `PADDING_PLACE` is padding, and zero.
        places: int32 [batch, time], the row of `vectors` for each token.
        lengths: int32 [batch], the real tokens in each text.
    """

    vectors: tf.Tensor
    places: tf.Tensor
    lengths: tf.Tensor


def distinct_ids(ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps int32 [batch, time] to its distinct values, amid padding, and each one's place."""
    distinct, places = tf.unique(tf.concat([[PADDING_ID], tf.reshape(ids, [-1])], axis=0))
    spare = -tf.size(distinct) % _DISTINCT_MULTIPLE
    distinct = tf.pad(distinct, [[0, spare]], constant_values=PADDING_ID)
    return distinct, tf.reshape(places[1:], tf.shape(ids))


def in_sequence(words: Words, training: bool) -> tf.Tensor:
    """Returns float [batch, time, channels], zero at padding."""

    # tf.gather's own gradient is sparse, and TensorFlow warns when it has to make that dense.
    @tf.custom_gradient
    def gather(vectors: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        rows = tf.shape(vectors)[0]
        return (
            tf.gather(vectors, words.places),
            lambda upstream: tf.math.unsorted_segment_sum(upstream, words.places, rows),
        )

    return gather(words.vectors) if training else tf.gather(words.vectors, words.places)
