"""A faster way to train a convolution that reads word vectors and is max-pooled straight away.

It gives the values and gradients of `Convolution` and `max_over_time` with half the arithmetic,
because a batch has far fewer distinct words than tokens. Each tap of the kernel is multiplied with
each distinct word once, and a window's response is the sum of its words' products. On the way
back only the windows that won the pooling have a gradient, and it is summed for each word first.
"""

from collections.abc import Callable

import tensorflow as tf

from tfgcnn.models.layers import Convolution, hide_padding
from tfgcnn.models.words import Words
from tfgcnn.text.word_features import PADDING_PLACE


def winning_responses(
    convolution: Convolution, words: Words, score: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """Keeps the responses of the window where each filter scores highest.

    Args:
        score: maps responses, [batch, windows, outputs], to [batch, windows, filters]. Output
            number i must belong to filter number i modulo `filters`.

    Returns:
        float [batch, outputs], without the bias.
    """
    outputs = convolution.kernel.shape[2]
    kernel = tf.cast(convolution.kernel.value, words.vectors.dtype)
    under = _words_under_taps(convolution, words)
    products = (tf.matmul(words.vectors, tap) for tap in tf.unstack(kernel))
    responses = tf.stop_gradient(tf.add_n(list(map(tf.gather, products, under))))
    winners = _winners(score(responses), convolution.windows(words.lengths), outputs)
    won = tf.gather(tf.reshape(responses, [-1]), winners * outputs + tf.range(outputs))

    @tf.custom_gradient
    def connect(
        won: tf.Tensor, vectors: tf.Tensor, kernel: tf.Tensor
    ) -> tuple[tf.Tensor, Callable]:
        def gradients(upstream: tf.Tensor) -> tuple[None, tf.Tensor, tf.Tensor]:
            shares, windows = tf.transpose(tf.cast(upstream, tf.float32)), tf.transpose(winners)
            of_vectors, of_taps = [], []
            for tap, places in zip(tf.unstack(kernel), under, strict=True):
                # [outputs, distinct]. One thread sums each row, so its order never changes.
                sums = tf.raw_ops.DenseBincount(
                    input=tf.gather(tf.reshape(places, [-1]), windows),
                    size=tf.shape(vectors)[0],
                    weights=shares,
                )
                sums = tf.cast(tf.ensure_shape(sums, [outputs, None]), vectors.dtype)
                of_vectors.append(tf.matmul(sums, tap, transpose_a=True, transpose_b=True))
                of_taps.append(tf.matmul(vectors, sums, transpose_a=True, transpose_b=True))
            return None, tf.add_n(of_vectors), tf.stack(of_taps)

        return won, gradients

    return connect(won, words.vectors, kernel)


def _words_under_taps(convolution: Convolution, words: Words) -> list[tf.Tensor]:
    """For each tap of the kernel, int32 [batch, windows]: the place of the word that it reads."""
    width = convolution.kernel.shape[0]
    before = (width - 1) // 2 if convolution.padded else 0
    places = tf.pad(words.places, [[0, 0], [before, width]], constant_values=PADDING_PLACE)
    windows = convolution.windows(tf.shape(words.places)[1])
    return [places[:, tap : tap + windows] for tap in range(width)]


def _winners(scores: tf.Tensor, lengths: tf.Tensor, outputs: int) -> tf.Tensor:
    """Returns int32 [batch, outputs]: each output's best window, counted through the batch."""
    batch, windows = tf.shape(scores)[0], tf.shape(scores)[1]
    scores = hide_padding(scores, lengths)
    # Three times as fast as tf.argmax, which has no vector kernel for a middle axis.
    is_best = tf.cast(tf.equal(scores, tf.reduce_max(scores, axis=1, keepdims=True)), tf.float32)
    best = tf.reduce_max(is_best * tf.expand_dims(tf.range(windows, dtype=tf.float32), 1), axis=1)
    best = tf.cast(best, tf.int32) + tf.expand_dims(tf.range(batch) * windows, 1)
    return tf.tile(best, [1, outputs // scores.shape[2]])
