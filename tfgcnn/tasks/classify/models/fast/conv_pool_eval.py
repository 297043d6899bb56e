"""A faster way to evaluate a convolution that reads word vectors and is max-pooled straight away.

As in training, each tap of the kernel is multiplied with each distinct word once. Only windows
that count are then summed, laid end to end, so padding costs nothing.
"""

from collections.abc import Callable

import tensorflow as tf

from tfgcnn.engine.layers.convolution import MaskedConv1D
from tfgcnn.engine.text.featurizer import PADDING_PLACE
from tfgcnn.tasks.classify.models.words import Words


def pooled_responses(
    convolution: MaskedConv1D, words: Words, activate: Callable[..., tf.Tensor], parts: int = 1
) -> tf.Tensor:
    """Returns float32 [batch, outputs / parts]: the maximum over time of `activate`.

    That is given the responses with their bias, split by channel into so many `parts`.
    """
    width, before = convolution.width, convolution.before
    places = tf.pad(words.places, [[0, 0], [before, width]], constant_values=PADDING_PLACE)
    counts = convolution.windows(words.lengths)
    windows = tf.cast(tf.where(tf.sequence_mask(counts, tf.shape(places)[1])), tf.int32)
    texts, starts = windows[:, 0], windows[:, 0] * tf.shape(places)[1] + windows[:, 1]
    under = [tf.gather(tf.reshape(places, [-1]), starts + tap) for tap in range(width)]
    first, *others = (tf.matmul(words.vectors, tap) for tap in tf.unstack(convolution.kernel.value))
    first = tf.nn.bias_add(first, convolution.bias.value)
    if width == 1:  # A window is a word.
        responses = tf.gather(activate(*tf.split(first, parts, axis=1)), under[0])
    else:
        # Each part of a word's product becomes a row. Splitting instead would copy them all.
        taps = [tf.reshape(tap, [-1, first.shape[1] // parts]) for tap in (first, *others)]
        rows = ([parts * word + part for word in under] for part in range(parts))
        responses = activate(
            *(tf.add_n(list(map(tf.gather, taps, part_rows))) for part_rows in rows)
        )
    return tf.ensure_shape(tf.math.segment_max(responses, texts), [None, responses.shape[1]])
