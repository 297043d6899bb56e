"""A faster way to train a convolution that reads word vectors and is max-pooled straight away.

It gives the values and gradients of `Convolution` and `max_over_time` with far less arithmetic,
because a batch has far fewer distinct words than tokens. Each tap of the kernel is multiplied with
each distinct word once, and a window's response is the sum of its words' products. On the way
back only the windows that won the pooling have a gradient, so the products are sparse.
"""

from collections.abc import Callable

import tensorflow as tf

from tfgcnn.engine.layers.core import Convolution, hide_padding
from tfgcnn.engine.layers.gradients import custom_gradient
from tfgcnn.engine.text.featurizer import PADDING_PLACE
from tfgcnn.tasks.classify.features.sparse import Compressed
from tfgcnn.tasks.classify.models.words import Words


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
    width, inputs, outputs = convolution.kernel.shape
    kernel = tf.cast(convolution.kernel.value, words.vectors.dtype)
    under = _words_under_taps(convolution, words)
    products = (tf.matmul(words.vectors, tap) for tap in tf.unstack(kernel))
    responses = tf.stop_gradient(tf.add_n(list(map(tf.gather, products, under))))
    winners = _winners(score(responses), convolution.windows(words.lengths), outputs)
    won = tf.gather(tf.reshape(responses, [-1]), winners * outputs + tf.range(outputs))

    @custom_gradient
    def connect(
        won: tf.Tensor, vectors: tf.Tensor, kernel: tf.Tensor
    ) -> tuple[tf.Tensor, Callable]:
        def gradients(upstream: tf.Tensor) -> tuple[None, tf.Tensor, tf.Tensor]:
            shares = tf.transpose(tf.cast(upstream, tf.float32))
            # Dropout and ReLU leave most with none.
            live = tf.where(tf.not_equal(shares, 0))
            windows = tf.gather_nd(tf.transpose(winners), live)
            read = tf.concat([tf.gather(tf.reshape(places, [-1]), windows) for places in under], 0)
            rows = tf.concat([tap * outputs + live[:, 0] for tap in range(width)], 0)
            # [width * outputs, distinct]: the gradient of each tap's product with each word.
            matrix = Compressed(
                tf.stack([rows, tf.cast(read, tf.int64)], axis=1),
                tf.tile(tf.gather_nd(shares, live), [width]),
                tf.cast([width * outputs, tf.shape(vectors)[0]], tf.int64),
            )
            taps = tf.reshape(tf.transpose(tf.cast(kernel, tf.float32), [0, 2, 1]), [-1, inputs])
            of_vectors = matrix.times(taps, transposed=True)
            of_taps = tf.reshape(
                matrix.times(tf.cast(vectors, tf.float32)), [width, outputs, inputs]
            )
            of_kernel = tf.transpose(of_taps, [0, 2, 1])
            return None, tf.cast(of_vectors, vectors.dtype), tf.cast(of_kernel, kernel.dtype)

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
