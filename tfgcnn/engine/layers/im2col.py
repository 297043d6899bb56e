"""Laying each position's causal window side by side, so that a convolution is one product.

TensorFlow's convolution cannot stop at a line's start, and the gradient of a slice is slow. Rows
are gathered instead, both ways.
"""

from collections.abc import Callable

import tensorflow as tf

from tfgcnn.engine.layers.gradients import custom_gradient


def causal_taps(
    features: tf.Tensor, lines: tf.Tensor, width: int, dilation: int, ahead: int = 0, skip: int = 0
) -> tf.Tensor:
    """Joins each position with the `width - 1` before it, `dilation` apart, the earliest first.

    Args:
        features: float [batch, time, channels].
        lines: int32 [batch, time], numbered from 0. A tap is zero if it is on another line than
            its position, or outside the window.
        ahead: this many of the taps lie after the position instead.
        skip: this many first positions are only taps of the others.

    Returns:
        float [batch, time - skip, width * channels].
    """
    batch, time, channels = tf.shape(features)[0], tf.shape(features)[1], features.shape[-1]
    size = batch * time
    shifts = (tf.range(width - 1, -1, -1) - ahead) * dilation
    # No two rows share a number, so the rows can be laid end to end.
    lines = tf.reshape(lines + tf.expand_dims(tf.range(batch) * (time + 1), 1), [-1, 1])
    positions = tf.expand_dims(tf.range(size), 1)

    def on_the_line(places: tf.Tensor) -> tf.Tensor:
        theirs = tf.gather(tf.reshape(lines, [-1]), tf.clip_by_value(places, 0, size - 1))
        return (places >= 0) & (places < size) & tf.equal(theirs, lines)

    def rows(values: tf.Tensor) -> tf.Tensor:
        """Adds a last row of zeros."""
        zeros = tf.zeros([1, channels], values.dtype)
        return tf.concat([tf.reshape(values, [-1, channels]), zeros], axis=0)

    @custom_gradient
    def gathered(values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            readers = positions + shifts
            places = tf.where(on_the_line(readers), readers * width + tf.range(width), size * width)
            taps = rows(tf.pad(upstream, [[0, 0], [skip, 0], [0, 0]]) if skip else upstream)
            total = tf.add_n([tf.gather(taps, tap) for tap in tf.unstack(places, width, axis=1)])
            return tf.reshape(total, [batch, time, channels])

        places = tf.where(on_the_line(positions - shifts), positions - shifts, size)
        taps = tf.gather(rows(values), tf.reshape(places, [batch, time, width])[:, skip:])
        return tf.reshape(taps, [batch, time - skip, width * channels]), gradient

    return gathered(features)
