"""A batch of texts as its distinct words, so that work on a word is done once."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfgcnn.engine.layers.core import reduced
from tfgcnn.engine.layers.gradients import custom_gradient
from tfgcnn.engine.text.featurizer import PADDING_PLACE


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


def as_words(features: tf.Tensor, lengths: tf.Tensor) -> Words:
    """Takes each position of float [batch, time, channels] for a word of its own."""
    batch, time = tf.shape(features)[0], tf.shape(features)[1]
    vectors = tf.pad(tf.reshape(features, [-1, features.shape[-1]]), [[1, 0], [0, 0]])
    places = tf.reshape(tf.range(batch * time) + 1, [batch, time])
    return Words(vectors, tf.where(tf.sequence_mask(lengths, time), places, PADDING_PLACE), lengths)


def with_each_place(words: Words, more: tf.Tensor, training: bool) -> Words:
    """Adds float [batch * time, channels], a vector for each place."""
    shape = [*tf.unstack(tf.shape(words.places)), more.shape[1]]
    return as_words(in_sequence(words, training) + tf.reshape(more, shape), words.lengths)


def in_sequence(words: Words, training: bool) -> tf.Tensor:
    """Returns float [batch, time, channels], zero at padding."""
    return (gather_densely if training else tf.gather)(words.vectors, words.places)


def mean_vectors(words: Words, training: bool) -> tf.Tensor:
    """Returns float32 [batch, channels], zero for a text with no tokens."""
    sums = reduced(tf.reduce_sum, tf.cast(in_sequence(words, training), tf.float32))
    return sums / tf.expand_dims(tf.cast(tf.maximum(words.lengths, 1), tf.float32), 1)


def mask_of(words: Words) -> tf.Tensor:
    """Returns bool [batch, time], true at real tokens."""
    return tf.sequence_mask(words.lengths, tf.shape(words.places)[1])


def gather_densely(rows: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """tf.gather's own gradient is sparse, and TensorFlow warns when it has to make that dense."""

    @custom_gradient
    def gather(rows: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        count = tf.shape(rows)[0]
        return (
            tf.gather(rows, places),
            lambda upstream: tf.math.unsorted_segment_sum(upstream, places, count),
        )

    return gather(rows)
