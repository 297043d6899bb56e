"""A faster way to train a convolution that reads word vectors and is max-pooled straight away.

It gives the values and gradients of the convolution and the pooling with less arithmetic. Only
the window that wins the pooling has a gradient. So the winners are found first, with no gradient,
and on the way back the products are sparse.
"""

from collections.abc import Callable

import tensorflow as tf

from tfgcnn.engine.layers.convolution import MaskedConv1D
from tfgcnn.engine.layers.gradients import custom_gradient
from tfgcnn.engine.layers.masks import hide_padding
from tfgcnn.engine.text.featurizer import PADDING_PLACE
from tfgcnn.tasks.classify.features.sparse import Compressed
from tfgcnn.tasks.classify.models.words import Words

_NARROW = 64  # Up to so many channels, a window's vectors are cheaper to copy than its products.


def winning_responses(
    convolution: MaskedConv1D, words: Words, activate: Callable[..., tf.Tensor], parts: int = 1
) -> tf.Tensor:
    """Returns float [batch, outputs / parts]: the maximum over time of `activate`.

    That is given the responses with their bias, split by channel into so many `parts`.
    """
    width, inputs, outputs = convolution.kernel.shape
    filters, dtype = outputs // parts, words.vectors.dtype
    kernel, bias = (tf.cast(own.value, dtype) for own in (convolution.kernel, convolution.bias))
    under = _words_under_taps(convolution, words)
    responses = _responses(words.vectors, kernel, bias, under, parts)
    responses = list(map(tf.stop_gradient, responses))
    scores = tf.reshape(activate(*responses), [*tf.unstack(tf.shape(under))[:2], filters])
    winners = _winners(scores, convolution.windows(words.lengths))
    cells = winners * filters + tf.range(filters)
    won = tf.stack([tf.gather(tf.reshape(part, [-1]), cells) for part in responses], axis=2)

    @custom_gradient
    def connect(won: tf.Tensor, *weights: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor | None, ...]:
            vectors, kernel, _ = (tf.cast(weight, tf.float32) for weight in weights)
            shares = tf.transpose(tf.cast(upstream, tf.float32))  # [parts, filters, batch]
            # Each row of the matrix below is a tap of an output, with an entry for each text.
            read = tf.gather(tf.reshape(under, [-1, width]), tf.transpose(winners))
            read = tf.tile(tf.transpose(read, [2, 0, 1]), [1, parts, 1])
            # [width * outputs, distinct]: the gradient of each tap's product with each word.
            matrix = Compressed.of_equal_rows(
                tf.reshape(read, [width * outputs, -1]),
                tf.tile(tf.reshape(shares, [-1]), [width]),
                tf.shape(vectors)[0],
            )
            taps = tf.reshape(tf.transpose(kernel, [0, 2, 1]), [-1, inputs])
            of_taps = tf.reshape(matrix.times(vectors), [width, outputs, inputs])
            found = (
                matrix.times(taps, transposed=True),
                tf.transpose(of_taps, [0, 2, 1]),
                tf.reshape(tf.reduce_sum(shares, axis=2), [-1]),
            )
            return None, *(tf.cast(gradient, dtype) for gradient in found)

        return won, gradients

    return activate(*tf.unstack(connect(won, words.vectors, kernel, bias), parts, axis=2))


def _responses(
    vectors: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, under: tf.Tensor, parts: int
) -> list[tf.Tensor]:
    """Each part is float [batch * windows, filters]."""
    width, inputs, _ = kernel.shape
    under, kernels = tf.reshape(under, [-1, width]), tf.split(kernel, parts, axis=2)
    if inputs <= _NARROW:
        windows = tf.reshape(tf.gather(vectors, under), [-1, width * inputs])
        sums = [tf.matmul(windows, tf.reshape(own, [width * inputs, -1])) for own in kernels]
    else:
        # A batch has far fewer distinct words than tokens, and each meets each tap only once.
        places = tf.unstack(under, axis=1)
        products = ([tf.matmul(vectors, tap) for tap in tf.unstack(own)] for own in kernels)
        sums = [tf.add_n(list(map(tf.gather, own, places))) for own in products]
    return list(map(tf.nn.bias_add, sums, tf.split(bias, parts)))


def _words_under_taps(convolution: MaskedConv1D, words: Words) -> tf.Tensor:
    """Returns int32 [batch, windows, width]: the place of the word that each tap reads."""
    width, before = convolution.width, convolution.before
    places = tf.pad(words.places, [[0, 0], [before, width]], constant_values=PADDING_PLACE)
    windows = convolution.windows(tf.shape(words.places)[1])
    return tf.stack([places[:, tap : tap + windows] for tap in range(width)], axis=2)


def _winners(scores: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Returns int32 [batch, filters]: each filter's best window, counted through the batch."""
    batch, windows = tf.shape(scores)[0], tf.shape(scores)[1]
    scores = hide_padding(scores, tf.sequence_mask(lengths, windows))
    # Three times as fast as tf.argmax, which has no vector kernel for a middle axis.
    is_best = tf.cast(tf.equal(scores, tf.reduce_max(scores, axis=1, keepdims=True)), tf.float32)
    best = tf.reduce_max(is_best * tf.expand_dims(tf.range(windows, dtype=tf.float32), 1), axis=1)
    return tf.cast(best, tf.int32) + tf.expand_dims(tf.range(batch) * windows, 1)
